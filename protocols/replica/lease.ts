/** The rest of the timeout allows for clocks that run at different rates, and for late timers. */
const TRUSTED_SHARE = 0.8;

/** Until when, on this member's own clock, no leader can have ended its session. */
export class Lease {
  endsAt = -Infinity;
  /** A renewal that counts once this member has applied the log up to its index, and found the session alive. */
  #offered: { readonly sentAt: number; readonly index: number } | undefined;

  constructor(private readonly timeoutMs: number) {}

  offer(sentAt: number, index: number): void {
    if (sentAt > (this.#offered?.sentAt ?? -Infinity)) this.#offered = { sentAt, index };
  }

  /** True if the lease has grown. */
  accept(applied: number): boolean {
    const offered = this.#offered;
    if (!offered || offered.index > applied) return false;
    this.#offered = undefined;
    this.endsAt = Math.max(this.endsAt, offered.sentAt + TRUSTED_SHARE * this.timeoutMs);
    return true;
  }

  end(): void {
    this.endsAt = -Infinity;
    this.#offered = undefined;
  }
}
