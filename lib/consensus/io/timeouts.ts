import type { Member } from '../../core/member.js';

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

  roundTripTicks(member: Member | undefined): number {
    return member ? this.ticksIn(this.roundTripTo(member)) : 0;
  }

  /** Rounds down, so that a fast link adds nothing to a timeout. */
  ticksIn(durationMs: number): number {
    return Math.floor(durationMs / this.heartbeatMs);
  }
}
