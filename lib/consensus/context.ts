import { Applier } from './applier.js';
import { Bootstrap, LONE_FOUNDER_WAIT_MS } from './bootstrap.js';
import { CommitMark } from './commit-mark.js';
import { ReplicatedLog } from './history.js';
import { LeaderClock } from './leader-clock.js';
import { describeRift, NO_LINEAGE, type Lineage } from './lineage.js';
import { CALL_INTERVAL_MS, LogIntegrity } from './log-integrity.js';
import { Rivalry, type RivalryEvents } from './rivalry.js';
import { Scope } from './scope.js';
import { isSeated, namesOf, type Voter, type Configuration } from './voters.js';
import type { VoterPolicy, ReplicatedState } from '../core/services/consensus.js';
import { randomId } from '../core/env.js';
import type { StackBase } from '../core/layer.js';
import type { Member } from '../core/member.js';
import { roundTripMs } from '../core/services/round-trip.js';
import type { Link } from '../core/services/delivery.js';
import type { Storage } from '../storage/types.js';
import { electorateOf } from './electorate.js';
import type { Errands } from './errands.js';
import { Franchise } from './franchise.js';
import type { CommonHeader, Sender } from './messages.js';
import type { ConsensusOptions } from './options.js';

const MOST_ANCESTORS = 8;

/** What a member is given at the start of each life. */
export interface Setup {
  readonly options: ConsensusOptions;
  /** Who founds the cluster, unless a helm does. Once it exists, the log says who votes. */
  readonly founders: readonly string[];
  readonly helm: VoterPolicy | undefined;
  readonly machines: ReplicatedState;
  readonly errands: Errands;
  readonly storage: Storage;
}

export interface ContextEvents extends RivalryEvents {
  leaderChanged(): void;
  votersApplied(): void;
}

/** What the roles of one member share. */
export abstract class Context implements Setup {
  abstract readonly state: { currentTerm(): number; leader(): string | undefined };
  readonly options: ConsensusOptions;
  readonly founders: readonly string[];
  readonly helm: VoterPolicy | undefined;
  readonly machines: ReplicatedState;
  readonly errands: Errands;
  readonly storage: Storage;
  readonly scope: Scope;
  readonly link: Link;
  readonly history: ReplicatedLog;
  readonly leaderClock: LeaderClock;
  readonly applier: Applier;
  readonly commitMark: CommitMark;
  readonly integrity: LogIntegrity;
  readonly rivalry: Rivalry;
  readonly bootstrap: Bootstrap = new Bootstrap(this);
  readonly franchise = new Franchise(this);
  isLeaving = false;

  constructor(
    readonly stack: StackBase,
    setup: Setup,
    events: ContextEvents,
  ) {
    ({
      options: this.options,
      founders: this.founders,
      helm: this.helm,
      machines: this.machines,
      errands: this.errands,
      storage: this.storage,
    } = setup);
    this.scope = new Scope(stack);
    this.link = stack.service('link');
    this.history = new ReplicatedLog(this.storage);
    this.leaderClock = new LeaderClock(stack.env.clock, stack.name);
    this.applier = new Applier(this.scope, this.history, this.storage.snapshots, this.machines, {
      maxLogBytes: this.options.max_log_size,
      maxLogEntries: this.options.max_log_entries ?? Infinity,
      votersApplied: () => events.votersApplied(),
    });
    const { options, history, applier } = this;
    const commitFile = options.storage === 'disk' ? this.storage.commitMark : undefined;
    this.commitMark = new CommitMark(commitFile, history, applier, stack.env.clock);
    const startingTicks = commitFile ? Math.ceil(this.#listeningMs() / options.heartbeat_interval) : 0;
    this.integrity = new LogIntegrity(history, this.commitMark, stack.log, startingTicks);
    this.rivalry = new Rivalry(this, events);
    if (options.remember_commits)
      this.scope.env.clock.atTurnEnd(() => applier.commit(this.commitMark.heldIndex));
  }

  abstract send(to: Member, header: CommonHeader): void;

  readonly isPresent = (name: string): boolean =>
    name === this.stack.name || this.link.peer(name) !== undefined;

  /** The longest to a voter. A distant learner slows no election. */
  get roundTripMs(): number {
    const peers = this.link.peers().filter(({ name }) => this.names.includes(name));
    return Math.max(0, ...peers.map((peer) => roundTripMs(this.stack, peer)));
  }

  /** How long to wait for the voters to answer: the election timeout, and two round trips. */
  get timeoutTicks(): number {
    return this.#electionTicks + 2 * this.ticksIn(this.roundTripMs);
  }

  /** How long a member that sends on every heartbeat may be silent. Jitter grows with the round trip. */
  silenceTicks(member: Member | undefined): number {
    return this.#electionTicks + this.roundTripTicks(member);
  }

  roundTripTicks(member: Member | undefined): number {
    return member ? this.ticksIn(roundTripMs(this.stack, member)) : 0;
  }

  /** It rounds down, so that a fast link adds nothing to a timeout. */
  ticksIn(durationMs: number): number {
    return Math.floor(durationMs / this.options.heartbeat_interval);
  }

  get #electionTicks(): number {
    return Math.ceil(this.options.election_timeout / this.options.heartbeat_interval);
  }

