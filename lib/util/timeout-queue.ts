import type { Clock, Timer } from './clock.js';

export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Shared by the entries of one turn of the event loop. It is Infinity until that turn ends. */
export interface Deadline {
  at: number;
}

/** The fields are the queue's, while the entry is in it. */
export interface TimeoutEntry<Self> {
  deadline: Deadline | undefined;
  previous: Self | undefined;
  next: Self | undefined;
}

/**
 * Entries with the same timeout fall due in the order in which they came, so they share one timer. It is a linked
 * list because every call passes through it, and a Set would hash each one and rebuild its table all the time.
 *
 * A timeout counts from the end of the turn in which it was added, so the clock is read once for all of a turn's
 * entries. That is never too early.
 */
export class TimeoutQueue<Entry extends TimeoutEntry<Entry>> {
  #first: Entry | undefined;
  #last: Entry | undefined;
  #timer: Timer | undefined;
  /** The deadline of this turn's entries. */
  #open: Deadline | undefined;

  /** `expired` must remove the entry. */
  constructor(
    private readonly clock: Clock,
    readonly timeoutMs: number,
    private readonly expired: (entry: Entry) => void,
  ) {}

  add(entry: Entry): void {
    const previous = (entry.previous = this.#last);
    entry.deadline = this.#open ??= this.#openDeadline();
    if (previous) previous.next = entry;
    else this.#first = entry;
    this.#last = entry;
  }

  /** Returns 'ended' if that was the last entry. The queue must not be used after that. */
  remove(entry: Entry): 'ended' | undefined {
    const { previous, next } = entry;
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    // A removed entry in V8's old generation would otherwise keep all later entries alive.
    entry.previous = entry.next = undefined;
    if (this.#first) return undefined;
    this.#timer?.cancel();
    return 'ended';
  }

  #openDeadline(): Deadline {
    const deadline = { at: Infinity };
    this.clock.atTurnEnd(() => {
      this.#open = undefined;
      if (!this.#first) return;
      deadline.at = this.clock.now() + this.timeoutMs;
      this.#timer ??= this.#arm(this.timeoutMs);
    });
    return deadline;
  }

  #arm(delayMs: number): Timer {
    return this.clock.after(Math.min(delayMs, MAX_TIMER_MS), () => {
      this.#timer = undefined;
      for (let first; (first = this.#first) && first.deadline !== this.#open; this.expired(first)) {
        const leftMs = (first.deadline as Deadline).at - this.clock.now();
        if (leftMs > 0) return void (this.#timer = this.#arm(Math.ceil(leftMs)));
      }
    });
  }
}
