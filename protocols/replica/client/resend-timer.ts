import type { Clock } from '../../../lib/util/clock.js';

const TIMEOUT_MS = { least: 1000, most: 16_000 };

const bounded = (ms: number): number => Math.min(Math.max(ms, TIMEOUT_MS.least), TIMEOUT_MS.most);

/**
 * Every loss that we know of causes a resend at once. This is for any other. Its timeout is twice the last wait
 * for an answer, and doubles while it fails. It reads the clock only in a tick, and never for each answer.
 */
export class ResendTimer {
  #timeoutMs = TIMEOUT_MS.least;
  #hasProgressed = false;
  /** Undefined until a tick has found calls that wait. So a stall of our own loop is not taken for a loss. */
  #wait: { readonly since: number; dueAt: number } | undefined;

  constructor(private readonly clock: Pick<Clock, 'now'>) {}

  progressed(): void {
    this.#hasProgressed = true;
  }

  /** All has been sent again after a known loss. The wait so far says nothing about the round trip. */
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
