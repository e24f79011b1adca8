import { Buffer } from 'node:buffer';
import { viewOf } from './buffer-view.js';

/**
 * Bytes that keep no other memory alive. A small Buffer is usually a slice of Node's pool or of a frame, and holds on
 * to all of that. A Latin-1 string has one byte for each character, and a smaller header than a Buffer.
 */
export type CompactBytes = string | Buffer;

/** How many slices of Node's pool may keep this much memory alive. Its buffers have 8 KiB in Node 20, and 64 KiB in 26. */
export const slicesThatHold = (bytes: number): number => Math.floor(bytes / Buffer.poolSize);

/** Always a copy. Node gives a Buffer of this size, or more, memory of its own. */
export const compact = (bytes: Uint8Array): CompactBytes =>
  bytes.length >= Buffer.poolSize / 2
    ? Buffer.from(bytes)
    : (Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes)).toString('latin1');

/** For bytes that nobody writes to. Those that have their memory to themselves are not copied. */
export const compactIfSlice = (bytes: Buffer): CompactBytes =>
  bytes.length < bytes.buffer.byteLength ? compact(bytes) : bytes;

export const expand = (bytes: CompactBytes): Buffer =>
  typeof bytes === 'string' ? Buffer.from(bytes, 'latin1') : bytes;

const SLAB_BYTES = 1024;
let slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
let slabEnd = 0;

/**
 * A copy, for what must stay a Buffer. It is not cut from Node's pool, which the application's own buffers fill. Short
 * ones share a small slab, because memory of its own costs each a few hundred bytes.
 */
export function unpooledCopy(bytes: Uint8Array): Buffer {
  const { length } = bytes;
  const isShort = length <= SLAB_BYTES / 4;
  if (isShort && slabEnd + length > SLAB_BYTES) [slab, slabEnd] = [Buffer.allocUnsafeSlow(SLAB_BYTES), 0];
  const copy = isShort ? viewOf(slab, slabEnd, (slabEnd += length)) : Buffer.allocUnsafeSlow(length);
  copy.set(bytes);
  return copy;
}

/** As `unpooledCopy`, but bytes that are too long to be in the pool stay as they are. */
export const unpooled = (bytes: Buffer): Buffer =>
  bytes.length < Buffer.poolSize / 2 ? unpooledCopy(bytes) : bytes;
