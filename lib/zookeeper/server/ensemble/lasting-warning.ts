import type { Env } from '../../../core/env.js';

const FIRST_WARNING_MS = 2000;
const REMINDER_MS = 60_000;

/** Logs a condition once it has lasted, and again for as long as it does. */
export class LastingWarning {
  #message: string | undefined;
  #dueAt = Infinity;

  constructor(private readonly env: Pick<Env, 'clock' | 'log'>) {}

  /** Undefined if all is well. */
  update(message: string | undefined): void {
    const now = this.env.clock.now();
    if (message !== this.#message) [this.#message, this.#dueAt] = [message, now + FIRST_WARNING_MS];
    if (message === undefined || now < this.#dueAt) return;
    this.#dueAt = now + REMINDER_MS;
    this.env.log.warn({}, message);
  }
}
