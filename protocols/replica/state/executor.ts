import { endOf, type EntryBatch, type AppliedConfiguration } from '../../../lib/core/services/consensus.js';
import type { Clock } from '../../../lib/util/clock.js';
import { invariant, QuorateError } from '../../../lib/core/errors.js';
import { ownerOf } from '../../../lib/core/incarnation.js';
import { NO_MACHINE, type Refusal, type ReplicationHost } from '../../../lib/core/services/replication.js';
import type { MachineContext } from '../../../lib/core/machine.js';
import { BatchReader } from '../../../lib/wire/batch.js';
import { digestOf, withDigest } from './checksum.js';
import { allowedVersion, declaredOf } from './declarations.js';
import { parseProposal, type CommandsHead, type Head } from './entries.js';
import { KeyedOutcomes } from './idempotency-keys.js';
import { isUsers, refusalOf, supportedVersion, type Hosted } from './machines.js';
import type { ReplayGuard } from './replay-guard.js';
import { Session, type Outcome } from './sessions.js';
import { Restorer, type NamedMeasurement } from './snapshot.js';
import { commandRefusal, costOf, fullRefusal, hasRoomFor, hasRoomForKey } from './state-size.js';
import { emptyState, type State } from './state.js';
import type { Verifier } from './replay-verifier.js';

/**
 * The clock is read once per so much work. A command counts as its bytes and an overhead. One to a user's machine
 * may take any time, so it counts as all of that work, or as a quarter while the last ones were quick.
 */
const WORK = { perReading: 8192, perCommand: 128, perQuickUsersCommand: 2048, quickMs: 0.05 };

/** The commands of a run, as far as they have been applied. */
interface Batch {
  readonly session: Session;
  readonly targets: readonly { readonly hosted: Hosted | Refusal; readonly keyed: boolean }[];
  readonly commands: BatchReader;
}

/** This member's own channel, which learns its results from the commands that are applied here. */
export interface Observer {
  readonly sessionId: number | undefined;
  /** Whether the log has opened a session for it. All before that is from before it joined or restarted. */
  readonly hasJoined: boolean;
  /** Runs the reads that must come before that command. False if it has stopped at `until`, and must be called again. */
  beforeOwn(seq: number, until: number): boolean;
  applied(outcome: Outcome): void;
  /** A session has begun or ended, or a snapshot has replaced them all. */
  sessionsChanged(state: State): void;
}

/** One for all commands, because there can be a million of them a second. */
class Context implements MachineContext {
  term = 0;
  index = 0;
  time = 0;
  session = 0;
  version = 1;
  foundedAt = 0;
  tokenFloor = 0;
  expiryTime = 0;
  clusterId = '';
  isReplay = true;
  isFormat1 = false;
  #hosted: Hosted | undefined;

  constructor(
    private readonly host: ReplicationHost,
    private readonly executor: { readonly state: State; refusals: number },
  ) {}

  get position(): MachineContext['position'] {
    return { term: this.term, index: this.index };
  }

  hasRoomFor(bytes: number): boolean {
    const hasRoom = this.isFormat1 || hasRoomFor(this.executor.state, bytes);
    if (!hasRoom) this.executor.refusals++;
    return hasRoom;
  }

  readonly emit = (event: unknown): void => {
    const hosted = this.#hosted as Hosted;
    if (typeof event === 'string' && !this.isFormat1)
      hosted.checksum = withDigest(hosted.checksum, digestOf(event));
    this.host.event(hosted.name, event, this.isReplay);
  };

  for(hosted: Hosted): this {
    this.#hosted = hosted;
    this.version = hosted.version;
    return this;
  }
}

/** Runs the log against the sessions and machines. Given the same log, it does the same at every member. */
export class Executor {
  state: State;
  isMajorityDeclared = false;
  /** Parts of the state have been dropped for a snapshot's, so no query may run. */
  isRestoring = false;
  /** How many commands have found no room since this member started. */
  refusals = 0;
  #voters: readonly string[] = [];
  /** Set while a run has been applied only in part. */
  #batch: Batch | undefined;
  readonly #context: Context;

