import { Buffer } from 'node:buffer';
import { Span } from './span.js';

/* A length, or another whole number that is not negative, as Avro writes it: doubled, in groups of 7 bits, with the lowest group first. */

export function bytesOfLength(length: number): number {
  let bytes = 1;
  for (let limit = 0x40; length >= limit; limit *= 0x80) bytes++;
  return bytes;
}

/** Returns where it ends. */
export function writeLength(length: number, bytes: Buffer, at: number): number {
  let rest = 2 * length;
  for (; rest > 0x7f; rest = Math.floor(rest / 0x80)) bytes[at++] = 0x80 | (rest & 0x7f);
  bytes[at] = rest;
  return at + 1;
}

export function encodeLength(length: number): Span {
  const bytes = Buffer.allocUnsafe(bytesOfLength(length));
  writeLength(length, bytes, 0);
  return Span.of(bytes);
}

/** The bytes whose length is written at `at`. It does not check that the buffer has them. */
export function spanAt(bytes: Buffer, at: number): Span {
  let doubled = 0;
  for (let shift = 0, byte = 0x80; byte > 0x7f; shift += 7) {
    byte = bytes[at++] as number;
    doubled |= (byte & 0x7f) << shift;
  }
  return new Span(bytes, at, at + (doubled >>> 1));
}
