import { interruptionError, type WaitOptions } from '../core/wait-options.js';
import type { Waiter, Waits } from '../util/waits.js';

interface Sleeper extends Waiter {
  resolve(): void;
  reject(error: Error): void;
}

/** Lets callers wait until something holds. */
export class Condition {
  readonly #sleepers = new Set<Sleeper>();

  constructor(
    private readonly waits: Waits,
    private readonly holds: () => boolean,
    private readonly describe: () => string,
  ) {}

  wait({ signal, timeout = Infinity }: WaitOptions): Promise<void> {
    if (this.holds()) return Promise.resolve();
    return new Promise((resolve, reject) => {
      const sleeper: Sleeper = {
        resolve,
        reject,
        interrupt: (why, cause) => {
          this.#sleepers.delete(sleeper);
          reject(interruptionError(why, this.describe(), cause));
        },
      };
      this.#sleepers.add(sleeper);
      this.waits.watch(sleeper, timeout, signal);
    });
  }

  /** Call whenever it may have come to hold. */
  check(): void {
    if (this.#sleepers.size > 0 && this.holds()) this.#wake((sleeper) => sleeper.resolve());
  }

  fail(error: Error): void {
    this.#wake((sleeper) => sleeper.reject(error));
  }

  #wake(settle: (sleeper: Sleeper) => void): void {
    for (const sleeper of this.#sleepers) {
      this.waits.release(sleeper);
      settle(sleeper);
    }
    this.#sleepers.clear();
  }
}
