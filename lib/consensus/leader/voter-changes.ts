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

/** `reason` completes "waiting for ...", or says why the request is denied. */
export interface AdminReply {
  readonly kind: 'met' | 'waiting' | 'denied';
  readonly reason: string;
}

const KINDS: readonly AdminRequest['kind'][] = ['add', 'reserve', 'remove', 'lead', 'depose'];
const MET: AdminReply = { kind: 'met', reason: '' };
const waiting = (reason: string): AdminReply => ({ kind: 'waiting', reason });
const denied = (reason: string): AdminReply => ({ kind: 'denied', reason });

/** What `VoterChanges` needs of its leader. */
export interface Leadership {
  readonly configuration: Configuration;
  /**
   * True once this term's first entry and the latest configuration have committed, unless
   * leadership is being transferred.
   */
  readonly isSettled: boolean;
  readonly isLeaving: boolean;
  changeConfiguration(configuration: Configuration): void;
  transferLeadership(name: string): void;
}

/**
 * The leader's membership changes. Each change adds or removes one voter, and starts only when the
 * leadership is settled. So the old and the new majorities always overlap (Ongaro's dissertation,
 * chapter 4). A change is made only if a majority of the new voters is live.
 */
export class VoterChanges {
  constructor(
    private readonly leadership: Leadership,
    private readonly tracker: ProgressTracker,
    private readonly policy: VoterPolicy | undefined,
    private readonly observers: readonly string[],
  ) {}

  /**
   * Takes the next step that the request needs, if any. The requester repeats the request until it is met or denied.
   */
  advance({ kind, name }: AdminRequest): AdminReply {
    const { leadership, tracker } = this;
    // The request may come from a newer release.
    if (!KINDS.includes(kind))
      return denied('The leader does not know this kind of request. Upgrade it first.');
    if (!leadership.isSettled) return waiting('a majority to commit an earlier change');
    const isVoter = namesOf(leadership.configuration).includes(name);
    if (kind === 'add' && vacantNamesOf(leadership.configuration).includes(name))
      return waiting(`${name} to take its seat`);
    if (kind === 'add') return isVoter ? MET : this.#add(name);
    if (kind === 'reserve')
      return isVoter ? MET : this.#attempt(withVoter(leadership.configuration, name, VACANT));
    if (kind === 'remove') return isVoter ? this.#remove(name) : MET;
    // `lead` is met if `name` is the leader, and `depose` if `name` is not.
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

  /** Makes the automatic changes: removes observers, replaces wiped disks and follows the voter policy. */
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
    // The first request that begins a change unsettles the leadership, so the later requests only wait.
    for (const request of policy.changes(candidates)) this.advance(request);
    // The change that `isChanging` announced is no longer wanted or possible.
    if (this.leadership.isSettled && leadership.configuration.isChanging)
      leadership.changeConfiguration({ ...leadership.configuration, isChanging: false });
  }

  /**
   * Whether another member may stay and lead. A member that is slow to answer counts, since it may yet take the state.
   */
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

  /** Removes a voter that has restarted as an observer. True if a change began. */
  #removeObserver(): boolean {
    const { configuration } = this.leadership;
    return this.tracker.live.some(
      ({ name, isObserver }) =>
        isObserver &&
        namesOf(configuration).includes(name) &&
        this.#change(withoutVoter(configuration, name)),
    );
  }

  /**
   * Vacates a wiped voter's seat, and fills it in a second change. Swapping the disk would change two voters at once.
   */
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

  /**
   * A leader hands over instead of removing itself. If it failed with that removal uncommitted, it
   * could have the longest log and yet be unable to campaign.
   */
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
    const step = this.#needsChangingFlag(configuration)
      ? { ...leadership.configuration, isChanging: true }
      : configuration;
    const isSafe = tracker.spareVoters(configuration) >= 0 && tracker.spareVoters(step) >= 0;
    if (isSafe) leadership.changeConfiguration(step);
    return isSafe;
  }

  /** Whether `isChanging` must be committed before this change. See `quorumVotersOf`. */
  #needsChangingFlag(next: Configuration): boolean {
    const { policy } = this;
    const { voters, isChanging } = this.leadership.configuration;
    if (!policy || isChanging || voters.length % 2 === 1) return false;
    return !voters.some(({ name, disk }) => policy.isDead(disk) && !namesOf(next).includes(name));
  }
}
