import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, readdirSync, unlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { refillReserve, withSpareDescriptor } from './descriptors.js';
import { codeOf, holdSocket, OWNER_ONLY, type Held } from './lock-handles.js';

/*
 * A contender listens on a socket of its own in the directory, and then connects to all the others. It has the lock if
 * none is listening. Of two contenders, the one that listened later finds the other, so they cannot both win. No name
 * is used twice, so removing a dead socket cannot remove a successor's.
 */

const PREFIX = '.quorate.lock-';
/** libuv silently cuts a longer path. */
const MAX_ADDRESS_BYTES = 107;
const MAX_BACKOFF_MS = 50;

export const isLockSocket = (name: string): boolean => name.startsWith(PREFIX);

class LockSockets {
  constructor(
    private readonly directory: string,
    private readonly descriptor: number,
  ) {}

  /** The names of the sockets besides `own` if all are dead, and otherwise undefined. */
  async othersIfDead(own?: string): Promise<string[] | undefined> {
    const others = withSpareDescriptor(() => readdirSync(this.directory)).filter(
      (name) => isLockSocket(name) && name !== own,
    );
    for (const name of others) if (await this.#isListening(name)) return undefined;
    return others;
  }

  /** Undefined if it met another contender, which may have withdrawn too. */
  async contend(): Promise<Held | undefined> {
    const own = PREFIX + randomBytes(8).toString('hex');
    const socket = await holdSocket(this.#addressOf(own));
    let hasWon = false;
    try {
      const dead = socket && (await this.othersIfDead(own));
      // A socket looks dead between its bind and its listen, so an earlier winner may have removed ours.
      if (!dead || !this.#ifThere(own, (path) => chmodSync(path, OWNER_ONLY))) return undefined;
      for (const name of dead) this.#ifThere(name, unlinkSync);
      hasWon = true;
      return socket;
    } finally {
      if (!hasWon) socket?.release();
    }
  }

  #ifThere(name: string, change: (path: string) => void): boolean {
    try {
      change(join(this.directory, name));
      return true;
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return false;
      throw error;
    }
  }

  #addressOf(name: string): string {
    const path = join(this.directory, name);
    return Buffer.byteLength(path) <= MAX_ADDRESS_BYTES ? path : `/proc/self/fd/${this.descriptor}/${name}`;
  }

  async #isListening(name: string): Promise<boolean> {
    const socket = withSpareDescriptor(() => connect({ path: this.#addressOf(name) }));
    try {
      await once(socket, 'connect');
      return true;
    } catch (error) {
      // The backlog of a frozen holder is full.
      if (codeOf(error) === 'EAGAIN') return true;
      // A reset comes from a socket that was closed with our connection in its backlog.
      if (['ECONNREFUSED', 'ENOENT', 'ECONNRESET'].includes(codeOf(error))) return false;
      throw error;
    } finally {
      socket.destroy();
      refillReserve();
    }
  }
}

/**
 * For Linux only, since the BSDs refuse a connection to a full backlog as they do to a dead socket. `descriptor` is that
 * of the directory, and must stay open until the lock is released.
 */
export async function lockWithSocket(directory: string, descriptor: number): Promise<Held | undefined> {
  const sockets = new LockSockets(directory, descriptor);
  // Whoever withdraws looks again, so contenders cannot all give up.
  while (await sockets.othersIfDead()) {
    const lock = await sockets.contend();
    if (lock) return lock;
    await sleep(Math.random() * MAX_BACKOFF_MS);
  }
  return undefined;
}
