import { Ring } from './ring.js';
import { queueMicrotask } from './real-time.js';

/** Emits the next event of a series, or returns false at its end. It moves on before it emits, in case of a throw. */
type Series = () => boolean;

const RESOLVED = Promise.resolve();

/**
 * The one queue through which everything reaches the application. It runs outside the stack, so a
 * listener can call the channel, and its throw is an ordinary uncaught exception that harms no layer.
 */
export class EventQueue {
  readonly #pending = new Ring<Series>();
  #current: Series | undefined;
  #scheduled = false;

  push(event: () => unknown): void {
    let emitted = false;
    this.pushSeries(() => {
      if (emitted) return false;
      emitted = true;
      event();
      return false;
    });
  }

  pushSeries(series: Series): void {
    this.#pending.push(series);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    void RESOLVED.then(this.#drain);
  }

  readonly #drain = (): void => {
    try {
      for (let series = this.#current ?? this.#pending.shift(); series; series = this.#pending.shift()) {
        this.#current = series;
        while (series());
        this.#current = undefined;
      }
    } catch (error) {
      // A promise job is cheaper than `queueMicrotask`, but would turn a listener's throw into a rejection.
      queueMicrotask(() => {
        throw error;
      });
    } finally {
      this.#scheduled = false;
      if (this.#current) this.#schedule();
    }
  };
}
