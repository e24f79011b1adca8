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

/** The index of its last command. */
export const endOf = ({ index, count }: EntryBatch): number => index + count - 1;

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
  /** How many more voters can fail now before the cluster stops. Undefined while no leader is known. */
  readonly failuresTolerated: number | undefined;
  /** Random, and new after a restore, a forced recovery or a reset. */
  readonly clusterId: string | undefined;
  /** On ZAB only, like `zxid`. There, `term` is the epoch. */
  readonly state?: 'LOOKING' | 'LEADING' | 'FOLLOWING' | 'OBSERVING';
  /** The last in this member's log, in hexadecimal. */
  readonly zxid?: string;
}

/** `reserve` adds a vacant seat. `depose` is met by any leader but the one named. With no name, that is the first that it reaches. */
export interface AdminRequest {
  /** The change to make. `lead` makes the member the leader. */
  readonly kind: 'add' | 'reserve' | 'remove' | 'lead' | 'depose';
  /** The member that it concerns. */
  readonly name: string;
}

/** A request on its way. It is sent to each leader until one has met or denied it. */
export interface PendingAdminRequest {
  /** Whether a leader has been asked, so that it may yet come about. */
  readonly sent: boolean;
  /** What it last waited for. */
  readonly obstacle: string;
  /** Stops sending it. A leader that has it already may still meet it. */
  cancel(): void;
}

