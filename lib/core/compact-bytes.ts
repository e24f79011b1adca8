/**
 * Bytes that keep no other memory alive. A small Buffer is usually a slice of Node's pool or of a frame, and holds on
 * to all of that. A Latin-1 string has one byte for each character, and a smaller header than a Buffer.
 */
export type CompactBytes = string | Buffer;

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
