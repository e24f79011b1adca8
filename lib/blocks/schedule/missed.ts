/** What becomes of the occurrences that were missed: the latest one runs, all run in order, or none does. */
export type Missed = 'latest' | 'all' | 'skip';

export interface Occurrences {
  /** The first occurrence after `time`, or Infinity. */
  after(time: number): number;
}

/** The occurrence to run next, if all up to `doneUntil` are done, and the others before `missedBefore` were missed. */
export function nextToRun(
  times: Occurrences,
  doneUntil: number,
  missedBefore: number,
  missed: Missed,
): number {
  const first = times.after(doneUntil);
  if (first >= missedBefore || missed === 'all') return first;
  const lastMissed = Math.ceil(missedBefore) - 1;
  if (missed === 'skip') return times.after(lastMissed);
  // A search by halves. Invariant: `latest` is an occurrence, and none lies after `end` and before `missedBefore`.
  let latest = first;
  for (let end = lastMissed; latest < end;) {
    const middle = Math.floor((latest + end) / 2);
    const found = times.after(middle);
    if (found < missedBefore) latest = found;
    else end = middle;
  }
  return latest;
}
