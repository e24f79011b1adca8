import {
  endOf,
  type Consensus,
  type ReplicatedState,
  type EntryBatch,
  type AppliedConfiguration,
} from '../../lib/core/services/consensus.js';
import type { QuorateError } from '../../lib/core/errors.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Message } from '../../lib/core/message.js';
import type { ReplicationHost, StateSize } from '../../lib/core/services/replication.js';
import { roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { VariantOf } from '../../lib/core/schema.js';
import { Agents } from './leader-services.js';
import { Auditor } from './divergence-detector.js';
import type { Checkpoint } from './state/checkpoint.js';
import { Client, type SessionOptions } from './client/client.js';
import { declarationOf } from './state/declarations.js';
import { parseProposal, proposalOf } from './state/entries.js';
import { DeadSessions } from './dead-sessions.js';
import { Executor } from './state/executor.js';
import { HeapWatch } from './heap-monitor.js';
import { LeaderDuties } from './leader/leader.js';
import { LeaderRoute } from './client/leader-route.js';
import { isUsers } from './state/machines.js';
import { defaultRoom, fixedRoom } from './state/member-limits.js';
import type { ReplicaHeader } from './common/messages.js';
import { ReplayGuard } from './state/replay-guard.js';
import { KEEPALIVES_PER_TIMEOUT, TICK_MS } from './leader/session-expiry.js';
import { SizeMeter } from './leader/size-meter.js';
import { SizeWarnings } from './size-warnings.js';
import { Snapshot } from './state/snapshot.js';
import { sizeOf } from './state/state-size.js';
import { emptyState } from './state/state.js';
import { RecoveryNotice } from './recovery-notice.js';
import { Verifier } from './state/replay-verifier.js';

/** A close sits out an election for the sake of the calls in flight, but not a lost majority. */
const ELECTION_TICKS = 2000 / TICK_MS;
/** As many as ZAB takes. RAFT takes three. */
const ELECTION_ROUND_TRIPS = 6;
/** If the end of our session is not seen by then, its timeout will do. */
const FAREWELL_TICKS = 1000 / TICK_MS;

const ROOM_RESEND_MS = 500;

interface Options extends SessionOptions {
  readonly skip_checkpoints_until: number;
  readonly skip_entries?: readonly string[] | undefined;
  readonly max_state_size?: number | undefined;
}

/** Joins the parts of REPLICA: the log comes in from consensus, and calls from the channel. */
export class ReplicaNode implements ReplicatedState {
  readonly client: Client;
  readonly executor: Executor;
  readonly agents: Agents;
  readonly deadSessions: DeadSessions;
  readonly #recoveryNotice: RecoveryNotice;
  #keptAliveAt = 0;
  readonly #consensus: Consensus;
  readonly #leader: LeaderRoute;
  readonly #auditor: Auditor;
  readonly #verifier: Verifier;
  readonly #guard: ReplayGuard;
  readonly #warnings: SizeWarnings;
  /** Not with `max_state_size`, which is the operator's word on the room. */
  readonly #heapWatch: HeapWatch | undefined;
  #roomSentAt = -Infinity;
  readonly #hasUsersMachines: boolean;
  /** Set while this member leads. */
  #meter: SizeMeter | undefined;
  /** The checkpoint that the present leader has been sent. */
  #reported: Checkpoint | null = null;
  keepsSession = false;
  #term = 0;
  #applied = 0;
  #ticks = 0;
  #leaderlessTicks = 0;
  #wasReady = false;
  /** A step of the close that waits for something. */
  #closing: { isOver(): boolean; done(): void } | undefined;

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    private readonly options: Options,
    private readonly host: ReplicationHost,
  ) {
    this.#consensus = stack.service('consensus');
    this.#leader = new LeaderRoute(stack, (question, index) => this.client.onReadIndex(question, index));
    this.agents = new Agents(stack, this.#leader);
    this.deadSessions = new DeadSessions(stack, this.#leader, () => this.executor.state.sessions);
    this.#recoveryNotice = new RecoveryNotice(stack.env.clock, host);
    this.#auditor = new Auditor(stack, () => this.#consensus.status());
    this.#verifier = new Verifier(() => this.#consensus.status().commitIndex, options.skip_checkpoints_until);
    const samples = new Map(Array.from(host.machines, ([name, create]) => [name, create()]));
    const usersMachines = new Set([...samples].flatMap(([name, machine]) => (isUsers(machine) ? name : [])));
    const room =
      options.max_state_size === undefined
        ? defaultRoom(stack.env.memory, this.#consensus.directory !== undefined)
        : fixedRoom(options.max_state_size);
    this.#hasUsersMachines = usersMachines.size > 0;
    this.#guard = new ReplayGuard(stack.log, options.skip_entries ?? []);
    this.#warnings = new SizeWarnings(stack.log, room.bytes);
    const { clock, memory } = stack.env;
    if (memory && options.max_state_size === undefined)
      this.#heapWatch = new HeapWatch(clock, memory, stack.log, room.bytes);
    this.client = new Client(stack, this.#leader, options, {
      declared: declarationOf(samples),
      state: () => this.executor.state,
      room,
      query: (machine, query) => this.executor.query(machine, query),
      leaseChanged: () => host.leaseChanged(),
      isMajorityDeclared: () => this.executor.isMajorityDeclared,
      isVerified: (machine) => !this.executor.isRestoring && this.#verifier.isVerified(machine),
      isRestoring: () => this.executor.isRestoring,
      isUsers: (machine) => usersMachines.has(machine),
    });
    this.executor = new Executor(stack.env.clock, host, this.client, this.#verifier, this.#guard);
  }

  get size(): StateSize {
    const { state } = this.executor;
    const limit = state.limits.least.bytes;
    return { stateBytes: sizeOf(state), stateLimitBytes: limit === Infinity ? undefined : limit };
  }

  get isReady(): boolean {
    return (
      this.#leader.name !== undefined &&
      this.client.sessionId !== undefined &&
      this.isVerified &&
      !this.#consensus.awaitsPromotion()
    );
  }

  get #hasOutlastedElection(): boolean {
    return (
      this.#leaderlessTicks >= ELECTION_TICKS + ELECTION_ROUND_TRIPS * roundTripTicks(this.stack, TICK_MS)
    );
  }

  get isVerified(): boolean {
    return this.#verifier.isVerified();
  }

  start(): void {
    const { directory } = this.#consensus;
    if (directory !== undefined && this.#hasUsersMachines) this.#guard.open(this.stack.env, directory);
    this.stack.every(TICK_MS, () => this.tick());
  }

  close(): void {
    this.#guard.close();
  }

  apply(run: EntryBatch, until: number): boolean {
    if (!this.executor.apply(run, until)) return false;
    this.#auditor.record(endOf(run), this.executor.state.checksum);
    if (this.client.hasJoined) this.#recoveryNotice.appliedSinceJoining(run.time);
    return true;
  }

  configure(setting: AppliedConfiguration): void {
    this.executor.configure(setting);
    this.#recoveryNotice.configure(setting, this.client.hasJoined);
    this.client.follow(setting.clusterId);
    this.client.pumpSoon();
    this.#wasReady = false;
  }

  snapshot(): Snapshot {
    return new Snapshot(this.executor.state, this.#meter?.begin());
  }

  restore(index: number): ReturnType<ReplicatedState['restore']> {
    this.#warnings.beforeRestore(this.#consensus.status().snapshotBytes);
    const restorer = this.executor.beginRestore();
    return {
      add: (chunk) => restorer.add(chunk),
      finish: () => {
        this.#auditor.record(index, restorer.state.checksum);
        // Format 1 does not say where its last command is.
        if (restorer.state.machines.used.size > 0 && !restorer.hasProgress)
          restorer.state.lastCommandIndex = index;
        return this.executor.replaceState(restorer.state, this.agents.machinesReplaced);
      },
    };
  }

  timeCorrected(byMs: number): void {
    this.executor.state.correctedMs += byMs;
  }

  hasCommands(run: EntryBatch): boolean {
    return 'targets' in (parseProposal(run)?.head ?? {});
  }

  lastCommandIndex(): number {
    return this.executor.state.lastCommandIndex;
  }

  stop(error: QuorateError): void {
    this.client.stop(error);
  }

  reset(): void {
    this.client.reset();
    this.#auditor.reset();
    Array.from(this.executor.replaceState(emptyState(this.host.machines), this.agents.machinesReplaced));
    // Only now, because what a reset takes away is news to listeners.
    this.client.hasJoined = false;
    this.leaderChanged();
    this.host.reset();
  }

  reached(index: number): void {
    this.#applied = index;
    this.#guard.leave(!this.client.hasJoined);
    this.client.reached(index, this.executor.state);
    // Calls may have waited for the replay to be verified.
    if (!this.#wasReady && !this.client.isIdle) this.client.pumpSoon();
    this.#reportCheckpoint();
    this.#leader.duties?.resume();
    this.#meter?.review();
    this.#checkClosing();
    if (!this.#wasReady || this.client.sessionId === undefined) this.#reportStatus();
  }

  leaderChanged(): void {
    const { leader: name, term } = this.#consensus.status();
    const leader = this.#leader;
    if (name !== leader.name || term !== this.#term) {
      leader.duties?.end();
      leader.duties =
        name === this.stack.name
          ? new LeaderDuties(this.stack.env.clock, this.#consensus, this.executor)
          : undefined;
      const { clock, memory } = this.stack.env;
      this.#meter?.end();
      this.#meter = leader.duties && new SizeMeter(clock, memory, this.#consensus, this.executor);
      leader.name = name;
      if (name !== undefined) this.#leaderlessTicks = 0;
      this.#verifier.isAlone = false;
      this.#term = term;
      this.client.resend();
      this.agents.leaderChanged();
      this.#reported = null;
      this.#reportCheckpoint();
    }
    leader.duties?.resume();
    this.#reportStatus();
  }

  receive(message: Message, header: VariantOf<ReplicaHeader>): void {
    const { sender, payload } = message;
    const { stack } = this;
    const { duties } = this.#leader;
    switch (header.type) {
      case 'forward':
        if (duties?.propose({ data: payload, count: header.count }) === false)
          stack.drop('a malformed proposal');
        return;
      case 'read':
        return this.#consensus.confirmRead((index) =>
          stack.send(sender, 'link', { type: 'readIndex', id: header.id, index }),
        );
      case 'readIndex':
        this.client.onReadIndex(header.id, header.index);
        return this.#checkClosing();
      case 'keepalive':
        return duties?.sessions.renew(header.nonce, (index) =>
          stack.send(sender, 'urgent', { ...header, type: 'renewed', index }),
        );
      case 'renewed':
        return this.client.onRenewed(header.nonce, header.sentAt, header.index);
      case 'dead':
        return this.deadSessions.onDead(header.nonce);
      case 'lingers':
        return this.deadSessions.onLingers(header.nonce);
      case 'note':
      case 'noteHeard':
        return this.agents.receive(message, header);
      case 'checkpoint':
        if (duties && header.clusterId === this.#consensus.status().clusterId)
          duties.checkpoints.report(sender.name, header);
        return;
      case 'audit':
        // Replays by changed code must not outvote a member that ran the commands.
        if (this.#verifier.isInDoubt) return;
        return this.#auditor.onAudit(sender, header.clusterId, header.index);
      case 'audited':
        return this.#auditor.onAudited(sender, header.clusterId, header.index, header.checksum);
    }
  }

  linkReset(name: string): void {
    if (name === this.#leader.name) this.client.resend();
  }

  tick(): void {
    this.#leaderlessTicks = this.#leader.name === undefined ? this.#leaderlessTicks + 1 : 0;
    this.#verifier.isAlone =
      this.#hasOutlastedElection && this.#applied >= this.#consensus.status().commitIndex;
    this.client.tick();
    this.#leader.duties?.tick();
    this.deadSessions.tick();
    this.#ticks++;
    // By the clock, since a busy event loop gives few ticks.
    const now = this.stack.env.clock.now();
    if (now - this.#keptAliveAt > this.options.session_timeout / KEEPALIVES_PER_TIMEOUT - TICK_MS / 2) {
      this.#keptAliveAt = now;
      this.client.keepAlive();
    }
    this.#auditor.tick();
    this.#meter?.review();
    this.#reviewRoom(now);
    this.#warnings.review(this.executor.state);
    // It may have been lost.
    this.#reported = null;
    this.#reportCheckpoint();
    this.#checkClosing();
  }

  drain(done: () => void): void {
    this.#closeWhen(() => this.client.isIdle || this.#hasOutlastedElection, done);
  }

  /** Ending the session frees its locks and entries now, and not only after its timeout. */
  leave(done: () => void): void {
    const session = this.keepsSession ? undefined : this.client.sessionId;
    if (this.keepsSession) this.deadSessions.linger(this.client.sessionId);
    const lastTick = this.#ticks + FAREWELL_TICKS + 2 * roundTripTicks(this.stack, TICK_MS);
    this.client.retire(session === undefined ? undefined : proposalOf({ type: 'end', session }));
    let changedAt: number | undefined;
    // If all members close together, each must stay for the checkpoint that covers the last commands.
    const hasLeft = (): boolean => {
      if (!this.keepsSession && this.client.sessionId !== undefined) return false;
      const { checkpoints } = this.executor.state;
      return checkpoints.recordedAt >= (changedAt ??= checkpoints.changedAt) || !this.client.hasJoined;
    };
    this.#closeWhen(() => hasLeft() || this.#leaderlessTicks > 0 || this.#ticks > lastTick, done);
  }

  /** Says it until the log does, since a proposal may be lost, and a new session begins with the full room. */
  #reviewRoom(now: number): void {
    const session = this.client.sessionId;
    if (!this.#heapWatch || session === undefined || this.executor.isRestoring) return;
    const { state } = this.executor;
    this.#heapWatch.review(state);
    const { bytes } = this.#heapWatch;
    if ((state.limits.bytesOf(this.stack.name) ?? bytes) === bytes || now - this.#roomSentAt < ROOM_RESEND_MS)
      return;
    if (this.#leader.isReachable && this.#leader.propose(proposalOf({ type: 'room', session, bytes })))
      this.#roomSentAt = now;
  }

  #reportCheckpoint(): void {
    const checkpoint = this.executor.state.checkpoints.pending;
    // Until the replay has ended, a later entry may cast doubt on it.
    if (!checkpoint || checkpoint === this.#reported || !this.client.hasJoined) return;
    this.#reported = checkpoint;
    const { duties } = this.#leader;
    const report = { checkpoint, isInDoubt: this.#verifier.isInDoubt };
    if (duties) return duties.checkpoints.report(this.stack.name, report);
    const { clusterId = '', role } = this.#consensus.status();
    if (role !== 'learner') this.#leader.sendUrgently({ type: 'checkpoint', clusterId, ...report });
  }

  #closeWhen(isOver: () => boolean, done: () => void): void {
    this.#closing = { isOver, done };
    this.#checkClosing();
  }

  #checkClosing(): void {
    const closing = this.#closing;
    if (!closing?.isOver()) return;
    this.#closing = undefined;
    this.stack.env.clock.atTurnEnd(() => closing.done());
  }

  #reportStatus(): void {
    this.#wasReady = this.isReady;
    this.host.statusChanged();
  }
}
