import { SMALL_GROUP } from '../../core/group-size.js';
import type { Member } from '../../core/member.js';

/** The longest that a leader's heartbeats to a learner may pause. */
const MAX_PAUSE_MS = 2000;

/** The timeouts of one node. They grow with the round trip, and a tick is one heartbeat interval. */
export class Timeouts {
  readonly #electionTicks: number;

  constructor(
    readonly heartbeatMs: number,
    readonly electionMs: number,
    private readonly roundTripTo: (member: Member) => number,
    private readonly connectedVoters: () => readonly Member[],
  ) {
    this.#electionTicks = Math.ceil(electionMs / heartbeatMs);
  }

  /** The longest round trip to a connected voter. Learners are left out, so that a distant one slows no election. */
  get roundTripMs(): number {
    return Math.max(0, ...this.connectedVoters().map((voter) => this.roundTripTo(voter)));
  }

  /** How long to wait for the voters to answer: the election timeout, and two round trips. */
  get quorumTicks(): number {
    return this.#electionTicks + 2 * this.ticksIn(this.roundTripMs);
  }

  /** How long a member that sends on every heartbeat may be silent. Jitter grows with the round trip. */
  silenceTicks(member: Member | undefined): number {
    return this.#electionTicks + this.roundTripTicks(member);
  }

  /** How many ticks a leader skips between heartbeats to one of this many learners, to send about ten in a tick. */
  learnerPauseTicks(learners: number): number {
    return Math.min(Math.max(0, Math.ceil(learners / SMALL_GROUP) - 1), this.ticksIn(MAX_PAUSE_MS));
  }

  /** The ticks in a pause that a leader has announced. */
  announcedTicks(pauseMs: number): number {
    return Math.ceil(Math.min(Math.max(0, pauseMs), MAX_PAUSE_MS) / this.heartbeatMs);
  }

  roundTripTicks(member: Member | undefined): number {
    return member ? this.ticksIn(this.roundTripTo(member)) : 0;
  }

  /** Rounds down, so that a fast link adds nothing to a timeout. */
  ticksIn(durationMs: number): number {
    return Math.floor(durationMs / this.heartbeatMs);
  }
}
