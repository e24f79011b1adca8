import type { VoterPolicy } from '../../core/services/consensus.js';
import type { CommitMark } from '../log/commit-mark.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import {
  hasVoter,
  namesOf,
  quorumVotersOf,
  VACANT,
  type Configuration,
  type Voter,
  type VoterSet,
} from '../voters/configuration.js';
import { canFollow, NO_LINEAGE, type Lineage } from '../voters/lineage.js';

const MOST_ANCESTORS = 8;

/** This member. */
export interface Self extends Voter {
  /** It is set never to vote. */
  readonly isObserver: boolean;
  /** It is closing. */
  isLeaving: boolean;
}

/** What decides who votes, apart from the log. */
export interface VoterOptions {
  /** Who founds the cluster, unless a policy does. Once it exists, the log says who votes. */
  readonly founders: readonly string[];
  /** The names that may never be made voters. */
  readonly observers: readonly string[];
  readonly policy: VoterPolicy | undefined;
}

/** Which cluster this member is in, and who votes there, as its log says now. */
export class ClusterState implements VoterOptions {
  readonly founders: readonly string[];
  readonly observers: readonly string[];
  readonly policy: VoterPolicy | undefined;

  constructor(
    readonly self: Self,
    private readonly log: ReplicatedLog,
    private readonly commitMark: Pick<CommitMark, 'heldIndex' | 'known'>,
    { founders, observers, policy }: VoterOptions,
  ) {
    this.founders = founders;
    this.observers = observers;
    this.policy = policy;
  }

  get lineage(): Lineage {
    const { configuration } = this.log;
    if (
      !configuration ||
      configuration.established ||
      this.commitMark.heldIndex <= configuration.forkAt.index
    )
      return configuration ?? NO_LINEAGE;
    return { ...configuration, established: true };
  }

  /** Undefined if there are no voters yet: the log is empty, or holds only a restored backup. */
  get configuration(): Configuration | undefined {
    const { configuration } = this.log;
    return configuration?.voters.length ? configuration : undefined;
  }

  get isLogEmpty(): boolean {
    return !this.log.configuration;
  }

  /** The log is empty, although this member knows of committed entries. */
  get hasLostLog(): boolean {
    return this.isLogEmpty && this.commitMark.known.index > 0;
  }

  /** The voters of which it takes a majority to elect or to commit. */
  get quorumVoters(): VoterSet {
    const { log, policy } = this;
    const { configuration } = log;
    if (!configuration || !policy) return configuration ?? { voters: [] };
    return quorumVotersOf(configuration, log.outgoingConfiguration(this.commitMark.heldIndex), policy.isDead);
  }

  /** The voters before and after a change that is under way, without vacant seats. */
  get oldAndNewVoters(): Voter[] {
    const before = this.log.outgoingConfiguration(this.commitMark.heldIndex)?.voters ?? [];
    // Until it commits, a founding is no cluster.
    if (!this.lineage.established && before.length === 0) return [];
    const voters = [...before, ...(this.configuration?.voters ?? [])].filter(({ disk }) => disk !== VACANT);
    return [...new Map(voters.map((voter) => [voter.disk, voter])).values()];
  }

  /** The founders, while there are no voters. */
  get voterNames(): readonly string[] {
    const { configuration } = this;
    return configuration ? namesOf(configuration) : this.founders;
  }

  get isFounder(): boolean {
    return this.founders.includes(this.self.name);
  }

  get isVoter(): boolean {
    const { configuration, self } = this;
    return configuration !== undefined && hasVoter(configuration, self.name, self.disk);
  }

  get isOnlyVoter(): boolean {
    return this.configuration?.voters.length === 1 && this.isVoter;
  }

  get committedRevision(): number {
    const { log } = this;
    const committed = log.configurationAt(this.commitMark.heldIndex);
    return committed && committed.clusterId === log.configuration?.clusterId ? committed.revision : 0;
  }

  /** Whether we can follow a member of that cluster, or vote for it, and lose nothing committed. */
  canFollow(theirs: Lineage): boolean {
    return canFollow(this.lineage, this.log.last, theirs);
  }

  /**
   * The first entry of a new cluster that goes on from this log. `time` is the log's time now, and its tokens come
   * after `tokenFloor`. `replacesLostCluster`: an empty member knows that there was a cluster before.
   */
  fork(
    voters: readonly Voter[],
    start: { clusterId: string; time: number; tokenFloor: number; replacesLostCluster: boolean },
  ): Configuration {
    const { configuration: parent, last, latestTime } = this.log;
    const previous = Math.max(start.tokenFloor, parent?.tokenFloor ?? 0, latestTime);
    const foundedAt = Math.max(previous + 1, start.time);
    const ancestors = parent
      ? [...parent.ancestors, { clusterId: parent.clusterId, lastIndex: last.index }]
      : [];
    return {
      clusterId: start.clusterId,
      established: false,
      parentId: parent?.clusterId ?? '',
      forkAt: last,
      foundedAt,
      revision: 0,
      bornAt: parent?.bornAt ?? foundedAt,
      ancestors: ancestors.slice(-MOST_ANCESTORS),
      tokenFloor: foundedAt,
      keptUntil: this.configuration || (!parent && start.replacesLostCluster) ? latestTime : null,
      isChanging: false,
      altered: this.configuration !== undefined,
      voters,
    };
  }

  /** Removes the uncommitted start of a fork that has lost to another. */
  dropUnestablished(): void {
    const { log, lineage } = this;
    if (log.configuration && !lineage.established) log.truncateAfter(lineage.forkAt.index);
  }
}
