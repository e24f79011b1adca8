/* Jute, ZooKeeper's encoding: big-endian, and a count before each string, buffer or vector. Count -1 is null. */

import { Buffer } from 'node:buffer';
import { BufferView } from '../../util/buffer-view.js';
import { readText, writeShortAscii } from '../../util/short-text.js';

/** The bytes are not what the protocol allows there. */
export class MalformedError extends Error {
  override readonly name = 'MalformedError';
}

/** The caller has checked the bounds. */
export const intAt = (bytes: Buffer, at: number): number =>
  ((bytes[at] as number) << 24) |
  ((bytes[at + 1] as number) << 16) |
  ((bytes[at + 2] as number) << 8) |
  (bytes[at + 3] as number);

/** `Buffer` builds a bigint out of three others, which takes ten times as long as reading it from here. */
const LONG = new DataView(new ArrayBuffer(8));

/** Throws `MalformedError` rather than read past `end`, and allocates no more than the input holds. */
export class JuteReader {
  constructor(
    readonly source: Buffer,
    public position = 0,
    readonly end = source.length,
  ) {}

  get remaining(): number {
    return this.end - this.position;
  }

  /** Passes over `bytes`, and returns where they began. */
  skip(bytes: number): number {
    if (bytes < 0 || bytes > this.remaining)
      throw new MalformedError('A field runs past the end of its frame.');
    const start = this.position;
    this.position += bytes;
    return start;
  }

  boolean(): boolean {
    return this.source[this.skip(1)] !== 0;
  }

  int(): number {
    return intAt(this.source, this.skip(4));
  }

  long(): bigint {
    LONG.setInt32(0, this.int());
    LONG.setInt32(4, this.int());
    return LONG.getBigInt64(0);
  }

  /** The counterpart of `JuteWriter.safeLong`. */
  safeLong(): number {
    return this.int() * 2 ** 32 + (this.int() >>> 0);
  }

  /** Passes over what `JuteWriter.beginFrame` and `endFrame` enclosed, and returns a reader of that alone. */
  frame(): JuteReader {
    return new JuteReader(this.source, this.skip(this.int()), this.position);
  }

  /** Null reads as the empty string, as which some clients write it. */
  string(): string {
    return this.text('utf8') ?? '';
  }

  /** A buffer as a string of one character per byte, which is the most compact copy that V8 can keep. */
  binary(): string | null {
    return this.text('latin1');
  }

  /** A view of the input, not a copy. */
  buffer(): Buffer | null {
    const length = this.int();
    return length === -1 ? null : this.source.subarray(this.skip(length), this.position);
  }

  /** Null reads as empty. */
  vector<T>(item: (reader: this) => T): T[] {
    const items: T[] = [];
    for (let count = this.int(); count > 0; count--) items.push(item(this));
    return items;
  }

  strings(): string[] {
    return this.vector((reader) => reader.string());
  }

  protected text(encoding: 'utf8' | 'latin1'): string | null {
    const length = this.int();
    if (length === -1) return null;
    const { source } = this;
    const start = this.skip(length);
    return encoding === 'utf8'
      ? readText(source, start, this.position)
      : source.toString(encoding, start, this.position);
  }
}

/** Tells whether input can be read, and where it ends. It decodes no text: every string reads as null does. */
export class JuteSkimmer extends JuteReader {
  protected override text(): null {
    const length = this.int();
    if (length !== -1) this.skip(length);
    return null;
  }
}

const EMPTY: Buffer = Buffer.alloc(0);
const EMPTY_VIEW: DataView = new DataView(new ArrayBuffer(0));
const MAX_KEPT_BYTES = 64 * 1024;

/** Fills slabs, so that many small values share one allocation. */
export class JuteWriter {
  #slab = EMPTY;
  #view = EMPTY_VIEW;
  /** What lies before this has been taken, and is not ours to touch. */
  #start = 0;
  #end = 0;

  constructor(private readonly slabBytes = 1024) {}

  /** What has been written since the last `take`. */
  get length(): number {
    return this.#end - this.#start;
  }

  boolean(value: boolean): this {
    const at = this.#reserve(1);
    this.#slab[at] = Number(value);
    return this;
  }

  int(value: number): this {
    const at = this.#reserve(4);
    this.#view.setInt32(at, value);
    return this;
  }

  long(value: bigint): this {
    const at = this.#reserve(8);
    this.#view.setBigInt64(at, value);
    return this;
  }

  /** A long that is a safe integer, such as a time. */
  safeLong(value: number): this {
    return this.int(Math.floor(value / 2 ** 32)).int(value);
  }

  string(value: string): this {
    const { length } = this;
    const at = this.int(value.length).#reserve(value.length);
    if (writeShortAscii(value, this.#slab, at)) return this;
    return this.truncate(length).#text(value, Buffer.byteLength(value), 'utf8');
  }

  /** The counterpart of `JuteReader.binary`. */
  binary(value: string | null): this {
    return value === null ? this.int(-1) : this.#text(value, value.length, 'latin1');
  }

  buffer(value: Uint8Array | null): this {
    return value === null ? this.int(-1) : this.int(value.length).raw(value);
  }

  vector<T>(items: readonly T[], write: (writer: this, item: T) => unknown): this {
    this.int(items.length);
    for (const item of items) write(this, item);
    return this;
  }

  strings(items: readonly string[]): this {
    return this.vector(items, (writer, item) => writer.string(item));
  }

  /** With no count before it. */
  raw(bytes: Uint8Array): this {
    const at = this.#reserve(bytes.length);
    this.#slab.set(bytes, at);
    return this;
  }

  /** As `raw`, for a part of `source`. */
  range(source: Buffer, start: number, end: number): this {
    const at = this.#reserve(end - start);
    source.copy(this.#slab, at, start, end);
    return this;
  }

  /** Leaves room for a length, and returns the mark to give to `endFrame`. */
  beginFrame(): number {
    return this.int(0).length;
  }

  endFrame(mark: number): this {
    return this.overwriteInt(mark - 4, this.length - mark);
  }

  overwriteInt(offset: number, value: number): this {
    this.#view.setInt32(this.#start + offset, value);
    return this;
  }

  truncate(length: number): this {
    this.#end = this.#start + length;
    return this;
  }

  take(): Buffer {
    const bytes = new BufferView(this.#view.buffer, this.#view.byteOffset + this.#start, this.length);
    this.#start = this.#end;
    if (this.#slab.length > MAX_KEPT_BYTES)
      [this.#slab, this.#view, this.#start, this.#end] = [EMPTY, EMPTY_VIEW, 0, 0];
    return bytes;
  }

  #text(value: string, bytes: number, encoding: 'utf8' | 'latin1'): this {
    const at = this.int(bytes).#reserve(bytes);
    this.#slab.write(value, at, bytes, encoding);
    return this;
  }

  /** It may replace the slab, so call it before touching that. */
  #reserve(bytes: number): number {
    if (this.#end + bytes > this.#slab.length) {
      const { length } = this;
      const slab = Buffer.allocUnsafe(Math.max(this.slabBytes, 3 * length + bytes + 128));
      this.#slab.copy(slab, 0, this.#start, this.#end);
      this.#slab = slab;
      this.#view = new DataView(slab.buffer, slab.byteOffset, slab.length);
      this.#start = 0;
      this.#end = length;
    }
    this.#end += bytes;
    return this.#end - bytes;
  }
}
