import type { Member } from '../../core/member.js';
import { NO_BYTES } from '../../core/message.js';
import type { ReplicatedState } from '../../core/services/consensus.js';
import type { Histogram } from '../../util/histogram.js';
import type { ClusterState } from '../cluster/cluster-state.js';
import type { Heartbeat, SenderInfo } from '../io/messages.js';
import type { NodeEnv } from '../io/node-env.js';
import type { Peers } from '../io/peers.js';
import type { Timeouts } from '../io/timeouts.js';
import type { Applier } from '../log/applier.js';
import type { CommitMark } from '../log/commit-mark.js';
import type { LeaderClock } from '../log/leader-clock.js';
import { configurationCodec, correctionCodec, RecordKind } from '../log/records.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import { isQuorum, namesOf, VACANT, type Configuration } from '../voters/configuration.js';
import { CommitLatency } from './commit-latency.js';
import { Pacer } from './pacer.js';
import { ProgressTracker } from './progress-tracker.js';
import { ReadIndexQueue } from './read-index.js';
import type { Replicator } from './replicator.js';
import { VoterChanges, type Leadership } from './voter-changes.js';

export const MAX_UNAPPLIED_BYTES = 64 * 2 ** 20;
/** A leader steps down once its disk has been stuck for this many election timeouts. */
const HUNG_DISK_TIMEOUTS = 5;

/** What a leader works with. */
export interface LeaderOptions {
  readonly term: number;
  /** If it is set, the term begins with this configuration: that of a new cluster, or of a shared directory's new holder. */
  readonly fork: Configuration | undefined;
  readonly env: NodeEnv;
  readonly timeouts: Timeouts;
  readonly cluster: ClusterState;
  readonly log: ReplicatedLog;
  readonly applier: Pick<Applier, 'committed' | 'applied' | 'commit'>;
  readonly clock: LeaderClock;
  /** Undefined if logs are kept in memory. A restarted member then has a new disk id, so no voter can lose entries. */
  readonly commitMark: Pick<CommitMark, 'acknowledgements'> | undefined;
  readonly machines: Pick<ReplicatedState, 'leaderChanged' | 'reached'>;
  readonly commitTimes: Histogram;
}

/** The leader of one term or epoch, in RAFT and in ZAB. It appends entries, and commits them in `advanceCommit`. */
export abstract class BaseLeader<R extends Replicator = Replicator> implements Leadership {
  readonly tracker: ProgressTracker;
  readonly voterChanges: VoterChanges;
  readonly clock: LeaderClock;
  protected readonly log: ReplicatedLog;
  protected readonly applier: LeaderOptions['applier'];
  protected readonly replicators = new Map<string, R>();
  protected hasResigned = false;
  readonly #term: number;
  readonly #env: NodeEnv;
  readonly #peers: Peers;
  readonly #timeouts: Timeouts;
  readonly #cluster: ClusterState;
  readonly #commitMark: LeaderOptions['commitMark'];
  readonly #machines: LeaderOptions['machines'];
  readonly #latency: CommitLatency;
  readonly #reads = new ReadIndexQueue();
  /** The first entry of this term. Until it commits, the commit index may be stale (Raft paper, section 8). */
  readonly #firstIndex: number;
  readonly #flushSoon: () => void;
  /** Undefined if logs are kept in memory. A follower then has no write to save, and may be the only one to survive. */
  readonly #pacer: Pacer | undefined;
  #isReviewDue = true;
  #tokenFloor = 0;
  /** The version of the acknowledgements that the followers were last sent. */
  #sharedVersion = 0;
  #disk = { durableIndex: 0, stuckTicks: 0 };
  /** The leadership transfer in progress. Proposals are refused meanwhile, so that the successor can catch up. */
  #transfer: { readonly name: string; ticks: number; hasSentTimeoutNow: boolean } | undefined;

