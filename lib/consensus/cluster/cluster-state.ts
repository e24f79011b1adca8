import type { VoterPolicy } from '../../core/services/consensus.js';
import type { CommitMark } from '../log/commit-mark.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import { hasDirectoryVoter } from '../voters/directory-voter.js';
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
  /** This member's options forbid it to vote. */
  readonly isObserver: boolean;
  /** This member is closing. */
  isLeaving: boolean;
}

/** What decides who votes, apart from the log. */
export interface VoterOptions {
  /** The members that found the cluster, unless a policy chooses them. After the founding, the log says who votes. */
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
  /** Kept for as long as the configuration lasts, because every message asks for them. */
  #voterNames: { readonly configuration: Configuration; readonly names: readonly string[] } | undefined;

  constructor(
    readonly self: Self,
    private readonly log: ReplicatedLog,
    private readonly commitMark: Pick<CommitMark, 'localCommitIndex' | 'known'>,
    { founders, observers, policy }: VoterOptions,
  ) {
    this.founders = founders;
    this.observers = observers;
    this.policy = policy;
  }

  get lineage(): Lineage {
    const { configuration } = this.log;
    // A fork is established once its first entry commits, even before the entry that sets the flag arrives.
    if (
      !configuration ||
      configuration.established ||
      this.commitMark.localCommitIndex <= configuration.forkAt.index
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

  /** The voters of which an election or a commit needs a majority. */
  get quorumVoters(): VoterSet {
    const { log, policy } = this;
    const { configuration } = log;
    if (!configuration || !policy) return configuration ?? { voters: [] };
    return quorumVotersOf(
      configuration,
      log.outgoingConfiguration(this.commitMark.localCommitIndex),
      policy.isDead,
    );
  }

  /** The voters before and after a change that is under way, without vacant seats. */
  get oldAndNewVoters(): Voter[] {
    const before = this.log.outgoingConfiguration(this.commitMark.localCommitIndex)?.voters ?? [];
    // A founding has no voters until it commits.
    if (!this.lineage.established && before.length === 0) return [];
    const voters = [...before, ...(this.configuration?.voters ?? [])].filter(({ disk }) => disk !== VACANT);
    return [...new Map(voters.map((voter) => [voter.disk, voter])).values()];
  }

  /** The voters' names, or the founders' while there are no voters. */
  get voterNames(): readonly string[] {
    const { configuration } = this;
    if (!configuration) return this.founders;
    if (this.#voterNames?.configuration !== configuration)
      this.#voterNames = { configuration, names: namesOf(configuration) };
    return this.#voterNames.names;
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

  /** Whether this is an elastic cluster that lives in a shared directory. */
  get hasDirectoryVoter(): boolean {
    return this.policy !== undefined && hasDirectoryVoter(this.configuration?.voters ?? []);
  }

  get committedRevision(): number {
    const { log } = this;
    const committed = log.configurationAt(this.commitMark.localCommitIndex);
    return committed && committed.clusterId === log.configuration?.clusterId ? committed.revision : 0;
  }

  /** Whether this member can follow, or vote for, a member with that lineage and lose no committed entry. */
  canFollow(theirs: Lineage): boolean {
    return canFollow(this.lineage, this.log.last, theirs);
  }

  /**
   * The configuration that begins a new cluster on top of this log. `time` is the log's current
   * time. The new cluster's fencing tokens come after `tokenFloor`. `replacesLostCluster` says that
   * this member, although empty, knows of an earlier cluster.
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

  /** Truncates the entries of an uncommitted fork, which another fork has replaced. */
  dropUnestablished(): void {
    const { log, lineage } = this;
    if (log.configuration && !lineage.established) log.truncateAfter(lineage.forkAt.index);
  }
}
