import type { EntryBatch } from '../core/services/consensus.js';

/** A batch of entries in the log. `kind` (0 to 255) is the protocol's own: storage does not look at it. */
export interface LogRecord extends EntryBatch {
  readonly kind: number;
}

/** All of a record but its data. */
export type RecordHeader = Omit<LogRecord, 'data'>;

/** The end of a record: its term, and the index of its last entry. The empty log ends at (0, 0). */
export interface Position {
  readonly term: number;
  readonly index: number;
}

/**
 * The log since the last compaction, in memory and on disk. Changes show in memory at once, and reach
 * the disk in the order in which they were made.
 */
export interface Log {
  /** The position just before the first record. */
  readonly base: Position;
  /** The end of the last record, or `base` if there is none. */
  readonly last: Position;
  /** Everything up to here, as the log is now, survives a power cut. It falls when the log is cut back. */
  readonly durableIndex: number;
  /**
   * The log may lack records that were reported durable, because after a crash a torn write looks like a completed one
   * that has been damaged. It stays set, across restarts, until the protocol clears it.
   */
  mayBeShort: boolean;
  /**
   * Returns a position known to be committed, which is stored with each write. At first it returns the latest stored
   * one. The protocol replaces it with a function of its own.
   */
  committed: () => Position;
  /** Stores that position soon, even if nothing else is written. */
  storeCommitted(): void;
  /** The record that holds this index, if it lies after `base` and not after `last`. An old one's data is copied. */
  recordAt(index: number): LogRecord | undefined;
  /** As `recordAt`, and it copies nothing. */
  headerAt(index: number): RecordHeader | undefined;
  /** The memory taken by the records after this index, with a fixed overhead for each. */
  bytesAfter(index: number): number;
  /** The record must start at `last.index + 1`. Those of one turn share one write and one sync. */
  append(record: LogRecord): void;
  /** Removes the records after this index, which must end a record or be `base.index`. */
  truncateAfter(index: number): void;
  /** Forgets the records up to this index, which ends a record and is covered by a saved snapshot. */
  compact(index: number): void;
  /** Drops every record and continues after this position, which is that of a saved snapshot. */
  reset(base: Position): void;
  /** Called whenever `durableIndex` has risen. */
  onDurable: () => void;
  /** Called with the time that a write of records took, including its sync. */
  onSynced: (durationMs: number) => void;
}

/** One small record that is replaced whole or not at all. */
export interface AtomicRecord {
  /** The latest value written, durable or not. After opening, what was on disk. */
  read(): Buffer | undefined;
  /** `durable` is called, in the order of the writes, once this value or a later one is on disk. */
  write(value: Buffer, durable: () => void): void;
}

export interface SnapshotInfo {
  readonly position: Position;
  /** The protocol's own state at that position, such as its voters. */
  readonly meta: Buffer;
  /** The size of the file. */
  readonly bytes: number;
}

export interface SnapshotWriter {
  /** Call again only after the previous call has resolved. */
  write(parts: readonly Buffer[]): Promise<void>;
  /** Makes the snapshot durable and, unless a later one is there, the latest. Older ones are removed. */
  commit(): Promise<SnapshotInfo>;
  /** Removes what was written. Safe to call while a write is under way. */
  abort(): Promise<void>;
}

/** Keeps working on its snapshot after a newer one has replaced it. */
export interface SnapshotReader {
  readonly info: SnapshotInfo;
  /** The next few chunks, checked and in order, about a megabyte at a time. None at the end. */
  nextChunks(): Promise<Buffer[]>;
  close(): Promise<void>;
}

export interface Snapshots {
  readonly latest: SnapshotInfo | undefined;
  /** A writer whose parts are the chunks that a reader gives back. Several may be open at once. */
  create(position: Position, meta: Buffer): SnapshotWriter;
  /** Reads what is `latest` at the time of the call, which must exist. */
  read(): SnapshotReader;
}

/** A member's data directory. The log always continues the latest snapshot, with no gap. */
export interface Storage {
  /** Random, and made with the directory: a wiped disk gets a new one. */
  readonly diskId: string;
  /** What the protocol must remember before it answers a peer: RAFT's term and vote, or ZAB's two epochs. */
  readonly hardState: AtomicRecord;
  /** A position that was known to be committed. It may be old or missing. */
  readonly commitMark: AtomicRecord;
  /** Why this member must not serve again. There is none until it is written. */
  readonly stopMark: AtomicRecord;
  readonly log: Log;
  readonly snapshots: Snapshots;
  /** Finishes the writes under way, ends open snapshot readers and writers, and releases the lock. */
  close(): Promise<void>;
  /** Closes, and if this opening set the directory up, undoes that, so that it belongs to nobody. */
  abandon(): Promise<void>;
}

export interface StorageOptions {
  readonly directory: string;
  /** Whose data this is. A directory that was made for another owner is refused. */
  readonly owner: { readonly protocol: string; readonly cluster: string; readonly member: string };
  readonly segmentBytes: number;
  /** The directory will never be opened again, as on a disk in memory. The log is then not written to it. */
  readonly isTransient?: boolean;
  /** Reads the whole snapshot, so that damage to it is found before anything relies on it. */
  readonly checksSnapshot?: boolean;
  /** A write to the log or a record file failed, or a callback threw. Nothing is reported durable after it. */
  readonly failed: (error: unknown) => void;
}