  constructor(
    peers: Peers,
    {
      term,
      fork,
      env,
      timeouts,
      cluster,
      log,
      applier,
      clock,
      commitMark,
      machines,
      commitTimes,
    }: LeaderOptions,
    private readonly createReplicator: (name: string) => R,
  ) {
    this.log = log;
    this.applier = applier;
    this.#term = term;
    this.#env = env;
    this.#peers = peers;
    this.#timeouts = timeouts;
    this.#cluster = cluster;
    this.#commitMark = commitMark;
    this.#machines = machines;
    this.#latency = new CommitLatency(env.clock, commitTimes);

    const names = fork ? namesOf(fork) : cluster.voterNames;
    this.clock = clock.becomeLeader(names, log.latestTime);
    this.tracker = new ProgressTracker(peers.self);
    this.voterChanges = new VoterChanges(this, this.tracker, cluster.policy, cluster.observers);
    this.#flushSoon = env.oncePerTurn(() => this.#flush());
    this.#pacer = commitMark && new Pacer(env.clock, timeouts.heartbeatMs, log, () => this.#flush());
    this.#firstIndex = log.last.index + 1;
    for (const name of names) this.#addFollower(name);
    for (const { name } of peers.all()) this.#addFollower(name);
    if (fork) this.changeConfiguration(fork);
    else this.#append(RecordKind.noOp, NO_BYTES, 1);
    env.clock.atTurnEnd(() => this.hasResigned || this.#sendHeartbeats(this.replicators.keys()));
  }

  get configuration(): Configuration {
    return this.log.configuration as Configuration;
  }

  get isSettled(): boolean {
    return this.#isCommitted && this.configuration.established && !this.#transfer;
  }

  get isLeaving(): boolean {
    return this.#cluster.self.isLeaving;
  }

  get failuresTolerated(): number {
    return Math.max(0, this.tracker.spareVoters(this.configuration));
  }

  /** The first entry of this term has committed, and so has the latest configuration. */
  get #isCommitted(): boolean {
    return this.applier.committed >= Math.max(this.#firstIndex, this.log.configurationIndex);
  }

  /** Appends a batch of commands, which is sent at the end of the turn. False if the leader cannot take it now. */
  propose(data: Buffer, count: number): boolean {
    const { log, applier } = this;
    const unappliedBytes = log.bytesAfter(Math.max(applier.applied, log.base.index));
    if (!this.configuration.established || this.#transfer || unappliedBytes >= MAX_UNAPPLIED_BYTES)
      return false;
    this.#append(RecordKind.commands, data, count);
    this.#latency.proposed(log.last.index, count);
    return true;
  }

  /**
   * Commits the entries that a majority of the voters has on disk. The leader's disk counts like any other,
   * so an entry can commit before the leader has synced it (Ongaro's dissertation, section 10.2.1).
   */
  advanceCommit(): void {
    const index = this.tracker.quorumValue(this.#cluster.quorumVoters, this.ownMatch, ({ match }) => match);
    // An older term's entry may still be replaced although a majority holds it (the Raft paper, section 5.4.2).
    if (index < this.#firstIndex || index <= this.applier.committed) return;
    for (const follower of this.tracker.followers.values()) follower.isInQuorum = follower.match >= index;
    this.#latency.committed(index);
    this.applier.commit(index);
    // Scheduled last, so that the callers that the commit wakes can propose first. One message then carries both
    // their commands and the commit index.
    this.#flushSoon();
  }

  confirmRead(confirmed: (index: number) => void): void {
    this.#reads.add(confirmed);
    this.#flushSoon();
  }

  changeConfiguration(configuration: Configuration): void {
    // Programs parse this log line, so it keeps the field name `seats`.
    const { voters: seats, ...rest } = configuration;
    this.#env.logger.info({ voters: { ...rest, seats } }, 'Changing the voters');
    this.#isReviewDue = true;
    this.#append(RecordKind.voters, configurationCodec.encode(configuration), 1);
  }

  raiseTokenFloor(floor: number): void {
    this.#tokenFloor = Math.max(this.#tokenFloor, floor);
    this.reviewVoters();
  }

  /** Hands leadership to `name` once that follower has caught up (Ongaro's dissertation, section 3.10). */
  transferLeadership(name: string): void {
    this.#transfer = { name, ticks: 0, hasSentTimeoutNow: false };
    this.#flushSoon();
  }

  resign(): void {
    this.hasResigned = true;
    for (const { progress } of this.replicators.values()) progress.snapshot?.end();
  }

  linkReset(name: string): void {
    const replicator = this.replicators.get(name);
    if (replicator) replicator.restart();
    else this.#addFollower(name);
    if (this.#transfer?.name === name) this.#endTransfer();
    this.#sharedVersion = 0;
    this.#shareAcknowledgements();
    this.#sendHeartbeats([name]);
  }

  /** A link has room again. */
  onRoom(): void {
    this.#flushSoon();
  }

  /** Schedules a check of whether the voters should change. */
  reviewVoters(): void {
    this.#isReviewDue = true;
    this.#flushSoon();
  }

  /** False if this leader must step down: it has lost its majority (check-quorum), or its disk hangs. */
  tick(): boolean {
    const { voterNames } = this.#cluster;
    const { quorumTicks } = this.#timeouts;
    const peers = new Map(this.#peers.all().map((peer) => [peer.name, peer]));
    for (const [name, replicator] of this.replicators) {
      replicator.progress.roundTripTicks = this.#timeouts.roundTripTicks(peers.get(name));
      if (peers.has(name) || voterNames.includes(name)) replicator.tick();
      else this.#removeFollower(replicator);
    }
    if (this.#transfer && ++this.#transfer.ticks > quorumTicks) this.#endTransfer();
    // `timeoutNow` may be lost, so it is sent again on every tick.
    else if (this.#transfer) this.#transfer.hasSentTimeoutNow = false;
    this.#pacer?.tick();
    this.clock.review(voterNames);
    const byMs = this.isSettled ? this.clock.catchUp(voterNames) : 0;
    if (byMs > 0) this.#append(RecordKind.correction, correctionCodec.encode({ byMs }), 1);
    this.#shareAcknowledgements();
    this.reviewVoters();
    const mayGoOn = this.#hasMajority(2 * quorumTicks) && !this.#hasHungDisk();
    // A leader that steps down ends the learners' pauses, so that they notice as soon as the voters do.
    if (mayGoOn) this.#sendHeartbeats(this.#dueHeartbeats());
    else this.#sendHeartbeats(this.replicators.keys(), 0);
    return mayGoOn;
  }

  /** A member shows by some request that it may have lost its leader, or that it is about to leave. */
  endPause(name: string): void {
    this.tracker.followers.get(name)?.endPause();
  }

  /** The application at this member has made a call, and so waits for entries. */
  expedite(name: string): void {
    const progress = this.tracker.followers.get(name);
    if (progress) progress.ticksSinceCall = 0;
  }

  protected abstract sendHeartbeat(peer: Member, replicator: R, heartbeat: Heartbeat): void;

  /** How far the leader's own copy counts towards a commit. */
  protected get ownMatch(): number {
    return this.log.durableIndex;
  }

  protected heardFrom(name: string, from: SenderInfo): R | undefined {
    const replicator = this.replicators.get(name);
    if (replicator?.progress.heardFrom(from)) this.#isReviewDue = true;
    return replicator;
  }

  /** The follower's log matches ours and is durable up to `match`. The follower has answered read round `round`. */
  protected acknowledged(replicator: R, match: number, round: number): void {
    const { progress } = replicator;
    const wasCaughtUp = progress.isCaughtUp;
    progress.report(Math.min(match, this.log.last.index));
    if (progress.isCaughtUp !== wasCaughtUp) this.#isReviewDue = true;
    if (round > progress.round) {
      progress.round = round;
      this.#confirmReads();
    }
    this.advanceCommit();
    if (replicator.hasUnsent || this.#isReviewDue || this.#transfer) this.#flushSoon();
  }

  #append(kind: number, data: Buffer, count: number): void {
    const { log } = this;
    // Scheduled before our own write, because a follower's copy has further to go.
    this.#flushSoon();
    this.#pacer?.appended();
    log.append({ index: log.last.index + 1, count, term: this.#term, time: this.clock.now(), kind, data });
  }

  /** Sends this turn's entries, commit index and read round, in as few messages as possible. */
  #flush(): void {
    if (this.hasResigned) return;
    const { applier } = this;
    if (this.#isReviewDue && this.#isCommitted) this.#reviewConfiguration();
    for (const replicator of this.replicators.values())
      if (this.#transfer || !this.#pacer?.holds(replicator.progress)) replicator.pump();
    if (this.#transfer) this.#tellSuccessor(this.#transfer);
    // A read must wait until an entry of this term has committed (Ongaro's dissertation, section 6.4).
    if (applier.committed < this.#firstIndex || !this.#reads.begin(applier.committed)) return;
    this.#sendHeartbeats(this.#cluster.voterNames);
    this.#confirmReads();
  }

  #hasMajority(withinTicks: number): boolean {
    const { quorumVoters, policy } = this.#cluster;
    if (policy && !isQuorum(quorumVoters, ({ disk }) => disk !== VACANT && !policy.isDead(disk)))
      return false;
    return this.tracker.hearsMajority(quorumVoters, withinTicks);
  }

  *#dueHeartbeats(): Iterable<string> {
    const { voterNames } = this.#cluster;
    for (const [name, { progress }] of this.replicators)
      if (progress.isHeartbeatDue || voterNames.includes(name)) yield name;
  }

  get #learnerPauseTicks(): number {
    return this.#timeouts.learnerPauseTicks(this.replicators.size + 1 - this.#cluster.voterNames.length);
  }

  #sendHeartbeats(names: Iterable<string>, learnerPauseTicks = this.#learnerPauseTicks): void {
    const { failuresTolerated } = this;
    const [round, time] = [this.#reads.latest, this.clock.now()];
    for (const name of names) {
      const replicator = this.replicators.get(name);
      const peer = replicator && this.#peers.find(name);
      if (!peer) continue;
      const pauseTicks = this.#cluster.voterNames.includes(name) ? 0 : learnerPauseTicks;
      replicator.progress.heartbeatSent(pauseTicks);
      const pauseMs = Math.ceil(pauseTicks * this.#timeouts.heartbeatMs);
      this.sendHeartbeat(peer, replicator, { round, time, failuresTolerated, pauseMs });
    }
  }

  #confirmReads(): void {
    const { latest } = this.#reads;
    this.#reads.confirm(this.tracker.quorumValue(this.#cluster.quorumVoters, latest, ({ round }) => round));
  }

  #reviewConfiguration(): void {
    this.#isReviewDue = false;
    const { configuration } = this;
    const tokenFloor = this.#tokenFloor;
    if (this.isSettled && tokenFloor > configuration.tokenFloor)
      return this.changeConfiguration({ ...configuration, tokenFloor });
    if (configuration.established) return this.voterChanges.review();
    this.changeConfiguration({ ...configuration, established: true });
    this.#machines.leaderChanged();
  }

  #tellSuccessor(transfer: { readonly name: string; hasSentTimeoutNow: boolean }): void {
    const peer = this.#peers.find(transfer.name);
    if (
      !peer ||
      transfer.hasSentTimeoutNow ||
      this.tracker.followers.get(transfer.name)?.match !== this.log.last.index
    )
      return;
    transfer.hasSentTimeoutNow = true;
    this.#peers.send(peer, { type: 'timeoutNow', from: this.#peers.from });
  }

  #endTransfer(): void {
    this.#transfer = undefined;
    // Prompts the layer above to retry the proposals that were refused during the transfer.
    this.#machines.reached(this.applier.applied);
  }

  #shareAcknowledgements(): void {
    if (!this.#commitMark) return;
    const { tracker } = this;
    const { acknowledgements } = this.#commitMark;
    const list = this.configuration.voters.map((voter) => {
      const match =
        voter.name === tracker.leader ? this.log.durableIndex : (tracker.progressOf(voter)?.match ?? 0);
      return { disk: voter.disk, index: Math.min(match, this.applier.committed) };
    });
    acknowledgements.add(list);
    if (acknowledgements.version === this.#sharedVersion) return;
    this.#sharedVersion = acknowledgements.version;
    for (const peer of this.#peers.all())
      this.#peers.send(peer, { type: 'acknowledged', from: this.#peers.from, list: acknowledgements.list });
  }

  #addFollower(name: string): void {
    if (name === this.#peers.self || this.replicators.has(name)) return;
    const replicator = this.createReplicator(name);
    this.replicators.set(name, replicator);
    this.tracker.followers.set(name, replicator.progress);
  }

  #removeFollower({ progress }: R): void {
    progress.snapshot?.end();
    this.replicators.delete(progress.name);
    this.tracker.followers.delete(progress.name);
  }

  /**
   * The followers can commit without the leader's disk. But the leader's next snapshot would hang,
   * and block all proposals.
   */
  #hasHungDisk(): boolean {
    const { durableIndex } = this.log;
    const isStuck = durableIndex === this.#disk.durableIndex && durableIndex < this.applier.committed;
    this.#disk = { durableIndex, stuckTicks: isStuck ? this.#disk.stuckTicks + 1 : 0 };
    if (this.#disk.stuckTicks <= HUNG_DISK_TIMEOUTS * this.#timeouts.quorumTicks) return false;
    this.#env.logger.warn(
      {},
      'The disk has not finished a write for seconds. This member gives up the lead.',
    );
    return true;
  }
}
