import { BufferView } from '../../util/buffer-view.js';
import { allocate, free } from './allocator.js';
import { decodeKey, encodeKey, isContinuation } from './keys.js';

/** A longer value has an allocation of its own, which never changes. */
export const MAX_INLINE_BYTES = 4096;
/** An entry's two offsets. */
export const SLOT_BYTES = 8;

const PAGE_BYTES = { min: 4 * 1024, max: 12 * 1024, maxWithFewEntries: 32 * 1024 };
const FEW_ENTRIES = 16;
/** A native copy costs more to call than a loop takes on this much. */
const SHORT_COPY_BYTES = 24;

function copy(source: Uint8Array, length: number, target: Uint8Array, at: number): void {
  if (length > SHORT_COPY_BYTES)
    target.set(length === source.length ? source : source.subarray(0, length), at);
  else for (let i = 0; i < length; i++) target[at + i] = source[i] as number;
}

function joined(head: Uint8Array, body: Uint8Array): Buffer {
  const value = Buffer.allocUnsafeSlow(head.length + body.length);
  value.set(head);
  value.set(body, head.length);
  return value;
}

/**
 * A leaf of the B+tree. Keys and values alternate from the start of its memory, in key order and with no gaps.
 * A table of where each begins runs backwards from the end. The memory is resized to fit, so a page that is
 * half full wastes no more than a full one.
 */
export class Page {
  count = 0;
  /** Where the last value ends. */
  #end = 0;
  #memory: ArrayBufferLike;
  #bytes: Buffer;
  #words: Int32Array;
  /** The values that are too long for the page, by entry index. Undefined until there is one. */
  #large: (Buffer | undefined)[] | undefined;

