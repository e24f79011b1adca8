import type { Histogram } from '../../util/histogram.js';
import type { QuorateError } from '../errors.js';
import type { Search } from './discovery.js';

/** Commands that were proposed together. They hold consecutive indexes, and are never split. */
export interface EntryBatch {
  /** The index of the first command. */
  readonly index: number;
  /** How many commands it holds. */
  readonly count: number;
  /** The term, or epoch, of the leader that proposed it. */
  readonly term: number;
  /** That leader's wall time, never below that of the batch before. */
  readonly time: number;
  /** The commands, as they were given to `propose`. */
  readonly data: Buffer;
}

/** The index of the batch's last command. */
export const endOf = ({ index, count }: Pick<EntryBatch, 'index' | 'count'>): number => index + count - 1;

/** One member's part of `status()` that comes from RAFT or ZAB. */
export interface ConsensusStatus {
  /** A learner gets the log, but has no vote. */
  readonly role: 'leader' | 'follower' | 'candidate' | 'learner';
  /** The leader's name. */
  readonly leader: string | undefined;
  /** Rises with every election. */
  readonly term: number;
  /** The last index that this member knows to be committed. */
  readonly commitIndex: number;
  /** The last index that has been applied to this member's state. */
  readonly appliedIndex: number;
  /** The last index that the latest snapshot covers, or 0. */
  readonly snapshotIndex: number;
  /** The size of the latest snapshot. */
  readonly snapshotBytes: number;
  /** The size of the log that is kept. */
  readonly logBytes: number;
  /** The names of the members that vote. */
  readonly voters: readonly string[];
  /** Names that count towards the size of a majority but cannot vote: never started, or not yet back from a lost disk. */
  readonly vacantSeats: readonly string[];
  /** How many more voters can fail now before the cluster stops. Undefined while no leader is known, and in an elastic group with a `data_dir`, where any worker can take over. */
  readonly failuresTolerated: number | undefined;
  /** Random, and new after a restore, a forced recovery or a reset. */
  readonly clusterId: string | undefined;
  /** On ZAB only, like `zxid`. There, `term` is the epoch. */
  readonly state?: 'LOOKING' | 'LEADING' | 'FOLLOWING' | 'OBSERVING';
  /** On ZAB only: the last zxid in this member's log, in hexadecimal. */
  readonly zxid?: string;
}

/** An operator's request to change the voters or the leader. */
export interface AdminRequest {
  /**
   * The change to make. `reserve` adds a vacant seat. `lead` makes the named member the leader. `depose` asks the named
   * member to stop leading. With an empty name, `depose` applies to the first leader that gets the request.
   */
  readonly kind: 'add' | 'reserve' | 'remove' | 'lead' | 'depose';
  /** The member that the change concerns. */
  readonly name: string;
}

/** A request in progress. It is sent to each new leader until a leader has carried it out or denied it. */
export interface PendingAdminRequest {
  /** Whether the request has been sent to a leader, and so may still take effect. */
  readonly sent: boolean;
  /** What the request last waited for. */
  readonly obstacle: string;
  /** Stops sending the request. A leader that already has it may still carry it out. */
  cancel(): void;
}

/** What a forced recovery keeps, and so what it may lose: anything acknowledged after `time`. */
export interface Recovery {
  /** The member whose log the recovered cluster continues. */
  readonly from: string;
  /** The last index of that log. */
  readonly index: number;
  /** The leader's wall time at the last entry of that log. */
  readonly time: number;
  /** The voters after the recovery. */
  readonly voters: readonly string[];
  /** The voters that are given up. */
  readonly lostVoters: readonly string[];
}

/** How long the steps of consensus have taken at this member. */
export interface ConsensusHistograms {
  /** While it leads: from the proposal of each command to its commit. */
  readonly commits: Histogram;
  /** Each write of log entries, until it is durable. Empty while the log is kept in memory. */
  readonly syncs: Histogram;
  /** From the loss of a leader until it knows a new one. */
  readonly elections: Histogram;
}

