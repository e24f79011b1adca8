import type { DiskFile } from '../../core/disk.js';
import type { Random } from '../../core/env.js';
import { numberedFiles, writeFully, type Directory } from '../directory.js';
import { NO_POSITION } from '../position.js';
import { replaceManifest } from './manifest.js';
import { encodeFrames, encodeSeal, frameBytes, lastIndexOf, MARK_BYTES } from './segment-format.js';
import type { LogRecord, Position } from '../types.js';

export const segmentFiles = numberedFiles('log');

export interface Segment {
  readonly number: number;
  /** Seeds the checksums, so that a frame from another file, or inside a command, is not taken for ours. */
  readonly salt: number;
  /** The bytes that hold records. All of them are synced. */
  length: number;
  lastIndex: number;
}

export interface Layout {
  base: Position;
  nextNumber: number;
  segments: Segment[];
  mayBeShort: boolean;
  /** The latest position known to be committed. It is stored with the next write of any kind. */
  committed: Position;
}

interface OpenSegment {
  readonly segment: Segment;
  readonly file: DiskFile;
  fileSize: number;
}

/**
 * A sync that need not record a new file size is faster, so a small write that grows the file brings
 * zeros for the next ones to land on. For large writes, writing every byte twice would cost more.
 */
const ZEROS = Buffer.alloc(64 * 1024);
const SMALL_WRITE_BYTES = 8 * 1024;

/**
 * Files of compacted segments are written over, which takes half the time of growing a new file. Their old frames fail
 * the checksum of the new salt. This many cover what the log grows by between two snapshots of a small state.
 */
const MAX_SPARE_FILES = 3;

/** Where a `LogWriter` puts the log's changes. */
export type LogFiles = Omit<Segments, 'finishLastSegment'>;

const nothing = (): Promise<void> => Promise.resolve();

/** For a log that is never opened again, and so needs no copy besides that in memory. */
export const noLogFiles = (): LogFiles => ({
  mayBeShort: false,
  committed: NO_POSITION,
  removed: nothing(),
  setMayBeShort: nothing,
  append: nothing,
  seal: nothing,
  truncate: nothing,
  compact: nothing,
  reset: nothing,
  close: nothing,
  release: nothing,
});

/**
 * The log's files. One call at a time, and each is durable once it resolves. Only the last segment is
 * ever open, and one that has been closed is never appended to again.
 */
export class Segments {
  readonly #directory: Directory;
  readonly #random: Random;
  readonly #segmentBytes: number;
  readonly #layout: Layout;
  #open: OpenSegment | undefined;
  /** The manifest no longer names these, so after a crash they go at the next start. */
  readonly #spares: Segment[] = [];
  /** Resolves once the files of compacted segments are gone. It never rejects. */
  removed: Promise<void> = Promise.resolve();

  constructor(directory: Directory, random: Random, segmentBytes: number, layout: Layout) {
    this.#directory = directory;
    this.#random = random;
    this.#segmentBytes = segmentBytes;
    this.#layout = layout;
  }

  get mayBeShort(): boolean {
    return this.#layout.mayBeShort;
  }

  get committed(): Position {
    return this.#layout.committed;
  }

  set committed(position: Position) {
    this.#layout.committed = position;
  }

  async setMayBeShort(mayBeShort: boolean): Promise<void> {
    this.#layout.mayBeShort = mayBeShort;
    await this.#commit([]);
  }

  /** One write and one sync for each segment that the records go to. */
  async append(records: readonly LogRecord[]): Promise<void> {
    for (let next = 0; next < records.length;) {
      const open =
        this.#open && this.#open.segment.length < this.#segmentBytes
          ? this.#open
          : await this.#startSegment();
      const first = next;
      let length = open.segment.length;
      while (next < records.length && length < this.#segmentBytes) {
        length += frameBytes(records[next++] as LogRecord);
      }
      await this.#write(open, records.slice(first, next), length);
    }
  }

