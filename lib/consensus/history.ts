import { endOf } from '../core/consensus.js';
import { QuorateError } from '../core/errors.js';
import type { ValueOf } from '../core/schema.js';
import type { Log, LogRecord, Position, SnapshotInfo, Storage } from '../storage/types.js';
import { recordCodec, type Codec } from '../wire/codec.js';
import { votersSchema, type Voters } from './voters.js';

export const RecordKind = { commands: 0, noOp: 1, voters: 2 } as const;

export const votersCodec = recordCodec(votersSchema);

/** What a snapshot must carry of the log that it replaces. `termStart`: the first index of its last term. */
const metaSchema = { voters: votersSchema, time: 'long', termStart: 'long' } as const;

export const metaCodec = recordCodec(metaSchema);

export function decodeStored<T>(codec: Codec<T>, bytes: Buffer, what: string): T {
  const value = codec.decode(bytes);
  if (value !== undefined) return value;
  throw new QuorateError('DATA_DAMAGED', `${what} cannot be read. Was it written by a newer release?`);
}

export const decodeMeta = ({ meta }: SnapshotInfo): ValueOf<typeof metaSchema> =>
  decodeStored(metaCodec, meta, 'The description of the snapshot');

export const decodeVoters = ({ index, data }: LogRecord): Voters =>
  decodeStored(votersCodec, data, `The list of voters at index ${index}`);

/** Keeps the last item at or before this index, and all later ones. */
const since = <T extends { readonly index: number }>(items: readonly T[], index: number): T[] =>
  items.slice(
    Math.max(
      0,
      items.findLastIndex((item) => item.index <= index),
    ),
  );

/** The log, together with what its records imply: who votes, where terms begin, and how late it is. */
export class History {
  readonly log: Log;
  /** Oldest first. Voters take effect when they are appended, and go back when they are truncated. */
  #changes: { readonly index: number; readonly voters: Voters }[] = [];
  #termStarts: Position[] = [];
  #latestTime = 0;

  constructor({ log, snapshots }: Storage) {
    this.log = log;
    if (snapshots.latest) this.#adopt(snapshots.latest);
    let record = log.recordAt((snapshots.latest?.position.index ?? 0) + 1);
    for (; record; record = log.recordAt(endOf(record) + 1)) this.#note(record);
  }

  /** Undefined while the log is empty. */
  get voters(): Voters | undefined {
    return this.#changes.at(-1)?.voters;
  }

  /** Where the current voters were appended. */
  get votersIndex(): number {
    return this.#changes.at(-1)?.index ?? 0;
  }

  /** The first position of each term, from that of the latest snapshot on. */
  get termStarts(): readonly Position[] {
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

  termAt(index: number): number | undefined {
    return index === this.log.base.index ? this.log.base.term : this.log.recordAt(index)?.term;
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
    this.#termStarts = since(this.#termStarts, index);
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
    const { voters } = this.#changes.findLast((change) => change.index <= index) as { voters: Voters };
    const [{ index: termStart }] = since(this.#termStarts, index) as [Position];
    return metaCodec.encode({ voters, time: (this.log.recordAt(index) as LogRecord).time, termStart });
  }

  #adopt(snapshot: SnapshotInfo): void {
    const { voters, time, termStart } = decodeMeta(snapshot);
    this.#termStarts = [{ term: snapshot.position.term, index: termStart }];
    this.#changes = [{ index: snapshot.position.index, voters }];
    this.#latestTime = Math.max(this.#latestTime, time);
  }

  #note(record: LogRecord): void {
    this.#latestTime = Math.max(this.#latestTime, record.time);
    if (record.term !== this.#termStarts.at(-1)?.term)
      this.#termStarts.push({ term: record.term, index: record.index });
    if (record.kind === RecordKind.voters)
      this.#changes.push({ index: record.index, voters: decodeVoters(record) });
  }
}
