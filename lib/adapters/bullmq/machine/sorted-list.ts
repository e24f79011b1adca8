import { bisect } from '../../../util/bisect.js';

/** An item's place in a `SortedList`. It must not change while the item is listed, and no two items share one. */
export interface Ranked {
  readonly score: number;
  /** Decides between equal scores. */
  readonly order: number;
}

/** Short enough for a splice to be cheap. */
const RUN_ITEMS = 256;

const precedes = (a: Ranked, b: Ranked): boolean =>
  a.score < b.score || (a.score === b.score && a.order < b.order);

/** Turns BullMQ's inclusive range, where a negative index counts from the end, into the arguments of `slice`. */
export function boundsOf(length: number, start: number, end: number): [number, number] {
  const from = Math.min(length, Math.max(0, start < 0 ? length + start : start));
  return [from, Math.max(from, Math.min(length, (end < 0 ? length + end : end) + 1))];
}

/** Items in order, which can also be counted and read by rank. It is a list of short sorted runs, none of them empty. */
export class SortedList<T extends Ranked> {
  length = 0;
  readonly #runs: T[][] = [];

  get first(): T | undefined {
    return this.#runs[0]?.[0];
  }

  add(item: T): void {
    this.length++;
    const last = this.#runs.at(-1);
    if (!last || precedes(last.at(-1) as T, item)) {
      if (last && last.length < RUN_ITEMS) last.push(item);
      else this.#runs.push([item]);
      return;
    }
    const [place, run, index] = this.#find(item);
    run.splice(index, 0, item);
    if (run.length > RUN_ITEMS) this.#runs.splice(place + 1, 0, run.splice(RUN_ITEMS / 2));
  }

  /** The item must be listed. */
  delete(item: T): void {
    const [place, run, index] = item === this.first ? [0, this.#runs[0] as T[], 0] : this.#find(item);
    if (index === 0) run.shift();
    else run.splice(index, 1);
    if (run.length === 0) this.#runs.splice(place, 1);
    this.length--;
  }

  /** How many items have a lower score. */
  countBelow(score: number): number {
    let count = 0;
    for (const run of this.#runs) {
      if ((run.at(-1) as T).score >= score)
        return count + bisect(run.length, (index) => (run[index] as T).score < score);
      count += run.length;
    }
    return count;
  }

  /** See `boundsOf`. If not `isAscending`, the ranks count from the last item, which then comes first. */
  range(start: number, end: number, isAscending = true): T[] {
    let [from, to] = boundsOf(this.length, start, end);
    if (!isAscending) [from, to] = [this.length - to, this.length - from];
    const items: T[] = [];
    for (const run of this.#runs) {
      if (to <= 0) break;
      if (from < run.length) items.push(...run.slice(Math.max(0, from), to));
      from -= run.length;
      to -= run.length;
    }
    return isAscending ? items : items.reverse();
  }

  /** Do not change the list meanwhile. */
  *[Symbol.iterator](): Iterator<T> {
    for (const run of this.#runs) yield* run;
  }

  /** The item must not come after the last. */
  #find(item: T): [place: number, run: T[], index: number] {
    const runs = this.#runs;
    const place = bisect(runs.length, (at) => precedes((runs[at] as T[]).at(-1) as T, item));
    const run = runs[place] as T[];
    return [place, run, bisect(run.length, (at) => precedes(run[at] as T, item))];
  }
}