  /**
   * Writes a seal. It records that the last write was synced, so that damage to it is not taken for a torn write, and
   * how far the log is committed.
   */
  async seal(): Promise<void> {
    if (!this.#open) return;
    const { file, segment } = this.#open;
    await writeFully(file, segment.length + MARK_BYTES, [
      encodeSeal(segment.length, segment.salt, this.committed),
    ]);
    await file.sync();
  }

  /** Removes the records after `index`, whose frames take `bytes`. */
  async truncate(index: number, bytes: number): Promise<void> {
    await this.release();
    const { segments } = this.#layout;
    const dropped: Segment[] = [];
    for (let last = segments.at(-1); last && bytes > 0; last = segments.at(-1)) {
      const cut = Math.min(bytes, last.length);
      bytes -= cut;
      last.length -= cut;
      last.lastIndex = index;
      if (last.length === 0) dropped.push(...segments.splice(-1));
    }
    await this.#commit(dropped);
    await this.#trim(segments.at(-1));
  }

  /** Removing a long log takes long, so appends do not wait for it. */
  async compact(base: Position, failed: (error: unknown) => void): Promise<void> {
    const { segments } = this.#layout;
    this.#layout.base = base;
    const covered = segments.filter((it) => it.lastIndex <= base.index && it !== this.#open?.segment);
    segments.splice(0, covered.length);
    await this.#commit([]);
    this.#spares.push(...covered.splice(0, MAX_SPARE_FILES - this.#spares.length));
    this.removed = this.removed.then(() => this.#remove(covered)).catch(failed);
  }

  async reset(base: Position): Promise<void> {
    await this.release();
    this.#layout.base = base;
    await this.#commit(this.#layout.segments.splice(0));
  }

  /** Records the exact length of the open segment, after which any damage to it is noticed. */
  async close(): Promise<void> {
    if (this.#open) {
      await this.release();
      await this.finishLastSegment();
    }
    await this.#remove(this.#spares.splice(0));
  }

  /** The part of closing that is also left to do after a crash. */
  async finishLastSegment(): Promise<void> {
    const { segments } = this.#layout;
    await this.#commit(segments.at(-1)?.length === 0 ? segments.splice(-1) : []);
    await this.#trim(segments.at(-1));
  }

  /** Lets go of the open file and writes nothing. */
  async release(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    await open?.file.close();
  }

  async #write(open: OpenSegment, records: readonly LogRecord[], end: number): Promise<void> {
    const { file, segment } = open;
    const frames = encodeFrames(records, segment.length, segment.salt, this.committed);
    const markEnd = end + MARK_BYTES;
    const fillsAhead = markEnd > open.fileSize && end - segment.length <= SMALL_WRITE_BYTES;
    const zeros = ZEROS.subarray(0, fillsAhead ? Math.max(0, this.#segmentBytes - markEnd) : 0);
    await writeFully(file, segment.length, [...frames, zeros]);
    await file.sync();
    open.fileSize = Math.max(open.fileSize, markEnd + zeros.length);
    segment.length = end;
    segment.lastIndex = lastIndexOf(records.at(-1) as LogRecord);
  }

  async #startSegment(): Promise<OpenSegment> {
    await this.release();
    const number = this.#layout.nextNumber++;
    const segment = { number, salt: this.#random.bytes(4).readUInt32LE(), length: 0, lastIndex: 0 };
    const name = segmentFiles.name(number);
    const spare = this.#spares.pop();
    if (spare) await this.#directory.rename(segmentFiles.name(spare.number), name);
    const open = {
      segment,
      file: await this.#directory.open(name, spare ? 'update' : 'create', { syncsEachWrite: true }),
      fileSize: 0,
    };
    this.#open = open;
    if (spare) open.fileSize = await open.file.size();
    // The manifest must never name a file that a crash could take away, or leave with no end mark.
    await writeFully(open.file, 0, encodeFrames([], 0, segment.salt, this.committed));
    await open.file.sync();
    if (!spare) await this.#directory.syncName(name);
    this.#layout.segments.push(segment);
    await this.#commit([]);
    return open;
  }

  /** Files go only once the manifest has stopped naming them. Any that a crash leaves go at the next start. */
  async #commit(dropped: readonly Segment[]): Promise<void> {
    await replaceManifest(this.#directory, { ...this.#layout, lastIsOpen: this.#open !== undefined });
    await this.#remove(dropped);
  }

  async #remove(dropped: readonly Segment[]): Promise<void> {
    for (const { number } of dropped) await this.#directory.discard(segmentFiles.name(number));
  }

  /** Needs no sync: what lies beyond the length in the manifest is never read. */
  async #trim(segment: Segment | undefined): Promise<void> {
    if (!segment) return;
    const name = segmentFiles.name(segment.number);
    await this.#directory.withFile(name, 'update', (file) => file.truncate(segment.length));
  }
}
