import { Buffer } from 'node:buffer';
import { BufferView, viewOf } from '../util/buffer-view.js';
import type { Fragmentation } from '../core/services/delivery.js';
import { NO_BYTES } from '../core/message.js';

/*
 * A batch is its entries one after another, each a length (u32), a tag (u8) and that many bytes. The log stores its
 * commands in the same way, so this is a stored format.
 */

export const ENTRY_PREFIX_BYTES = 5;

/** What FRAG tells the channel, so that no batch has to be split. */
export interface BatchSizes extends Fragmentation {
  /** The largest multicast that is sent whole just now. It is at least `fragmentBytes`. */
  readonly multicastBytes?: number;
}

const SMALLEST_SLAB_BYTES = 1024;

/** `readUInt32LE` without the checks of its argument, which take a good part of a short entry's time. */
const lengthAt = (batch: Buffer, at: number): number =>
  ((batch[at] as number) |
    ((batch[at + 1] as number) << 8) |
    ((batch[at + 2] as number) << 16) |
    ((batch[at + 3] as number) << 24)) >>>
  0;

/** Writes what goes before an entry's bytes, and returns where those go. The batch must have room for the entry. */
export function writeEntryPrefix(batch: Buffer, at: number, tag: number, length: number): number {
  for (let byte = 0; byte < 4; byte++) batch[at + byte] = length >>> (8 * byte);
  batch[at + 4] = tag;
  return at + ENTRY_PREFIX_BYTES;
}

/** Copies entries in. Successive batches are cut from one slab, so that a lone entry allocates nothing. */
export class BatchWriter {
  count = 0;
  #slab = NO_BYTES;
  #start = 0;
  #end = 0;

  /** `maxBytes` may be changed between batches. */
  constructor(public maxBytes: number) {}

  /** An entry that is larger than a batch fits only in an empty one. */
  fits(length: number): boolean {
    return this.count === 0 || this.#end - this.#start + ENTRY_PREFIX_BYTES + length <= this.maxBytes;
  }

  add(tag: number, bytes: Uint8Array): void {
    const needed = ENTRY_PREFIX_BYTES + bytes.length;
    if (this.#end + needed > this.#slab.length) this.#moveToNewSlab(needed);
    this.#slab.set(bytes, writeEntryPrefix(this.#slab, this.#end, tag, bytes.length));
    this.#end += needed;
    this.count++;
  }

  take(): Buffer {
    const batch = viewOf(this.#slab, this.#start, this.#end);
    this.#start = this.#end;
    this.count = 0;
    if (this.#slab.length > this.maxBytes) [this.#slab, this.#start, this.#end] = [NO_BYTES, 0, 0];
    return batch;
  }

  #moveToNewSlab(needed: number): void {
    const pending = this.#end - this.#start;
    const usual = Math.min(this.maxBytes, Math.max(SMALLEST_SLAB_BYTES, this.#slab.length * 4));
    const slab = Buffer.allocUnsafe(Math.max(usual, pending + needed));
    this.#slab.copy(slab, 0, this.#start, this.#end);
    this.#slab = slab;
    this.#start = 0;
    this.#end = pending;
  }
}

/** Walks a batch's entries. Check the batch with `isBatchOf` first. */
export class BatchReader {
  /** The tag of the current entry, and where its bytes lie in the batch. */
  tag = 0;
  start = 0;
  end = 0;
  readonly #memory: ArrayBufferLike;
  readonly #base: number;

  constructor(readonly batch: Buffer) {
    this.#memory = batch.buffer;
    this.#base = batch.byteOffset;
  }

  /** A reader whose current entry is all of `bytes`, which are no batch. */
  static atWhole(bytes: Buffer): BatchReader {
    const reader = new BatchReader(bytes);
    reader.end = bytes.length;
    return reader;
  }

  /** Moves on to the next entry, which must be there. It allocates nothing. */
  advance(): void {
    const { batch } = this;
    this.start = this.end + ENTRY_PREFIX_BYTES;
    this.tag = batch[this.start - 1] as number;
    this.end = Math.min(this.start + lengthAt(batch, this.end), batch.length);
  }

  /** The bytes of the current entry. */
  view(): Buffer {
    return new BufferView(this.#memory, this.#base + this.start, this.end - this.start);
  }

  /** Moves on to the next entry, if there is one, and returns its bytes. */
  next(): Buffer | undefined {
    if (this.end >= this.batch.length) return undefined;
    this.advance();
    return this.view();
  }
}

/** Whether the bytes are exactly `count` entries, each with a tag below `tags`. */
export function isBatchOf(batch: Buffer, count: number, tags: number): boolean {
  let offset = 0;
  for (let left = count; left > 0; left--) {
    if (offset + ENTRY_PREFIX_BYTES > batch.length || (batch[offset + 4] as number) >= tags) return false;
    offset += ENTRY_PREFIX_BYTES + lengthAt(batch, offset);
  }
  return offset === batch.length;
}
