import { Buffer } from 'node:buffer';

/** One allocation outside V8's heap, with its views. */
export interface Allocation {
  readonly bytes: Buffer;
  readonly words: Int32Array;
}

const SMALLEST_STEP_BYTES = 32;
const MAX_FREE_BYTES = 2 * 2 ** 20;
const MAX_FREE_PER_SIZE = 16;
const MAX_REUSED_BYTES = 48 * 1024;

/** By size. Pages change size often, and every 64 MB of garbage outside the heap costs the process a full collection. */
const freeLists = new Map<number, Allocation[]>();
let freeBytes = 0;

/** There are eight sizes between one power of two and the next, so at most an eighth is wasted. */
function sizeFor(bytes: number): number {
  const step = Math.max(SMALLEST_STEP_BYTES, (1 << 28) >> Math.clz32(bytes | 1));
  return Math.ceil(bytes / step) * step;
}

/** Its contents are arbitrary. */
export function allocate(minBytes: number): Allocation {
  const size = sizeFor(minBytes);
  const reused = freeLists.get(size)?.pop();
  if (reused) {
    freeBytes -= size;
    return reused;
  }
  const memory = new ArrayBuffer(size);
  return { bytes: Buffer.from(memory), words: new Int32Array(memory) };
}

export function free(allocation: Allocation): void {
  const size = allocation.bytes.length;
  if (size > MAX_REUSED_BYTES) return;
  // Otherwise sizes that are no longer asked for could keep all the room.
  if (freeBytes + size > MAX_FREE_BYTES) {
    freeLists.clear();
    freeBytes = 0;
  }
  const list = freeLists.get(size) ?? [];
  if (list.length === MAX_FREE_PER_SIZE) return;
  if (list.push(allocation) === 1) freeLists.set(size, list);
  freeBytes += size;
}