  constructor(
    private readonly clock: Clock,
    private readonly host: ReplicationHost,
    private readonly observer: Observer,
    private readonly verifier: Verifier,
    private readonly guard: ReplayGuard,
  ) {
    this.state = emptyState(host.machines);
    this.#context = new Context(host, this);
  }

  /** The leader's time at which some machine next wants to be advanced. */
  get dueAt(): number {
    let dueAt = Infinity;
    for (const { machine } of this.state.machines.used.values())
      dueAt = Math.min(dueAt, machine.dueAt?.() ?? Infinity);
    return dueAt + this.state.correctedMs;
  }

  /** False if commands of the run are left when the clock reaches `until`. The next call goes on with them. */
  apply(run: EntryBatch, until: number): boolean {
    const batch = this.#batch ?? this.#begin(run);
    this.#batch = batch && !this.#applyCommands(batch, endOf(run), until) ? batch : undefined;
    if (this.#batch) return false;
    this.verifier.takeIfDue(this.state, endOf(run));
    return true;
  }

  /** Does all but apply a session's commands, which it returns. */
  #begin(run: EntryBatch): Batch | undefined {
    const parsed = parseProposal(run);
    if (!parsed) {
      throw new QuorateError(
        'DATA_DAMAGED',
        `Entry ${run.index} cannot be read. Was it written by a newer release?`,
      );
    }
    const context = this.#context;
    context.term = run.term;
    context.index = run.index;
    context.time = run.time;
    context.expiryTime = run.time - this.state.correctedMs;
    context.isReplay = !this.observer.hasJoined;
    context.isFormat1 = parsed.head.type === 'format1Commands';
    for (const hosted of this.state.machines.used.values()) hosted.machine.advance?.(context.for(hosted));
    this.state.keyed.expire(context.expiryTime);

    const { head, batch } = parsed;
    if ('targets' in head) return this.#openBatch(head, batch);
    if (head.type === 'leaderCommand') this.#applyDecree(head.machine, batch);
    else if (head.type === 'checkpoint') this.verifier.compare(this.state, head.checkpoint);
    else if (head.type === 'fullCheckpoint') this.#callForFullCheckpoint(run.index);
    else if (head.type === 'unconfirmed') this.#unconfirmed(head.index);
    else if (head.type === 'measured') this.#takeMeasurements(head.machines);
    else if (head.type === 'room') this.#changeRoom(head.session, head.bytes);
    else if (head.type !== 'tick') this.#changeSessions(head, run.index);
    return undefined;
  }

