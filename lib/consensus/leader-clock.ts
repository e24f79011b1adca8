import type { Clock } from '../core/env.js';

/** A wall clock that is this close to the time that has passed is simply right. */
const TOLERANCE_MS = 1000;
/** A jump ahead would expire entries and keys for good, so it is believed only once it has lasted. */
const JUMP_PATIENCE_MS = 60_000;
/** After a jump back, expiries still come, and the wall clock slowly catches up. */
const SLOW_RATE = 0.99;

/**
 * The time that a leader writes into the log: its wall time, except that it never falls, and never stands still for
 * long. Every member keeps one in step with its leader's, so that an election is no way for a jump to get in.
 */
export class LeaderClock {
  #time: number;
  #readAt: number;
  #aheadSince: number | undefined;
  /** It is a leader's time, and not just our wall clock as it was at the start. */
  #isShared = false;

  constructor(private readonly clock: Clock) {
    this.#time = clock.wallTime();
    this.#readAt = clock.now();
  }

  heard(time: number): void {
    this.#catchUp();
    this.#time = time;
    this.#isShared = true;
  }

  /** Where our time would begin if we took office now. Voters tell it to their candidate. */
  estimate(): number {
    const time = this.#time + this.clock.now() - this.#readAt;
    return Math.floor(this.#isShared ? time : Math.min(time, this.clock.wallTime()));
  }

  /** We may have started with a wrong clock. The earliest time is the safe one: it expires nothing early. */
  heardFromVoter(estimate: number): void {
    if (this.#isShared) return;
    this.#catchUp();
    this.#time = Math.min(this.#time, estimate);
  }

  takeOffice(latestInLog: number): this {
    this.#catchUp();
    this.#time = Math.max(this.estimate(), latestInLog);
    this.#isShared = true;
    return this;
  }

  now(): number {
    const [now, wall] = [this.clock.now(), this.clock.wallTime()];
    const elapsed = now - this.#readAt;
    const lead = wall - (this.#time + elapsed);
    this.#readAt = now;
    this.#aheadSince = lead > TOLERANCE_MS ? (this.#aheadSince ?? now) : undefined;
    if (lead < -TOLERANCE_MS) this.#time += elapsed * SLOW_RATE;
    else if (now - (this.#aheadSince ?? -Infinity) < JUMP_PATIENCE_MS) this.#time += elapsed;
    else this.#time = Math.max(this.#time, wall);
    return Math.floor(this.#time);
  }

  #catchUp(): void {
    const now = this.clock.now();
    this.#time += now - this.#readAt;
    this.#readAt = now;
    this.#aheadSince = undefined;
  }
}
