import { interruptionError, type WaitOptions } from './wait-options.js';
import type { Waiter, Waits } from '../util/waits.js';

interface ConditionWaiter extends Waiter {
  resolve(): void;
  reject(error: Error): void;
}

/** Lets callers wait until a predicate is true. */
export class Condition {
  readonly #waiters = new Set<ConditionWaiter>();

  constructor(
    private readonly waits: Waits,
    private readonly holds: () => boolean,
    /** Says what is waited for, in errors. */
    private readonly describe: () => string,
    private readonly whyNotReady?: () => string | undefined,
  ) {}

  wait({ signal, timeout = Infinity }: WaitOptions): Promise<void> {
    if (this.holds()) return Promise.resolve();
    return new Promise((resolve, reject) => {
      const waiter: ConditionWaiter = {
        resolve,
        reject,
        interrupt: (why, cause) => {
          this.#waiters.delete(waiter);
          reject(interruptionError(why, this.describe(), cause, this.whyNotReady?.()));
        },
      };
      this.#waiters.add(waiter);
      this.waits.watch(waiter, timeout, signal);
    });
  }

  /** Call it whenever the predicate may have become true. */
  check(): void {
    if (this.#waiters.size > 0 && this.holds()) this.#settleAll((waiter) => waiter.resolve());
  }

  fail(error: Error): void {
    this.#settleAll((waiter) => waiter.reject(error));
  }

  #settleAll(settle: (waiter: ConditionWaiter) => void): void {
    for (const waiter of this.#waiters) {
      this.waits.release(waiter);
      settle(waiter);
    }
    this.#waiters.clear();
  }
}
