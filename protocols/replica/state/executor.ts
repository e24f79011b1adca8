import type { Logger } from '../../../lib/core/env.js';
import { invariant, QuorateError } from '../../../lib/core/errors.js';
import { ownerOf } from '../../../lib/core/incarnation.js';
import { endOf, type AppliedConfiguration, type EntryBatch } from '../../../lib/core/services/consensus.js';
import { NO_MACHINE, type Refusal, type ReplicationHost } from '../../../lib/core/services/replication.js';
import type { Clock } from '../../../lib/util/clock.js';
import { classify } from '../../../lib/util/deduplication.js';
import { BatchReader } from '../../../lib/wire/batch.js';
import { checkedResult, CommandRunner } from './command-runner.js';
import type { EntryContext } from './context.js';
import { allowedVersion, declaredOf } from './declarations.js';
import { parseProposal, type CommandsHeader, type EntryHeader, type RegisterHeader } from './entries.js';
import { Hooks } from './hooks.js';
import { IdempotencyKeys } from './idempotency-keys.js';
import { asMachineFailure, refusalOf, type HostedMachine } from './machines.js';
import { digestOf, withDigest, type Outcome } from './outcome.js';
import type { ReplayGuard } from './replay-guard.js';
import type { ReplayVerifier } from './replay-verifier.js';
import { isClientNonce, type Session } from './sessions.js';
import { Restorer } from './snapshot.js';
import { emptyState, type State } from './state.js';

/**
 * The clock is read once per `perReading` units of work. A command counts as its bytes plus `perCommand`. A command to
 * a user's machine may take any time, so it counts as a whole `perReading`, or as a quarter while recent commands were
 * quick.
 */
const WORK = { perReading: 8192, perCommand: 128, perQuickUsersCommand: 2048, quickMs: 0.05 };

/** The machine that some of a batch's commands are for, or the outcome of them all if it may not be used. */
type Target = { readonly keyed: boolean } & (
  | { readonly hosted: HostedMachine; readonly refusal: undefined }
  | { readonly hosted: undefined; readonly refusal: Refusal }
);

/** The commands of a batch, as far as they have been applied. */
interface OpenBatch {
  readonly session: Session;
  readonly targets: readonly Target[];
  readonly commands: BatchReader;
}

/** Learns the outcomes of one session's commands as they are applied here. */
export interface SessionClient {
  /** Runs the reads that were made before command `seq`. False if the clock reached `until` first: call it again then. */
  runReadsBefore(seq: number, until: number): boolean;
  /** `isBuiltIn` is true only if the command is known to be for a built-in machine. */
  applied(outcome: Outcome, isBuiltIn: boolean): void;
}

/** This member's own client. */
export interface LocalClient extends SessionClient {
  /** `hasJoined` is true once the log has opened a session for this client. All entries before that are a replay. */
  readonly session: { readonly id: number | undefined; readonly hasJoined: boolean };
  /** A member's session has begun or ended, or a snapshot has replaced them all. */
  sessionsChanged(state: State): void;
}

/** The clients that are not members, and have connected to this one. */
export interface RemoteClients {
  withNonce(
    nonce: string,
  ): (SessionClient & { sessionChanged(session: Session | undefined): void }) | undefined;
  stateReplaced(): void;
}

export type StateHost = Pick<ReplicationHost, 'machines' | 'event' | 'hasListeners' | 'notified' | 'missed'>;

