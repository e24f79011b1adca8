import { unpooled } from '../../util/compact-bytes.js';
import type { Clock } from '../../util/clock.js';
import { invariant } from '../../core/errors.js';
import type { FailureLatch } from '../failure-latch.js';
import { ByteQueue } from './byte-queue.js';
import type { LogContents } from './log-recovery.js';
import { LogWriter } from './log-writer.js';
import { endOf, FRAME_HEADER_BYTES, lastIndexOf, SEGMENT_BYTES_MAX } from './segment-format.js';
import type { LogFiles } from './segments.js';
import type { Log, LogRecord, Position, RecordHeader } from '../types.js';

/** Roughly what the objects around a record's data take. */
const RECORD_OVERHEAD_BYTES = 200;

/** A record whose data has moved into the log's `ByteQueue`. */
interface PackedRecord extends RecordHeader {
  readonly offset: number;
  readonly length: number;
}

type KeptRecord = LogRecord | PackedRecord;

const lengthOf = (record: KeptRecord): number => ('data' in record ? record.data.length : record.length);

/**
 * The log's records in memory. A `LogWriter` writes each change behind it. Invariant: base.index <= durableIndex <=
 * last.index.
 */
export class DurableLog implements Log {
  onDurable: () => void = () => {};
  onSynced: (durationMs: number) => void = () => {};
  committed: () => Position;

  readonly #writer: LogWriter;
  #records: KeptRecord[] = [];
  readonly #packed: ByteQueue;
  /** Where in `#records` packing goes on. The records read at the start share their file's buffer, and stay there. */
  #nextToPack: number;
  /** A running total of memory: `#bytesBefore[n]` is its value before record n, and one more entry ends it. */
  #bytesBefore = [0];
  #base: Position;
  #last: Position;
  #durableIndex: number;
  #mayBeShort: boolean;
  /** `durableIndex` has risen, and `onDurable` has yet to hear of it. */
  #risen = false;
  /** Where in `#records` the latest look-up ended. It is only a hint. */
  #cursor = 0;