/** One agreed, durable sequence of commands. */
export interface Consensus {
  /** This member's data directory. Undefined if its log and snapshots are kept in memory. */
  readonly directory: string | undefined;
  /**
   * The directory that this member shares with the other workers, if PRIMARY is above.
   * @internal
   */
  readonly sharedDirectory: string | undefined;
  /**
   * Whether the only voter is whoever holds a shared directory. This member need not have that directory itself.
   * @internal
   */
  livesInSharedDirectory(): boolean;
  /**
   * REPLICA calls this once, while the stack is built.
   * @internal
   */
  attach(state: ReplicatedState): void;
  /** This member's role, and how far its log has got. */
  status(): ConsensusStatus;
  /** How many committed entries each follower lacks. Empty unless this member leads. */
  followers(): { name: string; lag: number }[];
  /**
   * For the metrics.
   * @internal
   */
  readonly histograms: ConsensusHistograms;
  /**
   * Whether its vote counts towards a majority: it holds a voter's state, and its log has lost nothing.
   * @internal
   */
  canVote(): boolean;
  /** Why this member knows no leader, in whole sentences. */
  whyLeaderless(): string;
  /** Whether this member is about to be made a voter, and should not be counted on until then. */
  awaitsPromotion(): boolean;
  /** Appends `count` commands. False if this member does not lead, or cannot take them just now. */
  propose(data: Buffer, count: number): boolean;
  /** The time that a batch would get if it were proposed now. 0 unless this member leads. */
  time(): number;
  /**
   * Asks a quorum whether this member still leads (RAFT's ReadIndex). If so, `confirmed` gets an index at or past every
   * command that was committed before this call. If not, `confirmed` is never called.
   */
  confirmRead(confirmed: (index: number) => void): void;
  /** At the leader: this member waits for a call, so nothing is held back from it for a while. */
  expedite(member: string): void;
  /** The unapplied batches up to this committed index. Undefined if a snapshot has replaced some of them. */
  unappliedBatches(index: number): EntryBatch[] | undefined;
  /** Asks the leader for a change. `ended` is called once the change has been made, or with the reason for a denial. */
  request(request: AdminRequest, ended: (denial?: QuorateError) => void): PendingAdminRequest;
  /** Founds a cluster although a listed member is absent, or an address is silent. */
  found(ended: (denial?: QuorateError) => void): PendingAdminRequest;
  /**
   * Forces the cluster to continue without its lost majority. Unless `commit` is set, it only reports what would be
   * kept.
   */
  recover(commit: boolean, ended: (outcome: Recovery | QuorateError) => void): void;
  /** Calls `ended` once a snapshot covers everything that this member has applied, or the snapshot has failed. */
  takeSnapshot(ended: (hasFailed: boolean) => void): void;
  /** A backup of at least what has been applied here. */
  backup(ready: (outcome: AsyncIterable<Buffer> | QuorateError) => void): void;
  /** Makes this member found a new cluster from a backup. The member must be empty. Call this before the stack opens. */
  restoreFrom(backup: AsyncIterable<Uint8Array>): void;
  /**
   * PRIMARY calls this once, while the stack is built, to take over the founding and the choice of voters.
   * @internal
   */
  manageVoters(policy: VoterPolicy): ConsensusControl;
}

type Voters = readonly { readonly name: string; readonly disk: string }[];
interface LogPosition {
  readonly term: number;
  readonly index: number;
}

/** What the leader knows when it considers its voters. */
export interface VoterCandidates {
  readonly leader: string;
  readonly voters: Voters;
  /** The non-voters that answer the leader, have caught up and may become voters. */
  readonly learners: readonly string[];
  /** The voters and learners that are closing. */
  readonly leaving: ReadonlySet<string>;
  /** The leader is closing, and no member is left that could take its place. */
  readonly hasNoSuccessor: boolean;
}

/** Chooses the voters in place of the operator. PRIMARY implements it. */
export interface VoterPolicy {
  /** Whether the group goes on by itself after the loss of its majority. */
  readonly recovers: boolean;
  /** The id for a disk that lives in this process's memory. */
  newDiskId(): string;
  /** Whether the process with that disk has certainly ended, and the voters may go on without it. */
  readonly isDead: (disk: string) => boolean;
  /** The changes that the policy wants, the most urgent first. The leader makes the first that is safe. */
  changes(candidates: VoterCandidates): AdminRequest[];
  /** The members that may stay and keep the state, whether or not they answer the leader. */
  present(): string[];
  /** Whether this member, which is not among `voters`, is going to become a voter. */
  hasRoomAmong(voters: readonly string[]): boolean;
  /** Why this member is in no cluster yet, in whole sentences. */
  whyUnfounded(): string;
}

/** What one member's log holds, and what part it can take in a founding or a recovery. */
export interface LogSummary {
  /** Empty unless the member belongs to an established cluster. */
  readonly clusterId: string;
  /** The earlier clusters whose logs this cluster continues, each with the last index that was inherited from it. */
  readonly ancestors: readonly { readonly clusterId: string; readonly lastIndex: number }[];
  /** The highest token floor that the member knows of, including those of clusters that it has discarded. */
  readonly tokenFloor: number;
  readonly term: number;
  readonly last: LogPosition;
  /** Like `last`, but without the entries of a fork that is not established yet. */
  readonly lastInCluster: LogPosition;
  readonly commitIndex: number;
  readonly disk: string;
  readonly hasLeader: boolean;
  /** The time since the member last knew a leader. 0 while it knows one. */
  readonly leaderlessMs: number;
  /** The member has stopped, because its cluster has lost to a rival cluster. */
  readonly hasStopped: boolean;
  /** The member's cluster has never had a command, or the member has only begun to copy a cluster's log. */
  readonly isEmpty: boolean;
  /** The member is in no cluster, but has heard from a member that is in one. */
  readonly hasSeenCluster: boolean;
  readonly neverFounds: boolean;
  readonly neverVotes: boolean;
  readonly isLeaving: boolean;
  /** The operator has just asked for a founding without those who are absent. */
  readonly isFoundingForced: boolean;
  /** The voters of the member's cluster, both before and after a change that is under way. Empty for a restored backup. */
  readonly voters: Voters;
  /** The voters of which a majority can elect the member. Empty if the member may not campaign. */
  readonly quorumVoters: Voters;
}

