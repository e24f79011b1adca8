import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

/** The lifetime of a run. The first failure, or an interruption, ends every wait in it. */
export class Scope {
  failure;
  #controller = new AbortController();
  #signal = this.#controller.signal;

  constructor(interruption) {
    setMaxListeners(0, this.#signal);
    interruption.addEventListener('abort', () => this.end(), { signal: this.#signal });
  }

  /** What goes wrong after the end is only an effect of it. */
  fail(error) {
    if (!this.#signal.aborted) this.failure = error;
    this.end();
  }

  end() {
    this.#controller.abort();
  }

  check() {
    this.#signal.throwIfAborted();
  }

  /** For work that nobody awaits. */
  watch(promise) {
    return promise.catch((error) => this.fail(error));
  }

  /** `end` cuts it short. */
  sleep(ms, end = Infinity) {
    return sleep(Math.max(0, Math.min(ms, end - performance.now())), undefined, { signal: this.#signal });
  }

  async within(ms, complaint, promise) {
    const late = Symbol();
    const result = await Promise.race([promise, this.sleep(ms).then(() => late)]);
    if (result === late) throw new Error(`${complaint} within ${ms / 1000} s.`);
    return result;
  }
}