  constructor({ base, records }: LogContents, segments: LogFiles, clock: Clock, failure: FailureLatch) {
    this.#writer = new LogWriter(
      segments,
      clock,
      failure,
      (index) => {
        this.#packUpTo(segments.committed.index);
        this.#progressed(index);
      },
      () => this.committed(),
      (durationMs) => this.onSynced(durationMs),
    );
    this.committed = () => segments.committed;
    this.#mayBeShort = segments.mayBeShort;
    this.#base = this.#last = base;
    for (const record of records) this.#add(record);
    this.#durableIndex = this.#last.index;
    this.#packed = new ByteQueue(clock);
    this.#nextToPack = records.length;
  }

  get base(): Position {
    return this.#base;
  }

  get last(): Position {
    return this.#last;
  }

  get durableIndex(): number {
    return this.#durableIndex;
  }

  get mayBeShort(): boolean {
    return this.#mayBeShort;
  }

  set mayBeShort(mayBeShort: boolean) {
    if (mayBeShort !== this.#mayBeShort) this.#writer.submit({ type: 'mayBeShort', mayBeShort });
    this.#mayBeShort = mayBeShort;
  }

  storeCommitted(): void {
    this.#writer.storeCommitted();
  }

  recordAt(index: number): LogRecord | undefined {
    const record = this.headerAt(index);
    if (!record || 'data' in record) return record;
    const { count, term, time, kind, offset, length } = record;
    return { index: record.index, count, term, time, kind, data: this.#packed.read(offset, length) };
  }

  headerAt(index: number): KeptRecord | undefined {
    return index > this.#base.index && index <= this.#last.index
      ? this.#records[this.#slotOf(index)]
      : undefined;
  }

  bytesAfter(index: number): number {
    if (index >= this.#last.index) return 0;
    const slot = index <= this.#base.index ? 0 : this.#slotOf(index + 1);
    return (this.#bytesBefore.at(-1) as number) - (this.#bytesBefore[slot] as number);
  }

  append(record: LogRecord): void {
    invariant(record.index === this.#last.index + 1, 'a record must start just after the end of the log');
    invariant(record.count > 0 && record.count === record.count >>> 0, 'a record must count its commands');
    invariant(record.kind === (record.kind & 0xff), "a record's kind must fit in a byte");
    invariant(record.data.length <= SEGMENT_BYTES_MAX, 'a record must fit in the largest segment');
    // It may wait long for its commit, and must not hold on to a whole buffer of Node's pool meanwhile.
    const { index, count, term, time, kind, data } = record;
    this.#add({ index, count, term, time, kind, data: unpooled(data) });
    this.#writer.append(record);
  }

  truncateAfter(index: number): void {
    if (index === this.#last.index) return;
    const kept = this.#recordsThrough(index);
    const removed = this.#records.splice(kept);
    this.#bytesBefore.length = kept + 1;
    this.#nextToPack = Math.min(this.#nextToPack, kept);
    const lastKept = this.#records.at(-1);
    this.#last = lastKept ? endOf(lastKept) : this.#base;
    this.#durableIndex = Math.min(this.#durableIndex, index);
    const bytes = removed.reduce((sum, record) => sum + FRAME_HEADER_BYTES + lengthOf(record), 0);
    this.#writer.submit({ type: 'truncate', index, bytes });
  }

  compact(index: number): void {
    if (index <= this.#base.index) return;
    const forgotten = this.#recordsThrough(index);
    this.#base = endOf(this.#records[forgotten - 1] as KeptRecord);
    this.#records = this.#records.slice(forgotten);
    this.#bytesBefore = this.#bytesBefore.slice(forgotten);
    this.#nextToPack = Math.max(0, this.#nextToPack - forgotten);
    this.#packed.forgetBefore(this.#records.find((record) => 'offset' in record)?.offset ?? this.#packed.end);
    // The snapshot holds these commands, whether or not their records have been written.
    this.#raiseDurableIndex(index);
    this.#writer.submit({ type: 'compact', base: this.#base });
  }

  reset({ term, index }: Position): void {
    this.#base = this.#last = { term, index };
    this.#records = [];
    this.#bytesBefore = [0];
    this.#nextToPack = 0;
    this.#packed.forgetBefore(this.#packed.end);
    this.#risen ||= index > this.#durableIndex;
    this.#durableIndex = index;
    this.#writer.submit({ type: 'reset', base: this.#base });
  }

  close(): Promise<void> {
    this.#packed.release();
    return this.#writer.close();
  }

  #add(record: LogRecord): void {
    const total = this.#bytesBefore[this.#records.length] as number;
    this.#records.push(record);
    this.#bytesBefore.push(total + record.data.length + RECORD_OVERHEAD_BYTES);
    this.#last = endOf(record);
  }

  /**
   * Packs the records that were committed before the latest write began. By now they have usually been applied and
   * sent, so few are read again, and their own buffers die young.
   */
  #packUpTo(committed: number): void {
    const packed = this.#packed;
    for (let record; (record = this.#records[this.#nextToPack]) && lastIndexOf(record) <= committed;) {
      const { index, count, term, time, kind, data } = record as LogRecord;
      this.#records[this.#nextToPack++] = {
        index,
        count,
        term,
        time,
        kind,
        offset: packed.end,
        length: data.length,
      };
      packed.add(data);
    }
  }

  #raiseDurableIndex(index: number): void {
    if (index <= this.#durableIndex) return;
    this.#durableIndex = index;
    this.#risen = true;
  }

  /** The only caller of `onDurable`, which therefore never runs inside one of the protocol's own calls. */
  #progressed(durableIndex: number): void {
    this.#raiseDurableIndex(durableIndex);
    if (!this.#risen) return;
    this.#risen = false;
    this.onDurable();
  }

  /** The number of records up to this index. */
  #recordsThrough(index: number): number {
    if (index === this.#base.index) return 0;
    const record = this.headerAt(index);
    invariant(record && lastIndexOf(record) === index, `index ${index} does not end a record of the log`);
    return this.#slotOf(index) + 1;
  }

  /** The index must be in the log. */
  #slotOf(index: number): number {
    if (!this.#holds(this.#cursor, index) && !this.#holds(++this.#cursor, index)) {
      this.#cursor = this.#searchFromTail(index);
    }
    return this.#cursor;
  }

  #holds(slot: number, index: number): boolean {
    const record = this.#records[slot];
    return record !== undefined && record.index <= index && index <= lastIndexOf(record);
  }

  /** An exponential search from the tail, so that recent indexes are found fast however long the log is. */
  #searchFromTail(index: number): number {
    const startsAfter = (slot: number): boolean => (this.#records[slot] as KeptRecord).index > index;
    let high = this.#records.length;
    let low = high - 1;
    for (let step = 1; startsAfter(low); step *= 2) {
      high = low;
      low = Math.max(0, low - step);
    }
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if (startsAfter(middle)) high = middle;
      else low = middle;
    }
    return low;
  }
}
