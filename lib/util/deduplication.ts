import { Queue } from './queue.js';

/*
 * How a request that may arrive several times takes effect once. Each request has a sequence number, and a table keeps
 * the outcomes of the latest ones. REPLICA's sessions, idempotency keys and the object service all work so. They differ
 * in who gives out the numbers, and in when an outcome may be forgotten.
 */

/** The outcomes of requests that are numbered from 1, without gaps. */
export interface Outcomes<T> {
  /** The number of the last request that has taken effect. */
  readonly last: number;
  /** Undefined if that outcome has been forgotten, or does not exist yet. */
  at(seq: number): T | undefined;
}

/**
 * - `next`: run it, and record its outcome.
 * - `duplicate`: it has run. Answer with the stored outcome.
 * - `used`: another request had its number, or the outcome has been forgotten. It must never run.
 * - `gap`: an earlier request is missing. It must not run yet.
 */
export type RequestStatus = 'next' | 'duplicate' | 'used' | 'gap';

/** `isSame` tells a retry from another request with the same number. Leave it out if the sender never reuses one. */
export function classify<T>(
  outcomes: Outcomes<T>,
  seq: number,
  isSame?: (stored: T) => boolean,
): RequestStatus {
  if (seq > outcomes.last) return seq === outcomes.last + 1 ? 'next' : 'gap';
  const stored = outcomes.at(seq);
  return stored !== undefined && (isSame?.(stored) ?? true) ? 'duplicate' : 'used';
}

/** For a sender that waits for each answer before its next request, so that only the last outcome is ever needed. */
export const onlyLast = <T>(last: number, outcome: T): Outcomes<T> => ({
  last,
  at: (seq) => (seq === last ? outcome : undefined),
});

/** A table's outcomes as they were at one moment. */
export interface CapturedOutcomes<T> {
  /** The number of the request before the first of them. */
  readonly before: number;
  /** Oldest first. It can be read once. */
  readonly outcomes: Iterable<T>;
  release(): void;
}

/** What a capture has yet to yield: the numbers from `next` to `last`. `dropped` has those that the table has forgotten. */
interface Unread<T> {
  next: number;
  readonly last: number;
  readonly dropped: Queue<T>;
}

/** Keeps outcomes in the order of their numbers, and forgets the oldest first. */
export class OutcomeTable<T> implements Outcomes<T> {
  readonly #kept = new Queue<T>();
  #unread: Unread<T> | undefined;

  constructor(public last = 0) {}

  get oldest(): T | undefined {
    return this.#kept.at(0);
  }

  /** The number of the last outcome that has been forgotten. */
  get forgotten(): number {
    return this.last - this.#kept.length;
  }

  at(seq: number): T | undefined {
    return this.#kept.at(seq - this.forgotten - 1);
  }

  /** Stores the outcome of the next request, and returns its number. */
  record(outcome: T): number {
    this.#kept.push(outcome);
    return ++this.last;
  }

  forgetUpTo(seq: number): void {
    const unread = this.#unread;
    const { forgotten } = this;
    const end = Math.min(seq, this.last);
    if (end <= forgotten) return;
    if (unread)
      for (let next = Math.max(forgotten + 1, unread.next); next <= Math.min(end, unread.last); next++)
        unread.dropped.push(this.at(next) as T);
    this.#kept.dropFirst(end - forgotten);
  }

  /** The table as it is now, however it changes until `release`. It copies nothing. One may be open at a time. */
  capture(): CapturedOutcomes<T> {
    const before = this.forgotten;
    const unread = (this.#unread = { next: before + 1, last: this.last, dropped: new Queue<T>() });
    return { before, outcomes: this.#read(unread), release: () => (this.#unread = undefined) };
  }

  *#read(unread: Unread<T>): Iterable<T> {
    while (unread.next <= unread.last) {
      const seq = unread.next++;
      yield (unread.dropped.length > 0 ? unread.dropped.shift() : this.at(seq)) as T;
    }
  }
}
