import type { Progress } from './progress.js';
import {
  isQuorum,
  majorityOf,
  quorumValue,
  VACANT,
  type Voter,
  type VoterSet,
  type Configuration,
} from '../voters/configuration.js';

/** A follower is live if it has answered within this many ticks plus a round trip. */
const LIVE_TICKS = 3;

const isLive = ({ isConnected, roundTripTicks }: Progress, silentTicks: number): boolean =>
  isConnected && silentTicks <= LIVE_TICKS + roundTripTicks;

/** The progress of all followers, and the quorum calculations over it. */
export class ProgressTracker {
  readonly followers = new Map<string, Progress>();

  constructor(readonly leader: string) {}

  /** The followers that have answered lately, or have had nothing to answer. */
  get live(): Progress[] {
    return [...this.followers.values()].filter((one) => isLive(one, one.overdueTicks));
  }

  /** A follower counts as this voter only if it has the voter's disk, and an intact log. */
  progressOf({ name, disk }: Voter): Progress | undefined {
    const progress = this.followers.get(name);
    return progress?.disk === disk && progress.isIntact ? progress : undefined;
  }

  /** The highest value that a majority has reached. `own` is the leader's value. */
  quorumValue(configuration: VoterSet, own: number, valueOf: (progress: Progress) => number): number {
    return quorumValue(configuration, (voter) => {
      if (voter.name === this.leader) return own;
      const progress = this.progressOf(voter);
      return progress ? valueOf(progress) : 0;
    });
  }

  /** Whether a quorum has answered within `withinTicks`. A new follower gets the same time for its first answer. */
  hearsMajority(configuration: VoterSet, withinTicks: number): boolean {
    return isQuorum(configuration, ({ name, disk }) => {
      const progress = this.followers.get(name);
      return (
        // The leader has no `Progress`, and always counts.
        !progress ||
        (disk !== VACANT && (progress.disk ?? disk) === disk && progress.silentTicks <= withinTicks)
      );
    });
  }

  /**
   * How many more of these voters could fail and still leave a live majority. Negative if there is no such majority.
   */
  spareVoters({ voters }: Configuration): number {
    const answering = voters.filter((voter) => {
      const progress = this.progressOf(voter);
      // A pause is no excuse here. A change of voters must not depend on a learner that may have stopped during it.
      return voter.name === this.leader || (progress && isLive(progress, progress.silentTicks));
    });
    return answering.length - majorityOf(voters.length);
  }

  /** The voters that could take over at once, the best first. */
  successors(configuration: Configuration): Progress[] {
    const voters = configuration.voters.map((voter) => this.progressOf(voter));
    return this.live
      .filter((one) => one.isCaughtUp && !one.isLeaving && !one.isObserver && voters.includes(one))
      .sort((a, b) => b.match - a.match);
  }
}
