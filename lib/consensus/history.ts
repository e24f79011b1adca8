import { endOf } from '../core/services/consensus.js';
import { NO_POSITION } from '../storage/position.js';
import type { Log, LogRecord, Position, SnapshotInfo, Storage } from '../storage/types.js';
import { decodeMeta, decodeVoters, encodeMeta, RecordKind, type TermStart } from './records.js';
import type { Configuration } from './voters.js';

/** A snapshot remembers the starts of this many terms, by which a returning member checks the leader's history. */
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
  readonly log: Log;
  /** Oldest first. Voters take effect when they are appended, and go back when they are truncated. */
  #changes: { readonly index: number; readonly voters: Configuration }[] = [];
  #termStarts: TermStart[] = [];
  #latestTime = 0;

  constructor({ log, snapshots }: Storage) {
    this.log = log;
    if (snapshots.latest) this.#adopt(snapshots.latest);
    let record = log.recordAt((snapshots.latest?.position.index ?? 0) + 1);
    for (; record; record = log.recordAt(endOf(record) + 1)) this.#note(record);
  }

  /** Undefined while the log is empty. */
  get voters(): Configuration | undefined {
    return this.#changes.at(-1)?.voters;
  }

  /** Where the current voters were appended. */
  get votersIndex(): number {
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

  /** Whether the log, or the snapshot before it, holds this position. What a snapshot covers is committed. */
  contains({ term, index }: Position): boolean {
    return index < this.log.base.index || this.termAt(index) === term;
  }

  votersAt(index: number): Configuration | undefined {
    return inForceAt(this.#changes, index)?.voters;
  }

  /** The voters before the current ones, while the change is not yet committed. */
  outgoingVoters(committed: number): Configuration | undefined {
    return committed < this.votersIndex ? this.votersAt(this.votersIndex - 1) : undefined;
  }

  termAt(index: number): number | undefined {
    return index === this.log.base.index ? this.log.base.term : this.log.recordAt(index)?.term;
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
    // Of a term before all that it remembers, it can show nothing.
    if (!other) return (theirs[0]?.term ?? 0) <= own.term;
    const isOtherLeader = own.time !== other.time && own.time !== 0 && other.time !== 0;
    return own.term !== other.term || own.index !== other.index || isOtherLeader;
  }

  /** The last end of a record that is not past `limit` in index or in term, or else the log's base. */
  lastUpTo(limit: Position): Position {
    let record = this.log.recordAt(Math.min(limit.index, this.log.last.index));
    while (record && (endOf(record) > limit.index || record.term > limit.term)) {
      record = this.log.recordAt(record.index - 1);
    }
    return record ? { term: record.term, index: endOf(record) } : this.log.base;
  }

  /** An elastic group changes its voters without end, and a snapshot at this index has made older changes moot. */
  forgetBefore(index: number): void {
    this.#changes = since(this.#changes, index);
    const later = this.#termStarts.filter((start) => start.index > index);
    this.#termStarts = [...this.#rememberedAt(index), ...later];
  }

  append(record: LogRecord): void {
    this.log.append(record);
    this.#note(record);
  }

  truncateAfter(index: number): void {
    this.log.truncateAfter(index);
    this.#changes = this.#changes.filter((change) => change.index <= index);
    this.#termStarts = this.#termStarts.filter((start) => start.index <= index);
  }

  /** A snapshot from another member is now on disk. A log that disagrees with it goes whole. */
  install(snapshot: SnapshotInfo): void {
    if (this.contains(snapshot.position)) return;
    this.log.reset(snapshot.position);
    this.#adopt(snapshot);
  }

  /** For a snapshot taken at this index, which must be in the log. */
  metaAt(index: number): Buffer {
    const voters = this.votersAt(index) as Configuration;
    const { time } = this.log.recordAt(index) as LogRecord;
    return encodeMeta({ voters, time, termStarts: this.#rememberedAt(index) });
  }

  #rememberedAt(index: number): TermStart[] {
    return this.#termStarts.filter((start) => start.index <= index).slice(-REMEMBERED_TERMS);
  }

  #adopt(snapshot: SnapshotInfo): void {
    const { voters, time, termStarts } = decodeMeta(snapshot);
    this.#termStarts = [...termStarts];
    this.#changes = [{ index: snapshot.position.index, voters }];
    this.#latestTime = Math.max(this.#latestTime, time);
  }

  #note(record: LogRecord): void {
    this.#latestTime = Math.max(this.#latestTime, record.time);
    if (record.term !== this.#termStarts.at(-1)?.term)
      this.#termStarts.push({ term: record.term, index: record.index, time: record.time });
    if (record.kind === RecordKind.voters)
      this.#changes.push({ index: record.index, voters: decodeVoters(record) });
  }
}
