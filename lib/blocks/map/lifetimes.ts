import { Buffer } from 'node:buffer';
import { writeShortAscii } from '../../util/short-text.js';
import { ByteStore, entryBytes } from '../store/byte-store.js';
import { Span } from '../store/span.js';
import type { Lifetime } from './entry.js';

export interface EntryId {
  readonly map: string;
  readonly key: Span;
}

/*
 * An index key sorts by number, then map, then key. That is a total order, so replicas agree on which entries go
 * first. The number has digits of 7 bits. Two NULs end the map's name, and one inside it is followed by a 1.
 */
const DIGITS = 8;
const END_OF_NAME = '\0\0';

const scratch = Buffer.allocUnsafeSlow(1024);

function writeDigits(number: number, bytes: Buffer): void {
  const high = Math.floor(number / 2 ** 28);
  const low = number - high * 2 ** 28;
  for (let digit = 0, shift = 21; shift >= 0; digit++, shift -= 7) {
    bytes[digit] = (high >> shift) & 127;
    bytes[digit + DIGITS / 2] = (low >> shift) & 127;
  }
}

function numberIn(indexKey: string): number {
  let number = 0;
  for (let digit = 0; digit < DIGITS; digit++) number = number * 128 + indexKey.charCodeAt(digit);
  return number;
}

/** The next call may overwrite the result. */
function indexKeyOf(number: number, map: string, key: Span): Span {
  const name = map.includes('\0') ? map.replaceAll('\0', '\0\x01') : map;
  const mostBytes = DIGITS + 3 * name.length + END_OF_NAME.length + key.length;
  const bytes = mostBytes <= scratch.length ? scratch : Buffer.allocUnsafe(mostBytes);
  writeDigits(number, bytes);
  const nameEnd = DIGITS + (writeShortAscii(name, bytes, DIGITS) ? name.length : bytes.write(name, DIGITS));
  writeShortAscii(END_OF_NAME, bytes, nameEnd);
  return new Span(bytes, 0, key.copyTo(bytes, nameEnd + END_OF_NAME.length));
}

function entryIdIn(indexKey: string): EntryId {
  const end = indexKey.indexOf(END_OF_NAME, DIGITS);
  return {
    map: indexKey.slice(DIGITS, end).replaceAll('\0\x01', '\0'),
    key: Span.of(indexKey.slice(end + END_OF_NAME.length)),
  };
}

/** The first `limit` entries whose number is in this range, with both ends included. */
function entryIdsIn(index: ByteStore, from: number, to: number, limit: number): EntryId[] {
  const ids: EntryId[] = [];
  for (const [indexKey] of index.entries(indexKeyOf(from, '', Span.EMPTY).toString())) {
    if (ids.length === limit || numberIn(indexKey) > to) break;
    ids.push(entryIdIn(indexKey));
  }
  return ids;
}

/** What the indexes take for one entry. */
export function indexBytes(map: string, keyBytes: number, { expiresAt, session }: Lifetime): number {
  const indexes = Number(expiresAt !== 0) + Number(session !== 0);
  return indexes && indexes * entryBytes(DIGITS + Buffer.byteLength(map) + END_OF_NAME.length + keyBytes, 0);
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

  add(map: string, key: Span, { expiresAt, session }: Lifetime): void {
    if (session) this.#bySession.set(indexKeyOf(session, map, key));
    if (!expiresAt) return;
    this.#byExpiry.set(indexKeyOf(expiresAt, map, key));
    if (this.#dueAt !== undefined) this.#dueAt = Math.min(this.#dueAt, expiresAt);
  }

  remove(map: string, key: Span, { expiresAt, session }: Lifetime): void {
    if (session) this.#bySession.delete(indexKeyOf(session, map, key));
    if (!expiresAt) return;
    this.#byExpiry.delete(indexKeyOf(expiresAt, map, key));
    if (expiresAt === this.#dueAt) this.#dueAt = undefined;
  }
}
