import type { Progress } from './progress.js';
import { isQuorum, majorityOf, quorumValue, VACANT, type Voter, type Configuration } from './voters.js';

/** A follower counts as answering while its silence is no longer than this, and a round trip. */
const LIVE_TICKS = 3;

/** A leader's followers, and the sums over them. A follower counts for a seat only with that seat's disk, and a whole log. */
export class ProgressTracker {
  readonly followers = new Map<string, Progress>();

  constructor(readonly leader: string) {}

  /** Those that have answered lately. */
  get live(): Progress[] {
    return [...this.followers.values()].filter(
      ({ isConnected, silentTicks, roundTripTicks }) =>
        isConnected && silentTicks <= LIVE_TICKS + roundTripTicks,
    );
  }

  seated({ name, disk }: Voter): Progress | undefined {
    const progress = this.followers.get(name);
    return progress?.disk === disk && progress.isWhole ? progress : undefined;
  }

  quorumValue(
    voters: Pick<Configuration, 'seats'>,
    own: number,
    valueOf: (progress: Progress) => number,
  ): number {
    return quorumValue(voters, (seat) => {
      if (seat.name === this.leader) return own;
      const progress = this.seated(seat);
      return progress ? valueOf(progress) : 0;
    });
  }

  /** One that has not answered yet is given the time to. */
  hearsMajority(voters: Pick<Configuration, 'seats'>, withinTicks: number): boolean {
    return isQuorum(voters, ({ name, disk }) => {
      const progress = this.followers.get(name);
      return (
        !progress ||
        (disk !== VACANT && (progress.disk ?? disk) === disk && progress.silentTicks <= withinTicks)
      );
    });
  }

  /** How many of these voters could fail now, and leave a majority. Below 0 if they could not commit. */
  spareVoters({ seats }: Configuration): number {
    const { live } = this;
    const answering = seats.filter(
      (seat) => seat.name === this.leader || live.includes(this.seated(seat) as Progress),
    );
    return answering.length - majorityOf(seats.length);
  }

  /** The voters that could take over at once, the best first. */
  successors(voters: Configuration): Progress[] {
    const seated = voters.seats.map((seat) => this.seated(seat));
    return this.live
      .filter((one) => one.isCaughtUp && !one.isLeaving && !one.isObserver && seated.includes(one))
      .sort((a, b) => b.match - a.match);
  }
}
