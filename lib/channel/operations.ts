import type { Interruption, Waiter, Waits } from '../util/waits.js';
import { isError } from '../core/errors.js';
import type { WaitOptions } from '../core/wait-options.js';

/** Called when the caller stops waiting. It cancels what it can, and returns the error for the caller. */
type Abandon = (why: Interruption | 'CLOSED', cause?: unknown) => Error;

/** Wraps long work inside the stack in promises. Each ends with the outcome, a timeout, an abort or the channel's close. */
export class Operations {
  readonly #running = new Set<(closed: Error) => void>();

  constructor(private readonly waits: Waits) {}

  run<T>(
    { signal, timeout = Infinity }: WaitOptions,
    begin: (end: (outcome: T | Error) => void) => Abandon,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const end = (outcome: T | Error): void => {
        this.waits.release(waiter);
        this.#running.delete(close);
        if (isError(outcome)) reject(outcome);
        else resolve(outcome);
      };
      const waiter: Waiter = { interrupt: (why, cause) => end(abandon(why, cause)) };
      const close = (closed: Error): void => end(abandon('CLOSED', closed));
      this.#running.add(close);
      this.waits.watch(waiter, timeout, signal);
      const abandon = begin(end);
    });
  }

  close(closed: Error): void {
    for (const close of this.#running) close(closed);
  }
}