  get lineage(): Lineage {
    const { voters } = this.history;
    if (!voters || voters.established || this.commitMark.heldIndex <= voters.forkAt.index)
      return voters ?? NO_LINEAGE;
    return { ...voters, established: true };
  }

  /** The voters, unless the log is empty or holds only a restored backup. */
  get seated(): Configuration | undefined {
    const { voters } = this.history;
    return voters?.seats.length ? voters : undefined;
  }

  /** The seats of which it takes a majority to elect or to commit. */
  get electorate(): Pick<Configuration, 'seats'> {
    const { history, helm, commitMark } = this;
    const { voters } = history;
    if (!voters || !helm) return voters ?? { seats: [] };
    return electorateOf(history, voters, commitMark.heldIndex, helm.isDead);
  }

  get isVoter(): boolean {
    const { seated } = this;
    return seated !== undefined && isSeated(seated, this.stack.name, this.storage.diskId);
  }

  get isOnlyVoter(): boolean {
    return this.seated?.seats.length === 1 && this.isVoter;
  }

  get committedRevision(): number {
    const { history, commitMark } = this;
    const committed = history.votersAt(commitMark.heldIndex);
    return committed && committed.clusterId === history.voters?.clusterId ? committed.revision : 0;
  }

  get isObserver(): boolean {
    return this.helm ? this.options.learner : (this.options.observers?.includes(this.stack.name) ?? false);
  }

  get names(): readonly string[] {
    const { seated } = this;
    return seated ? namesOf(seated) : this.founders;
  }

  get from(): Sender {
    return {
      term: this.state.currentTerm(),
      disk: this.storage.diskId,
      leaving: this.isLeaving,
      observer: this.isObserver,
      whole: this.integrity.isWhole,
      lineage: this.lineage,
      last: this.history.log.last,
      committed: this.commitMark.known,
      revision: this.committedRevision,
      leadsAlone: this.isOnlyVoter && this.state.leader() === this.stack.name,
      wallTime: Math.floor(this.stack.env.clock.wallTime()),
    };
  }

  /** How long peers get after our start to say what they know of this disk. A lone voter's may be unknown to it. */
  #listeningMs(): number {
    const { stack } = this;
    if (stack.service('transport').isolated) return 0;
    const mayBeUnlisted = this.isOnlyVoter && !stack.service('discovery').search().isExhaustive;
    return mayBeUnlisted ? LONE_FOUNDER_WAIT_MS : CALL_INTERVAL_MS;
  }

  /** The first entry of a new cluster that goes on from this log. */
  fork(seats: readonly Voter[], floorBefore = 0): Configuration {
    const { history, stack } = this;
    const parent = history.voters;
    const isTotalLoss = !parent && this.helm?.recovers && this.bootstrap.hasSeenCluster;
    const previous = Math.max(floorBefore, parent?.tokenFloor ?? 0, history.latestTime);
    const foundedAt = Math.max(
      previous + 1,
      this.leaderClock.startingTime(namesOf({ seats }), history.latestTime),
    );
    return {
      clusterId: randomId(stack.env.random),
      established: false,
      parentId: parent?.clusterId ?? '',
      forkAt: history.log.last,
      foundedAt,
      revision: 0,
      bornAt: parent?.bornAt ?? foundedAt,
      ancestors: parent
        ? [...parent.ancestors, { clusterId: parent.clusterId, lastIndex: history.log.last.index }].slice(
            -MOST_ANCESTORS,
          )
        : [],
      tokenFloor: foundedAt,
      keptUntil: this.seated || isTotalLoss ? history.latestTime : null,
      isChanging: false,
      altered: this.seated !== undefined,
      seats,
    };
  }

  /** Removes the uncommitted start of a fork that has lost to another. */
  dropUnestablished(): void {
    const { history, lineage } = this;
    if (history.voters && !lineage.established) history.truncateAfter(lineage.forkAt.index);
  }

  /** Tells the operator of a member that we cannot follow, unless that will mend by itself. */
  noteRift(name: string, theirs: Lineage): void {
    const rift = this.lineage.established && describeRift(name, this.lineage, theirs);
    if (rift) this.stack.drop(`a message. ${rift}`);
  }

  /** The voters, and anyone else: the voters that we know of may all have been replaced. */
  whomToAsk(): Member[] {
    const { link, stack } = this;
    const peers = link.peers();
    const voters = this.names.map((name) => (name === stack.name ? undefined : link.peer(name)));
    const anyone = peers[Math.floor(stack.env.random.fraction() * peers.length)];
    return [...new Set([...voters, anyone])].filter((peer) => peer !== undefined);
  }
}
