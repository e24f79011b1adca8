import type { VoterPolicy, AdminRequest } from '../core/services/consensus.js';
import type { ProgressTracker } from './roll.js';
import { namesOf, VACANT, vacantNamesOf, withoutSeat, withSeat, type Configuration } from './voters.js';

/** `reason` completes "waiting for ...", or says why it is denied. */
export interface AdminReply {
  readonly kind: 'met' | 'waiting' | 'denied';
  readonly reason: string;
}

const MET: AdminReply = { kind: 'met', reason: '' };
const waiting = (reason: string): AdminReply => ({ kind: 'waiting', reason });
const denied = (reason: string): AdminReply => ({ kind: 'denied', reason });

export interface Leadership {
  readonly voters: Configuration;
  /** An entry of this term has committed, so has the last change of voters, and no handover is under way. */
  readonly isSettled: boolean;
  readonly isLeaving: boolean;
  changeVoters(voters: Configuration): void;
  handOver(name: string): void;
}

/**
 * The leader's decisions about its voters. Each change adds or removes one, and starts only when the
 * leadership is settled, so that any two majorities overlap (Ongaro's dissertation, chapter 4). None is made
 * unless the new voters could commit it at once.
 */
export class VoterChanges {
  constructor(
    private readonly leadership: Leadership,
    private readonly roll: ProgressTracker,
    private readonly helm: VoterPolicy | undefined,
    private readonly observers: readonly string[],
  ) {}

  /** Takes the next step towards a wish, if there is one. */
  pursue({ kind, name }: AdminRequest): AdminReply {
    const { leadership, roll } = this;
    if (!leadership.isSettled) return waiting('a majority to commit an earlier change');
    const isVoter = namesOf(leadership.voters).includes(name);
    if (kind === 'add' && vacantNamesOf(leadership.voters).includes(name))
      return waiting(`${name} to take its seat`);
    if (kind === 'add') return isVoter ? MET : this.#add(name);
    if (kind === 'reserve') return isVoter ? MET : this.#attempt(withSeat(leadership.voters, name, VACANT));
    if (kind === 'remove') return isVoter ? this.#remove(name) : MET;
    if ((kind === 'lead') === (name === roll.leader)) return MET;
    if (kind === 'depose') return this.#depose();
    if (!isVoter)
      return denied(`${name} is not a voter. The voters are ${namesOf(leadership.voters).join(', ')}.`);
    if (!roll.successors(leadership.voters).some((one) => one.name === name))
      return waiting(`${name} to answer and catch up`);
    leadership.handOver(name);
    return waiting(`${name} to win its election`);
  }

  /** The changes that nobody has to ask for. */
  review(): void {
    const { leadership, roll, helm } = this;
    if (!leadership.isSettled || this.#unseatObserver() || this.#reseat() || !helm) return;
    const { seats } = leadership.voters;
    const { live } = roll;
    const learners = live.filter(
      ({ name, isCaughtUp, isObserver }) => isCaughtUp && !isObserver && !namesOf({ seats }).includes(name),
    );
    const leaving = new Set(live.filter(({ isLeaving }) => isLeaving).map(({ name }) => name));
    if (leadership.isLeaving) leaving.add(roll.leader);
    const crew = {
      leader: roll.leader,
      seats,
      learners: learners.map(({ name }) => name),
      leaving,
      isDeserted: leadership.isLeaving && !this.#hasSuccessor(),
    };
    // Once one has begun a change, the leadership is unsettled and the rest wait.
    for (const request of helm.changes(crew)) this.pursue(request);
    if (this.leadership.isSettled && leadership.voters.isChanging)
      leadership.changeVoters({ ...leadership.voters, isChanging: false });
  }

  /** Whether some member may stay and lead. One that is only slow to answer may be about to be left with the state. */
  #hasSuccessor(): boolean {
    const { roll, helm } = this;
    const answering = [...roll.followers.values()].flatMap(({ name, isConnected }) =>
      isConnected ? name : [],
    );
    return [...(helm?.present() ?? []), ...answering].some((name) => {
      const follower = roll.followers.get(name);
      return name !== roll.leader && !follower?.isLeaving && !follower?.isObserver;
    });
  }

  /** A voter has come back as an observer. */
  #unseatObserver(): boolean {
    const { voters } = this.leadership;
    return this.roll.live.some(
      ({ name, isObserver }) =>
        isObserver && namesOf(voters).includes(name) && this.#change(withoutSeat(voters, name)),
    );
  }

  /** A wiped member's seat is first vacated and then filled: swapping its disk would be two changes in one. */
  #reseat(): boolean {
    const { voters } = this.leadership;
    return this.roll.live.some(({ name, disk = VACANT }) => {
      const seat = voters.seats.find((candidate) => candidate.name === name);
      return (
        seat &&
        seat.disk !== disk &&
        !this.helm?.isDead(seat.disk) &&
        this.#change(withSeat(voters, name, seat.disk === VACANT ? disk : VACANT))
      );
    });
  }

  #add(name: string): AdminReply {
    if (this.observers.includes(name) || this.roll.followers.get(name)?.isObserver)
      return denied(
        `${name} is listed in "observers". Take it off that list at every member first, and give it "learner".`,
      );
    const learner = this.roll.live.find((one) => one.name === name && !one.isLeaving);
    if (!learner?.disk) return waiting(`a member named ${name} to answer the leader`);
    if (!learner.isCaughtUp) return waiting(`${name} to catch up`);
    return this.#attempt(withSeat(this.leadership.voters, name, learner.disk));
  }

  /** A leader never removes itself: with the change uncommitted, its log could be the longest and not electable. */
  #remove(name: string): AdminReply {
    const { leadership, roll } = this;
    if (name !== roll.leader) return this.#attempt(withoutSeat(leadership.voters, name));
    if (this.helm && leadership.isLeaving && leadership.voters.seats.length === 1 && !this.#hasSuccessor())
      return denied('All members are closing.');
    const isAlone = leadership.voters.seats.length === 1 && !this.helm;
    return isAlone ? denied(`${name} is the last voter. Add another first.`) : this.#depose();
  }

  #depose(): AdminReply {
    const { leadership, roll, helm } = this;
    if (leadership.voters.seats.length === 1 && !helm) return denied(`${roll.leader} is the only voter.`);
    const [successor] = roll.successors(leadership.voters);
    if (successor) leadership.handOver(successor.name);
    return waiting('another voter to take the lead');
  }

  #attempt(voters: Configuration): AdminReply {
    const isBegun = this.#change(voters);
    return waiting(
      isBegun ? 'the change to commit' : `a majority of ${namesOf(voters).join(', ')} to answer`,
    );
  }

  #change(voters: Configuration): boolean {
    const { leadership, roll } = this;
    const step = this.#needsNotice(voters) ? { ...leadership.voters, isChanging: true } : voters;
    const isSafe = roll.spareVoters(voters) >= 0 && roll.spareVoters(step) >= 0;
    if (isSafe) leadership.changeVoters(step);
    return isSafe;
  }

  /** See `electorateOf`. */
  #needsNotice(next: Configuration): boolean {
    const { helm } = this;
    const { seats, isChanging } = this.leadership.voters;
    if (!helm || isChanging || seats.length % 2 === 1) return false;
    return !seats.some(({ name, disk }) => helm.isDead(disk) && !namesOf(next).includes(name));
  }
}