  constructor(capacity = SLOT_BYTES) {
    ({ memory: this.#memory, bytes: this.#bytes, words: this.#words } = allocate(capacity));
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

  /** The key's index, or else the complement of where it belongs. */
  search(key: string): number {
    const { bytes: wanted, length } = encodeKey(key);
    const bytes = this.#bytes;
    const words = this.#words;
    const top = words.length - 1;
    let low = 0;
    let high = this.count;
    // Keys between two others share whatever prefix both of those share with the wanted one.
    let sharedBelow = 0;
    let sharedAbove = 0;
    while (low < high) {
      const middle = (low + high) >> 1;
      const start = words[top - 2 * middle] as number;
      const found = (words[top - 2 * middle - 1] as number) - start;
      const common = Math.min(length, found);
      let at = Math.min(sharedBelow, sharedAbove);
      while (at < common && bytes[start + at] === wanted[at]) at++;
      const order = at < common ? (bytes[start + at] as number) - (wanted[at] as number) : found - length;
      if (order === 0) return middle;
      if (order < 0) {
        low = middle + 1;
        sharedBelow = at;
      } else {
        high = middle;
        sharedAbove = at;
      }
    }
    return ~low;
  }

  keyAt(index: number): string {
    return decodeKey(this.#bytes, this.#offset(2 * index), this.#offset(2 * index + 1));
  }

  valueAt(index: number): Buffer {
    const start = this.#offset(2 * index + 1);
    return this.#large?.[index] ?? new BufferView(this.#memory, start, this.#offset(2 * index + 2) - start);
  }

  /** Leaves room for a value of that length, which must be written next. */
  insert(index: number, key: string, valueLength: number): void {
    const { bytes, length } = encodeKey(key);
    const growth = length + (valueLength > MAX_INLINE_BYTES ? 0 : valueLength);
    this.#fit(this.#usedBytes + SLOT_BYTES + growth);
    const start = this.#offset(2 * index);
    this.#shift(2 * index, growth, 2);
    const slot = this.#words.length - 1 - 2 * index;
    this.#words[slot] = start;
    this.#words[slot - 1] = start + length;
    copy(bytes, length, this.#bytes, start);
    this.#large?.splice(index, 0, undefined);
  }

  write(index: number, head: Uint8Array, body: Uint8Array): void {
    const length = head.length + body.length;
    const isLarge = length > MAX_INLINE_BYTES;
    const start = this.#offset(2 * index + 1);
    const growth = start + (isLarge ? 0 : length) - this.#offset(2 * index + 2);
    if (growth > 0) this.#fit(this.#usedBytes + growth);
    if (growth !== 0) this.#shift(2 * index + 2, growth, 0);
    if (growth < 0) this.#fit(this.#usedBytes);
    if (isLarge) {
      (this.#large ??= this.#noneLarge())[index] = joined(head, body);
      return;
    }
    if (this.#large) this.#large[index] = undefined;
    copy(head, head.length, this.#bytes, start);
    copy(body, body.length, this.#bytes, start + head.length);
  }

  remove(index: number): void {
    this.#shift(2 * index + 2, this.#offset(2 * index) - this.#offset(2 * index + 2), -2);
    this.#large?.splice(index, 1);
    this.#fit(this.#usedBytes);
  }

  /** Gives away its upper half, with the shortest key that tells the halves apart. */
  split(): [separator: string, upper: Page] {
    let index = 1;
    while (index < this.count - 1 && 2 * (this.#offset(2 * index) + index * SLOT_BYTES) < this.#usedBytes)
      index++;
    const separator = this.#separatorBefore(index);
    const end = this.#offset(2 * index);
    const upper = new Page(this.#end - end + (this.count - index) * SLOT_BYTES);
    upper.#append(this, index);
    [this.count, this.#end] = [index, end];
    this.#large = this.#large?.slice(0, index);
    this.#fit(this.#usedBytes);
    return [separator, upper];
  }

  /** Takes in the next page. It declines where a very long key would be copied, only to be split off again. */
  merge(_separator: string, upper: Page): boolean {
    const bytes = this.#usedBytes + upper.#usedBytes;
    if (bytes > 2 * PAGE_BYTES.maxWithFewEntries && this.count > 0 && upper.count > 0) return false;
    this.#fit(bytes);
    this.#append(upper, 0);
    upper.#free();
    return true;
  }

  /** Field 2i is the key of entry i, and 2i + 1 its value. */
  #offset(field: number): number {
    return field === 2 * this.count ? this.#end : (this.#words[this.#words.length - 1 - field] as number);
  }

  /** Moves this field and all later ones by `bytes` in the data, and by `fields` in the table. */
  #shift(field: number, bytes: number, fields: 2 | 0 | -2): void {
    const start = this.#offset(field);
    if (start < this.#end) this.#bytes.copyWithin(start + bytes, start, this.#end);
    const words = this.#words;
    const first = words.length - 1 - field;
    const last = words.length - 2 * this.count;
    if (fields > 0) for (let at = last; at <= first; at++) words[at - fields] = (words[at] as number) + bytes;
    else for (let at = first; at >= last; at--) words[at - fields] = (words[at] as number) + bytes;
    this.#end += bytes;
    this.count += fields / 2;
  }

  #append(source: Page, from: number): void {
    const start = source.#offset(2 * from);
    source.#bytes.copy(this.#bytes, this.#end, start, source.#end);
    let slot = this.#words.length - 1 - 2 * this.count;
    for (let field = 2 * from; field < 2 * source.count; field++)
      this.#words[slot--] = source.#offset(field) - start + this.#end;
    if (this.#large ?? source.#large)
      this.#large = (this.#large ?? this.#noneLarge()).concat(
        (source.#large ?? source.#noneLarge()).slice(from),
      );
    this.#end += source.#end - start;
    this.count += source.count - from;
  }

  #separatorBefore(index: number): string {
    const bytes = this.#bytes;
    const [below, belowEnd] = [this.#offset(2 * index - 2), this.#offset(2 * index - 1)];
    const [start, end] = [this.#offset(2 * index), this.#offset(2 * index + 1)];
    let length = 0;
    while (below + length < belowEnd && bytes[below + length] === bytes[start + length]) length++;
    do length++;
    while (start + length < end && isContinuation(bytes[start + length] as number));
    return decodeKey(bytes, start, start + length);
  }

  #noneLarge(): (Buffer | undefined)[] {
    return new Array<Buffer | undefined>(this.count).fill(undefined);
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
    ({ memory: this.#memory, bytes: this.#bytes, words: this.#words } = next);
  }

  #free(): void {
    free({ memory: this.#memory, bytes: this.#bytes, words: this.#words });
  }
}
