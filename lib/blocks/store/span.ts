import { Buffer } from 'node:buffer';
import { NO_BYTES } from '../../core/message.js';

/** A native call costs more than a loop takes on this many bytes. */
const SHORT_BYTES = 32;
/** The same for a copy, for which Node first makes a view of the bytes. */
const SHORT_COPY_BYTES = 96;
const MAX_LENGTH = 2 ** 30 - 1;
const SIGN_BIT = 1 << 31;

/**
 * Bytes compare by their rank, so that UTF-8 sorts as `<` sorts the strings. UTF-16 has U+E000 to U+FFFF above the
 * surrogates, so the two bytes that begin those characters rank highest.
 */
const rankOf = (byte: number): number => (byte < 0xee ? byte : byte < 0xf0 ? byte + 0x10 : byte - 2);

/** `end` if there is none. */
function firstDifference(one: Span, other: Span, from: number, end: number): number {
  const { bytes, start } = one;
  const { bytes: otherBytes, start: otherStart } = other;
  let at = from;
  while (at < end && bytes[start + at] === otherBytes[otherStart + at]) at++;
  return at;
}

/** A range of a buffer. It takes a tenth of the time to make that a Buffer does, and a command needs several. */
export class Span {
  static readonly EMPTY = Span.of(NO_BYTES);

  // Only declared. A field that is defined starts as undefined, and V8 must then check its type at every use.
  declare readonly bytes: Buffer;
  declare readonly start: number;
  declare readonly end: number;

  constructor(bytes: Buffer, start: number, end: number) {
    this.bytes = bytes;
    this.start = start;
    this.end = end;
  }

  static of(source: Buffer | string): Span {
    const bytes = typeof source === 'string' ? Buffer.from(source) : source;
    return new Span(bytes, 0, bytes.length);
  }

  get length(): number {
    return this.end - this.start;
  }

  /** Shares its bytes with this span. */
  slice(from: number, to = this.length): Span {
    return new Span(this.bytes, this.start + from, this.start + to);
  }

  /** How many bytes both begin with. */
  sharedLength(other: Span): number {
    return firstDifference(this, other, 0, Math.min(this.length, other.length));
  }

  /** Negative if this span comes first. It looks at the first `most` bytes, of which `known` are known to be the same. */
  compare(other: Span, known = 0, most = MAX_LENGTH): number {
    const length = Math.min(this.end - this.start, most);
    const otherLength = Math.min(other.end - other.start, most);
    const end = Math.min(length, otherLength);
    const at = firstDifference(this, other, known, end);
    if (at === end) return length - otherLength;
    return rankOf(this.bytes[this.start + at] as number) - rankOf(other.bytes[other.start + at] as number);
  }

  /** Four bytes as a number. Where the hints of two spans differ, and all before them is the same, they compare as the spans do. */
  hintAt(offset: number): number {
    const { bytes, start, end } = this;
    let hint = 0;
    for (let at = start + offset, last = at + 3; at <= last; at++)
      hint = (hint << 8) | (at < end ? rankOf(bytes[at] as number) : 0);
    return hint ^ SIGN_BIT;
  }

  equals(other: Span): boolean {
    const { length } = this;
    if (length !== other.length || this.compare(other, 0, SHORT_BYTES) !== 0) return false;
    return (
      length <= SHORT_BYTES || !this.bytes.compare(other.bytes, other.start, other.end, this.start, this.end)
    );
  }

  /** Returns where the copy ends. */
  copyTo(target: Buffer, at: number): number {
    const { bytes, start, end } = this;
    if (end - start > SHORT_COPY_BYTES) return at + bytes.copy(target, at, start, end);
    for (let from = start; from < end; from++) target[at++] = bytes[from] as number;
    return at;
  }

  /** A copy. */
  toBuffer(): Buffer {
    const copy = Buffer.allocUnsafe(this.length);
    this.copyTo(copy, 0);
    return copy;
  }

  toString(): string {
    return this.bytes.toString('utf8', this.start, this.end);
  }
}

export function concat(spans: readonly Span[]): Buffer {
  const bytes = Buffer.allocUnsafe(spans.reduce((sum, { length }) => sum + length, 0));
  spans.reduce((at, span) => span.copyTo(bytes, at), 0);
  return bytes;
}
