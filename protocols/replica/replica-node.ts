import type { QuorateError } from '../../lib/core/errors.js';
import { ownedId } from '../../lib/core/incarnation.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Message } from '../../lib/core/message.js';
import type { VariantOf } from '../../lib/core/schema.js';
import {
  endOf,
  type AppliedConfiguration,
  type Consensus,
  type EntryBatch,
  type ReplicatedState,
} from '../../lib/core/services/consensus.js';
import { MACHINE_EVENTS, type ReplicationHost, type StateSize } from '../../lib/core/services/replication.js';
import { CheckpointReporter } from './checkpoint-reporter.js';
import { Client } from './client/client.js';
import { LeaderRoute } from './client/leader-route.js';
import { ClientSession } from './client/session.js';
import type { ReplicaHeader } from './common/messages.js';
import { TICK_MS } from './common/timing.js';
import { DeadSessions } from './dead-sessions.js';
import { DivergenceDetector } from './divergence-detector.js';
import { Gateway } from './gateway/gateway.js';
import { LeaderServices } from './leader-services.js';
import { Leader } from './leader/leader.js';
import { MemoryMonitor } from './memory-monitor.js';
import { RecoveryNotice } from './recovery-notice.js';
import { Shutdown } from './shutdown.js';
import { declarationOf } from './state/declarations.js';
import { parseProposal } from './state/entries.js';
import { Executor, type StateHost } from './state/executor.js';
import { isUserMachine } from './state/machines.js';
import { ReplayGuard } from './state/replay-guard.js';
import { ReplayVerifier } from './state/replay-verifier.js';
import { Snapshot } from './state/snapshot.js';
import { sizeOf } from './state/state-size.js';
import { emptyState } from './state/state.js';

/** The room that a batch leaves for its header, so that the batch travels as one message. */
const HEADER_BYTES = 128;

interface Options {
  readonly max_clients: number;
  readonly session_timeout: number;
  readonly idempotency_retention: number;
  readonly skip_checkpoints_until: number;
  readonly skip_entries?: readonly string[] | undefined;
  readonly max_state_size?: number | undefined;
}

/** Passes what machines emit and notify to the clients too. Only text can travel. */
const withClients = (host: StateHost, { subscriptions }: Pick<Gateway, 'subscriptions'>): StateHost => ({
  ...host,
  event(machine, event, isReplay) {
    host.event(machine, event, isReplay);
    subscriptions.notify(machine, MACHINE_EVENTS, typeof event === 'string' ? event : undefined);
  },
  notified(machine, subject, note, isReplay) {
    host.notified(machine, subject, note, isReplay);
    subscriptions.notify(machine, subject, note);
  },
});

