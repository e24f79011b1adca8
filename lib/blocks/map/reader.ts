import { invariant } from '../../core/errors.js';
import { readText } from '../../util/short-text.js';
import type { Codec } from '../../wire/codec.js';
import { spanAt } from '../store/lengths.js';
import type { Span } from '../store/span.js';

const NONE: readonly never[] = [];

/**
 * Reads Avro in place, field by field. A codec would make a string of each key and a Buffer of each value, at every
 * replica, and that takes longer than to store them. It throws for bytes that do not fit what is asked for.
 */
export class Reader {
  constructor(
    /** The error's message. */
    private readonly failure: string,
    private readonly bytes: Buffer,
    private at = 0,
    private readonly end = bytes.length,
  ) {}

  /** An `int` or a `long` that is not negative. */
  number(): number {
    const number = this.signedNumber();
    invariant(number >= 0, this.failure);
    return number;
  }

  signedNumber(): number {
    let byte = this.byte();
    const isNegative = (byte & 1) === 1;
    let number = (byte & 0x7f) >> 1;
    for (let scale = 0x40; byte > 0x7f; scale *= 0x80) number += ((byte = this.byte()) & 0x7f) * scale;
    invariant(number <= Number.MAX_SAFE_INTEGER, this.failure);
    return isNegative ? -number - 1 : number;
  }

  byte(): number {
    invariant(this.at < this.end, this.failure);
    return this.bytes[this.at++] as number;
  }

  /** A `string` or `bytes`. */
  span(): Span {
    const span = spanAt(this.bytes, this.at);
    invariant(span.end <= this.end && ((this.bytes[this.at] as number) & 1) === 0, this.failure);
    this.at = span.end;
    return span;
  }

  nullableSpan(): Span | undefined {
    return this.number() === 0 ? undefined : this.span();
  }

  /** A `string` that is likely to come again. */
  name(): string {
    const { start, end } = this.span();
    return readText(this.bytes, start, end);
  }

  /** Avro allows an array of several blocks, but our codecs write one. */
  array<T>(readItem: (reader: this) => T): readonly T[] {
    const count = this.number();
    if (count === 0) return NONE;
    // Every item takes at least a byte.
    invariant(count <= this.end - this.at, this.failure);
    const items = new Array<T>(count);
    for (let index = 0; index < count; index++) items[index] = readItem(this);
    invariant(this.byte() === 0, this.failure);
    return items;
  }

  /** The place of a variant in its declaration. `variantCodec` follows it with an enum of one symbol, which is 0. */
  variant(): number {
    const index = this.byte();
    invariant(this.number() === 0, this.failure);
    return index;
  }

  get isAtEnd(): boolean {
    return this.at === this.end;
  }

  /** All that is left, as one value of this codec. */
  rest<T>(codec: Codec<T>): T {
    const value = codec.decode(this.bytes, this.at, this.end);
    invariant(value !== undefined, this.failure);
    return value;
  }

  /** Returns `value`, if all bytes have been read. */
  finish<T>(value: T): T {
    invariant(this.isAtEnd, this.failure);
    return value;
  }
}
