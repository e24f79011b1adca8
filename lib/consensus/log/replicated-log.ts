import { endOf } from '../../core/services/consensus.js';
import { NO_POSITION } from '../../storage/position.js';
import type { Log, LogRecord, Position, SnapshotInfo, Snapshots } from '../../storage/types.js';
import {
  decodeMeta,
  decodeConfiguration,
  encodeMeta,
  RecordKind,
  termStartsCodec,
  type TermStart,
} from './records.js';
import type { Configuration } from '../voters/configuration.js';

/** A snapshot remembers the starts of this many terms, by which a returning member checks the leader's log. */
const REMEMBERED_TERMS = 64;

/** The item that holds at this index, of some that are in the order of the log. */
const inForceAt = <T extends { readonly index: number }>(items: readonly T[], index: number): T | undefined =>
  items.findLast((item) => item.index <= index);

/** Keeps the last item at or before this index, and all later ones. */
const since = <T extends { readonly index: number }>(items: readonly T[], index: number): T[] =>
  items.slice(
    Math.max(
      0,
      items.findLastIndex((item) => item.index <= index),
    ),
  );

/** The log, together with what its records imply: who votes, where terms begin, and how late it is. */
export class ReplicatedLog {
  /** Append and truncate only through this class, so that what it derives stays right. */
  readonly store: Log;
  readonly snapshots: Snapshots;
  /** Oldest first. A configuration takes effect when it is appended, and is undone when it is truncated. */
  #changes: { readonly index: number; readonly configuration: Configuration }[] = [];
  #termStarts: TermStart[] = [];
  #latestTime = 0;

  constructor(log: Log, snapshots: Snapshots) {
    this.snapshots = snapshots;
    this.store = log;
    if (snapshots.latest) this.#adopt(snapshots.latest);
    let record = log.recordAt((snapshots.latest?.position.index ?? 0) + 1);
    for (; record; record = log.recordAt(endOf(record) + 1)) this.#note(record);
  }

  get last(): Position {
    return this.store.last;
  }

  /** The position just before the first record that is kept. */
  get base(): Position {
    return this.store.base;
  }

  get durableIndex(): number {
    return this.store.durableIndex;
  }

  /** Undefined while the log is empty. */
  get configuration(): Configuration | undefined {
    return this.#changes.at(-1)?.configuration;
  }

  /** Where the current configuration was appended. */
  get configurationIndex(): number {
    return this.#changes.at(-1)?.index ?? 0;
  }

  /** Oldest first: those of the log, and some from before the latest snapshot. */
  get termStarts(): readonly TermStart[] {
    return this.#termStarts;
  }

  /** No record of the log has a later time. */
  get latestTime(): number {
    return this.#latestTime;
  }

  recordAt(index: number): LogRecord | undefined {
    return this.store.recordAt(index);
  }

  bytesAfter(index: number): number {
    return this.store.bytesAfter(index);
  }

  /** The payload of a leader's `termStarts` message. */
  encodeTermStarts(): Buffer {
    return termStartsCodec.encode({ termStarts: this.#termStarts });
  }

  /** Whether the log, or the snapshot before it, holds this position. What a snapshot covers is committed. */
  contains({ term, index }: Position): boolean {
    return index < this.store.base.index || this.termAt(index) === term;
  }

  configurationAt(index: number): Configuration | undefined {
    return inForceAt(this.#changes, index)?.configuration;
  }

  /** The configuration before the current one, while the change is not yet committed. */
  outgoingConfiguration(committed: number): Configuration | undefined {
    return committed < this.configurationIndex
      ? this.configurationAt(this.configurationIndex - 1)
      : undefined;
  }

  termAt(index: number): number | undefined {
    return index === this.store.base.index ? this.store.base.term : this.store.recordAt(index)?.term;
  }

  /** For an index from the latest snapshot's on. */
  positionAt(index: number): Position {
    const start = inForceAt(this.#termStarts, index);
    return start ? { term: start.term, index } : NO_POSITION;
  }

  /** Whether a log with these term starts is known to differ from ours by this index. */
  differsAt(index: number, theirs: readonly TermStart[]): boolean {
    const own = inForceAt(this.#termStarts, index);
    if (!own) return false;
    const other = inForceAt(theirs, index);
    // The other log cannot show a conflict in a term that is older than all that it remembers.
    if (!other) return (theirs[0]?.term ?? 0) <= own.term;
    const isOtherLeader = own.time !== other.time && own.time !== 0 && other.time !== 0;
    return own.term !== other.term || own.index !== other.index || isOtherLeader;
  }

  /** The last end of a record that is not past `limit` in index or in term, or else the log's base. */
  lastUpTo(limit: Position): Position {
    let record = this.store.recordAt(Math.min(limit.index, this.store.last.index));
    while (record && (endOf(record) > limit.index || record.term > limit.term)) {
      record = this.store.recordAt(record.index - 1);
    }
    return record ? { term: record.term, index: endOf(record) } : this.store.base;
  }

  /** An elastic group changes its voters without end, and a snapshot at this index has made older changes moot. */
  forgetBefore(index: number): void {
    this.#changes = since(this.#changes, index);
    const later = this.#termStarts.filter((start) => start.index > index);
    this.#termStarts = [...this.#rememberedAt(index), ...later];
  }

  append(record: LogRecord): void {
    this.store.append(record);
    this.#note(record);
  }

  truncateAfter(index: number): void {
    this.store.truncateAfter(index);
    this.#changes = this.#changes.filter((change) => change.index <= index);
    this.#termStarts = this.#termStarts.filter((start) => start.index <= index);
  }

  /** A snapshot from another member is now on disk. A log that disagrees with it is dropped entirely. */
  install(snapshot: SnapshotInfo): void {
    if (this.contains(snapshot.position)) return;
    this.store.reset(snapshot.position);
    this.#adopt(snapshot);
  }

  /** For a snapshot taken at this index, which must be in the log. */
  metaAt(index: number): Buffer {
    const configuration = this.configurationAt(index) as Configuration;
    const { time } = this.store.recordAt(index) as LogRecord;
    return encodeMeta({ voters: configuration, time, termStarts: this.#rememberedAt(index) });
  }

  #rememberedAt(index: number): TermStart[] {
    return this.#termStarts.filter((start) => start.index <= index).slice(-REMEMBERED_TERMS);
  }

  #adopt(snapshot: SnapshotInfo): void {
    const { voters: configuration, time, termStarts } = decodeMeta(snapshot);
    this.#termStarts = [...termStarts];
    this.#changes = [{ index: snapshot.position.index, configuration }];
    this.#latestTime = Math.max(this.#latestTime, time);
  }

  #note(record: LogRecord): void {
    this.#latestTime = Math.max(this.#latestTime, record.time);
    if (record.term !== this.#termStarts.at(-1)?.term)
      this.#termStarts.push({ term: record.term, index: record.index, time: record.time });
    if (record.kind === RecordKind.voters)
      this.#changes.push({ index: record.index, configuration: decodeConfiguration(record) });
  }
}
