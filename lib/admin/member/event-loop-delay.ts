import type { Clock } from '../../util/clock.js';
import { Histogram } from '../../util/histogram.js';
import { every } from '../../util/timing.js';

const SAMPLE_MS = 20;
const BOUNDS_MS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];

/**
 * Measures how late a timer fires. The timer runs only once someone can read the result, and only while the member
 * runs, so it never keeps the process alive.
 */
export class EventLoopDelay {
  readonly histogram = new Histogram(BOUNDS_MS);
  readonly #awaited = new Set(['reader', 'start']);

  /** The clock must cancel its timers when the member stops. */
  constructor(private readonly clock: Clock) {}

  readerAdded(): void {
    this.#startAfter('reader');
  }

  memberStarted(): void {
    this.#startAfter('start');
  }

  #startAfter(event: string): void {
    if (!this.#awaited.delete(event) || this.#awaited.size > 0) return;
    let sampledAt = this.clock.now();
    every(this.clock, SAMPLE_MS, () => {
      const now = this.clock.now();
      // Node's timers count whole milliseconds, and may fire a fraction early.
      this.histogram.observe(Math.max(0, now - sampledAt - SAMPLE_MS));
      sampledAt = now;
    });
  }
}