  configure({ clusterId, foundedAt, hasParent, tokenFloor, voters }: AppliedConfiguration): void {
    this.#context.clusterId = clusterId;
    this.#context.foundedAt = foundedAt;
    this.#context.tokenFloor = tokenFloor;
    this.#voters = voters;
    for (const { machine } of this.state.machines.used.values()) machine.noteFounding?.(foundedAt, hasParent);
    this.#reviewVersions();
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
      return machine.query(query, version);
    } catch (error) {
      return refusalOf(error);
    }
  }

  /** Frees what it can of the present state, so that a member never needs room for two. */
  beginRestore(): Restorer {
    const { state, host } = this;
    const isReplay = !this.observer.hasJoined;
    this.isRestoring = true;
    this.#batch = undefined;
    state.machines.emptyUsers();
    state.keyed = new KeyedOutcomes();
    return new Restorer(host.machines, ({ name, machine }) =>
      machine.takeOver?.(state.machines.forReading(name), (event) => host.event(name, event, isReplay)),
    );
  }

  /** Takes a new state at its first step. The later ones tell listeners what differs. */
  *replaceState(state: State, replaced: () => void): Generator<undefined> {
    const previous = this.state.machines;
    const isReplay = !this.observer.hasJoined;
    this.state = state;
    this.isRestoring = false;
    this.#batch = undefined;
    this.verifier.stateReplaced();
    replaced();
    this.observer.sessionsChanged(state);
    for (const name of new Set([...previous.used.keys(), ...state.machines.used.keys()])) {
      if (!this.host.hasListeners(name)) continue;
      for (const event of state.machines.forReading(name).replaces?.(previous.forReading(name)) ?? []) {
        if (event !== undefined) this.host.event(name, event, isReplay);
        yield;
      }
    }
  }

  #callForFullCheckpoint(index: number): void {
    this.state.checkpoints.changedAt = this.state.checkpoints.fullAt = index;
  }

  /** One from before this start may have been settled further on in the log. */
  #unconfirmed(index: number): void {
    if (!this.#context.isReplay) this.verifier.unconfirmed(this.state, index);
  }

  /** A former leader's may come late. */
  #takeMeasurements(measurements: readonly NamedMeasurement[]): void {
    for (const { name, ...measured } of measurements) {
      const { commandBytes } = measured;
      const hosted = this.state.machines.used.get(name);
      if (hosted && commandBytes >= hosted.measured.commandBytes && commandBytes <= hosted.commandBytes)
        hosted.measured = measured;
    }
  }

  #changeRoom(id: number, bytes: number): void {
    const session = this.state.sessions.get(id);
    if (session) this.state.limits.change(session.terms.member, bytes);
  }

  #changeSessions(
    head: Extract<Head, { type: 'register' | 'registerWithLimit' | 'format1Register' | 'end' }>,
    index: number,
  ): void {
    const { sessions, declarations, limits, machines, checkpoints } = this.state;
    if (head.type !== 'end') {
      if (sessions.withNonce(head.terms.nonce)) return;
      sessions.add(new Session(index, head.terms));
      declarations.byMember.set(head.terms.member, declaredOf(head.machines));
      limits.set(
        head.terms.member,
        'room' in head ? head.room : undefined,
        ownerOf(head.terms.nonce)?.site ?? '',
      );
    } else {
      const session = sessions.get(head.session);
      if (!session) return;
      sessions.delete(session);
      // Its member may be closing for a deploy.
      if (checkpoints.changedAt > checkpoints.fullAt) this.#callForFullCheckpoint(index);
      this.#context.session = session.id;
      for (const hosted of machines.used.values()) hosted.machine.sessionEnded?.(this.#context.for(hosted));
    }
    this.#reviewVersions();
    this.observer.sessionsChanged(this.state);
  }

  /** It depends on the log alone, so every member raises a version at the same place. */
  #reviewVersions(): void {
    const { sessions, declarations, limits, machines } = this.state;
    const members = new Set([...this.#voters, ...Array.from(sessions, ({ terms }) => terms.member)]);
    declarations.keepOnly(members);
    limits.keepOnly(members);
    this.isMajorityDeclared = declarations.coversMajorityOf(this.#voters);
    for (const hosted of machines.used.values())
      machines.raise(hosted, declarations.commonVersion(hosted.name) ?? 0);
  }

  #hostedFor(name: string): Hosted | Refusal {
    const { machines, declarations } = this.state;
    return (
      machines.used.get(name) ??
      (this.#context.isFormat1
        ? declarations.format1RefusalOfFirstUse(name, this.#voters)
        : declarations.refusalOfFirstUse(name)) ??
      machines.use(name, declarations.commonVersion(name) ?? 1)
    );
  }

  #openBatch(head: CommandsHead, batch: Buffer): Batch | undefined {
    const { state } = this;
    const session = state.sessions.get(head.session);
    // A batch is resent whole. One out of turn is a copy, or follows a lost one and will come again.
    if (!session || head.firstSeq !== session.last + 1) return undefined;
    const seen = session.outcomeOf(head.seen);
    session.forgetUpTo(head.seen);
    state.lastCommandIndex = this.#context.index;

    const targets = head.targets.map(({ machine, keyed }) => ({ hosted: this.#hostedFor(machine), keyed }));
    if (this.#context.isReplay && head.type === 'commands') this.#lookForChanges(head, seen);
    return { session, targets, commands: new BatchReader(batch) };
  }

  #applyCommands({ session, targets, commands }: Batch, lastIndex: number, until: number): boolean {
    const { state } = this;
    const isOwn = session.id === this.observer.sessionId;
    const context = this.#context;
    context.session = session.id;
    const keysExpireAt = context.expiryTime + session.terms.retentionMs;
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
      if (isOwn && !this.observer.beforeOwn(session.last + 1, until)) return false;
      const entry = commands.next() as Buffer;
      work += WORK.perCommand + entry.length;
      const { hosted, keyed } = targets[commands.tag] as (typeof targets)[number];
      let outcome: Outcome;
      if ('code' in hosted) outcome = hosted;
      else if (keyed)
        outcome = state.keyed.once(hosted.name, entry, keysExpireAt, context.isFormat1, (command) =>
          context.isFormat1 || hasRoomForKey(state) || hosted.machine.freesMemory?.(command)
            ? this.#run(hosted, command)
            : this.#refuse(fullRefusal(state)),
        );
      else outcome = this.#run(hosted, entry);
      const digest = digestOf(outcome);
      state.checksum = withDigest(state.checksum, digest);
      if (!('code' in hosted) && isUsers(hosted.machine)) {
        this.#noteChange(hosted, digest);
        work += usersWork;
      }
      session.record(outcome);
      if (isOwn) this.observer.applied(outcome);
    }
    return true;
  }

  /** Neither sign proves a replay wrong: an edit may be harmless, and the sender may be the faulty one. */
  #lookForChanges(head: Extract<Head, { type: 'commands' }>, seen: Outcome | undefined): void {
    const { machines, declarations, checkpoints } = this.state;
    const { index } = this.#context;
    for (const { machine: name } of head.targets) {
      const machine = machines.used.get(name)?.machine;
      if (!machine || !isUsers(machine)) continue;
      if (declarations.isUnknownCode(name, supportedVersion(machine), machine.fingerprint))
        this.verifier.doubt(index, `The code of machine "${name}" has changed`);
    }
    const { changedAt, recordedAt } = checkpoints;
    if (changedAt > recordedAt && seen !== undefined && (digestOf(seen) | 0) !== head.seenDigest)
      this.verifier.doubt(
        changedAt,
        `Before log index ${index}, a machine gave another result than its caller got`,
      );
  }

  #noteChange(hosted: Hosted, digest: number): void {
    const { index, isReplay, isFormat1 } = this.#context;
    const { checkpoints } = this.state;
    hosted.changedAt = index;
    if (isReplay) this.verifier.replayed(hosted, isFormat1);
    // A snapshot of format 1 has neither of these, and replicas must agree wherever their snapshots lie.
    if (!isFormat1) hosted.checksum = withDigest(hosted.checksum, digest);
    if (!isFormat1 || checkpoints.changedAt > 0) checkpoints.changedAt = index;
  }

  #applyDecree(machine: string, command: Buffer): void {
    const hosted = this.#hostedFor(machine);
    this.#context.session = 0;
    this.state.checksum = withDigest(
      this.state.checksum,
      digestOf('code' in hosted ? hosted : this.#run(hosted, command)),
    );
  }

  #run(hosted: Hosted, command: Buffer): Outcome {
    const refusal = isUsers(hosted.machine) ? this.#admit(hosted, command) : undefined;
    if (refusal) return refusal;
    try {
      return hosted.machine.apply(command, this.#context.for(hosted));
    } catch (error) {
      // Newer code applies this command, so to refuse it here would make the replicas differ.
      if (error instanceof QuorateError && error.code === 'MACHINE_TOO_OLD') throw error;
      const refusal = refusalOf(error);
      return refusal.code === 'STATE_FULL' && !isUsers(hosted.machine) ? fullRefusal(this.state) : refusal;
    }
  }

  #refuse(refusal: Refusal): Refusal {
    this.refusals++;
    return refusal;
  }

  /** Counts a command to a user's machine, unless it refuses it. */
  #admit(hosted: Hosted, command: Buffer): Refusal | undefined {
    const { state } = this;
    if (!this.#context.isFormat1) {
      const refusal = hosted.machine.freesMemory?.(command)
        ? undefined
        : commandRefusal(state, hosted, command);
      if (refusal) return this.#refuse(refusal);
      hosted.commandBytes += costOf(command);
    }
    return this.guard.enter(hosted.name, this.#context);
  }
}
