import { BufferView, viewOf } from '../util/buffer-view.js';
import type { Fragmentation } from '../core/services/delivery.js';
import { NO_BYTES } from '../core/message.js';

/* A batch is its entries one after another, each a length (u32), a tag (u8) and that many bytes. */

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
    this.#slab.writeUInt32LE(bytes.length, this.#end);
    this.#slab[this.#end + 4] = tag;
    this.#slab.set(bytes, this.#end + ENTRY_PREFIX_BYTES);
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

  /** As `take`, but the next `add` overwrites the bytes. So one slab does for all batches. */
  lend(): Buffer {
    const batch = this.take();
    this.#start = this.#end = 0;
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
  /** The tag of the entry that `next` last returned. */
  tag = 0;
  #offset = 0;
  readonly #memory: ArrayBufferLike;
  readonly #base: number;

  constructor(private readonly batch: Buffer) {
    this.#memory = batch.buffer;
    this.#base = batch.byteOffset;
  }

  next(): Buffer | undefined {
    if (this.#offset >= this.batch.length) return undefined;
    const start = this.#offset + ENTRY_PREFIX_BYTES;
    this.tag = this.batch[start - 1] as number;
    this.#offset = Math.min(start + lengthAt(this.batch, this.#offset), this.batch.length);
    return new BufferView(this.#memory, this.#base + start, this.#offset - start);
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