/** What a forced recovery keeps, and so what it may lose: anything acknowledged after `time`. */
export interface Recovery {
  /** The member whose log goes on. */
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

/** One agreed, durable sequence of commands. */
export interface Consensus {
  /** This member's data directory. Undefined if its log and snapshots are kept in memory. */
  readonly directory: string | undefined;
  /**
   * REPLICA calls it once, while the stack is built.
   * @internal
   */
  attach(state: ReplicatedState): void;
  /** This member's role, and how far its log has got. */
  status(): ConsensusStatus;
  /** How many committed entries each follower lacks. Empty unless this member leads. */
  followers(): { name: string; lag: number }[];
  /** Why this member knows no leader, in whole sentences. */
  whyLeaderless(): string;
  /** Whether this member is about to be made a voter, and should not be counted on until then. */
  awaitsPromotion(): boolean;
  /** Appends `count` commands. False if this member does not lead, or cannot take them just now. */
  propose(data: Buffer, count: number): boolean;
  /** The time that a batch would get if it were proposed now. 0 unless this member leads. */
  time(): number;
  /**
   * Asks a quorum whether this member still leads. If so, `confirmed` gets an index at or past every
   * command that was committed before this call. If not, it is never called.
   */
  confirmRead(confirmed: (index: number) => void): void;
  /** The batches up to this committed index that have yet to be applied. Undefined if only a snapshot has some of them. */
  unappliedBatches(index: number): EntryBatch[] | undefined;
  /** Asks the leader for a change. `ended` is called once it has been met, or with the reason why it is denied. */
  request(request: AdminRequest, ended: (denial?: QuorateError) => void): PendingAdminRequest;
  /** Founds a cluster although a listed member is absent, or an address is silent. */
  found(ended: (denial?: QuorateError) => void): PendingAdminRequest;
  /** Goes on without a lost majority, if `commit` is set. Otherwise it only says what that would keep. */
  recover(commit: boolean, ended: (outcome: Recovery | QuorateError) => void): void;
  /** Calls back once a snapshot has all that has been applied here, or none could be taken. */
  takeSnapshot(ended: (hasFailed: boolean) => void): void;
  /** A backup of at least what has been applied here. */
  backup(ready: (outcome: AsyncIterable<Buffer> | QuorateError) => void): void;
  /** Call it before the stack opens. The member must be empty, and founds a new cluster on this backup. */
  restoreFrom(backup: AsyncIterable<Uint8Array>): void;
  /**
   * PRIMARY calls it once, while the stack is built, to take over the founding and the choice of voters.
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
  /** The others that answer, have caught up and may vote. */
  readonly learners: readonly string[];
  /** Those, of either list, that are closing. */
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
  /** The changes that it wants, the most urgent first. The leader makes the first that is safe. */
  changes(candidates: VoterCandidates): AdminRequest[];
  /** The members that may stay and keep the state, whether or not they answer the leader. */
  present(): string[];
  /** Whether this member, which is not among these voters, is going to be. */
  hasRoomAmong(voters: readonly string[]): boolean;
  /** Why this member is in no cluster yet, in whole sentences. */
  whyUnfounded(): string;
}

/** What one member's log holds, and what part it can take in a founding or a recovery. */
export interface LogSummary {
  /** '' unless it belongs to a cluster for good. */
  readonly clusterId: string;
  /** The clusters that this one was forced out of, each with the last index that it passed on. */
  readonly ancestors: readonly { readonly clusterId: string; readonly lastIndex: number }[];
  /** The highest that it knows of, even of a cluster that it has discarded. */
  readonly tokenFloor: number;
  readonly term: number;
  readonly last: LogPosition;
  /** The same without the start of a fork that has yet to commit. */
  readonly lastInCluster: LogPosition;
  readonly commitIndex: number;
  readonly disk: string;
  readonly hasLeader: boolean;
  /** Since it last knew a leader. */
  readonly leaderlessMs: number;
  /** Its cluster has lost to a rival. */
  readonly hasStopped: boolean;
  /** Its cluster has never had a command, or it has only begun to copy one. */
  readonly isEmpty: boolean;
  /** It holds nothing, but has heard from a member that did. */
  readonly hasSeenCluster: boolean;
  readonly neverFounds: boolean;
  readonly neverVotes: boolean;
  readonly isLeaving: boolean;
  /** The operator has just asked for a founding without those who are absent. */
  readonly isFoundingForced: boolean;
  /** Its cluster's voters, before and after a change that is under way. Empty for a restored backup. */
  readonly voters: Voters;
  /** The voters of which a majority would elect it. Empty if it may not campaign. */
  readonly quorumVoters: Voters;
}

/** What the layer that manages the voters may ask of consensus. */
export interface ConsensusControl {
  /** This member is set never to vote. */
  readonly neverVotes: boolean;
  /** Undefined while no node runs, as for a moment after `discard`. It walks the unapplied log. */
  logSummary(): LogSummary | undefined;
  /** The `voters` of the summary, at less cost. */
  voters(): Voters;
  /** The `hasLeader` of the summary, at less cost. */
  hasLeader(): boolean;
  /** Leads a new cluster with these voters. Its term and its tokens come after those given. */
  found(voters: Voters, after: { term: number; tokenFloor: number }): void;
  /** Whether members that this search does not cover have had the time to call. */
  hasListened(search: Search, founderCount: number): boolean;
  /** A voter has been found dead. */
  reconsider(): void;
  /** Forgets the log and the state, and goes on as an empty member. */
  discard(): void;
  /** Tells leaders that this member is closing, and must get no vote or lead. */
  announceLeaving(): void;
  /** For a closing member: takes no further part, so that no newcomer is left with half of its log. */
  retire(): void;
}

/** What the log says of the cluster itself, up to the last applied entry. */
export interface AppliedConfiguration {
  readonly clusterId: string;
  /** Wall time. It grows with each restore, forced recovery or reset. */
  readonly foundedAt: number;
  /** It goes on from the state of another cluster, as after a restore or a forced recovery. */
  readonly hasParent: boolean;
  /** The time from which fencing tokens count. It also grows when a rival cluster has been met. */
  readonly tokenFloor: number;
  /** If it went on without a lost majority: the time of the last entry that it kept, or 0 for none. */
  readonly keptUntil: number | null;
  readonly voters: readonly string[];
}

/** The state as it was at one index. */
export interface StateSnapshot {
  readonly chunks: Iterator<Buffer>;
  /** While this is true, nothing may be applied. Once it is false, it stays so. */
  readonly readsLiveState: boolean;
  /** No more chunks will be read. It may be called again. */
  release(): void;
}

/** What consensus drives. Nothing is applied while a snapshot is being restored. */
export interface ReplicatedState {
  /**
   * False if it has stopped between two commands, because the clock has reached `until`. It is then given the same
   * batch again, unless a restore or a reset comes first.
   */
  apply(batch: EntryBatch, until: number): boolean;
  /** Called at its place among the batches, and after a restore. */
  configure(configuration: AppliedConfiguration): void;
  /** From here on the log's time is later by this much, although no time has passed. */
  timeCorrected(byMs: number): void;
  /** Everything up to this index has been applied or restored. */
  reached(index: number): void;
  /** False while a replay may yet turn out wrong. A snapshot would then replace the log that can put it right. */
  readonly isVerified: boolean;
  /** Called between batches, and not while an earlier one is being read. */
  snapshot(): StateSnapshot;
  /** Starts on a new state, which takes over at the first step of `finish`. The current one cannot be read meanwhile. */
  restore(index: number): { add(chunk: Buffer): void; finish(): Iterator<unknown> };
  /** The index of the last command that has been applied. 0 if there has been none. */
  lastCommandIndex(): number;
  /** Whether a batch has commands, and not only such entries as the end of a session. */
  hasCommands(batch: EntryBatch): boolean;
  /** This member serves no more, until a `reset`. Its state stays as it is. */
  stop(error: QuorateError): void;
  /** The log has been discarded, and the next begins at index 1. */
  reset(): void;
  /** The leader or the term has changed, or this member has become able to take proposals. */
  leaderChanged(): void;
}
