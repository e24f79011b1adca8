import { Buffer } from 'node:buffer';
import { ByteStore } from '../store/byte-store.js';
import { Span } from '../store/span.js';
import type { Lifetime } from './entry.js';
import { bytesOfIndexKey, DIGITS, entryIdIn, indexKeyOf, numberIn, type EntryId } from './index-key.js';

/** The first `limit` entries whose number is in this range, with both ends included. */
function entryIdsIn(index: ByteStore, from: number, to: number, limit: number): EntryId[] {
  const ids: EntryId[] = [];
  for (const [indexKey] of index.entries(indexKeyOf(from, '', Span.EMPTY).toString())) {
    if (ids.length === limit || numberIn(indexKey) > to) break;
    ids.push(entryIdIn(indexKey));
  }
  return ids;
}

/** 0 stands for no place in the index. */
function move(index: ByteStore, map: string, key: Span, from: number, to: number): void {
  if (from === to) return;
  if (from) index.delete(indexKeyOf(from, map, key));
  if (to) index.set(indexKeyOf(to, map, key));
}

/** What the indexes take for one entry. */
export function indexBytes(map: string, keyBytes: number, { expiresAt, session }: Lifetime): number {
  const indexes = Number(expiresAt !== 0) + Number(session !== 0);
  return indexes && indexes * bytesOfIndexKey(Buffer.byteLength(map), keyBytes);
}

/** Indexes of the entries, of all maps, that expire or end with a session. A restore builds them from the entries. */
export class Lifetimes {
  readonly #byExpiry = new ByteStore();
  readonly #bySession = new ByteStore();
  /** Undefined if it must be looked up. */
  #dueAt: number | undefined = Infinity;

  get dueAt(): number {
    if (this.#dueAt !== undefined) return this.#dueAt;
    const first = this.#byExpiry.firstKey();
    return (this.#dueAt = first === undefined ? Infinity : numberIn(first.slice(0, DIGITS).toString()));
  }

  ofSession(session: number, limit: number): EntryId[] {
    return entryIdsIn(this.#bySession, session, session, limit);
  }

  expiredBy(time: number, limit: number): EntryId[] {
    return entryIdsIn(this.#byExpiry, 0, time, limit);
  }

  /** An entry that does not exist counts as permanent. A count keeps its lifetime, and so costs nothing here. */
  change(map: string, key: Span, from: Lifetime, to: Lifetime): void {
    move(this.#bySession, map, key, from.session, to.session);
    if (from.expiresAt === to.expiresAt) return;
    move(this.#byExpiry, map, key, from.expiresAt, to.expiresAt);
    if (from.expiresAt === this.#dueAt) this.#dueAt = undefined;
    if (to.expiresAt && this.#dueAt !== undefined) this.#dueAt = Math.min(this.#dueAt, to.expiresAt);
  }
}