/** Applies the log to the state. Given the same log, it does the same at every member. */
export class Executor {
  state: State;
  isMajorityDeclared = false;
  /** True while parts of the state have been dropped to make room for a snapshot. No query may run then. */
  isRestoring = false;
  #voters: readonly string[] = [];
  /** Set while a batch has been applied only in part. */
  #open: OpenBatch | undefined;
  readonly #runner: CommandRunner;
  readonly #context: EntryContext;
  readonly #hooks: Hooks;

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    log: Logger,
    private readonly host: StateHost,
    private readonly client: LocalClient,
    private readonly remoteClients: RemoteClients,
    private readonly verifier: ReplayVerifier,
    private readonly guard: ReplayGuard,
  ) {
    this.state = emptyState(host.machines);
    this.#runner = new CommandRunner(host, guard, () => this.state);
    this.#context = this.#runner.context;
    this.#hooks = new Hooks(this.#context, guard, log);
  }

  /** How many commands the size limit has refused since this member started. */
  get refusals(): number {
    return this.#runner.refusals;
  }

  /** The leader's time at which some machine next wants to be advanced. */
  get dueAt(): number {
    return this.#hooks.dueAt(this.state.machines) + this.state.correctedMs;
  }

  /** False if commands of the batch are left when the clock reaches `until`. The next call goes on with them. */
  apply(batch: EntryBatch, until: number): boolean {
    const open = this.#open ?? this.#begin(batch);
    this.#open = open && !this.#applyCommands(open, endOf(batch), until) ? open : undefined;
    this.guard.clear();
    if (this.#open) return false;
    this.verifier.takeIfDue(this.state, endOf(batch));
    return true;
  }

  configure({ clusterId, foundedAt, hasParent, tokenFloor, voters }: AppliedConfiguration): void {
    this.#context.clusterId = clusterId;
    this.#context.foundedAt = foundedAt;
    this.#context.tokenFloor = tokenFloor;
    this.#voters = voters;
    for (const { name, machine } of this.state.machines.used.values())
      asMachineFailure(name, 'noteFounding', () => machine.noteFounding?.(foundedAt, hasParent));
    this.#membersChanged();
  }

  versionOf(name: string): number {
    const { machines, declarations } = this.state;
    return (
      machines.used.get(name)?.version ??
      Math.min(allowedVersion(machines.forReading(name)), declarations.commonVersion(name) ?? Infinity)
    );
  }

  query(name: string, query: Buffer): Outcome {
    invariant(!this.isRestoring, 'A query ran during a restore.');
    if (name === NO_MACHINE) return null;
    const machine = this.state.machines.forReading(name);
    const version = this.versionOf(name);
    try {
      return checkedResult('query', machine.query(query, version));
    } catch (error) {
      return refusalOf(error);
    }
  }

  /** Frees as much of the current state as possible, so that a member never needs memory for two states. */
  beginRestore(): Restorer {
    const { state, host } = this;
    const isReplay = !this.client.session.hasJoined;
    this.isRestoring = true;
    this.#open = undefined;
    state.machines.emptyUserMachines();
    state.keyed = new IdempotencyKeys();
    return new Restorer(host.machines, ({ name, machine }) =>
      asMachineFailure(name, 'takeOver', () =>
        machine.takeOver?.(state.machines.forReading(name), (event) => host.event(name, event, isReplay)),
      ),
    );
  }

  /** The generator's first step installs the new state. The later steps tell listeners what differs. */
  *replaceState(state: State, replaced: () => void): Generator<undefined> {
    const previous = this.state.machines;
    const isReplay = !this.client.session.hasJoined;
    this.state = state;
    this.isRestoring = false;
    this.#open = undefined;
    this.verifier.stateReplaced();
    replaced();
    this.client.sessionsChanged(state);
    this.remoteClients.stateReplaced();
    this.host.missed(isReplay);
    for (const name of new Set([...previous.used.keys(), ...state.machines.used.keys()])) {
      if (!this.host.hasListeners(name)) continue;
      for (const event of state.machines.differencesFrom(previous, name)) {
        if (event !== undefined) this.host.event(name, event, isReplay);
        yield;
      }
    }
  }

  /** Applies an entry. A batch of a session's commands is only opened, and returned for `#applyCommands`. */
  #begin(batch: EntryBatch): OpenBatch | undefined {
    const parsed = parseProposal(batch);
    if (!parsed) {
      throw new QuorateError(
        'DATA_DAMAGED',
        `Entry ${batch.index} cannot be read. Was it written by a newer release?`,
      );
    }
    const { header, body } = parsed;
    const context = this.#context;
    context.term = batch.term;
    context.index = batch.index;
    context.time = batch.time;
    context.expiryTime = batch.time - this.state.correctedMs;
    // `advance` must not see the previous entry's session, which a replica that starts from a snapshot would not know.
    context.session = 0;
    context.isReplay = !this.client.session.hasJoined;
    context.isFormat1 = header.type === 'format1Commands';
    this.#hooks.advance(this.state.machines);
    this.state.keyed.expire(context.expiryTime);

    if ('targets' in header) return this.#openBatch(header, body);
    this.#applyEntry(header, body);
    return undefined;
  }

  #applyEntry(header: Exclude<EntryHeader, CommandsHeader>, body: Buffer): void {
    const { state } = this;
    switch (header.type) {
      case 'register':
      case 'registerWithLimit':
      case 'format1Register':
        return this.#register(header);
      case 'end':
        return this.#endSession(header.session);
      case 'leaderCommand':
        return this.#applyLeaderCommand(header.machine, body);
      case 'checkpoint':
        return this.verifier.compare(state, header.checkpoint);
      case 'fullCheckpoint':
        return this.#callForFullCheckpoint();
      case 'unconfirmed':
        // A replayed `unconfirmed` entry is ignored, because a later entry may have settled the doubt.
        if (!this.#context.isReplay) this.verifier.unconfirmed(state, header.index);
        return;
      case 'measured':
        return state.machines.takeMeasurements(header.machines);
      case 'capacity': {
        const session = state.sessions.get(header.session);
        if (session) state.limits.change(session.settings.member, header.bytes);
        return;
      }
      case 'seen':
        return state.sessions.get(header.session)?.outcomes.forgetUpTo(header.seen);
      case 'tick':
        return;
    }
  }

  #callForFullCheckpoint(): void {
    this.state.checkpoints.changedAt = this.state.checkpoints.fullAt = this.#context.index;
  }

  #register(header: RegisterHeader): void {
    const { sessions, declarations, limits } = this.state;
    const { member, nonce } = header.settings;
    if (!sessions.register(this.#context.index, header.settings)) return;
    if (isClientNonce(nonce))
      return this.remoteClients.withNonce(nonce)?.sessionChanged(sessions.withNonce(nonce));
    declarations.byMember.set(member, declaredOf(header.machines));
    limits.set(member, 'capacity' in header ? header.capacity : undefined, ownerOf(nonce)?.site ?? '');
    this.#membersChanged();
    this.client.sessionsChanged(this.state);
  }

  #endSession(id: number): void {
    const { sessions, machines, checkpoints } = this.state;
    const nonce = sessions.end(id)?.settings.nonce;
    if (nonce === undefined) return;
    // The session's member may be closing for a deploy, so record the state that the old code made.
    if (!isClientNonce(nonce) && checkpoints.changedAt > checkpoints.fullAt) this.#callForFullCheckpoint();
    this.#context.session = id;
    this.#hooks.sessionEnded(machines);
    if (isClientNonce(nonce)) return this.remoteClients.withNonce(nonce)?.sessionChanged(undefined);
    this.#membersChanged();
    this.client.sessionsChanged(this.state);
  }

  /** The result depends on the log alone, so every member raises a machine's version at the same index. */
  #membersChanged(): void {
    const { sessions, declarations, limits, machines } = this.state;
    const members = new Set([
      ...this.#voters,
      ...Array.from(sessions.ofMembers, ({ settings }) => settings.member),
    ]);
    declarations.keepOnly(members);
    limits.keepOnly(members);
    this.isMajorityDeclared = declarations.coversMajorityOf(this.#voters);
    for (const hosted of machines.used.values())
      machines.upgradeTo(hosted, declarations.commonVersion(hosted.name) ?? 0);
  }

  /** A machine becomes part of the state with its first command. */
  #targetOf(name: string, keyed: boolean, isClients = false): Target {
    const { machines, declarations } = this.state;
    const hosted = machines.used.get(name);
    if (hosted) return { hosted, refusal: undefined, keyed };
    const refusal = this.#context.isFormat1
      ? declarations.format1RefusalOfFirstUse(name, this.#voters)
      : declarations[isClients ? 'clientRefusalOfFirstUse' : 'refusalOfFirstUse'](name);
    return refusal
      ? { hosted: undefined, refusal, keyed }
      : { hosted: machines.use(name, declarations.commonVersion(name) ?? 1), refusal, keyed };
  }

  #openBatch(header: CommandsHeader, body: Buffer): OpenBatch | undefined {
    const { state } = this;
    const { index, isReplay } = this.#context;
    const session = state.sessions.get(header.session);
    // A batch is always resent whole. A duplicate needs no answer, and a batch that follows a gap will be resent.
    if (!session || classify(session.outcomes, header.firstSeq) !== 'next') return undefined;
    const seen = session.outcomes.at(header.seen);
    session.outcomes.forgetUpTo(header.seen);
    state.lastCommandIndex = index;

    const isClients = !state.sessions.ofMembers.has(session);
    const targets = header.targets.map(({ machine, keyed }) => this.#targetOf(machine, keyed, isClients));
    if (isReplay && header.type === 'commands') this.verifier.lookForChanges(state, index, header, seen);
    return { session, targets, commands: new BatchReader(body) };
  }

  #applyCommands({ session, targets, commands }: OpenBatch, lastIndex: number, until: number): boolean {
    const { outcomes } = session;
    const isOwn = session.id === this.client.session.id;
    const client = isOwn ? this.client : this.remoteClients.withNonce(session.settings.nonce);
    const context = this.#context;
    context.session = session.id;
    const keysExpireAt = context.expiryTime + session.settings.retentionMs;
    let readAt = -Infinity;
    let usersWork = WORK.perReading;
    for (let work = 0; context.index <= lastIndex; context.index++) {
      if (work >= WORK.perReading) {
        const now = this.clock.now();
        if (now >= until) return false;
        usersWork = now - readAt < WORK.quickMs ? WORK.perQuickUsersCommand : WORK.perReading;
        readAt = now;
        work = 0;
      }
      if (client && !client.runReadsBefore(outcomes.last + 1, until)) return false;
      commands.advance();
      work += WORK.perCommand + commands.end - commands.start;
      const { hosted, refusal, keyed } = targets[commands.tag] as Target;
      let outcome: Outcome;
      if (!hosted) outcome = refusal;
      else {
        outcome = keyed
          ? this.#runner.runOnce(hosted, commands.view(), keysExpireAt)
          : this.#runner.run(hosted, commands);
        if (hosted.isUserMachine) work += usersWork;
      }
      this.#addToChecksums(hosted, outcome);
      outcomes.record(outcome);
      client?.applied(outcome, hosted?.isUserMachine === false);
    }
    return true;
  }

  #applyLeaderCommand(machine: string, command: Buffer): void {
    const { hosted, refusal } = this.#targetOf(machine, false);
    this.#addToChecksums(hosted, hosted ? this.#runner.run(hosted, BatchReader.atWhole(command)) : refusal);
  }

  /** A command to a user's machine also calls for a checkpoint. */
  #addToChecksums(hosted: HostedMachine | undefined, outcome: Outcome): void {
    const { state } = this;
    const digest = digestOf(outcome);
    state.checksum = withDigest(state.checksum, digest);
    if (!hosted?.isUserMachine) return;
    const { index, isReplay, isFormat1 } = this.#context;
    hosted.changedAt = index;
    if (isReplay) this.verifier.replayed(hosted, isFormat1);
    // A snapshot of format 1 has no machine checksum and no `changedAt`. Commands of format 1 must not start either, or
    // replicas with snapshots at different indexes would disagree.
    if (!isFormat1) hosted.checksum = withDigest(hosted.checksum, digest);
    if (!isFormat1 || state.checkpoints.changedAt > 0) state.checkpoints.changedAt = index;
  }
}
