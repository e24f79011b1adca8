import type { Clock } from '../../../lib/util/clock.js';

const TIMEOUT_MS = { least: 1000, most: 16_000 };

const bounded = (ms: number): number => Math.min(Math.max(ms, TIMEOUT_MS.least), TIMEOUT_MS.most);

/**
 * Triggers a resend after an undetected loss. A known loss causes a resend at once, without this timer. The timeout is
 * twice the last wait for an answer, and doubles while no answer comes. The clock is read once a tick, not for each
 * answer.
 */
export class ResendTimer {
  #timeoutMs = TIMEOUT_MS.least;
  #hasProgressed = false;
  /** Undefined until a tick has found waiting calls, so that a stall of our own event loop is not taken for a loss. */
  #wait: { readonly since: number; dueAt: number } | undefined;

  constructor(private readonly clock: Pick<Clock, 'now'>) {}

  progressed(): void {
    this.#hasProgressed = true;
  }

  /** Call this after a resend for a known loss. The wait so far says nothing about the round trip. */
  restart(): void {
    this.#wait = undefined;
  }

  /** True if a resend is due. */
  tick(isWaiting: boolean): boolean {
    const now = this.clock.now();
    if (this.#hasProgressed) this.#timeoutMs = bounded(2 * (now - (this.#wait?.since ?? now)));
    if (this.#hasProgressed || !isWaiting) this.#wait = undefined;
    this.#hasProgressed = false;
    if (!isWaiting) return false;
    this.#wait ??= { since: now, dueAt: now + this.#timeoutMs };
    if (now < this.#wait.dueAt) return false;
    this.#timeoutMs = bounded(2 * this.#timeoutMs);
    this.#wait.dueAt = now + this.#timeoutMs;
    return true;
  }
}
