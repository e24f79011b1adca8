import { endOf, type ReplicatedState } from '../core/consensus.js';
import type { Clock } from '../core/env.js';
import { invariant, messageOf, QuorateError } from '../core/errors.js';
import type { Position, SnapshotReader, SnapshotWriter, Snapshots } from '../storage/types.js';
import type { History } from './history.js';
import { correctionCodec, decodeMeta, decodeStored, decodeVoters, RecordKind } from './records.js';
import type { Scope } from './scope.js';
import { namesOf, type Voters } from './voters.js';

/** How long one turn may go on applying or saving, before heartbeats get theirs. */
const SLICE_MS = 10;
/**
 * Applying begins with a slice of this many records, which doubles while a backlog lasts. So a follower starts its next
 * write first, and the callers that a leader wakes fill the pipeline while it applies the rest.
 */
const FIRST_SLICE_RECORDS = 1;
/** Shorter, because the listeners that these steps wake run in the same turn. */
const FINISH_SLICE_MS = 2;
const VERIFICATION = { pollMs: 250, polls: 20 };
const SNAPSHOT_WRITE_BYTES = 2 ** 20;

interface Slice {
  readonly parts: Buffer[];
  readonly isLast: boolean;
}

function takeSlice(chunks: Iterator<Buffer>, clock: Clock): Slice {
  const until = clock.now() + SLICE_MS;
  const parts: Buffer[] = [];
  for (let bytes = 0, next = chunks.next(); !next.done; next = chunks.next()) {
    parts.push(next.value);
    bytes += next.value.length;
    if (bytes >= SNAPSHOT_WRITE_BYTES || clock.now() >= until) return { parts, isLast: false };
  }
  return { parts, isLast: true };
}

/** Takes the state through the committed log, and keeps that log short with snapshots. */
export class Applier {
  /** Invariant: applied <= committed, and neither falls. */
  committed: number;
  applied = 0;
  /** A snapshot is being saved or restored, and the state must hold still. */
  #paused = false;
  /** Members snapshot at different points, so that they do not all pause at once. */
  readonly #stagger: number;
  /** After a failed snapshot, the next waits for this much more log. */
  #postponedBytes = 0;
  /** Those who wait for a snapshot that reaches their index. */
  #wanted: { readonly index: number; ended(error?: unknown): void }[] = [];
  #sliceRecords = FIRST_SLICE_RECORDS;
  readonly #resumeSoon: () => void;

  constructor(
    private readonly scope: Scope,
    private readonly history: History,
    private readonly snapshots: Snapshots,
    private readonly state: ReplicatedState,
    private readonly options: {
      readonly maxLogBytes: number;
      readonly maxLogEntries: number;
      votersApplied(): void;
    },
  ) {
    this.committed = this.snapshotIndex;
    this.#stagger = 1 + scope.env.random.fraction() / 4;
    this.#resumeSoon = scope.oncePerTurn(() => this.#resume());
    this.#resumeSoon();
  }

  get snapshotIndex(): number {
    return this.snapshots.latest?.position.index ?? 0;
  }

  commit(index: number): void {
    if (index <= this.committed) return;
    this.committed = index;
    this.#resume();
  }

  /** Calls back once the latest snapshot has all that has been applied so far. */
  snapshotNow(ended: (error?: unknown) => void): void {
    this.#wanted.push({ index: this.applied, ended });
    this.#resumeSoon();
    if (!this.state.isVerified || this.applied < this.committed) this.#awaitVerification(0);
  }

