import type { Clock } from '../../lib/util/clock.js';
import type { Logger, Memory } from '../../lib/core/env.js';
import { megabytes, sizeOf } from './state/state-size.js';
import type { State } from './state/state.js';

/**
 * Shares of the heap's limit that are in use after a collection. Above `high` the capacity is lowered, and below `low`
 * it is restored.
 */
const HEAP = { high: 0.65, low: 0.55 };
/** Users' machines that take less than this share of the capacity are not what fills the heap. */
const LEAST_SHARE = 1 / 16;
/** A lower capacity is worth a log entry only if it is at most this share of the current capacity. */
const STEP = 0.97;
const PAUSE_MS = { usual: 1000, whileLowered: 5000 };

/**
 * Lowers the capacity that this member declares while its real heap is nearly full. The state's size is only an
 * estimate, and a machine may hold much that its snapshot does not show. The lower capacity takes effect through the
 * log.
 */
export class HeapMonitor {
  /** The capacity that this member should declare. */
  bytes: number;
  #isCollecting = false;
  #collectAt = -Infinity;
  /** The heap in use after the last collection. `review` clears it. */
  #heapAfterGc: number | undefined;
  /**
   * It takes two high readings in a row to lower the capacity. A single reading may be due to a snapshot's garbage, or
   * to a brief peak.
   */
  #wasHigh = false;

  constructor(
    private readonly clock: Clock,
    private readonly memory: Memory,
    private readonly log: Logger,
    private readonly fullBytes: number,
  ) {
    this.bytes = fullBytes;
  }

  review(state: State): void {
    const heapAfterGc = this.#heapAfterGc;
    this.#heapAfterGc = undefined;
    let usersBytes = 0;
    for (const { machine, measured } of state.machines.userMachines())
      usersBytes += machine.heldBytes ?? measured.bytes;
    if (usersBytes < this.fullBytes * LEAST_SHARE) return this.#restore();
    const limit = this.memory.heapLimit();
    const used = this.memory.heapUsed();
    const share = Math.min(used, heapAfterGc ?? Infinity) / limit;
    if (share < HEAP.low) return this.#restore();
    if (heapAfterGc !== undefined) this.#lowerIfHigh(share, state);
    if (this.#isCollecting || this.clock.now() < this.#collectAt) return;
    if (share <= HEAP.high && this.bytes === this.fullBytes) return;
    this.#isCollecting = true;
    this.memory.collectSoon((bytes) => {
      this.#isCollecting = false;
      this.#heapAfterGc = bytes;
      this.#collectAt =
        this.clock.now() + (this.bytes < this.fullBytes ? PAUSE_MS.whileLowered : PAUSE_MS.usual);
    });
  }

  #lowerIfHigh(share: number, state: State): void {
    const wasHigh = this.#wasHigh;
    this.#wasHigh = share > HEAP.high;
    if (!this.#wasHigh) return;
    if (!wasHigh) this.#collectAt = -Infinity;
    const bytes = Math.floor(Math.max(this.fullBytes * LEAST_SHARE, (sizeOf(state) * HEAP.high) / share));
    if (!wasHigh || bytes > this.bytes * STEP) return;
    this.bytes = bytes;
    this.log.warn(
      {},
      `This member's heap is ${Math.round(share * 100)}% full after garbage collection, so it has room for a state of only ${megabytes(bytes)} until that falls. ` +
        'Free memory in the application or the state, or restart with a higher --max-old-space-size.',
    );
  }

  #restore(): void {
    this.bytes = this.fullBytes;
    this.#wasHigh = false;
  }
}
