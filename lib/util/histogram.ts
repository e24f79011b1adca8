/** Counts durations in fixed buckets. */
export class Histogram {
  /** For each bound, the durations that are above the bound before it, and at most this one. */
  readonly counts: number[];
  /** All durations, including those above the last bound. */
  count = 0;
  sumMs = 0;

  /** The bounds must rise. */
  constructor(readonly boundsMs: readonly number[]) {
    this.counts = boundsMs.map(() => 0);
  }

  observe(durationMs: number, times = 1): void {
    this.count += times;
    this.sumMs += durationMs * times;
    const bucket = this.boundsMs.findIndex((bound) => durationMs <= bound);
    if (bucket >= 0) this.counts[bucket] = (this.counts[bucket] as number) + times;
  }
}
