import type { Directory } from '../directory.js';
import { Damage } from '../errors.js';
import type { Manifest } from './manifest.js';
import { isPosition, laterOf } from '../position.js';
import {
  frameBytes,
  isOneFrame,
  lastIndexOf,
  scanSegment,
  wasWrittenAt,
  type Hole,
} from './segment-format.js';
import { segmentFiles } from './segments.js';
import type { LogRecord, Position } from '../types.js';

/** Indexes whose records cannot be read. At the end of the log `last` is unknown, and so infinite. */
export interface Gap {
  readonly first: number;
  readonly last: number;
}

interface OpenGap {
  first: number;
  readonly last: number;
  /** The damaged bytes that no fetched record accounts for yet. They may begin with records before `first`. */
  holes: Hole[];
}

/** What can still be read of a log, on both sides of each damaged place, and what has been fetched to fill those. */
export class DamagedLog {
  /** The position before the first record that counts. */
  base: Position;
  /** A position that this log held, and knew to be committed. */
  committed: Position;
  mayBeShort: boolean;
  /** The records that were read from the disk, in order. */
  #intact: LogRecord[] = [];
  /** The intact and the fetched records, by their first index. */
  readonly #records = new Map<number, LogRecord>();
  #gaps: OpenGap[] = [];

  /** Undefined if intact records contradict each other, which no other member can mend. Changes nothing. */
  static async read(
    directory: Directory,
    manifest: Manifest,
    snapshot: Position,
  ): Promise<DamagedLog | undefined> {
    const log = new DamagedLog(manifest, snapshot);
    const pieces: (LogRecord | Hole)[] = [];
    for (const stated of manifest.segments) {
      const name = segmentFiles.name(stated.number);
      const isOpen = manifest.lastIsOpen && stated === manifest.segments.at(-1);
      const whole = await directory.readAll(name).catch((error: unknown) => {
        if (!(error instanceof Damage)) throw error;
      });
      const bytes = whole?.subarray(0, isOpen ? undefined : stated.length) ?? Buffer.alloc(0);
      const synced = !isOpen ? stated.length : whole ? scanSegment(bytes, stated.salt).synced : Infinity;
      const scan = scanSegment(bytes, stated.salt, synced);
      for (const [place, record] of [...scan.records, undefined].entries()) {
        const hole = scan.holes.get(place);
        if (hole) pieces.push(hole);
        if (record) pieces.push(record);
      }
      log.mayBeShort ||= isOpen && !scan.isWhole;
      log.committed = laterOf(log.committed, scan.committed);
    }
    if (!log.#arrange(pieces, manifest.base.index)) return undefined;
    log.cover(snapshot);
    return log;
  }

  private constructor({ base, committed, mayBeShort }: Manifest, snapshot: Position) {
    // What a lost snapshot held is a gap like any other.
    this.base = snapshot.index < base.index ? snapshot : base;
    this.committed = laterOf(committed, base);
    this.mayBeShort = mayBeShort;
  }

  /** The first gap, if any is left. */
  get gap(): Gap | undefined {
    return this.#gaps[0];
  }

  /** All known records, in no particular order. */
  records(): IterableIterator<LogRecord> {
    return this.#records.values();
  }

  /** The record that holds an index. It is fast only if the index begins a record. */
  recordAt(index: number): LogRecord | undefined {
    const starting = this.#records.get(index);
    if (starting) return starting;
    for (const record of this.records())
      if (record.index < index && index <= lastIndexOf(record)) return record;
    return undefined;
  }

  /** The 1st, 2nd, 4th, 8th... intact record after this index, so that a peer with gaps of its own still holds some. */
  samplesAfter(index: number): LogRecord[] {
    const first = this.#intact.findIndex((record) => record.index > index);
    const samples: LogRecord[] = [];
    for (let step = 1; first >= 0 && first + step <= this.#intact.length; step *= 2)
      samples.push(this.#intact[first + step - 1] as LogRecord);
    return samples;
  }

  /** The records from `base` up to the first gap. */
  unbroken(): LogRecord[] {
    const records: LogRecord[] = [];
    const end = this.gap?.first ?? Infinity;
    let record = this.#records.get(this.base.index + 1);
    for (; record && record.index < end; record = this.#records.get(lastIndexOf(record) + 1))
      records.push(record);
    return records;
  }

  /**
   * Takes a peer's record for the start of the first gap, if it is sure to be the one that was there. Either the peer's
   * log is known to be the same as this one up to `agreedIndex`, or the damaged bytes themselves show it.
   */
  fill(record: LogRecord, agreedIndex: number): boolean {
    const [gap] = this.#gaps;
    if (gap?.first !== record.index || lastIndexOf(record) > gap.last) return false;
    const [hole] = gap.holes;
    if (lastIndexOf(record) > agreedIndex && !(hole && wasWrittenAt(hole, record))) return false;
    this.#records.set(record.index, record);
    gap.first = lastIndexOf(record) + 1;
    if (hole) {
      const start = hole.start + frameBytes(record);
      gap.holes.splice(0, 1, ...(start < hole.end ? [{ ...hole, start }] : []));
    }
    if (gap.first > gap.last || (gap.last === Infinity && gap.holes.length === 0)) this.#gaps.shift();
    return true;
  }

  /** An intact snapshot is on disk, so nothing up to its position need be fetched. */
  cover(snapshot: Position): void {
    if (!this.gap || this.gap.first > snapshot.index) return;
    this.base = snapshot;
    if (this.#disagreesWith(snapshot)) {
      this.#records.clear();
      this.#intact = [];
      this.#gaps = [];
    }
    this.#gaps = this.#gaps.filter((gap) => {
      const [hole, ...others] = gap.holes;
      if (gap.first > snapshot.index) return true;
      // A gap at the end is closed only if it was a single frame, because a snapshot never ends inside a record.
      if (gap.last === Infinity) return !(hole && others.length === 0 && isOneFrame(hole));
      gap.first = snapshot.index + 1;
      gap.holes = [];
      return gap.first <= gap.last;
    });
  }

  /**
   * If the log conflicts with the snapshot, all that follows is uncommitted, as when a leader's snapshot replaces a
   * log.
   */
  #disagreesWith({ term, index }: Position): boolean {
    const own = this.recordAt(index);
    if (own) return own.term !== term || lastIndexOf(own) !== index;
    return (this.#intact.find((record) => record.index > index)?.term ?? term) < term;
  }

  #arrange(pieces: readonly (LogRecord | Hole)[], storedBase: number): boolean {
    /** Unknown at first, because the first segment may begin anywhere up to the index after the base. */
    let next: number | undefined;
    let holes: Hole[] = [];
    const reach = (index: number): boolean => {
      if (next === undefined) {
        next = Math.min(index, storedBase + 1);
        if (next > this.base.index + 1)
          this.#gaps.push({ first: this.base.index + 1, last: next - 1, holes: [] });
      }
      if (index > next) this.#gaps.push({ first: next, last: index - 1, holes });
      return index === next || (index > next && holes.length > 0);
    };
    for (const piece of pieces) {
      if ('salt' in piece) {
        holes.push(piece);
        continue;
      }
      if (!isPosition(piece) || !reach(piece.index)) return false;
      this.#intact.push(piece);
      this.#records.set(piece.index, piece);
      next = lastIndexOf(piece) + 1;
      holes = [];
    }
    if (holes.length > 0) return reach(Infinity);
    if (next === undefined) return reach(storedBase + 1);
    return next > storedBase || this.base.index >= storedBase;
  }
}
