import type { Clock } from '../../../lib/util/clock.js';

/** The rest of the timeout allows for clocks that run at different rates, and for late timers. */
const TRUSTED_SHARE = 0.8;
/** Between two readings, the wall clock may gain this much by rounding and slewing. */
const WALL_NOISE_MS = 50;

/**
 * Until when no leader can have ended this member's session. The monotonic clock stands still while the machine is
 * suspended, so a lease adds that time.
 */
export class Lease {
  /** By `now`. */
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

  /** A jump of the wall clock is the cheap sign of a suspend. The uptime tells whether the clock was only set. */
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

  /** On the monotonic clock. */
  get endsAt(): number {
    return this.#endsAt - this.suspendedMs;
  }

  /** The `sentAt` of a keepalive. */
  now(): number {
    return this.clock.now() + this.suspendedMs;
  }

  offer(sentAt: number, index: number): void {
    if (sentAt > (this.#offered?.sentAt ?? -Infinity)) this.#offered = { sentAt, index };
  }

  /** True if the lease has grown. */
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
