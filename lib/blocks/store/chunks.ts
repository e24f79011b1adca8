const CHUNK_BYTES = 64 * 1024;
const ITEM_OVERHEAD_BYTES = 16;

/** Groups a machine's items so that each group takes well under a millisecond to save. */
export function* inChunks<T>(items: Iterable<T>, bytesOf: (item: T) => number): Iterable<T[]> {
  let chunk: T[] = [];
  let bytes = 0;
  for (const item of items) {
    chunk.push(item);
    bytes += bytesOf(item) + ITEM_OVERHEAD_BYTES;
    if (bytes < CHUNK_BYTES) continue;
    yield chunk;
    chunk = [];
    bytes = 0;
  }
  if (chunk.length > 0) yield chunk;
}
