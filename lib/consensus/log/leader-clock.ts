import type { Clock } from '../../util/clock.js';
import { majorityOf } from '../voters/configuration.js';

/** The log's time and the wall clocks count as equal while they differ by no more than this. */
const TOLERANCE_MS = 1000;
/**
 * How long a majority's wall clocks must stay ahead before the log's time follows. A jump ahead
 * expires entries and keys, which cannot be undone.
 */
const JUMP_PATIENCE_MS = 60_000;
/** A lone voter's clock must also stay ahead for this share of its lead, since a wrong jump costs more the longer it is. */
const LONE_PATIENCE = 1 / 60;
/** The rate of the log's time while the wall clocks are behind it. Entries still expire, and the gap slowly closes. */
const SLOW_RATE = 0.99;
/** For how long a reading of another member's clock counts. */
const READING_MS = 5000;
/** A wall clock that gains more than this between two readings has jumped. A smaller gain may be network delay. */
const JUMP_MS = 10_000;

/**
 * The time that a leader writes into the log. This time advances with the monotonic clock and never
 * falls. Only the wall clocks of a majority of the voters can adjust it. Followers track their
 * leader's time, so that a new leader with a wrong wall clock causes no jump.
 */
export class LeaderClock {
  #time = 0;
  #readAt = 0;
  #isSlow = false;
  #aheadSince: number | undefined;
  /** Whether the time has come from a leader. Until then this member has only wall clocks to go by. */
  #isShared = false;
  /** The earliest log time that any member reported with its vote, minus our monotonic time. */
  #votersOffset: number | undefined;
  /** Each member's wall time, minus our monotonic time. */
  readonly #readings = new Map<string, { offset: number; at: number }>();
  /** The members whose wall clocks have been seen to jump ahead. */
  readonly #jumped = new Set<string>();

  constructor(
    private readonly clock: Clock,
    private readonly self: string,
  ) {}

  /** The log time that this member reports with its vote. 0 if it has heard no leader since it started. */
  get shared(): number {
    return this.#isShared ? this.estimate() : 0;
  }

  /** Where the log's time is, as far as this member knows. */
  estimate(): number {
    return Math.floor(this.#isShared ? this.#time + this.clock.now() - this.#readAt : this.clock.wallTime());
  }

  heardWallTime(name: string, wallTime: number): void {
    const at = this.clock.now();
    const offset = wallTime - at;
    const rise = offset - (this.#readings.get(name)?.offset ?? offset);
    if (rise > JUMP_MS) this.#jumped.add(name);
    else if (rise < -JUMP_MS) this.#jumped.delete(name);
    this.#readings.set(name, { offset, at });
  }

  heardFromLeader(time: number): void {
    this.#set(time);
  }

  heardFromVoter(shared: number): void {
    if (shared > 0) this.#votersOffset = Math.min(this.#votersOffset ?? Infinity, shared - this.clock.now());
  }

  /** Where the time would begin if this member became leader now. */
  startingTime(voters: readonly string[], latestInLog: number): number {
    const now = this.clock.now();
    if (this.#isShared) return Math.max(this.estimate(), latestInLog);
    if (this.#votersOffset !== undefined) return Math.floor(Math.max(now + this.#votersOffset, latestInLog));
    // Take the time that a majority of the known clocks has reached. An earlier time is safer: nothing expires early.
    const times = this.#wallTimes(voters);
    return Math.floor(Math.max(times[majorityOf(times.length) - 1] ?? 0, latestInLog));
  }

  becomeLeader(voters: readonly string[], latestInLog: number): this {
    this.#set(this.startingTime(voters, latestInLog));
    return this;
  }

  now(): number {
    const now = this.clock.now();
    this.#time += (now - this.#readAt) * (this.#isSlow ? SLOW_RATE : 1);
    this.#readAt = now;
    return Math.floor(this.#time);
  }

  /** For a leader: compares the log's time with the voters' wall clocks, and corrects a small drift. */
  review(voters: readonly string[]): void {
    this.now();
    const times = this.#wallTimes(voters);
    const majority = majorityOf(voters.length);
    const reached = times[majority - 1] ?? -Infinity;
    const isAhead = reached > this.#time + TOLERANCE_MS;
    this.#isSlow = (times.at(-majority) ?? Infinity) < this.#time - TOLERANCE_MS;
    // A lone voter has no other voter to confirm a jump ahead, so every clock that it knows must agree.
    const isConfirmed = (): boolean =>
      majority > 1 ||
      this.#wallTimes([...this.#readings.keys()]).every((time) => time > this.#time + TOLERANCE_MS);
    this.#aheadSince = isAhead && isConfirmed() ? (this.#aheadSince ?? this.#readAt) : undefined;
    if (!isAhead) this.#time = Math.max(this.#time, reached);
  }

  /**
   * Advances the log's time to the wall clocks of a majority that has been ahead for long enough. If
   * those clocks jumped, as after a suspend, the time has really passed, and the result is 0. Otherwise
   * the log's time began on a wrong clock, and the result is the size of the correction in ms. A lone
   * voter's jump counts as a correction too, since one clock must not expire anything.
   */
  catchUp(voters: readonly string[]): number {
    const aheadForMs = this.#readAt - (this.#aheadSince ?? Infinity);
    if (aheadForMs < JUMP_PATIENCE_MS) return 0;
    const majority = majorityOf(voters.length);
    const leadMs = Math.max(0, Math.floor((this.#wallTimes(voters)[majority - 1] ?? 0) - this.#time));
    if (majority === 1 && aheadForMs < LONE_PATIENCE * leadMs) return 0;
    const hasPassed = majority > 1 && voters.filter((name) => this.#jumped.has(name)).length >= majority;
    this.#time += leadMs;
    this.#aheadSince = undefined;
    this.#jumped.clear();
    return hasPassed ? 0 : leadMs;
  }

  tick(): void {
    const now = this.clock.now();
    this.heardWallTime(this.self, this.clock.wallTime());
    for (const [name, { at }] of this.#readings) {
      if (now - at <= READING_MS) continue;
      this.#readings.delete(name);
      this.#jumped.delete(name);
    }
  }

  /** The known wall times of these voters, the latest first. */
  #wallTimes(voters: readonly string[]): number[] {
    const now = this.clock.now();
    const others = voters
      .flatMap((name) => (name === this.self ? undefined : this.#readings.get(name)) ?? [])
      .map(({ offset }) => now + offset);
    return [...others, ...(voters.includes(this.self) ? [this.clock.wallTime()] : [])].sort((a, b) => b - a);
  }

  #set(time: number): void {
    this.#time = time;
    this.#readAt = this.clock.now();
    this.#isShared = true;
    this.#isSlow = false;
    this.#aheadSince = undefined;
  }
}
