import { Buffer } from 'node:buffer';
import { allocate, free } from './allocator.js';
import { bytesOfLength, spanAt, writeLength } from './lengths.js';
import { Span } from './span.js';

/** A longer value has an allocation of its own. */
export const MAX_INLINE_BYTES = 4096;
/** An entry's offset and its hint. */
export const SLOT_BYTES = 8;

const PAGE_BYTES = { min: 4 * 1024, max: 12 * 1024, maxWithFewEntries: 32 * 1024 };
const FEW_ENTRIES = 16;
/** A long value is written over the one before, if it fills at least this much of that allocation. */
const LEAST_FILL = 15 / 16;

/** Consecutive entries. Together, the parts are the items of an Avro array of `{ key: string, value: bytes }`. */
export interface Run {
  readonly count: number;
  readonly parts: readonly Span[];
  readonly lastKey: Span;
}

/** The index of the first key that is not below the one that `Page.search` was given. */
export const lowerBound = (found: number): number => (found < 0 ? ~found : found);

function roomFor(length: number, previous: Span | undefined): Span {
  const capacity = previous?.bytes.length ?? 0;
  const fits = previous && length <= capacity && length >= LEAST_FILL * capacity;
  return new Span(fits ? previous.bytes : Buffer.allocUnsafeSlow(length), 0, length);
}

/**
 * Sorted entries in one allocation. They lie at its start, in key order and with no gaps, each a key and a value with
 * their lengths before them. A table of slots runs backwards from the end. The memory is resized to fit, so a page that
 * is half full wastes no more than a full one.
 *
 * A slot has the entry's offset, and a hint: the bytes of its key that follow the prefix that all keys here share. So a
 * search mostly reads the table alone, which is a few cache lines.
 */
export class Page {
  count = 0;
  /** All keys share at least this many bytes. */
  prefixBytes = 0;
  /** Where the last entry ends. */
  #end = 0;
  #bytes: Buffer;
  #words: Int32Array;
  /** The values that are too long for the page, by entry index. Undefined until there is one. */
  #large: (Span | undefined)[] | undefined;

