import { endOf, type ReplicatedState } from '../../core/services/consensus.js';
import { invariant, messageOf, QuorateError } from '../../core/errors.js';
import type { LogRecord, Position, SnapshotReader } from '../../storage/types.js';
import type { ReplicatedLog } from './replicated-log.js';
import {
  correctionCodec,
  decodeMeta,
  decodeStored,
  decodeConfiguration,
  RecordKind,
  type Meta,
} from './records.js';
import type { NodeEnv } from '../io/node-env.js';
import { SnapshotSaver } from './snapshot-saver.js';
import { namesOf, type Configuration } from '../voters/configuration.js';

/** How long one turn of the event loop may apply or restore. A longer slice would delay heartbeats. */
const SLICE_MS = 10;
/**
 * The number of records in the first slice. The number doubles while a backlog lasts. Starting small lets a
 * follower begin its next write early, and lets a leader's callers propose more while the rest is applied.
 */
const FIRST_SLICE_RECORDS = 1;
/** Shorter than `SLICE_MS`, because the last steps of a restore wake listeners, which run in the same turn. */
const FINISH_SLICE_MS = 2;
const VERIFICATION = { pollMs: 250, polls: 20 };

type Restoring = ReturnType<ReplicatedState['restore']>;

/** A caller that waits for a snapshot that reaches its index. */
interface SnapshotRequest {
  readonly index: number;
  ended(error?: unknown): void;
}

/** Where one applier stopped, so that the applier of another copy of the log can go on with the same state machines. */
export interface ApplierHandover {
  readonly committed: number;
  readonly applied: number;
  readonly isInsideRecord: boolean;
  readonly snapshotRequests: SnapshotRequest[];
}

/** Applies committed entries to the state machines, and compacts the log with snapshots (Raft paper, section 7). */
export class Applier {
  /** Invariant: applied <= committed, and neither falls. */
  committed: number;
  applied = 0;
  /** True while the record after `applied` is partly applied. No snapshot can be taken then. */
  #isInsideRecord = false;
  #isRestoring = false;
  #saver: SnapshotSaver | undefined;
  /** The time spent applying since the last yield. One turn may bring many commits. */
  #busyMs = 0;
  /** Members snapshot at different points, so that they are not all busy at once. */
  readonly #stagger: number;
  /** After a failed snapshot, the log must grow by this many more bytes before the next try. */
  #postponedBytes = 0;
  #snapshotRequests: SnapshotRequest[] = [];
  /** Once this index has been applied, a snapshot is due, and replaces the whole log before it. */
  #compactsThrough = Infinity;
  #sliceRecords = FIRST_SLICE_RECORDS;
  readonly #resumeSoon: () => void;