/** Builds the parts of REPLICA, and passes them the log from consensus, the messages from peers, and the ticks. */
export class ReplicaNode implements ReplicatedState {
  readonly session: ClientSession;
  readonly client: Client;
  readonly gateway: Gateway;
  readonly executor: Executor;
  readonly leaderServices: LeaderServices;
  readonly deadSessions: DeadSessions;
  readonly shutdown: Shutdown;
  /** Work that relies on the session goes on, so a close must not end it. */
  keepsSession = false;
  readonly #consensus: Consensus;
  readonly #leader: LeaderRoute;
  readonly #recoveryNotice: RecoveryNotice;
  readonly #divergence: DivergenceDetector;
  readonly #verifier: ReplayVerifier;
  readonly #checkpointReporter: CheckpointReporter;
  readonly #guard: ReplayGuard;
  readonly #memory: MemoryMonitor;
  readonly #hasUsersMachines: boolean;
  #term = 0;
  #applied = 0;
  #wasReady = false;

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    options: Options,
    private readonly host: ReplicationHost,
  ) {
    const { env, log } = stack;
    const consensus = (this.#consensus = stack.service('consensus'));
    const leader = (this.#leader = new LeaderRoute(stack, (id, index) => this.client.onReadIndex(id, index)));
    const samples = new Map(Array.from(host.machines, ([name, create]) => [name, create()]));
    const usersMachines = new Set(
      [...samples].flatMap(([name, one]) => (isUserMachine(name, one) ? name : [])),
    );
    this.#hasUsersMachines = usersMachines.size > 0;
    this.#verifier = new ReplayVerifier(() => consensus.status().commitIndex, options.skip_checkpoints_until);
    this.#guard = new ReplayGuard(log, options.skip_entries ?? []);
    this.#memory = new MemoryMonitor(env, log, leader, {
      maxStateBytes: options.max_state_size,
      hasDisk: consensus.directory !== undefined,
    });

    const registration = {
      timeoutMs: options.session_timeout,
      retentionMs: options.idempotency_retention,
      machines: declarationOf(samples),
      capacity: this.#memory.capacity,
    };
    const owner = {
      clock: env.clock,
      name: () => stack.name,
      newNonce: () => ownedId(env.random, stack.self, stack.service('transport').deathProbe?.site),
      batchBytes: () => stack.service('fragmentation').fragmentBytes - HEADER_BYTES,
    };
    this.session = new ClientSession(owner, leader, registration, () => host.leaseChanged());
    this.client = new Client(
      stack,
      leader,
      this.session,
      {
        state: () => this.executor.state,
        query: (machine, query) => this.executor.query(machine, query),
        holdsReads: () => this.executor.isRestoring || this.#recoveryNotice.isUndecided,
      },
      {
        isUserMachine: (machine) => usersMachines.has(machine),
        isVerified: (machine) => !this.executor.isRestoring && this.#verifier.isVerified(machine),
        isMajorityDeclared: () => this.executor.isMajorityDeclared,
      },
    );
    this.gateway = new Gateway(
      stack,
      leader,
      {
        machines: [...host.machines.keys()],
        whyNotReady: () => this.#whyNotServing(),
        canRead: () => !this.executor.isRestoring && this.isVerified,
        sessions: () => this.executor.state.sessions,
        query: (machine, query) => this.executor.query(machine, query),
        call: (call) => this.client.call(call, true),
      },
      options.max_clients,
    );
    const listeners = withClients(host, this.gateway);
    this.executor = new Executor(
      env.clock,
      log,
      listeners,
      this.client,
      this.gateway,
      this.#verifier,
      this.#guard,
    );

    this.leaderServices = new LeaderServices(stack, leader);
    this.deadSessions = new DeadSessions(stack, leader, () => this.executor.state.sessions);
    this.shutdown = new Shutdown(env.clock, this.client, leader, () => this.executor.state.checkpoints);
    this.#recoveryNotice = new RecoveryNotice(env.clock, host);
    this.#divergence = new DivergenceDetector(stack, () => consensus.status());
    this.#checkpointReporter = new CheckpointReporter(stack.name, consensus, leader);
  }

  get size(): StateSize {
    const { state } = this.executor;
    const limit = state.limits.least.bytes;
    return { stateBytes: sizeOf(state), stateLimitBytes: limit === Infinity ? undefined : limit };
  }

  get isReady(): boolean {
    return (
      this.#leader.name !== undefined &&
      this.session.id !== undefined &&
      this.isVerified &&
      !this.#consensus.awaitsPromotion()
    );
  }

  get isVerified(): boolean {
    return this.#verifier.isVerified();
  }

  start(): void {
    const { directory } = this.#consensus;
    if (directory !== undefined) this.holdDirectory(directory);
    this.stack.every(TICK_MS, () => this.#tick());
  }

  drain(done: () => void): void {
    this.gateway.drain(() => this.shutdown.drain(done));
  }

  leave(done: () => void): void {
    if (this.keepsSession) this.deadSessions.announceKept(this.session.id);
    this.shutdown.leave(!this.keepsSession, done);
  }

  close(): void {
    this.gateway.hangUp();
    this.#guard.close();
  }

  holdDirectory(path: string | undefined): void {
    if (path === undefined) this.#guard.close();
    else if (this.#hasUsersMachines) this.#guard.open(this.stack.env, path);
  }

  apply(batch: EntryBatch, until: number): boolean {
    if (!this.executor.apply(batch, until)) return false;
    this.#divergence.record(endOf(batch), this.executor.state.checksum);
    if (this.session.hasJoined) this.#recoveryNotice.appliedSinceJoining(batch.time);
    return true;
  }

  configure(configuration: AppliedConfiguration): void {
    this.executor.configure(configuration);
    this.#recoveryNotice.configure(configuration, this.session.hasJoined);
    this.gateway.configure(configuration);
    this.client.setClusterId(configuration.clusterId);
    this.client.flushSoon();
    this.#wasReady = false;
  }

  snapshot(): Snapshot {
    return new Snapshot(this.executor.state, this.#leader.local?.sizeMeter.begin());
  }

  restore(index: number): ReturnType<ReplicatedState['restore']> {
    this.#memory.beforeRestore(this.#consensus.status().snapshotBytes);
    const restorer = this.executor.beginRestore();
    return {
      add: (chunk) => restorer.add(chunk),
      finish: () => {
        const state = restorer.finish(index);
        this.#divergence.record(index, state.checksum);
        return this.executor.replaceState(state, this.leaderServices.machinesReplaced);
      },
    };
  }

  timeCorrected(byMs: number): void {
    this.executor.state.correctedMs += byMs;
  }

  hasCommands(batch: EntryBatch): boolean {
    return 'targets' in (parseProposal(batch)?.header ?? {});
  }

  lastCommandIndex(): number {
    return this.executor.state.lastCommandIndex;
  }

  stop(error: QuorateError): void {
    this.client.stop(error);
    // Only now, because the stop can make the gateway ask again for a read, which this member would refuse.
    this.gateway.hangUp();
    this.host.missed(false);
  }

  reset(): void {
    this.gateway.hangUp();
    this.client.reset();
    this.#divergence.reset();
    const state = emptyState(this.host.machines);
    Array.from(this.executor.replaceState(state, this.leaderServices.machinesReplaced));
    // Cleared only now, because listeners ignore the events of a replay, and must be told what the reset has removed.
    this.session.hasJoined = false;
    this.leaderChanged();
    this.host.reset();
  }

  reached(index: number): void {
    this.#applied = index;
    this.#guard.leave(!this.session.hasJoined);
    this.client.reached(index);
    this.gateway.reached(index);
    // Calls may have waited for the replay to be verified. And at the leader, the callers that have just been woken
    // are about to call again: scheduled now, their commands leave in one message with the news of this commit.
    if (this.#leader.local || (!this.#wasReady && !this.client.isIdle)) this.client.flushSoon();
    this.#reportCheckpoint();
    this.#leader.local?.resume();
    this.#leader.local?.sizeMeter.review();
    this.shutdown.review();
    if (!this.#wasReady || this.session.id === undefined) this.#reportStatus();
  }

  leaderChanged(): void {
    const { leader: name, term } = this.#consensus.status();
    const leader = this.#leader;
    if (name !== leader.name || term !== this.#term) {
      const { env } = this.stack;
      leader.local?.end();
      leader.set(
        name,
        name === this.stack.name ? new Leader(env, this.#consensus, this.executor) : undefined,
      );
      this.#verifier.isLeaderless = false;
      this.#term = term;
      this.client.resend();
      this.gateway.leaderChanged();
      this.leaderServices.leaderChanged();
      this.#checkpointReporter.forgetSent();
      this.#reportCheckpoint();
    }
    leader.local?.resume();
    this.#reportStatus();
  }

  receive(message: Message, header: VariantOf<ReplicaHeader>): void {
    const { sender, payload } = message;
    const { stack } = this;
    const { local } = this.#leader;
    switch (header.type) {
      case 'forward':
        this.#consensus.expedite(sender.name);
        if (local?.propose({ data: payload, count: header.count }) === false)
          stack.drop('a malformed proposal');
        return;
      case 'read':
        this.#consensus.expedite(sender.name);
        return this.#consensus.confirmRead((index) =>
          stack.send(sender, 'link', { type: 'readIndex', id: header.id, index }),
        );
      case 'readIndex':
        this.client.onReadIndex(header.id, header.index);
        return this.shutdown.review();
      case 'keepalive':
        return local?.sessions.renew(header.nonce, (index) =>
          stack.send(sender, 'urgent', { ...header, type: 'renewed', index }),
        );
      case 'renewed':
        this.gateway.withNonce(header.nonce)?.onRenewed(header.sentAt, header.index);
        return this.client.onRenewed(header.nonce, header.sentAt, header.index);
      case 'dead':
        return this.deadSessions.onDead(header.nonce);
      case 'keepSession':
        return this.deadSessions.onKeepSession(header.nonce);
      case 'note':
      case 'noteHeard':
        return this.leaderServices.receive(message, header);
      case 'checkpoint':
        if (local && header.clusterId === this.#consensus.status().clusterId)
          local.checkpoints.report(sender.name, header);
        return;
      case 'checksumRequest':
        // A replay by changed code must not outvote a member that first ran the commands, so a member in doubt stays
        // silent.
        if (this.#verifier.isInDoubt) return;
        return this.#divergence.onRequest(sender, header.clusterId, header.index);
      case 'checksumReply':
        return this.#divergence.onReply(sender, header.clusterId, header.index, header.checksum);
    }
  }

  linkReset(name: string): void {
    if (name !== this.#leader.name) return;
    this.client.resend();
    this.gateway.leaderChanged();
  }

  /** A link has room again. */
  onRoom(): void {
    this.gateway.onRoom();
    this.client.flushSoon();
  }

  /** Why this member takes no client now. A new voter need not have its vote yet. */
  #whyNotServing(): string | undefined {
    if (this.#leader.name === undefined) return this.#consensus.whyLeaderless();
    return this.session.id !== undefined && this.isVerified ? undefined : 'It is catching up.';
  }

  #tick(): void {
    const { executor, session } = this;
    const leader = this.#leader;
    leader.tick();
    this.#verifier.isLeaderless =
      leader.hasOutlastedElection && this.#applied >= this.#consensus.status().commitIndex;
    this.client.tick();
    this.gateway.tick();
    leader.local?.tick();
    this.deadSessions.tick();
    session.keepAliveIfDue();
    this.#divergence.tick();
    leader.local?.sizeMeter.review();
    if (session.id !== undefined && !executor.isRestoring)
      this.#memory.reviewCapacity(executor.state, session.id);
    this.#memory.warnIfNearLimit(executor.state);
    this.#checkpointReporter.forgetSent();
    this.#reportCheckpoint();
    this.shutdown.tick();
  }

  #reportCheckpoint(): void {
    const { pending } = this.executor.state.checkpoints;
    // No checkpoint is reported during the replay, because a later entry may still cast doubt on the replay.
    if (pending && this.session.hasJoined) this.#checkpointReporter.report(pending, this.#verifier.isInDoubt);
  }

  #reportStatus(): void {
    this.#wasReady = this.isReady;
    this.host.statusChanged();
  }
}