  constructor(capacity = SLOT_BYTES) {
    ({ bytes: this.#bytes, words: this.#words } = allocate(capacity));
  }

  get isOverfull(): boolean {
    if (this.count < 2) return false;
    return this.#usedBytes > (this.count > FEW_ENTRIES ? PAGE_BYTES.max : PAGE_BYTES.maxWithFewEntries);
  }

  get isUnderfull(): boolean {
    return this.#usedBytes < PAGE_BYTES.min;
  }

  get #usedBytes(): number {
    return this.#end + this.count * SLOT_BYTES;
  }

  /** The key's index, or else the complement of where it belongs. It is known to share `known` bytes with all keys. */
  search(key: Span, known = 0): number {
    const { count, prefixBytes } = this;
    const words = this.#words;
    const top = this.#slot(0) + 1;
    const wanted = key.hintAt(prefixBytes);
    let low = 0;
    for (let high = count; low < high;) {
      const middle = (low + high) >> 1;
      const hint = words[top - 2 * middle] as number;
      let isAbove = hint > wanted;
      if (hint === wanted) {
        const order = this.keyAt(middle).compare(key, known);
        if (order === 0) return middle;
        isAbove = order > 0;
      }
      if (isAbove) high = middle;
      else low = middle + 1;
    }
    if (count === 0 || known >= prefixBytes) return ~low;
    // The hints say nothing of a key that lacks the prefix. It is below all keys, or above them all.
    const order = key.compare(this.keyAt(0), known, prefixBytes);
    return ~(order === 0 ? low : order < 0 ? 0 : count);
  }

  keyAt(index: number): Span {
    return spanAt(this.#bytes, this.#offset(index));
  }

  valueAt(index: number): Span {
    return this.#large?.[index] ?? spanAt(this.#bytes, this.keyAt(index).end);
  }

  /** The entries from `from` until `to`, but none past a large value. */
  run(from: number, to: number): Run {
    let last = this.#large ? from : to - 1;
    while (last < to - 1 && !this.#large?.[last]) last++;
    const inline = new Span(this.#bytes, this.#offset(from), this.#offset(last + 1));
    const parts = [inline, this.#large?.[last] ?? Span.EMPTY];
    return { count: last + 1 - from, parts, lastKey: this.keyAt(last) };
  }

  /** `found` is what `search` gives for the key. The value is a copy of `head`, followed by one of `body`. */
  put(found: number, key: Span, head: Span, body: Span): void {
    const index = lowerBound(found);
    const length = head.length + body.length;
    const isLarge = length > MAX_INLINE_BYTES;
    const keyBytes = bytesOfLength(key.length) + key.length;
    const entryBytes = keyBytes + bytesOfLength(length) + (isLarge ? 0 : length);
    if (found < 0) this.#insert(index, key, entryBytes);
    else this.#resize(index, entryBytes);

    const valueAt = writeLength(length, this.#bytes, this.#offset(index) + keyBytes);
    if (isLarge) {
      const large = (this.#large ??= this.#noneLarge());
      const { bytes } = (large[index] = roomFor(length, large[index]));
      body.copyTo(bytes, head.copyTo(bytes, 0));
    } else {
      if (this.#large) this.#large[index] = undefined;
      body.copyTo(this.#bytes, head.copyTo(this.#bytes, valueAt));
    }
  }

  remove(index: number): void {
    this.#shift(index + 1, this.#offset(index) - this.#offset(index + 1), -1);
    this.#large?.splice(index, 1);
    this.#fit(this.#usedBytes);
  }

  /** Gives away its upper half, with the shortest key that tells the halves apart. */
  split(): [separator: Span, upper: Page] {
    let index = 1;
    while (index < this.count - 1 && 2 * (this.#offset(index) + index * SLOT_BYTES) < this.#usedBytes)
      index++;
    const key = this.keyAt(index);
    const separator = key.slice(0, key.sharedLength(this.keyAt(index - 1)) + 1);
    return [Span.of(separator.toBuffer()), this.splitAt(index)];
  }

  /** Gives away the entries from this index on. */
  splitAt(index: number): Page {
    const end = this.#offset(index);
    const upper = new Page(this.#end - end + (this.count - index) * SLOT_BYTES);
    upper.append(this, index);
    [this.count, this.#end] = [index, end];
    this.#large = this.#large?.slice(0, index);
    this.#fit(this.#usedBytes);
    this.#renewHints();
    return upper;
  }

  /** Takes in the next page. It declines where a very long key would be copied, only to be split off again. */
  merge(_separator: Span, upper: Page): boolean {
    const bytes = this.#usedBytes + upper.#usedBytes;
    if (bytes > 2 * PAGE_BYTES.maxWithFewEntries && this.count > 0 && upper.count > 0) return false;
    this.append(upper);
    upper.#free();
    return true;
  }

  /** Copies the entries of `source` from this index on. Their keys must be above all keys here. */
  append(source: Page, from = 0): void {
    const start = source.#offset(from);
    this.#fit(this.#usedBytes + source.#end - start + (source.count - from) * SLOT_BYTES);
    source.#bytes.copy(this.#bytes, this.#end, start, source.#end);
    if (this.#large ?? source.#large)
      this.#large = (this.#large ?? this.#noneLarge()).concat(
        (source.#large ?? source.#noneLarge()).slice(from),
      );
    for (let index = from; index < source.count; index++)
      this.#words[this.#slot(this.count++)] = source.#offset(index) - start + this.#end;
    this.#end += source.#end - start;
    this.#renewHints();
  }

  /** The word that has the entry's offset. The next word has its hint. */
  #slot(index: number): number {
    return this.#words.length - 2 - 2 * index;
  }

  #offset(index: number): number {
    return index === this.count ? this.#end : (this.#words[this.#slot(index)] as number);
  }

  /** Writes the key, and leaves the rest of the entry to be written. */
  #insert(index: number, key: Span, entryBytes: number): void {
    this.#fit(this.#usedBytes + SLOT_BYTES + entryBytes);
    const start = this.#offset(index);
    this.#shift(index, entryBytes, 1);
    this.#large?.splice(index, 0, undefined);
    key.copyTo(this.#bytes, writeLength(key.length, this.#bytes, start));
    this.#words[this.#slot(index)] = start;
    this.#words[this.#slot(index) + 1] = key.hintAt(this.prefixBytes);
    const isOutermost = index === 0 || index === this.count - 1;
    if (isOutermost && this.#longestPrefix() !== this.prefixBytes) this.#renewHints();
  }

  #resize(index: number, entryBytes: number): void {
    const growth = this.#offset(index) + entryBytes - this.#offset(index + 1);
    if (growth > 0) this.#fit(this.#usedBytes + growth);
    if (growth !== 0) this.#shift(index + 1, growth, 0);
    if (growth < 0) this.#fit(this.#usedBytes);
  }

  /** Moves this entry and all later ones by `bytes` in the data, and by `slots` in the table. */
  #shift(index: number, bytes: number, slots: 1 | 0 | -1): void {
    const start = this.#offset(index);
    if (start < this.#end) {
      this.#bytes.copyWithin(start + bytes, start, this.#end);
      const words = this.#words;
      const first = this.#slot(index);
      const last = this.#slot(this.count - 1);
      for (let slot = last; slot <= first; slot += 2) words[slot] = (words[slot] as number) + bytes;
      if (slots !== 0) words.copyWithin(last - 2 * slots, last, first + 2);
    }
    this.#end += bytes;
    this.count += slots;
  }

  #longestPrefix(): number {
    return this.count === 0 ? 0 : this.keyAt(0).sharedLength(this.keyAt(this.count - 1));
  }

  #renewHints(): void {
    this.prefixBytes = this.#longestPrefix();
    for (let index = 0; index < this.count; index++)
      this.#words[this.#slot(index) + 1] = this.keyAt(index).hintAt(this.prefixBytes);
  }

  #noneLarge(): (Span | undefined)[] {
    return new Array<Span | undefined>(this.count).fill(undefined);
  }

  /** It shrinks later than it grows, so that one entry that comes and goes does not resize it each time. */
  #fit(bytes: number): void {
    const capacity = this.#bytes.length;
    if (bytes <= capacity && capacity <= 1.25 * bytes + 256) return;
    const next = allocate(Math.max(bytes, SLOT_BYTES));
    const table = this.count * SLOT_BYTES;
    this.#bytes.copy(next.bytes, 0, 0, this.#end);
    this.#bytes.copy(next.bytes, next.bytes.length - table, capacity - table);
    this.#free();
    ({ bytes: this.#bytes, words: this.#words } = next);
  }

  #free(): void {
    free({ bytes: this.#bytes, words: this.#words });
  }
}
