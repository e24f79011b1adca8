import type { VoterPolicy, AdminRequest } from '../../core/services/consensus.js';
import type { ProgressTracker } from './progress-tracker.js';
import {
  namesOf,
  VACANT,
  vacantNamesOf,
  withoutVoter,
  withVoter,
  type Configuration,
} from '../voters/configuration.js';

/** `reason` completes "waiting for ...", or says why it is denied. */
export interface AdminReply {
  readonly kind: 'met' | 'waiting' | 'denied';
  readonly reason: string;
}

const MET: AdminReply = { kind: 'met', reason: '' };
const waiting = (reason: string): AdminReply => ({ kind: 'waiting', reason });
const denied = (reason: string): AdminReply => ({ kind: 'denied', reason });

/** What `VoterChanges` needs of its leader. */
export interface Leadership {
  readonly configuration: Configuration;
  /** An entry of this term has committed, so has the last change of voters, and no leadership transfer is under way. */
  readonly isSettled: boolean;
  readonly isLeaving: boolean;
  changeConfiguration(configuration: Configuration): void;
  transferLeadership(name: string): void;
}

/**
 * The leader's decisions about its voters. Each change adds or removes one, and starts only when the
 * leadership is settled, so that any two majorities overlap (Ongaro's dissertation, chapter 4). None is made
 * unless the new voters could commit it at once.
 */
export class VoterChanges {
  constructor(
    private readonly leadership: Leadership,
    private readonly tracker: ProgressTracker,
    private readonly policy: VoterPolicy | undefined,
    private readonly observers: readonly string[],
  ) {}

  /** Takes the next step towards meeting a request, if there is one. */
  advance({ kind, name }: AdminRequest): AdminReply {
    const { leadership, tracker } = this;
    if (!leadership.isSettled) return waiting('a majority to commit an earlier change');
    const isVoter = namesOf(leadership.configuration).includes(name);
    if (kind === 'add' && vacantNamesOf(leadership.configuration).includes(name))
      return waiting(`${name} to take its seat`);
    if (kind === 'add') return isVoter ? MET : this.#add(name);
    if (kind === 'reserve')
      return isVoter ? MET : this.#attempt(withVoter(leadership.configuration, name, VACANT));
    if (kind === 'remove') return isVoter ? this.#remove(name) : MET;
    if ((kind === 'lead') === (name === tracker.leader)) return MET;
    if (kind === 'depose') return this.#depose();
    if (!isVoter)
      return denied(
        `${name} is not a voter. The voters are ${namesOf(leadership.configuration).join(', ')}.`,
      );
    if (!tracker.successors(leadership.configuration).some((one) => one.name === name))
      return waiting(`${name} to answer and catch up`);
    leadership.transferLeadership(name);
    return waiting(`${name} to win its election`);
  }

  /** The changes that nobody has to ask for. */
  review(): void {
    const { leadership, tracker, policy } = this;
    if (!leadership.isSettled || this.#removeObserver() || this.#replaceDisk() || !policy) return;
    const { voters } = leadership.configuration;
    const { live } = tracker;
    const learners = live.filter(
      ({ name, isCaughtUp, isObserver }) => isCaughtUp && !isObserver && !namesOf({ voters }).includes(name),
    );
    const leaving = new Set(live.filter(({ isLeaving }) => isLeaving).map(({ name }) => name));
    if (leadership.isLeaving) leaving.add(tracker.leader);
    const candidates = {
      leader: tracker.leader,
      voters,
      learners: learners.map(({ name }) => name),
      leaving,
      hasNoSuccessor: leadership.isLeaving && !this.#hasSuccessor(),
    };
    // Once one has begun a change, the leadership is unsettled and the rest wait.
    for (const request of policy.changes(candidates)) this.advance(request);
    if (this.leadership.isSettled && leadership.configuration.isChanging)
      leadership.changeConfiguration({ ...leadership.configuration, isChanging: false });
  }

  /** Whether some member may stay and lead. One that is only slow to answer may be about to be left with the state. */
  #hasSuccessor(): boolean {
    const { tracker, policy } = this;
    const answering = [...tracker.followers.values()].flatMap(({ name, isConnected }) =>
      isConnected ? name : [],
    );
    return [...(policy?.present() ?? []), ...answering].some((name) => {
      const follower = tracker.followers.get(name);
      return name !== tracker.leader && !follower?.isLeaving && !follower?.isObserver;
    });
  }

