import { Buffer } from 'node:buffer';
import { writeShortAscii } from '../../util/short-text.js';
import { entryBytes } from '../store/byte-store.js';
import { Span } from '../store/span.js';

export interface EntryId {
  readonly map: string;
  readonly key: Span;
}

/*
 * An index key sorts by number, then map, then key. That is a total order, so replicas agree on which entries go
 * first. The number has digits of 7 bits. Two NULs end the map's name, and one inside it is followed by a 1.
 */
export const DIGITS = 8;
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

export function numberIn(indexKey: string): number {
  let number = 0;
  for (let digit = 0; digit < DIGITS; digit++) number = number * 128 + indexKey.charCodeAt(digit);
  return number;
}

/** The next call may overwrite the result. */
export function indexKeyOf(number: number, map: string, key: Span): Span {
  const name = map.includes('\0') ? map.replaceAll('\0', '\0\x01') : map;
  const mostBytes = DIGITS + 3 * name.length + END_OF_NAME.length + key.length;
  const bytes = mostBytes <= scratch.length ? scratch : Buffer.allocUnsafe(mostBytes);
  writeDigits(number, bytes);
  const nameEnd = DIGITS + (writeShortAscii(name, bytes, DIGITS) ? name.length : bytes.write(name, DIGITS));
  writeShortAscii(END_OF_NAME, bytes, nameEnd);
  return new Span(bytes, 0, key.copyTo(bytes, nameEnd + END_OF_NAME.length));
}

export function entryIdIn(indexKey: string): EntryId {
  const end = indexKey.indexOf(END_OF_NAME, DIGITS);
  return {
    map: indexKey.slice(DIGITS, end).replaceAll('\0\x01', '\0'),
    key: Span.of(indexKey.slice(end + END_OF_NAME.length)),
  };
}

/** What an index takes for one entry. */
export const bytesOfIndexKey = (nameBytes: number, keyBytes: number): number =>
  entryBytes(DIGITS + nameBytes + END_OF_NAME.length + keyBytes, 0);