/** What the layer that manages the voters may ask of consensus. */
export interface ConsensusControl {
  /** This member is set never to vote. */
  readonly neverVotes: boolean;
  /** Undefined while no node runs, as for a moment after `discard`. This call is costly: it walks the unapplied log. */
  logSummary(): LogSummary | undefined;
  /** The `voters` of the summary, at less cost. */
  voters(): Voters;
  /** The `hasLeader` of the summary, at less cost. */
  hasLeader(): boolean;
  /** Founds and leads a new cluster with these voters. Its term and its fencing tokens are higher than those in `after`. */
  found(voters: Voters, after: { term: number; tokenFloor: number }): void;
  /** Whether members of an existing cluster that `search` does not cover have had time to contact this member. */
  hasWaitedForExistingCluster(search: Search, founderCount: number): boolean;
  /** Makes the leader review its commit index and its voters, because a voter has been found dead. */
  reviewCommitAndVoters(): void;
  /** Forgets the log and the state, and goes on as an empty member. */
  discard(): void;
  /** Tells leaders that this member is closing, and must not be made a voter or the leader. */
  announceLeaving(): void;
  /** Withdraws a closing member from consensus, so that no newcomer is left with half of this member's log. */
  retire(): void;
}

/** What the log says of the cluster itself, up to the last applied entry. */
export interface AppliedConfiguration {
  readonly clusterId: string;
  /** The wall time of the founding. It grows with each restore, forced recovery or reset. */
  readonly foundedAt: number;
  /** The cluster continues from the state of another cluster, as after a restore or a forced recovery. */
  readonly hasParent: boolean;
  /** The time from which fencing tokens count. It also grows when a rival cluster has been met. */
  readonly tokenFloor: number;
  /** After the loss of a majority: the time of the last entry that was kept, or 0 if none was. Otherwise null. */
  readonly keptUntil: number | null;
  /** The time of the last applied entry, which may be one that a snapshot covers. */
  readonly time: number;
  readonly voters: readonly string[];
}

/** The state as it was at one index. */
export interface StateSnapshot {
  readonly chunks: Iterator<Buffer>;
  /** While this is true, nothing may be applied. Once it is false, it stays so. */
  readonly readsLiveState: boolean;
  /** Says that no more chunks will be read. It is safe to call more than once. */
  release(): void;
}

/** The state machine that consensus applies the log to. Nothing is applied while a snapshot is being restored. */
export interface ReplicatedState {
  /**
   * Returns false if the clock reached `until` before all commands were applied. Consensus then passes the same batch
   * again, unless a restore or a reset comes first.
   */
  apply(batch: EntryBatch, until: number): boolean;
  /** Called for each configuration entry, in log order among the batches, and after a restore. */
  configure(configuration: AppliedConfiguration): void;
  /** From here on the log's time is later by this much, although no time has passed. */
  timeCorrected(byMs: number): void;
  /** Everything up to this index has been applied or restored. */
  reached(index: number): void;
  /** False while a replay may still prove wrong. No snapshot may be taken then, since a correct replay needs the log. */
  readonly isVerified: boolean;
  /** Called between batches, and never while an earlier snapshot is being read. */
  snapshot(): StateSnapshot;
  /**
   * Begins to build a new state from a snapshot. The new state replaces the current state at the first step of
   * `finish`. Until then, the current state cannot be read.
   */
  restore(index: number): { add(chunk: Buffer): void; finish(): Iterator<unknown> };
  /** The index of the last command that has been applied. 0 if there has been none. */
  lastCommandIndex(): number;
  /** Whether a batch has commands, and not only such entries as the end of a session. */
  hasCommands(batch: EntryBatch): boolean;
  /** This member serves no more, until a `reset`. Its state stays as it is. */
  stop(error: QuorateError): void;
  /** This member has taken the shared directory at this path or, with no path, is about to release it. */
  holdDirectory(path: string | undefined): void;
  /** The log has been discarded, and the next begins at index 1. */
  reset(): void;
  /** The leader or the term has changed, or this member has become able to take proposals. */
  leaderChanged(): void;
}