  constructor(
    private readonly env: NodeEnv,
    private readonly log: ReplicatedLog,
    private readonly state: ReplicatedState,
    private readonly options: {
      readonly maxLogBytes: number;
      readonly maxLogEntries: number;
      configurationApplied(): void;
    },
  ) {
    this.committed = this.snapshotIndex;
    this.#stagger = 1 + env.random.fraction() / 4;
    this.#resumeSoon = env.oncePerTurn(() => {
      this.#busyMs = 0;
      this.#resume();
    });
    this.#resumeSoon();
  }

  get snapshotIndex(): number {
    return this.log.snapshots.latest?.position.index ?? 0;
  }

  get isRestoring(): boolean {
    return this.#isRestoring;
  }

  /** Stops for good. Not to be called during a restore. */
  handOver(): ApplierHandover {
    this.#saver?.cancel();
    const { committed, applied } = this;
    const snapshotRequests = this.#snapshotRequests.splice(0);
    return { committed, applied, isInsideRecord: this.#isInsideRecord, snapshotRequests };
  }

  /** Call in the turn of the construction. The log must hold all that the other applier knew to be committed. */
  continueFrom({ committed, applied, isInsideRecord, snapshotRequests }: ApplierHandover): void {
    this.committed = Math.max(this.committed, committed);
    this.applied = applied;
    this.#isInsideRecord = isInsideRecord;
    this.#snapshotRequests = snapshotRequests;
    if (snapshotRequests.length > 0) this.#awaitVerification(0);
  }

  compactThrough(index: number): void {
    this.#compactsThrough = index;
  }

  /** The log is committed up to this index. Applying begins at once. */
  commit(index: number): void {
    if (index <= this.committed) return;
    this.committed = index;
    this.#resume();
  }

  /** The command batches after `applied`, up to `index`. Undefined if some of them are only in a snapshot. */
  unappliedBatches(index: number): LogRecord[] | undefined {
    const batches: LogRecord[] = [];
    for (const record of this.#unappliedRecords(index)) {
      if (!record) return undefined;
      if (record.kind === RecordKind.commands) batches.push(record);
    }
    return batches;
  }

  /** True if no unapplied command batch up to `index` matches. False also if some of them are only in a snapshot. */
  hasNoUnapplied(index: number, matches: (batch: LogRecord) => boolean): boolean {
    for (const record of this.#unappliedRecords(index))
      if (!record || (record.kind === RecordKind.commands && matches(record))) return false;
    return true;
  }

  /** Yields undefined, and stops, at the first record that the log lacks. */
  *#unappliedRecords(index: number): Iterable<LogRecord | undefined> {
    for (let last = this.applied; last < index;) {
      const record = this.log.recordAt(last + 1);
      yield record;
      last = record ? endOf(record) : index;
    }
  }

  /** Calls back once the latest snapshot has all that has been applied so far. */
  snapshotNow(ended: (error?: unknown) => void): void {
    this.#snapshotRequests.push({ index: this.applied + Number(this.#isInsideRecord), ended });
    this.#resumeSoon();
    if (!this.state.isVerified || this.applied < this.committed) this.#awaitVerification(0);
  }

  abandon(): void {
    this.#saver?.cancel();
    this.#failWanted(new QuorateError('CHANGE_REFUSED', 'The group was reset meanwhile.'));
  }

  #failWanted(error: unknown): void {
    for (const request of this.#snapshotRequests.splice(0)) request.ended(error);
  }

  /**
   * Polls until a checkpoint has verified the replayed state, which a snapshot requires. With no
   * leader no checkpoint may come, so the waiting callers fail after a time.
   */
  #awaitVerification(polls: number): void {
    this.env.clock.after(VERIFICATION.pollMs, () => {
      if (this.#snapshotRequests.length === 0) return;
      this.#resumeSoon();
      if (this.state.isVerified || this.applied < this.committed) return this.#awaitVerification(0);
      if (polls < VERIFICATION.polls) return this.#awaitVerification(polls + 1);
      const message =
        "No checkpoint has confirmed the replay of the last commands here, so no snapshot can be taken. If a machine's code has changed, start this member with the old code.";
      this.#failWanted(new QuorateError('TIMEOUT', message));
    });
  }

  #resume(): void {
    if (this.#isRestoring) return;
    if (this.applied < this.snapshotIndex) return this.#restore();
    if (this.#snapshotRequests.length > 0 && this.#serveWanted() && this.#maySave) this.#save();
    if (this.applied === this.committed || this.#saver?.blocksApplying) return;
    if (this.#busyMs >= SLICE_MS) return this.#resumeSoon();

    this.#applySlice();
    this.state.reached(this.applied);
    if (this.#maySave && this.#isSnapshotDue()) this.#save();
    if (this.applied < this.committed || this.#snapshotRequests.length > 0) this.#resumeSoon();
  }

  #applySlice(): void {
    const { clock } = this.env;
    const began = clock.now();
    const until = began + SLICE_MS;
    // End the slice as soon as a partly applied record is finished. Otherwise, under load, every
    // slice might end inside a record, where no snapshot can be taken.
    const mostRecords = this.#isInsideRecord ? 1 : this.#sliceRecords;
    let records = 0;
    let now: number;
    do {
      const record = this.log.recordAt(this.applied + 1);
      invariant(record?.index === this.applied + 1, `Committed index ${this.applied + 1} begins no record.`);
      this.#isInsideRecord = !this.#apply(record, until);
      if (!this.#isInsideRecord) this.applied = endOf(record);
      now = clock.now();
    } while (this.applied < this.committed && ++records < mostRecords && now < until);
    if (this.applied === this.committed) this.#sliceRecords = FIRST_SLICE_RECORDS;
    else if (records === this.#sliceRecords) this.#sliceRecords *= 2;
    this.#busyMs += now - began;
  }

  /** False if the time ran out inside the record. */
  #apply(record: LogRecord, until: number): boolean {
    if (record.kind === RecordKind.commands) return this.state.apply(record, until);
    if (record.kind === RecordKind.voters) this.#configure(decodeConfiguration(record), record.time);
    else if (record.kind === RecordKind.correction)
      this.state.timeCorrected(decodeStored(correctionCodec, record.data, 'A correction of the time').byMs);
    return true;
  }

  get #maySave(): boolean {
    return !this.#saver && !this.#isInsideRecord && this.state.isVerified;
  }

  #configure(configuration: Configuration, time: number): void {
    this.state.configure({
      clusterId: configuration.clusterId,
      foundedAt: configuration.foundedAt,
      hasParent: configuration.parentId !== '',
      tokenFloor: configuration.tokenFloor,
      keptUntil: configuration.keptUntil,
      time,
      voters: namesOf(configuration),
    });
    this.options.configurationApplied();
  }

  /** Calls back the callers that the latest snapshot satisfies. True if others still wait for a newer snapshot. */
  #serveWanted(): boolean {
    const served = this.#snapshotRequests.filter(({ index }) => index <= this.snapshotIndex);
    this.#snapshotRequests = this.#snapshotRequests.filter((request) => !served.includes(request));
    for (const request of served) request.ended();
    return this.#snapshotRequests.length > 0;
  }

  /** Letting the log grow as large as the state keeps the cost of snapshots in proportion to the writes. */
  #isSnapshotDue(): boolean {
    if (this.applied >= this.#compactsThrough) return true;
    const { log } = this;
    const appliedBytes = log.bytesAfter(this.snapshotIndex) - log.bytesAfter(this.applied);
    const { maxLogBytes, maxLogEntries } = this.options;
    const stateBytes = this.log.snapshots.latest?.bytes ?? 0;
    if (appliedBytes >= Math.max(maxLogBytes, stateBytes) * this.#stagger + this.#postponedBytes) return true;
    const isCheap = stateBytes <= maxLogBytes && this.#postponedBytes === 0;
    return isCheap && (this.applied - this.snapshotIndex) * this.#stagger >= maxLogEntries;
  }

  #save(): void {
    const { log } = this;
    const position = { term: log.termAt(this.applied) as number, index: this.applied };
    const writer = this.log.snapshots.create(position, log.metaAt(position.index));
    this.#saver = new SnapshotSaver(this.env, this.state.snapshot(), writer, {
      logGrowth: () => log.bytesAfter(position.index) - log.bytesAfter(this.applied),
      unblocked: this.#resumeSoon,
      saved: () => this.#saved(position),
      failed: (error) => this.#saveFailed(error),
    });
    this.#saver.start();
  }

  #saveFailed(error: unknown): void {
    this.env.logger.error(
      { err: error },
      `Could not save a snapshot. Nothing is lost, but the log grows until one succeeds. ${messageOf(error)}`,
    );
    this.#saver = undefined;
    this.#compactsThrough = Infinity;
    this.#postponedBytes += this.options.maxLogBytes;
    this.#failWanted(error);
    this.#resumeSoon();
  }

  /** Compacts the log. Some entries are kept, so that a follower that is only a little behind needs no snapshot. */
  #saved({ index }: Position): void {
    const { log } = this;
    let end = index;
    if (index >= this.#compactsThrough) this.#compactsThrough = Infinity;
    else if (end > log.base.index) {
      const keptBytes = log.bytesAfter(index) + this.options.maxLogBytes / 4;
      for (let record; (record = log.store.headerAt(end)) && log.bytesAfter(record.index - 1) <= keptBytes;) {
        end = record.index - 1;
      }
    }
    if (end > log.base.index) log.store.compact(end);
    log.forgetBefore(index);
    this.#postponedBytes = 0;
    this.#saver = undefined;
    this.#resume();
  }

  /**
   * Restores from a snapshot that is ahead of the state. A save in progress and a partly applied record are dropped.
   */
  #restore(): void {
    this.#saver?.cancel();
    this.#saver = undefined;
    this.#isInsideRecord = false;
    this.#isRestoring = true;
    this.#readChunks(this.log.snapshots.read(), this.state.restore(this.snapshotIndex));
  }

  #readChunks(reader: SnapshotReader, restoring: Restoring): void {
    this.env.whenDone(reader.nextChunks(), (chunks) => {
      if (chunks.length > 0) return this.#restoreChunks(reader, restoring, chunks.values());
      this.env.whenDone(reader.close(), () => {
        this.applied = reader.info.position.index;
        this.committed = Math.max(this.committed, this.applied);
        this.#finishRestore(restoring.finish(), decodeMeta(reader.info));
      });
    });
  }

  /** Always yields to the event loop before the next read, because an in-memory disk would answer in the same turn. */
  #restoreChunks(reader: SnapshotReader, restoring: Restoring, chunks: Iterator<Buffer>): void {
    const { clock } = this.env;
    const until = clock.now() + SLICE_MS;
    for (let next; !(next = chunks.next()).done;) {
      restoring.add(next.value);
      if (clock.now() >= until) return clock.atTurnEnd(() => this.#restoreChunks(reader, restoring, chunks));
    }
    clock.atTurnEnd(() => this.#readChunks(reader, restoring));
  }

  #finishRestore(steps: Iterator<unknown>, meta: Meta): void {
    const { clock } = this.env;
    for (const until = clock.now() + FINISH_SLICE_MS; !steps.next().done;) {
      if (clock.now() >= until) return clock.atTurnEnd(() => this.#finishRestore(steps, meta));
    }
    this.#configure(meta.voters, meta.time);
    this.state.reached(this.applied);
    this.#isRestoring = false;
    this.#resume();
  }
}