  abandon(error = new QuorateError('CHANGE_REFUSED', 'The group was reset meanwhile.')): void {
    for (const wish of this.#wanted.splice(0)) wish.ended(error);
  }

  /** With no leader, no entry comes to wake us, and nothing can confirm a replay by changed code. */
  #awaitVerification(polls: number): void {
    this.scope.env.clock.after(VERIFICATION.pollMs, () => {
      if (this.#wanted.length === 0) return;
      this.#resumeSoon();
      if (this.state.isVerified || this.applied < this.committed) return this.#awaitVerification(0);
      if (polls < VERIFICATION.polls) return this.#awaitVerification(polls + 1);
      const message =
        "No checkpoint has confirmed the replay of the last commands here, so no snapshot can be taken. If a machine's code has changed, start this member with the old code.";
      this.abandon(new QuorateError('TIMEOUT', message));
    });
  }

  #resume(): void {
    if (this.#paused) return;
    if (this.applied < this.snapshotIndex) return this.#restore();
    if (this.#wanted.length > 0 && this.#serveWanted() && this.state.isVerified) return this.#save();
    if (this.applied === this.committed) return;

    const { clock } = this.scope.env;
    const until = clock.now() + SLICE_MS;
    let records = 0;
    do {
      const record = this.history.log.recordAt(this.applied + 1);
      invariant(record?.index === this.applied + 1, `Committed index ${this.applied + 1} begins no record.`);
      if (record.kind === RecordKind.commands) this.state.apply(record);
      else if (record.kind === RecordKind.voters) this.#configure(decodeVoters(record));
      else if (record.kind === RecordKind.correction)
        this.state.timeCorrected(decodeStored(correctionCodec, record.data, 'A correction of the time').byMs);
      this.applied = endOf(record);
    } while (this.applied < this.committed && ++records < this.#sliceRecords && clock.now() < until);
    this.#sliceRecords = this.applied < this.committed ? 2 * records : FIRST_SLICE_RECORDS;

    this.state.reached(this.applied);
    if (this.state.isVerified && this.#isSnapshotDue()) this.#save();
    else if (this.applied < this.committed || this.#wanted.length > 0) this.#resumeSoon();
  }

  #configure(voters: Voters): void {
    this.state.configure({
      clusterId: voters.clusterId,
      foundedAt: voters.foundedAt,
      hasParent: voters.parentId !== '',
      tokenFloor: voters.tokenFloor,
      keptUntil: voters.keptUntil,
      voters: namesOf(voters),
    });
    this.options.votersApplied();
  }

  /** True if some still need a newer snapshot. */
  #serveWanted(): boolean {
    const served = this.#wanted.filter(({ index }) => index <= this.snapshotIndex);
    this.#wanted = this.#wanted.filter((wish) => !served.includes(wish));
    for (const wish of served) wish.ended();
    return this.#wanted.length > 0;
  }

  /** Letting the log grow as large as the state keeps the cost of snapshots in proportion to the writes. */
  #isSnapshotDue(): boolean {
    const { log } = this.history;
    const appliedBytes = log.bytesAfter(this.snapshotIndex) - log.bytesAfter(this.applied);
    const { maxLogBytes, maxLogEntries } = this.options;
    const stateBytes = this.snapshots.latest?.bytes ?? 0;
    if (appliedBytes >= Math.max(maxLogBytes, stateBytes) * this.#stagger + this.#postponedBytes) return true;
    const isCheap = stateBytes <= maxLogBytes && this.#postponedBytes === 0;
    return isCheap && (this.applied - this.snapshotIndex) * this.#stagger >= maxLogEntries;
  }

  #save(): void {
    this.#paused = true;
    const position = { term: this.history.termAt(this.applied) as number, index: this.applied };
    const writer = this.snapshots.create(position, this.history.metaAt(position.index));
    this.#saveSlice(writer, this.state.snapshot(), position);
  }

  #saveSlice(writer: SnapshotWriter, chunks: Iterator<Buffer>, position: Position): void {
    const { scope } = this;
    const failed = (error: unknown): void => {
      scope.log.error(
        { err: error },
        `Could not save a snapshot. Nothing is lost, but the log grows until one succeeds. ${messageOf(error)}`,
      );
      this.#postponedBytes += this.options.maxLogBytes;
      for (const wish of this.#wanted.splice(0)) wish.ended(error);
      scope.whenDone(
        writer.abort(),
        () => this.#unpause(),
        () => this.#unpause(),
      );
    };
    let slice: Slice;
    try {
      slice = takeSlice(chunks, scope.env.clock);
    } catch (error) {
      // The state is intact, and a later command may repair it. Stopping would stop every member for good.
      return failed(error);
    }
    const written = writer.write(slice.parts);
    if (!slice.isLast)
      return scope.whenDone(written, () => this.#saveSlice(writer, chunks, position), failed);
    scope.whenDone(
      written.then(() => writer.commit()),
      () => this.#saved(position),
      failed,
    );
  }

  /** Some log is kept, so that a follower that is only a little behind needs no snapshot. */
  #saved({ index }: Position): void {
    const { log } = this.history;
    let end = index;
    if (end > log.base.index) {
      const keptBytes = log.bytesAfter(index) + this.options.maxLogBytes / 4;
      for (let record; (record = log.recordAt(end)) && log.bytesAfter(record.index - 1) <= keptBytes;) {
        end = record.index - 1;
      }
    }
    if (end > log.base.index) log.compact(end);
    this.history.forgetBefore(index);
    this.#postponedBytes = 0;
    this.#unpause();
  }

  #unpause(): void {
    this.#paused = false;
    this.#resume();
  }

  #restore(): void {
    this.#paused = true;
    this.#restoreSlice(this.snapshots.read(), this.state.restore(this.snapshotIndex));
  }

  #restoreSlice(reader: SnapshotReader, restoring: ReturnType<ReplicatedState['restore']>): void {
    this.scope.whenDone(reader.nextChunks(), (chunks) => {
      for (const chunk of chunks) restoring.add(chunk);
      if (chunks.length > 0) return this.#restoreSlice(reader, restoring);
      this.scope.whenDone(reader.close(), () => {
        this.applied = reader.info.position.index;
        this.committed = Math.max(this.committed, this.applied);
        this.#finishRestore(restoring.finish(), decodeMeta(reader.info).voters);
      });
    });
  }

  #finishRestore(steps: Iterator<unknown>, voters: Voters): void {
    const { clock } = this.scope.env;
    for (const until = clock.now() + FINISH_SLICE_MS; !steps.next().done;) {
      if (clock.now() >= until) return clock.atTurnEnd(() => this.#finishRestore(steps, voters));
    }
    this.#configure(voters);
    this.state.reached(this.applied);
    this.#unpause();
  }
}
