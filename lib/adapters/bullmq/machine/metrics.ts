/** How many jobs have finished in one way. It is replaced, never changed. */
export interface Metrics {
  readonly count: number;
  /** When the latest point was made, and the count then. */
  readonly since: number;
  readonly countBefore: number;
  /** The jobs of each past minute, latest first. */
  readonly points: readonly number[];
}

const MINUTE_MS = 60_000;
/** A year. It bounds what one command can allocate after a worker's clock has jumped. */
const MAX_POINTS = 366 * 24 * 60;

export const bytesOfMetrics = (metrics: Metrics | undefined): number => 8 * (metrics?.points.length ?? 0);

/** Counts one more job. The first job of a new minute closes the minutes before it. */
export function withJob(metrics: Metrics | undefined, now: number, maxPoints: number): Metrics {
  if (!metrics) return { count: 1, since: now, countBefore: 0, points: [] };
  const { count, since, countBefore, points } = metrics;
  const kept = Math.min(maxPoints, MAX_POINTS);
  const minutes = Math.min(kept, Math.floor(now / MINUTE_MS) - Math.floor(since / MINUTE_MS));
  if (minutes <= 0) return { count: count + 1, since, countBefore, points };
  const idle = new Array<number>(minutes - 1).fill(0);
  const latest = idle.concat(count - countBefore, points).slice(0, kept);
  return { count: count + 1, since: now, countBefore: count, points: latest };
}
