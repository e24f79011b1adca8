import type { Clock } from '../../util/clock.js';
import type { Histogram } from '../../util/histogram.js';
import { Queue } from '../../util/queue.js';

/** Times each command from its proposal to its commit. It reads the clock once for a batch, not for each command. */
export class CommitLatency {
  readonly #uncommitted = new Queue<{ readonly end: number; readonly count: number; readonly at: number }>();

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly histogram: Histogram,
  ) {}

  /** `end` is the index of the batch's last command. */
  proposed(end: number, count: number): void {
    this.#uncommitted.push({ end, count, at: this.clock.now() });
  }

  committed(index: number): void {
    const now = this.clock.now();
    for (let batch = this.#uncommitted.at(0); batch && batch.end <= index; batch = this.#uncommitted.at(0)) {
      this.histogram.observe(now - batch.at, batch.count);
      this.#uncommitted.shift();
    }
  }
}
