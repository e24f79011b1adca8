import { namesOf, VACANT } from '../../lib/consensus/voters/configuration.js';
import type {
  VoterCandidates,
  VoterPolicy,
  ConsensusControl,
  AdminRequest,
} from '../../lib/core/services/consensus.js';
import { ownedId } from '../../lib/core/incarnation.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Deaths } from './deaths.js';
import { spreadOverHosts } from './placement.js';

/**
 * Suspected voters are removed only down to this many. Otherwise one side of a partition could
 * shrink the voters until it alone was a majority.
 */
const FEWEST_AFTER_SUSPICION = 3;

const add = (name: string): AdminRequest => ({ kind: 'add', name });
const remove = (name: string): AdminRequest => ({ kind: 'remove', name });

export interface VoterPolicyOptions {
  readonly maxVoters: number;
  readonly recovers: boolean;
  /** A function, because consensus returns the control only after it has been given the policy. */
  control(): Pick<ConsensusControl, 'neverVotes' | 'voters'>;
  whyUnfounded(): string;
}

/** Makes the voters follow the view. Each change is an ordinary configuration change, which needs a quorum. */
export class ViewVoterPolicy implements VoterPolicy {
  readonly recovers: boolean;
  readonly isDead: VoterPolicy['isDead'];

  constructor(
    private readonly stack: StackBase,
    private readonly deaths: Deaths,
    private readonly options: VoterPolicyOptions,
  ) {
    this.recovers = options.recovers;
    this.isDead = options.recovers ? deaths.isDead : (disk) => deaths.isDead(disk) && deaths.hasClosed(disk);
  }

  newDiskId(): string {
    const { stack } = this;
    return ownedId(stack.env.random, stack.self, stack.service('transport').deathProbe?.site);
  }

  whyUnfounded(): string {
    return this.options.whyUnfounded();
  }

  hasRoomAmong(voters: readonly string[]): boolean {
    const { self } = this.stack;
    if (voters.length >= this.options.maxVoters || this.options.control().neverVotes) return false;
    return spreadOverHosts([...this.#inView(voters), self], this.options.maxVoters).includes(self);
  }

  present(): string[] {
    const voters = this.options
      .control()
      .voters()
      .filter(({ disk }) => !this.deaths.isLeaving(disk));
    return [...namesOf({ voters }), ...(this.stack.view?.members ?? []).map(({ name }) => name)];
  }

  changes({ leader, voters: current, learners, leaving, hasNoSuccessor }: VoterCandidates): AdminRequest[] {
    const voters = namesOf({ voters: current });
    const neverVotes = this.options.control().neverVotes;
    const stays = (name: string): boolean => !leaving.has(name) && !(name === leader && neverVotes);
    const leavers = voters.filter((name) => !stays(name));
    const dead = namesOf({ voters: current.filter(({ disk }) => this.deaths.isDead(disk)) });
    const departed = namesOf({ voters: current.filter(({ disk }) => this.isDead(disk)) });
    const staying = this.#inView(voters).filter(({ name }) => stays(name) && !dead.includes(name));
    const suspects = voters.filter((name) => stays(name) && !staying.some((member) => member.name === name));
    const candidates = [
      ...staying.toSorted((a, b) => Number(b.name === leader) - Number(a.name === leader)),
      ...this.#inView(learners.filter(stays)),
    ];
    const wanted = spreadOverHosts(candidates, this.options.maxVoters).map(({ name }) => name);
    const newcomers = wanted.filter((name) => !voters.includes(name));
    const surplus = staying.flatMap(({ name }) =>
      wanted.includes(name) || newcomers.length > 0 ? [] : name,
    );
    // While a voter is leaving, remove suspects even below the minimum. Otherwise the remaining voters
    // might not outnumber the suspects, and the close would cost the majority. But if all other members
    // are closing, keep the suspects, because a suspect that wakes can carry the state on.
    const mayShrink =
      (voters.length > FEWEST_AFTER_SUSPICION || leavers.length > 0) &&
      (candidates.length > 0 || hasNoSuccessor);
    // Vacant seats whose members are out of the view.
    const abandoned = current.filter(({ name, disk }) => disk === VACANT && suspects.includes(name));
    return [
      ...departed.map(remove),
      ...(this.recovers || leavers.length > 0
        ? [...dead, ...namesOf({ voters: abandoned })].map(remove)
        : []),
      ...(mayShrink ? suspects.map(remove) : []),
      ...newcomers.map(add),
      ...leavers.map(remove),
      ...surplus.map(remove),
    ];
  }

  /** The members of the view that have these names, oldest first. */
  #inView(names: readonly string[]): Member[] {
    const wanted = new Set(names);
    return this.stack.view?.members.filter(({ name }) => wanted.has(name)) ?? [];
  }
}
