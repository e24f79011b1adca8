import { endOf } from '../../core/services/consensus.js';
import { NO_POSITION } from '../../storage/position.js';
import type { Log, LogRecord, Position, RecordHeader, SnapshotInfo, Snapshots } from '../../storage/types.js';
import {
  decodeMeta,
  decodeConfiguration,
  encodeMeta,
  RecordKind,
  termStartsCodec,
  type TermStart,
} from './records.js';
import type { Configuration } from '../voters/configuration.js';

/** How many term starts a snapshot keeps. A returning member compares term starts to check the leader's log. */
const REMEMBERED_TERMS = 64;

/** The last item at or before `index`. The items must be in log order. */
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

/** The log, and what is derived from its records: the configurations, the term starts and the latest time. */
export class ReplicatedLog {
  /** Append and truncate only through this class, so that what it derives stays right. */
  readonly store: Log;
  readonly snapshots: Snapshots;
  /** Oldest first. A configuration takes effect when appended (Ongaro's dissertation, section 4.1), until truncated. */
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

  /** Oldest first. Includes some terms from before the latest snapshot. */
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
    return index === this.store.base.index ? this.store.base.term : this.store.headerAt(index)?.term;
  }

  /** `index` must not be before the latest snapshot. */
  positionAt(index: number): Position {
    const start = inForceAt(this.#termStarts, index);
    return start ? { term: start.term, index } : NO_POSITION;
  }

  /** Whether a log with the term starts `theirs` is known to differ from ours at or before `index`. */
  differsAt(index: number, theirs: readonly TermStart[]): boolean {
    const own = inForceAt(this.#termStarts, index);
    if (!own) return false;
    const other = inForceAt(theirs, index);
    // The other log has no term start this early. That is a conflict, unless it has merely
    // forgotten terms as old as ours.
    if (!other) return (theirs[0]?.term ?? 0) <= own.term;
    const isOtherLeader = own.time !== other.time && own.time !== 0 && other.time !== 0;
    return own.term !== other.term || own.index !== other.index || isOtherLeader;
  }

  /** The end of the last record that exceeds `limit` in neither index nor term. The log's base if there is none. */
  lastUpTo(limit: Position): Position {
    let record = this.store.headerAt(Math.min(limit.index, this.store.last.index));
    while (record && (endOf(record) > limit.index || record.term > limit.term)) {
      record = this.store.headerAt(record.index - 1);
    }
    return record ? { term: record.term, index: endOf(record) } : this.store.base;
  }

  /**
   * Drops the configurations and term starts that a snapshot at `index` makes obsolete, so that
   * neither list grows for ever.
   */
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

  /**
   * Call once another member's snapshot is on disk. A log that lacks the snapshot's last entry is
   * discarded (Raft paper, section 7).
   */
  install(snapshot: SnapshotInfo): void {
    if (this.contains(snapshot.position)) return;
    this.store.reset(snapshot.position);
    this.#adopt(snapshot);
  }

  /** The metadata for a snapshot taken at `index`, which must be in the log. */
  metaAt(index: number): Buffer {
    const configuration = this.configurationAt(index) as Configuration;
    const { time } = this.store.headerAt(index) as RecordHeader;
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
