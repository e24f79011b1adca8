import type { Clock } from '../util/clock.js';
import type { Logger } from '../core/env.js';

/** Reasons can quote a peer, so their number has to be bounded. */
const MAX_REASONS = 100;
/** The counts are reset this often. Otherwise junk that once filled the table would hide all later reasons. */
const PERIOD_MS = 600_000;
const RECENT_MS = 15_000;

/** Counts dropped input. Each reason is logged the 1st, 10th, 100th... time in a period. */
export class DropCounter {
  total = 0;
  readonly #counts = new Map<string, number>();
  #periodStart = -Infinity;
  #latest = { reason: '', at: -Infinity };

  constructor(private readonly clock: Clock) {}

  latest(): string | undefined {
    return this.clock.now() - this.#latest.at < RECENT_MS ? this.#latest.reason : undefined;
  }

  count(log: Logger, reason: string): void {
    this.total++;
    const at = this.clock.now();
    this.#latest = { reason, at };
    if (at - this.#periodStart >= PERIOD_MS) {
      this.#periodStart = at;
      this.#counts.clear();
    }
    const key = this.#counts.has(reason) || this.#counts.size < MAX_REASONS ? reason : '';
    const times = (this.#counts.get(key) ?? 0) + 1;
    this.#counts.set(key, times);
    if (Number.isInteger(Math.log10(times))) log.warn({ times }, `Dropped ${reason}`);
  }
}
