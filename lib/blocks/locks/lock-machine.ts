import { invariant } from '../../core/errors.js';
import type { Machine, MachineContext, Result } from '../../core/machine.js';
import { defineBlock } from '../../machines/block.js';
import { recordCodec, variantCodec } from '../../wire/codec.js';
import { inChunks } from '../store/chunks.js';

export const locks = defineBlock({
  name: 'quorate.locks',
  encoding: 'binary',
  machine: () => new LockMachine(),
});

/** A ticket tells one channel's claims apart. `acquire` gives the session, or null if it would have to wait and may not. */
export const lockCommand = variantCodec({
  acquire: { lock: 'string', ticket: 'long', member: 'string', mayWait: 'boolean' },
  release: { lock: 'string', ticket: 'long' },
});

/** Tokens are decimal text here, being too large for an Avro long in JavaScript. '' is none. */
const chunkCodec = recordCodec({
  lastToken: 'string',
  claims: [{ lock: 'string', session: 'long', ticket: 'long', member: 'string', token: 'string' }],
});

/**
 * A cluster's tokens start at its floor, a time in milliseconds, times this. A later cluster's are therefore
 * higher, as none grants a million locks a millisecond, and they fit a signed 64-bit column until the year 2248.
 */
const TOKENS_PER_MS = 1n << 20n;

export interface Claim {
  readonly lock: string;
  readonly session: number;
  readonly ticket: number;
  readonly member: string;
  /** Set once it is the holder. */
  token: bigint | undefined;
}

export interface HolderChange {
  readonly lock: string;
  readonly holder: Claim | undefined;
}

const idOf = (session: number, ticket: number): string => `${session} ${ticket}`;

/** All locks and elections of a cluster. A query is a lock's name, and gives the name of its holder. */
export class LockMachine implements Machine {
  /** Each lock's claims in the order of the log, the holder first. A free lock is not kept. */
  readonly #queues = new Map<string, Map<string, Claim>>();
  #lastToken = 0n;

  holderOf(lock: string): Claim | undefined {
    return this.#queues.get(lock)?.values().next().value;
  }

  apply(bytes: Buffer, context: MachineContext): Result {
    const command = lockCommand.decode(bytes);
    invariant(command, 'A lock got a command that it cannot read.');
    const { lock, ticket } = command;
    const { session } = context;
    const holder = this.holderOf(lock);
    if (command.type === 'release') this.#queues.get(lock)?.delete(idOf(session, ticket));
    else if (holder && !command.mayWait) return null;
    else this.#enqueue({ lock, session, ticket, member: command.member, token: undefined });
    this.#grantNext(lock, holder, context);
    return session;
  }

  sessionEnded(context: MachineContext): void {
    for (const [lock, queue] of this.#queues) {
      const holder = this.holderOf(lock);
      // All of them go before any grant, so that none of the session's own waiters is next.
      for (const [id, { session }] of queue) if (session === context.session) queue.delete(id);
      this.#grantNext(lock, holder, context);
    }
  }

  query(lock: Buffer): Result {
    return this.holderOf(lock.toString())?.member ?? null;
  }

  *snapshot(): Iterable<Buffer> {
    const lastToken = String(this.#lastToken);
    yield chunkCodec.encode({ lastToken, claims: [] });
    for (const claims of inChunks(this.#claims(), ({ lock, member }) => lock.length + member.length)) {
      yield chunkCodec.encode({
        lastToken,
        claims: claims.map((claim) => ({ ...claim, token: String(claim.token ?? '') })),
      });
    }
  }

  restore(bytes: Buffer): void {
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk, 'The locks in the snapshot cannot be read.');
    this.#lastToken = BigInt(chunk.lastToken);
    for (const { token, ...claim } of chunk.claims)
      this.#enqueue({ ...claim, token: token ? BigInt(token) : undefined });
  }

  *replaces(before: LockMachine): Iterable<HolderChange | undefined> {
    for (const lock of new Set([...before.#queues.keys(), ...this.#queues.keys()])) {
      const holder = this.holderOf(lock);
      yield holder?.token === before.holderOf(lock)?.token ? undefined : { lock, holder };
    }
  }

  *#claims(): Iterable<Claim> {
    for (const queue of this.#queues.values()) yield* queue.values();
  }

  #enqueue(claim: Claim): void {
    const queue = this.#queues.get(claim.lock) ?? new Map<string, Claim>();
    this.#queues.set(claim.lock, queue.set(idOf(claim.session, claim.ticket), claim));
  }

  #grantNext(lock: string, previous: Claim | undefined, { tokenFloor, emit }: MachineContext): void {
    const holder = this.holderOf(lock);
    if (holder === previous) return;
    const floor = BigInt(tokenFloor) * TOKENS_PER_MS;
    if (holder) holder.token = this.#lastToken = (this.#lastToken > floor ? this.#lastToken : floor) + 1n;
    else this.#queues.delete(lock);
    emit({ lock, holder } satisfies HolderChange);
  }
}
