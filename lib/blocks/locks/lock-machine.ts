import { invariant } from '../../core/errors.js';
import type { Machine, MachineContext, Result } from '../../core/machine.js';
import { defineBlock } from '../../machines/block.js';
import { recordCodec, variantCodec } from '../../wire/codec.js';
import { inChunks } from '../store/chunks.js';
import { tokenAfter } from './tokens.js';

export const locks = defineBlock({
  name: 'quorate.locks',
  encoding: 'binary',
  machine: () => new LockMachine(),
});

const acquire = { lock: 'string', ticket: 'long', member: 'string', mayWait: 'boolean' } as const;

/**
 * A ticket tells one channel's claims apart. `acquire` gives the session, or null if it would have to wait and may not.
 * Only logs of format 1 have `format1Acquire`, which stands for one permit.
 */
export const lockCommand = variantCodec({
  format1Acquire: acquire,
  release: { lock: 'string', ticket: 'long' },
  acquire: { ...acquire, permits: 'long' },
});

/** Tokens are decimal text here, being too large for an Avro long in JavaScript. '' is none. */
const savedClaim = {
  lock: 'string',
  session: 'long',
  ticket: 'long',
  member: 'string',
  token: 'string',
} as const;

/** The first byte is 0, where a chunk of format 1 has the length of `lastToken`, doubled. */
const chunkCodec = variantCodec({
  claims: { lastToken: 'string', claims: [{ ...savedClaim, permits: 'long' }] },
});
const format1ChunkCodec = recordCodec({ lastToken: 'string', claims: [savedClaim] });

export interface Claim {
  readonly lock: string;
  readonly session: number;
  readonly ticket: number;
  readonly member: string;
  /** It is granted once it is first in line, and fewer than this many hold the lock. */
  readonly permits: number;
  /** Set once it is a holder. */
  token: bigint | undefined;
}

/** A new holder, or undefined if the lock has come free. */
export interface HolderChange {
  readonly lock: string;
  readonly holder: Claim | undefined;
}

/** One lock's claims, in the order of the log. Invariant: there is a holder, between commands. */
interface Claims {
  readonly holders: Map<string, Claim>;
  /** Most locks never have one. */
  waiters: Map<string, Claim> | undefined;
}

const idOf = (session: number, ticket: number): string => `${session} ${ticket}`;

/**
 * All locks, semaphores and elections of a cluster. Each is a lock here, and a semaphore's claims have several permits.
 * A query is a lock's name, and gives the name of its first holder.
 */
export class LockMachine implements Machine {
  /** A free lock is not kept. */
  readonly #locks = new Map<string, Claims>();
  #lastToken = 0n;

  /** Undefined unless this claim is a holder. */
  tokenOf(lock: string, session: number, ticket: number): bigint | undefined {
    return this.#locks.get(lock)?.holders.get(idOf(session, ticket))?.token;
  }

  apply(bytes: Buffer, context: MachineContext): Result {
    const command = lockCommand.decode(bytes);
    invariant(command, 'A lock got a command that it cannot read.');
    const { lock, ticket } = command;
    const { session } = context;
    const claims = this.#locks.get(lock);
    if (command.type === 'release') {
      if (!claims) return session;
      const id = idOf(session, ticket);
      if (!claims.holders.delete(id)) claims.waiters?.delete(id);
      this.#grantNext(lock, claims, context);
      return session;
    }
    const permits = command.type === 'acquire' ? command.permits : 1;
    const mustWait = claims && (claims.holders.size >= permits || claims.waiters?.size);
    if (mustWait && !command.mayWait) return null;
    const claim = { lock, session, ticket, member: command.member, permits, token: undefined };
    if (mustWait) this.#add(claim);
    else this.#grant(claim, context);
    return session;
  }

  sessionEnded(context: MachineContext): void {
    for (const [lock, claims] of this.#locks) {
      // All of them go before any grant, so that none of the session's own waiters is next.
      for (const some of [claims.holders, claims.waiters])
        for (const [id, { session }] of some ?? []) if (session === context.session) some?.delete(id);
      this.#grantNext(lock, claims, context);
    }
  }

  query(lock: Buffer): Result {
    return this.#locks.get(lock.toString())?.holders.values().next().value?.member ?? null;
  }

  *snapshot(): Iterable<Buffer> {
    const head = { type: 'claims', lastToken: String(this.#lastToken) } as const;
    yield chunkCodec.encode({ ...head, claims: [] });
    for (const claims of inChunks(this.#claims(), ({ lock, member }) => lock.length + member.length)) {
      yield chunkCodec.encode({
        ...head,
        claims: claims.map((claim) => ({ ...claim, token: String(claim.token ?? '') })),
      });
    }
  }

  restore(bytes: Buffer): void {
    const chunk = (bytes[0] === 0 ? chunkCodec : format1ChunkCodec).decode(bytes);
    invariant(chunk, 'The locks in the snapshot cannot be read.');
    this.#lastToken = BigInt(chunk.lastToken);
    for (const { token, ...claim } of chunk.claims)
      this.#add({ permits: 1, ...claim, token: token ? BigInt(token) : undefined });
  }

  *replaces(before: LockMachine): Iterable<HolderChange | undefined> {
    for (const lock of before.#locks.keys())
      yield this.#locks.has(lock) ? undefined : { lock, holder: undefined };
    for (const [lock, { holders }] of this.#locks)
      for (const holder of holders.values())
        yield holder.token === before.tokenOf(lock, holder.session, holder.ticket)
          ? undefined
          : { lock, holder };
  }

  *#claims(): Iterable<Claim> {
    for (const { holders, waiters } of this.#locks.values()) {
      yield* holders.values();
      yield* waiters?.values() ?? [];
    }
  }

  #add(claim: Claim): void {
    let claims = this.#locks.get(claim.lock);
    if (!claims) this.#locks.set(claim.lock, (claims = { holders: new Map(), waiters: undefined }));
    const some = claim.token === undefined ? (claims.waiters ??= new Map<string, Claim>()) : claims.holders;
    some.set(idOf(claim.session, claim.ticket), claim);
  }

  #grant(holder: Claim, { tokenFloor, emit }: MachineContext): void {
    holder.token = this.#lastToken = tokenAfter(this.#lastToken, tokenFloor);
    this.#add(holder);
    emit({ lock: holder.lock, holder } satisfies HolderChange);
  }

  #grantNext(lock: string, { holders, waiters }: Claims, context: MachineContext): void {
    for (const [id, waiter] of waiters ?? []) {
      if (holders.size >= waiter.permits) break;
      waiters?.delete(id);
      this.#grant(waiter, context);
    }
    if (holders.size > 0) return;
    this.#locks.delete(lock);
    context.emit({ lock, holder: undefined } satisfies HolderChange);
  }
}
