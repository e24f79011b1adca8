import { randomId } from '../core/env.js';
import type { QuorateError } from '../core/errors.js';
import { SMALL_GROUP } from '../core/group-size.js';
import type { StackBase } from '../core/layer.js';
import type { Member } from '../core/member.js';
import type { Message } from '../core/message.js';
import type { Notice } from '../core/notice.js';
import type { ConsensusStatus, LogSummary, ReplicatedState } from '../core/services/consensus.js';
import { roundTripMs } from '../core/services/round-trip.js';
import { withSharedCure } from '../storage/errors.js';
import { comparePositions } from '../storage/position.js';
import type { Position, Storage } from '../storage/types.js';
import type { AdminRequests } from './admin/admin-requests.js';
import { ClosingTransfer } from './admin/closing-transfer.js';
import { Diagnosis } from './admin/diagnosis.js';
import { ForcedRecovery } from './admin/forced-recovery.js';
import { NodeAdmin } from './admin/node-admin.js';
import { refuseEditedMembers, refuseLostEntries } from './admin/start-checks.js';
import { Bootstrap, LONE_FOUNDER_WAIT_MS } from './cluster/bootstrap.js';
import { ClusterState, type Self, type VoterOptions } from './cluster/cluster-state.js';
import { ClusterSummarizer } from './cluster/cluster-summary.js';
import { ElectionRules, type Votes } from './cluster/election-rules.js';
import { MessageFilter } from './cluster/message-filter.js';
import { RivalStop } from './cluster/rival-stop.js';
import { Rivals } from './cluster/rivals.js';
import { isControlHeader, type CommonHeader, type ControlHeader, type SenderInfo } from './io/messages.js';
import { NodeEnv } from './io/node-env.js';
import { Peers } from './io/peers.js';
import { Timeouts } from './io/timeouts.js';
import type { Timings } from './io/timings.js';
import type { BaseLeader, LeaderOptions } from './leader/base-leader.js';
import { Applier, type ApplierHandover } from './log/applier.js';
import { CommitMark } from './log/commit-mark.js';
import type { TermState } from './log/hard-state.js';
import { LeaderClock } from './log/leader-clock.js';
import { PEER_DISCOVERY_MS, LogIntegrity } from './log/log-integrity.js';
import { ReplicatedLog } from './log/replicated-log.js';
import { directoryOf, sharedDirectoryOf, type ConsensusOptions } from './options.js';
import { namesOf, VACANT, vacantNamesOf, type Configuration, type Voter } from './voters/configuration.js';
import { establishedClusterIdOf } from './voters/lineage.js';

/** The time between the messages that keep the routes between the voters of a large group in use. */
const GREETING_MS = 1000;

/** What a node in memory leaves to the node that replaces it on a shared directory. */
export interface Handover {
  readonly applier: ApplierHandover;
  /** The log's time, or 0 if no leader has been heard. */
  readonly time: number;
}

/** What the layer gives a node at its start. */
export interface NodeSetup extends VoterOptions {
  readonly self: Self;
  readonly options: ConsensusOptions;
  readonly storage: Storage;
  readonly machines: ReplicatedState;
  readonly requests: AdminRequests;
  readonly timings: Timings;
  readonly handover?: Handover | undefined;
}

export interface NodeHeader {
  readonly type: string;
  readonly from: SenderInfo;
}

/**
 * One run of a protocol on one log. This class builds the parts that RAFT and ZAB share, and passes them
 * messages and ticks. A subclass adds the protocol's state and roles. No part holds a reference to the node.
 */
export abstract class BaseNode<H extends NodeHeader> {
  /** Set while this member leads. */
  abstract readonly leader: BaseLeader | undefined;
  protected abstract readonly state: TermState;

