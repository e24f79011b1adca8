import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, fstatSync, lchownSync, readdirSync, unlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../core/system-errors.js';
import { refillReserve, withSpareDescriptor } from './descriptors.js';
import { IS_RESTRICTED } from './file-calls.js';
import { cannotLock, holdSocket, OWNER_ONLY, type Held } from './lock-handles.js';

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
      if (!dead || !this.#ifThere(own, (path) => this.#restrict(path))) return undefined;
      for (const name of dead) this.#ifThere(name, unlinkSync);
      hasWon = true;
      return socket;
    } finally {
      if (!hasWon) socket?.release();
    }
  }

  /** A socket that root leaves behind must not keep out the directory's owner, who could not tell that it is dead. */
  #restrict(path: string): void {
    chmodSync(path, OWNER_ONLY);
    const { uid, gid } = fstatSync(this.descriptor);
    if (process.geteuid?.() !== 0 || uid === 0) return;
    try {
      lchownSync(path, uid, gid);
    } catch {
      // A container's root may lack the right. The owner is then told what to do.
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
    if (Buffer.byteLength(path) <= MAX_ADDRESS_BYTES) return path;
    const alias = `/proc/self/fd/${this.descriptor}`;
    if (IS_RESTRICTED || existsSync(alias)) return `${alias}/${name}`;
    const most = MAX_ADDRESS_BYTES - name.length - 1;
    throw cannotLock(
      path,
      `Its path is too long for a socket. Mount /proc, or use a path of at most ${most} bytes.`,
    );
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
      if (codeOf(error) !== 'EACCES') throw error;
      const reason = `Its socket ${name} is another user's, so this one cannot tell whether that member still runs.`;
      const cure = 'If it has ended, run "chown -R" on the directory for this user.';
      throw cannotLock(join(this.directory, name), `${reason} ${cure}`, error);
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
