import type { Clock } from '../../../lib/util/clock.js';

/** The share of the session timeout that a lease lasts. The rest allows for clock drift and for late timers. */
const TRUSTED_SHARE = 0.8;
/** Between two readings, the wall clock may gain this much by rounding and slewing. */
const WALL_NOISE_MS = 50;

/**
 * The time before which no leader can end this member's session. The monotonic clock stands still while the host is
 * suspended, so the lease keeps its own clock, which includes the suspended time.
 */
export class Lease {
  /** On the lease's own clock, `now()`. */
  #endsAt = -Infinity;
  /** A renewal that counts once this member has applied the log up to its index, and found the session alive. */
  #offered: { readonly sentAt: number; readonly index: number } | undefined;
  #wallOffsetMs = Infinity;
  #uptimeOffsetMs: number;
  #suspendedMs = 0;

  constructor(
    private readonly clock: Pick<Clock, 'now' | 'wallTime' | 'uptime'>,
    private readonly timeoutMs: number,
  ) {
    this.#uptimeOffsetMs = clock.uptime() - clock.now();
  }

  /**
   * The total time for which the host was suspended. A jump of the wall clock is a cheap sign of a suspend. The uptime
   * then tells a real suspend from a clock that was only set.
   */
  get suspendedMs(): number {
    const wallOffsetMs = this.clock.wallTime() - this.clock.now();
    const jumpMs = wallOffsetMs - this.#wallOffsetMs;
    this.#wallOffsetMs = wallOffsetMs;
    if (jumpMs > WALL_NOISE_MS) {
      const uptimeOffsetMs = this.clock.uptime() - this.clock.now();
      this.#suspendedMs += Math.max(0, Math.min(jumpMs, uptimeOffsetMs - this.#uptimeOffsetMs));
      this.#uptimeOffsetMs = uptimeOffsetMs;
    }
    return this.#suspendedMs;
  }

  /** The end of the lease, on the monotonic clock. */
  get endsAt(): number {
    return this.#endsAt - this.suspendedMs;
  }

  /** The monotonic time plus the suspended time. A keepalive carries this as its `sentAt`. */
  now(): number {
    return this.clock.now() + this.suspendedMs;
  }

  offer(sentAt: number, index: number): void {
    if (sentAt > (this.#offered?.sentAt ?? -Infinity)) this.#offered = { sentAt, index };
  }

  /** Takes the offered renewal if the log has been applied up to its index, and returns whether it did. */
  accept(applied: number): boolean {
    const offered = this.#offered;
    if (!offered || offered.index > applied) return false;
    this.#offered = undefined;
    this.#endsAt = Math.max(this.#endsAt, offered.sentAt + TRUSTED_SHARE * this.timeoutMs);
    return true;
  }

  end(): void {
    this.#endsAt = -Infinity;
    this.#offered = undefined;
  }
}