  readonly env: NodeEnv;
  readonly log: ReplicatedLog;
  readonly applier: Applier;
  readonly cluster: ClusterState;
  readonly bootstrap: Bootstrap;
  readonly admin: NodeAdmin;
  readonly recovery: ForcedRecovery;
  readonly diagnosis: Diagnosis;
  /** The shared directory's log ends before a commit that it records itself. Only `quorate log truncate` leaves it so. */
  readonly hasGivenUpCommits: boolean;
  protected readonly peers: Peers<H | CommonHeader>;
  protected readonly timeouts: Timeouts;
  protected readonly leaderClock: LeaderClock;
  protected readonly integrity: LogIntegrity;
  protected readonly rivals: Rivals;
  protected readonly rules: ElectionRules;
  protected readonly machines: ReplicatedState;
  /** The value in the leader's latest heartbeat. */
  protected failuresTolerated = 0;
  readonly #stack: StackBase;
  readonly #options: ConsensusOptions;
  readonly #timings: Timings;
  readonly #commitMark: CommitMark;
  readonly #summarizer: ClusterSummarizer;
  readonly #rivalStop: RivalStop;
  readonly #filter: MessageFilter;
  readonly #closingTransfer: ClosingTransfer;
  readonly #holdsSharedDirectory: boolean;
  #leaderChangedAt: number;

