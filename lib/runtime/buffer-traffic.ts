import { performance } from '../util/real-time.js';
import { realMemory } from './memory.js';

/*
 * A listener may keep its payload, so messages arrive in new buffers, up to a gigabyte of them each second. V8 paces its
 * collections by what is allocated on its own heap, and buffers are not on it. To V8, such a process looks nearly idle,
 * so it leaves the heap only 8 MB of room to grow. But it does count dead buffers against that room. The result is one
 * full collection after another, which take more time than the messages do.
 *
 * So some of the traffic is mirrored on the heap, where V8 sees it. Nothing depends on this but speed.
 */

/** Shorter writes and reads come too slowly to matter. So an idle member never gets here. */
const MIN_COUNTED_BYTES = 1024;
/** Slower traffic causes at most two full collections a second. */
const HEAVY_BYTES_PER_MS = 50_000;
/** About 6 MB. Once this reaches the old generation, V8 leaves room for the buffers between two young collections. */
const BALLAST_SLOTS = 750_000;
/** V8 keeps a smaller heap tight in any case. */
const MIN_HEAP_BYTES = 512 * 2 ** 20;

/** Up to Node 22, V8 collects the young generation for every 32 MB of new buffers. Later, it waits for far more. */
const NEEDS_FILLER = Number.parseInt(process.versions.node) > 22;
const FILLER_BYTES = 32 * 1024;
/** Several young collections in a row would only move a huge buffer to the old generation. */
const MAX_OWED_BYTES = 2 * 2 ** 20;

/** What `BufferTraffic` needs of the JavaScript engine. */
export interface Heap {
  now(): number;
  limit(): number;
  /** Holds an array of so many slots until the next full collection, and then calls `collected`. */
  holdUntilCollected(slots: number, collected: () => void): void;
  /** Allocates `FILLER_BYTES` that die at once. Undefined if young collections come often enough without. */
  readonly fill: (() => void) | undefined;
}

/** Counts the bytes that members send and receive, and tells V8 of them in the terms that it understands. */
export class BufferTraffic {
  #isWatching = false;
  /** When the last full collection was noticed, and the traffic from then on. */
  #since = -Infinity;
  #bytes = 0;
  #owedBytes = 0;

  constructor(private readonly heap: Heap) {}

  add(bytes: number): void {
    if (bytes < MIN_COUNTED_BYTES) return;
    const { heap } = this;
    if (!this.#isWatching) this.#watchNextCollection();
    this.#bytes += bytes;
    if (!heap.fill) return;
    this.#owedBytes = Math.min(this.#owedBytes + bytes, MAX_OWED_BYTES);
    for (; this.#owedBytes >= FILLER_BYTES; this.#owedBytes -= FILLER_BYTES) heap.fill();
  }

  #watchNextCollection(): void {
    const now = this.heap.now();
    const isHeavy = this.#bytes > HEAVY_BYTES_PER_MS * (now - this.#since);
    this.#isWatching = true;
    this.#since = now;
    this.#bytes = 0;
    this.heap.holdUntilCollected(
      isHeavy && this.heap.limit() >= MIN_HEAP_BYTES ? BALLAST_SLOTS : 0,
      () => (this.#isWatching = false),
    );
  }
}

/** Only a full collection finalizes an object. */
const registry = new FinalizationRegistry<{ ballast: unknown[]; collected: () => void }>(({ collected }) =>
  collected(),
);
let fillerSource: Buffer | undefined;

/** All channels of a process share its heap. */
export const bufferTraffic = new BufferTraffic({
  now: () => performance.now(),
  limit: () => realMemory.heapLimit(),
  holdUntilCollected: (slots, collected) => registry.register({}, { ballast: new Array(slots), collected }),
  fill: NEEDS_FILLER ? () => (fillerSource ??= Buffer.alloc(FILLER_BYTES)).toString('latin1') : undefined,
});
