import type { Clock, Timer } from '../core/env.js';

const MAX_TIMER_MS = 2 ** 31 - 1;

export interface Place<T> {
  readonly line: Line<T>;
  readonly waiter: T;
  readonly dueAt: number;
  ahead: Place<T> | undefined;
  behind: Place<T> | undefined;
}

/**
 * Waiters with the same timeout fall due in the order in which they came, so they share one timer. It is a linked
 * list because every call passes through it, and a Set would hash each one and rebuild its table all the time.
 */
export class Line<T> {
  #first: Place<T> | undefined;
  #last: Place<T> | undefined;
  #timer: Timer;

  /** `expired` must have the waiter leave. */
  constructor(
    private readonly clock: Clock,
    readonly timeoutMs: number,
    private readonly expired: (waiter: T) => void,
  ) {
    this.#timer = this.#arm(timeoutMs);
  }

  join(waiter: T): Place<T> {
    const ahead = this.#last;
    const place = { line: this, waiter, dueAt: this.clock.now() + this.timeoutMs, ahead, behind: undefined };
    if (ahead) ahead.behind = place;
    else this.#first = place;
    return (this.#last = place);
  }

  /** A line ends with its last waiter. */
  leave(place: Place<T>): 'ended' | undefined {
    const { ahead, behind } = place;
    if (ahead) ahead.behind = behind;
    else this.#first = behind;
    if (behind) behind.ahead = ahead;
    else this.#last = ahead;
    // One that has been promoted to the old generation would keep all those behind it alive.
    place.ahead = place.behind = undefined;
    if (this.#first) return undefined;
    this.#timer.cancel();
    return 'ended';
  }

  #arm(delayMs: number): Timer {
    return this.clock.after(Math.min(delayMs, MAX_TIMER_MS), () => {
      for (let first; (first = this.#first); this.expired(first.waiter)) {
        const leftMs = first.dueAt - this.clock.now();
        if (leftMs > 0) return void (this.#timer = this.#arm(Math.ceil(leftMs)));
      }
    });
  }
}