  /** The subclass must call `start` once it has its `state`. */
  constructor(
    stack: StackBase,
    { self, options, storage, machines, requests, timings, handover, ...voterOptions }: NodeSetup,
  ) {
    this.#stack = stack;
    this.#options = options;
    this.machines = machines;
    const isOnDisk = options.storage === 'disk';
    this.#timings = timings;
    // The node that this one replaces may have had a leader.
    timings.leaderLost();
    if (isOnDisk) storage.log.onSynced = (durationMs) => timings.syncs.observe(durationMs);
    this.#holdsSharedDirectory = isOnDisk && voterOptions.policy !== undefined;
    this.hasGivenUpCommits =
      this.#holdsSharedDirectory && comparePositions(storage.log.committed(), storage.log.last) > 0;
    const heartbeatMs = options.heartbeat_interval;
    const state: TermState = {
      currentTerm: () => this.state.currentTerm(),
      leader: () => this.state.leader(),
    };

    const env = (this.env = new NodeEnv(stack, this.#holdsSharedDirectory ? withSharedCure : undefined));
    const peers = (this.peers = new Peers<H | CommonHeader>(self.name, stack.service('link'), {
      from: () => this.#describeSelf(),
      send: (to, header, payload) => this.send(to, header, payload),
    }));
    const timeouts = (this.timeouts = new Timeouts(
      heartbeatMs,
      options.election_timeout,
      (member) => roundTripMs(stack, member),
      () => peers.all().filter(({ name }) => cluster.voterNames.includes(name)),
    ));
    this.#leaderChangedAt = env.clock.now();

    const log = (this.log = new ReplicatedLog(storage.log, storage.snapshots));
    const leaderClock = (this.leaderClock = new LeaderClock(env.clock, self.name));
    const applier = (this.applier = new Applier(env, log, machines, {
      maxLogBytes: options.max_log_size,
      maxLogEntries: options.max_log_entries ?? Infinity,
      configurationApplied: () => this.admin.resendSoon(),
    }));
    if (handover) applier.continueFrom(handover.applier);
    if (handover?.time) leaderClock.heardFromLeader(handover.time);
    const commitFile = isOnDisk ? storage.commitMark : undefined;
    const commitMark = (this.#commitMark = new CommitMark(commitFile, log, applier, env.clock));
    const cluster = (this.cluster = new ClusterState(self, log, commitMark, voterOptions));
    const startingTicks = isOnDisk ? Math.ceil(this.#listeningMs() / heartbeatMs) : 0;
    this.integrity = new LogIntegrity(log, commitMark, env.logger, startingTicks);
    if (options.remember_commits) env.clock.atTurnEnd(() => applier.commit(commitMark.localCommitIndex));

    const bootstrap = (this.bootstrap = new Bootstrap(stack, peers, cluster, {
      heartbeatMs,
      foundingWaitMs: options.founding_wait,
      neverFounds: options.never_found,
    }));
    const summarizer = (this.#summarizer = new ClusterSummarizer(
      cluster,
      state,
      log,
      applier,
      machines,
      leaderClock,
    ));
    const rivalStop = (this.#rivalStop = new RivalStop(
      env,
      peers,
      isOnDisk ? storage.stopMark : undefined,
      (error) => {
        this.stopServing();
        machines.stop(error);
      },
    ));
    const rivals = (this.rivals = new Rivals(stack, peers, cluster, state, summarizer, rivalStop));
    this.rules = new ElectionRules(cluster, log, commitMark, this.integrity, bootstrap, rivals);
    this.#filter = new MessageFilter(
      peers,
      cluster,
      bootstrap,
      summarizer,
      rivals,
      rivalStop,
      (sender, type, from) => this.#heardFromPeer(sender, type, from),
    );

    this.admin = new NodeAdmin(env, peers, state, log, applier, requests, () => this.leader);
    this.#closingTransfer = new ClosingTransfer(env, stack.env.clock, timeouts);
    const shared = voterOptions.policy && sharedDirectoryOf(options);
    const awaited = shared === undefined ? undefined : { path: options.learner ? undefined : shared };
    this.diagnosis = new Diagnosis(
      env.logger,
      peers,
      cluster,
      commitMark,
      bootstrap,
      rivals,
      heartbeatMs,
      awaited,
    );
    this.recovery = new ForcedRecovery(env.logger, peers, timeouts, cluster, {
      report: () => ({
        time: log.latestTime,
        hasLeader: this.hasLeader,
        canCampaign: this.rules.canCampaign,
      }),
      leadFork: (voters, term) => this.leadFork(voters, { term, tokenFloor: 0 }),
    });
  }

  /** Forks a new cluster and leads it, with no election. The caller must ensure that no other member does the same. */
  abstract leadFork(voters: readonly Voter[], after: { term: number; tokenFloor: number }): void;

  /** Leads as the only voter, with no election and no fork. Only the holder of a shared directory may, and only on RAFT. */
  takeSeat?(afterTerm: number): void;

  protected abstract get isCandidate(): boolean;
  protected abstract send(to: Member, header: H | CommonHeader, payload?: Buffer): void;
  protected abstract onMessage(sender: Member, header: Exclude<H, ControlHeader>, payload: Buffer): void;
  protected abstract onLinkReset(name: string): void;
  protected abstract onDisconnected(member: Member): void;
  /** More of the log is on disk. */
  protected abstract onDurable(): void;
  /** Called once per heartbeat interval. Returns whether this member leads, or follows a leader. */
  protected abstract onTick(): boolean;
  /** The cluster has lost to a rival, so this member must neither lead nor follow any more. */
  protected abstract stopServing(): void;

  get hasLeader(): boolean {
    return this.state.leader() !== undefined;
  }

  get term(): number {
    return this.state.currentTerm();
  }

  get knownCommit(): Position {
    return this.#commitMark.known;
  }

  get hasStopped(): boolean {
    return this.#rivalStop.error !== undefined;
  }

  receive({ sender, payload }: Message, header: H): void {
    if (sender.name === this.state.leader()) this.#summarizer.heardFromLeader(header.from);
    if (!this.#filter.admits(sender, header.type, header.from)) return;
    if (isControlHeader(header)) this.#onControlMessage(sender, header);
    else this.onMessage(sender, header as Exclude<H, ControlHeader>, payload);
  }

  notice(notice: Notice): void {
    if (notice.type === 'room') this.leader?.onRoom();
    else if (notice.type === 'link-reset') this.onLinkReset(notice.name);
    else if (notice.type === 'found') {
      this.bootstrap.onFound(notice.member);
      this.#filter.sendSummary(notice.member);
    } else if (notice.type === 'disconnected') {
      this.onDisconnected(notice.member);
      // A closing leader stops waiting when a follower disconnects, since the election may no longer succeed.
      if (this.leader?.tracker.followers.get(notice.member.name)?.isConnected) this.#closingTransfer.end();
    }
  }

  /** The member is closing. A leader first hands its role to another voter. */
  leave(done: () => void): void {
    this.cluster.self.isLeaving = true;
    this.#commitMark.save();
    this.#closingTransfer.begin(this.leader, done);
  }

  /** Stops this node and fails the requests that wait on it, because its log is about to be discarded. */
  abandon(): void {
    this.env.stop();
    this.recovery.abandon();
    this.bootstrap.abandon();
    this.applier.abandon();
  }

  /** Stops this node, so that another can go on with its state machines. */
  handOver(): Handover {
    this.env.stop();
    this.bootstrap.abandon('This worker took over the data directory meanwhile. Try again.');
    return { applier: this.applier.handOver(), time: this.leaderClock.shared };
  }

  /** This member serves no more, but stays open with its state. */
  stopAlone(error: QuorateError): void {
    this.#rivalStop.stopWith(error);
  }

  status(): ConsensusStatus {
    const { state, applier, log } = this;
    const { configuration } = log;
    const role = this.isCandidate ? 'candidate' : this.cluster.isVoter ? 'follower' : 'learner';
    return {
      role: this.leader ? 'leader' : role,
      leader: state.leader(),
      term: state.currentTerm(),
      commitIndex: applier.committed,
      appliedIndex: applier.applied,
      snapshotIndex: applier.snapshotIndex,
      snapshotBytes: log.snapshots.latest?.bytes ?? 0,
      logBytes: log.bytesAfter(log.base.index),
      voters: configuration?.voters.filter(({ disk }) => disk !== VACANT).map(({ name }) => name) ?? [],
      vacantSeats: configuration ? vacantNamesOf(configuration) : [],
      failuresTolerated:
        this.hasLeader && !this.cluster.hasDirectoryVoter
          ? (this.leader?.failuresTolerated ?? this.failuresTolerated)
          : undefined,
      clusterId: configuration?.clusterId,
    };
  }

  /** `tokenFloor` is the highest token floor of the clusters that this member has discarded. */
  logSummary(tokenFloor: number): LogSummary {
    const { log, cluster, bootstrap, hasLeader } = this;
    const { lineage, self } = cluster;
    const { summary, isCopying } = this.#summarizer;
    const clusterId = establishedClusterIdOf(lineage);
    return {
      clusterId,
      ancestors: log.configuration?.ancestors.filter((ancestor) => ancestor.clusterId !== clusterId) ?? [],
      tokenFloor: Math.max(tokenFloor, log.configuration?.tokenFloor ?? 0),
      term: this.state.currentTerm(),
      last: log.last,
      lastInCluster: lineage.established ? log.last : lineage.forkAt,
      commitIndex: this.#commitMark.localCommitIndex,
      disk: self.disk,
      hasLeader,
      leaderlessMs: hasLeader ? 0 : this.env.clock.now() - this.#leaderChangedAt,
      hasStopped: this.hasStopped,
      isEmpty: isCopying || (summary?.lastCommand === 0 && summary.isApplied),
      hasSeenCluster: bootstrap.hasSeenCluster,
      neverFounds: this.#options.never_found,
      neverVotes: self.isObserver,
      isLeaving: self.isLeaving,
      isFoundingForced: bootstrap.isFoundingForced,
      voters: cluster.oldAndNewVoters,
      quorumVoters: this.rules.canCampaign ? cluster.quorumVoters.voters : [],
    };
  }

  /** Throws if the member must not start on this log. */
  protected start(): void {
    const { env, log, cluster } = this;
    if (!this.hasGivenUpCommits)
      refuseLostEntries(cluster, this.#commitMark, {
        isOnlyCopy: this.#holdsSharedDirectory || this.#stack.service('transport').isolated,
        directory: directoryOf(cluster.self.name, this.#options),
        lastIndex: log.last.index,
      });
    if (this.#options.check_members) refuseEditedMembers(cluster);
    this.bootstrap.search();
    log.store.onDurable = () => env.run(() => this.onDurable());
    env.every(this.timeouts.heartbeatMs, () => this.#tick());
    env.every(GREETING_MS, () => this.#greetVoters());
  }

  /** Call when this member has won its term. The election shows that its log has every commit, and so is intact. */
  protected beginLeadership(fork: Configuration | undefined): LeaderOptions {
    const { env, timeouts, cluster, log, applier, leaderClock: clock, machines } = this;
    this.integrity.confirm();
    const commitMark = this.#options.storage === 'disk' ? this.#commitMark : undefined;
    return {
      term: this.state.currentTerm(),
      fork,
      env,
      timeouts,
      cluster,
      log,
      applier,
      clock,
      commitMark,
      machines,
      commitTimes: this.#timings.commits,
    };
  }

  /** The configuration that begins a new cluster on top of this log. */
  protected fork(voters: readonly Voter[], tokenFloor = 0): Configuration {
    const { cluster } = this;
    return cluster.fork(voters, {
      clusterId: randomId(this.env.random),
      time: this.leaderClock.startingTime(namesOf({ voters }), this.log.latestTime),
      tokenFloor,
      replacesLostCluster: cluster.policy?.recovers === true && this.bootstrap.hasSeenCluster,
    });
  }

  /** The configuration with which an elected member founds a cluster. Undefined if a cluster exists already. */
  protected founding(votes: Votes): Configuration | undefined {
    const { configuration, founders } = this.cluster;
    if (configuration) return undefined;
    return this.fork(founders.map((name) => ({ name, disk: votes.get(name)?.disk ?? VACANT })));
  }

  protected leaderChanged(): void {
    const { state, env } = this;
    const [leader, term] = [state.leader(), state.currentTerm()];
    env.logger.info({ leader, term }, 'Leader changed');
    if (leader === undefined) this.#timings.leaderLost();
    else this.#timings.leaderFound(leader, term);
    this.#leaderChangedAt = env.clock.now();
    if (this.hasLeader) this.#closingTransfer.end();
    this.#raiseTokenFloor();
    this.machines.leaderChanged();
    this.admin.resendSoon();
  }

  #describeSelf(): SenderInfo {
    const { cluster, state } = this;
    const { self } = cluster;
    return {
      term: state.currentTerm(),
      disk: self.disk,
      leaving: self.isLeaving,
      observer: self.isObserver,
      intact: this.integrity.isIntact,
      lineage: cluster.lineage,
      last: this.log.last,
      committed: this.#commitMark.known,
      revision: cluster.committedRevision,
      leadsAlone: cluster.isOnlyVoter && state.leader() === self.name,
      wallTime: Math.floor(this.env.clock.wallTime()),
    };
  }

  /**
   * How long peers get, after a start, to report what this disk has acknowledged. A lone voter
   * waits longer, because it may have peers that neither its log nor discovery lists.
   */
  #listeningMs(): number {
    if (this.#stack.service('transport').isolated) return 0;
    const mayBeUnlisted = this.cluster.isOnlyVoter && !this.#stack.service('discovery').search().isExhaustive;
    return mayBeUnlisted ? LONE_FOUNDER_WAIT_MS : PEER_DISCOVERY_MS;
  }

  #heardFromPeer(sender: Member, type: string, from: SenderInfo): void {
    this.#commitMark.heardFrom(from);
    this.leaderClock.heardWallTime(sender.name, from.wallTime);
    this.diagnosis.heardFrom(sender.name, from);
    const index = this.#commitMark.acknowledgements.lostBy(from);
    if (index !== undefined && type !== 'behind')
      this.peers.send(sender, { type: 'behind', from: this.peers.from, index });
  }

  #onControlMessage(sender: Member, header: ControlHeader): void {
    const isOurs = header.from.lineage.clusterId === this.cluster.lineage.clusterId;
    switch (header.type) {
      case 'adminRequest':
        this.leader?.endPause(sender.name);
        return this.admin.onRequest(sender, header);
      case 'adminReply':
        return this.admin.onReply(header);
      case 'acknowledged':
        return isOurs ? this.#commitMark.acknowledgements.add(header.list) : undefined;
      case 'behind':
        return this.integrity.onBehind(sender.name, header.index);
      case 'summary':
        this.bootstrap.onSummary(sender, header);
        this.rivals.onSummary(sender, header);
        return this.#raiseTokenFloor();
      case 'forceFounding':
        return this.bootstrap.onForceFounding();
      case 'raiseTokenFloor':
        if (!isOurs) return;
        this.rivals.requireTokenFloor(header.floor);
        return this.#raiseTokenFloor();
      case 'stop':
        return isOurs ? this.#rivalStop.stop(header.reason) : undefined;
      default:
        return this.recovery.receive(sender, header);
    }
  }

  #raiseTokenFloor(): void {
    const floor = this.rivals.wantedTokenFloor;
    if (floor !== undefined) this.admin.raiseTokenFloor(floor);
  }

  /**
   * In a large group, the transport checks only the routes that are in use. An election must not have to wait until it
   * has found a relay between two voters.
   */
  #greetVoters(): void {
    const peers = this.peers.all();
    if (peers.length < SMALL_GROUP || !this.cluster.isVoter) return;
    for (const peer of peers) if (this.cluster.voterNames.includes(peer.name)) this.#filter.sendSummary(peer);
  }

  #tick(): void {
    const hasLeader = this.onTick();
    this.admin.resend();
    this.recovery.tick(this.#rivalStop.error);
    for (const part of [this.#commitMark, this.integrity, this.leaderClock, this.bootstrap, this.#filter])
      part.tick();
    this.#raiseTokenFloor();
    if (!this.#rivalStop.error) this.diagnosis.tick(hasLeader);
  }
}
