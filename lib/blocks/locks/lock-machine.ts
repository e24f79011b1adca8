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
 * A ticket tells one channel's claims apart. `acquire` gives the grant, or the session if it waits, or null if it would
 * have to and may not. Only logs of format 1 have `format1Acquire`, which stands for one permit, and never gives a grant.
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

interface Claim {
  readonly lock: string;
  readonly session: number;
  readonly ticket: number;
  readonly member: string;
  /** It is granted once it is first in line, and fewer than this many hold the lock. */
  readonly permits: number;
  /** Set once it is a holder. */
  token: bigint | undefined;
}

/** A member's grants are notified under this subject. A lock's own name is the subject for its holder's name, or '' for none. */
export const grantsOf = (member: string): string => `grants ${member}`;

/** The note of a grant, and the result of an `acquire` that is granted at once. */
const grantText = ({ session, ticket, token }: Claim): string => `${session} ${ticket} ${String(token)}`;

export function parseGrant(text: string): { session: number; ticket: number; token: bigint } {
  const [session, ticket, token = ''] = text.split(' ');
  return { session: Number(session), ticket: Number(ticket), token: BigInt(token) };
}

/** `holder` gives the name of the first holder, and `grant` the grant of one claim. Both give null for none. */
export const lockQuery = variantCodec({
  holder: { lock: 'string' },
  grant: { lock: 'string', session: 'long', ticket: 'long' },
});

/** One lock's claims, in the order of the log. Invariant: there is a holder, between commands. */
interface Claims {
  readonly holders: Map<string, Claim>;
  /** Most locks never have one. */
  waiters: Map<string, Claim> | undefined;
}

const idOf = (session: number, ticket: number): string => `${session} ${ticket}`;

/**
 * All locks, semaphores and elections of a cluster. Each is a lock here, and a semaphore's claims have several permits.
 */
export class LockMachine implements Machine {
  /** A free lock is not kept. */
  readonly #locks = new Map<string, Claims>();
  /** How many claims each session has. Most sessions end with none, and then no lock is searched. */
  readonly #claimCounts = new Map<number, number>();
  #lastToken = 0n;

  apply(bytes: Buffer, context: MachineContext): Result {
    const command = lockCommand.decode(bytes);
    invariant(command, 'A lock got a command that it cannot read.');
    const { lock, ticket } = command;
    const { session } = context;
    const claims = this.#locks.get(lock);
    if (command.type === 'release') {
      if (!claims) return session;
      const id = idOf(session, ticket);
      if (claims.holders.delete(id) || claims.waiters?.delete(id)) this.#count(session, -1);
      this.#grantNext(lock, claims, context);
      return session;
    }
    const permits = command.type === 'acquire' ? command.permits : 1;
    const mustWait = claims && (claims.holders.size >= permits || claims.waiters?.size);
    if (mustWait && !command.mayWait) return null;
    const claim = { lock, session, ticket, member: command.member, permits, token: undefined };
    this.#count(session, 1);
    if (mustWait) this.#add(claim);
    else this.#grant(claim, context);
    return mustWait || command.type === 'format1Acquire' ? session : grantText(claim);
  }

  sessionEnded(context: MachineContext): void {
    if (!this.#claimCounts.delete(context.session)) return;
    for (const [lock, claims] of this.#locks) {
      // All of them go before any grant, so that none of the session's own waiters is next.
      for (const some of [claims.holders, claims.waiters])
        for (const [id, { session }] of some ?? []) if (session === context.session) some?.delete(id);
      this.#grantNext(lock, claims, context);
    }
  }

  query(bytes: Buffer): Result {
    const query = lockQuery.decode(bytes);
    invariant(query, 'A lock got a query that it cannot read.');
    const holders = this.#locks.get(query.lock)?.holders;
    if (query.type === 'holder') return holders?.values().next().value?.member ?? null;
    const holder = holders?.get(idOf(query.session, query.ticket));
    return holder ? grantText(holder) : null;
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
    for (const { token, ...claim } of chunk.claims) {
      this.#count(claim.session, 1);
      this.#add({ permits: 1, ...claim, token: token ? BigInt(token) : undefined });
    }
  }

  *#claims(): Iterable<Claim> {
    for (const { holders, waiters } of this.#locks.values()) {
      yield* holders.values();
      yield* waiters?.values() ?? [];
    }
  }

  #count(session: number, change: number): void {
    const count = (this.#claimCounts.get(session) ?? 0) + change;
    if (count > 0) this.#claimCounts.set(session, count);
    else this.#claimCounts.delete(session);
  }

  #add(claim: Claim): void {
    let claims = this.#locks.get(claim.lock);
    if (!claims) this.#locks.set(claim.lock, (claims = { holders: new Map(), waiters: undefined }));
    const some = claim.token === undefined ? (claims.waiters ??= new Map<string, Claim>()) : claims.holders;
    some.set(idOf(claim.session, claim.ticket), claim);
  }

  #grant(holder: Claim, context: MachineContext): void {
    holder.token = this.#lastToken = tokenAfter(this.#lastToken, context.tokenFloor);
    this.#add(holder);
    context.notify(holder.lock, holder.member);
  }

  #grantNext(lock: string, { holders, waiters }: Claims, context: MachineContext): void {
    for (const [id, waiter] of waiters ?? []) {
      if (holders.size >= waiter.permits) break;
      waiters?.delete(id);
      this.#grant(waiter, context);
      context.notify(grantsOf(waiter.member), grantText(waiter));
    }
    if (holders.size > 0) return;
    this.#locks.delete(lock);
    context.notify(lock, '');
  }
}
