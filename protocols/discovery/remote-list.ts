import type { Env } from '../../lib/core/env.js';

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 8000;
/** A server may ask for a longer pause, up to this. */
const LONGEST_ASKED_PAUSE_MS = 60_000;
/** Searches repeat, so an older one that is dropped loses nothing. */
const MAX_WAITING = 4;

/** How one reading of a list ended. `failure` is whole sentences that name the cause and the cure. */
export type Reading<List> =
  { readonly list: List } | { readonly failure: string; readonly pauseMs?: number | undefined };

/**
 * A list that a server keeps. Searches come many times a second, so they share one request and its answer. After a
 * failure, the server is left alone for a time that grows.
 */
export class RemoteList<List> {
  #latest: { readonly list: List; readonly at: number } | undefined;
  #failed: { readonly failure: string; readonly times: number; readonly until: number } | undefined;
  /** Defined while a request is under way. */
  #waiting: ((reading: Reading<List>) => void)[] | undefined;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    /** Must call `done` once, later. */
    private readonly request: (done: (reading: Reading<List>) => void) => void,
    private readonly longestPauseMs = LONGEST_PAUSE_MS,
  ) {}

  /** The last list that was read, however old. */
  get last(): List | undefined {
    return this.#latest?.list;
  }

  /**
   * Age counts from a list's arrival, so that a server which is slower than any search can still answer the next. While
   * the server fails, no caller waits for it.
   */
  read(maxAgeMs: number, done: (reading: Reading<List>) => void): void {
    const now = this.env.clock.now();
    const failed = this.#failed;
    if (!failed && this.#latest && now - this.#latest.at < maxAgeMs) return done({ list: this.#latest.list });
    if (!this.#waiting && now >= (failed?.until ?? now)) {
      this.#waiting = [];
      this.request((reading) => this.#ended(reading));
    }
    if (failed) done(failed);
    else this.#waiting = [...(this.#waiting ?? []), done].slice(-MAX_WAITING);
  }

  #ended(reading: Reading<List>): void {
    const now = this.env.clock.now();
    if ('list' in reading) {
      this.#latest = { list: reading.list, at: now };
      this.#failed = undefined;
    } else {
      const times = this.#failed?.times ?? 0;
      // Random, so that members that failed together do not come back together.
      const ownMs =
        Math.min(FIRST_PAUSE_MS * 2 ** times, this.longestPauseMs) * (0.75 + this.env.random.fraction() / 4);
      const askedMs = Math.min(reading.pauseMs ?? 0, LONGEST_ASKED_PAUSE_MS);
      this.#failed = { failure: reading.failure, times: times + 1, until: now + Math.max(ownMs, askedMs) };
    }
    const waiting = this.#waiting ?? [];
    this.#waiting = undefined;
    for (const done of waiting) done(reading);
  }
}
