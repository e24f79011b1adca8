import { QuorateError } from '../core/errors.js';
import { checkedOnRead } from '../util/checked-signal.js';
import type { Clock, Timer } from '../util/clock.js';

interface Leased {
  readonly id: number | undefined;
  readonly leaseRemainingMs: number;
}

/**
 * Provides the abort signal for work that relies on a session. The signal aborts before any leader can end that
 * session.
 */
export class LeaseGuard {
  readonly #lost = new AbortController();
  readonly signal = checkedOnRead(this.#lost.signal, () => this.check());
  /** Set from `start` until the lease is lost or the work has ended. */
  #sessionId: number | undefined;
  #timer: Timer | undefined;
  #isAborted = false;

  constructor(
    private readonly session: Leased,
    private readonly clock: Clock,
    /** Begins the error's message, as in "The lock is lost". */
    private readonly loss: string,
  ) {}

  get isActive(): boolean {
    return this.#sessionId !== undefined;
  }

  /** Starts to guard the current session, or takes note of a renewal. False if no lease is running. */
  start(): boolean {
    this.check();
    const { id, leaseRemainingMs } = this.session;
    if (id === undefined || leaseRemainingMs <= 0 || this.#isAborted) return false;
    this.#sessionId = id;
    this.#timer?.cancel();
    this.#timer = this.clock.after(Math.ceil(leaseRemainingMs), () => this.start());
    return true;
  }

  check(): void {
    if (!this.isActive) return;
    if (this.session.id !== this.#sessionId) this.#lose("this member's session has ended");
    else if (this.session.leaseRemainingMs <= 0) this.#lose('no leader has renewed its lease in time');
  }

  /**
   * Runs `work`. Its result or error counts only if the lease held throughout. The caller's signal also
   * aborts the guard, with `aborted` as the message.
   */
  async run<T>(
    work: () => T | Promise<T>,
    callerSignal: AbortSignal | undefined,
    aborted: string,
  ): Promise<T> {
    const abort = (): void =>
      this.abort(new QuorateError('ABORTED', aborted, { cause: callerSignal?.reason }));
    callerSignal?.addEventListener('abort', abort);
    try {
      if (callerSignal?.aborted) abort();
      this.signal.throwIfAborted();
      try {
        return await work();
      } finally {
        this.signal.throwIfAborted();
      }
    } finally {
      callerSignal?.removeEventListener('abort', abort);
    }
  }

  abort(reason: unknown): void {
    this.stop();
    this.#isAborted = true;
    this.#lost.abort(reason);
  }

  stop(): void {
    this.#sessionId = undefined;
    this.#timer?.cancel();
  }

  #lose(why: string): void {
    this.abort(new QuorateError('LOCK_LOST', `${this.loss}: ${why}.`));
  }
}