  /** A voter has come back as an observer. */
  #removeObserver(): boolean {
    const { configuration } = this.leadership;
    return this.tracker.live.some(
      ({ name, isObserver }) =>
        isObserver &&
        namesOf(configuration).includes(name) &&
        this.#change(withoutVoter(configuration, name)),
    );
  }

  /** A wiped voter's seat is first vacated and then filled. Swapping its disk would be two changes in one. */
  #replaceDisk(): boolean {
    const { configuration } = this.leadership;
    return this.tracker.live.some(({ name, disk = VACANT }) => {
      const voter = configuration.voters.find((candidate) => candidate.name === name);
      return (
        voter &&
        voter.disk !== disk &&
        !this.policy?.isDead(voter.disk) &&
        this.#change(withVoter(configuration, name, voter.disk === VACANT ? disk : VACANT))
      );
    });
  }

  #add(name: string): AdminReply {
    if (this.observers.includes(name) || this.tracker.followers.get(name)?.isObserver)
      return denied(
        `${name} is listed in "observers". Take it off that list at every member first, and give it "learner".`,
      );
    const learner = this.tracker.live.find((one) => one.name === name && !one.isLeaving);
    if (!learner?.disk) return waiting(`a member named ${name} to answer the leader`);
    if (!learner.isCaughtUp) return waiting(`${name} to catch up`);
    return this.#attempt(withVoter(this.leadership.configuration, name, learner.disk));
  }

  /** A leader never removes itself: with the change uncommitted, its log could be the longest and not electable. */
  #remove(name: string): AdminReply {
    const { leadership, tracker } = this;
    if (name !== tracker.leader) return this.#attempt(withoutVoter(leadership.configuration, name));
    if (
      this.policy &&
      leadership.isLeaving &&
      leadership.configuration.voters.length === 1 &&
      !this.#hasSuccessor()
    )
      return denied('All members are closing.');
    const isAlone = leadership.configuration.voters.length === 1 && !this.policy;
    return isAlone ? denied(`${name} is the last voter. Add another first.`) : this.#depose();
  }

  #depose(): AdminReply {
    const { leadership, tracker, policy } = this;
    if (leadership.configuration.voters.length === 1 && !policy)
      return denied(`${tracker.leader} is the only voter.`);
    const [successor] = tracker.successors(leadership.configuration);
    if (successor) leadership.transferLeadership(successor.name);
    return waiting('another voter to take the lead');
  }

  #attempt(configuration: Configuration): AdminReply {
    const isBegun = this.#change(configuration);
    return waiting(
      isBegun ? 'the change to commit' : `a majority of ${namesOf(configuration).join(', ')} to answer`,
    );
  }

  #change(configuration: Configuration): boolean {
    const { leadership, tracker } = this;
    const step = this.#needsNotice(configuration)
      ? { ...leadership.configuration, isChanging: true }
      : configuration;
    const isSafe = tracker.spareVoters(configuration) >= 0 && tracker.spareVoters(step) >= 0;
    if (isSafe) leadership.changeConfiguration(step);
    return isSafe;
  }

  /** See `quorumVotersOf`. */
  #needsNotice(next: Configuration): boolean {
    const { policy } = this;
    const { voters, isChanging } = this.leadership.configuration;
    if (!policy || isChanging || voters.length % 2 === 1) return false;
    return !voters.some(({ name, disk }) => policy.isDead(disk) && !namesOf(next).includes(name));
  }
}
