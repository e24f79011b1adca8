import type { Clock } from '../../lib/core/env.js';

/** The rest of the timeout allows for clocks that run at different rates, and for late timers. */
const TRUSTED_SHARE = 0.8;
/** Between two readings, the wall clock may gain this much by rounding and slewing. */
const WALL_NOISE_MS = 50;

/**
 * Until when no leader can have ended this member's session. The monotonic clock stands still while the machine is
 * suspended, and all that shows afterwards is a jump of the wall clock. So a lease counts every jump ahead as time spent.
 */
export class Lease {
  /** By `now`. */
  #endsAt = -Infinity;
  /** A renewal that counts once this member has applied the log up to its index, and found the session alive. */
  #offered: { readonly sentAt: number; readonly index: number } | undefined;
  #wallOffsetMs = Infinity;
  #jumpedMs = 0;

  constructor(
    private readonly clock: Pick<Clock, 'now' | 'wallTime'>,
    private readonly timeoutMs: number,
  ) {}

  /** The sum of the wall clock's jumps ahead. */
  get jumpedMs(): number {
    const offsetMs = this.clock.wallTime() - this.clock.now();
    if (offsetMs - this.#wallOffsetMs > WALL_NOISE_MS) this.#jumpedMs += offsetMs - this.#wallOffsetMs;
    this.#wallOffsetMs = offsetMs;
    return this.#jumpedMs;
  }

  /** On the monotonic clock. */
  get endsAt(): number {
    return this.#endsAt - this.jumpedMs;
  }

  /** The `sentAt` of a keepalive. */
  now(): number {
    return this.clock.now() + this.jumpedMs;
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
