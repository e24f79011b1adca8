import { checksum } from '../../util/checksum.js';
import { isPosition, laterOf, NO_POSITION } from '../position.js';
import type { LogRecord, Position, RecordHeader } from '../types.js';

/** Where each field of a frame's header lies. The checksum covers all that follows it, data included. */
const CHECKSUM = 0;
/** The frame's own place in the file, by which frames are found again beyond damage. */
const OFFSET = 4;
/** How much of the file had been synced when the frame was written. */
const SYNCED = 8;
const DATA_LENGTH = 12;
const COUNT = 16;
const INDEX = 20;
const TERM = 28;
const TIME = 36;
const KIND = 44;
const HEADER_BYTES = 45;

/** Offsets are 32 bits wide and a segment is read in one piece. This bounds both a segment and a record. */
export const SEGMENT_BYTES_MAX = 2 ** 29;

/**
 * Frames without commands, which the next write replaces. Their term and index are a position known to be committed.
 * An end mark closes every write, and shows that no later one was completed. A seal follows it once the log is idle,
 * and shows as well that all before it was synced.
 */
const Mark = { seal: 0, end: 1 } as const;
const NO_DATA = Buffer.alloc(0);

export const FRAME_HEADER_BYTES = HEADER_BYTES;
export const MARK_BYTES = HEADER_BYTES;

const markOf = (kind: number, { term, index }: Position): LogRecord => ({
  index,
  count: 0,
  term,
  time: 0,
  kind,
  data: NO_DATA,
});

export const frameBytes = (record: LogRecord): number => HEADER_BYTES + record.data.length;

export const lastIndexOf = (record: RecordHeader): number => record.index + record.count - 1;

export const endOf = (record: RecordHeader): Position => ({ term: record.term, index: lastIndexOf(record) });

function encodeHeader(record: LogRecord, offset: number, synced: number, salt: number): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt32LE(offset, OFFSET);
  header.writeUInt32LE(synced, SYNCED);
  header.writeUInt32LE(record.data.length, DATA_LENGTH);
  header.writeUInt32LE(record.count, COUNT);
  header.writeDoubleLE(record.index, INDEX);
  header.writeDoubleLE(record.term, TERM);
  header.writeDoubleLE(record.time, TIME);
  header.writeUInt8(record.kind, KIND);
  header.writeUInt32LE(checksum(record.data, checksum(header.subarray(OFFSET), salt)), CHECKSUM);
  return header;
}

/**
 * The parts to write at `start`, up to which the file must have been synced: the records, whose data is not copied,
 * and an end mark.
 */
export function encodeFrames(
  records: readonly LogRecord[],
  start: number,
  salt: number,
  committed: Position,
): Buffer[] {
  const parts: Buffer[] = [];
  let offset = start;
  for (const record of records) {
    parts.push(encodeHeader(record, offset, start, salt), record.data);
    offset += frameBytes(record);
  }
  parts.push(encodeHeader(markOf(Mark.end, committed), offset, start, salt));
  return parts;
}

/** To be written after the end mark that lies at `end`. */
export const encodeSeal = (end: number, salt: number, committed: Position): Buffer =>
  encodeHeader(markOf(Mark.seal, committed), end + MARK_BYTES, end, salt);

function decodeFrame(
  bytes: Buffer,
  at: number,
  salt: number,
): { record: LogRecord; synced: number } | undefined {
  if (at + HEADER_BYTES > bytes.length || bytes.readUInt32LE(at + OFFSET) !== at) return undefined;
  const end = at + HEADER_BYTES + bytes.readUInt32LE(at + DATA_LENGTH);
  if (end > bytes.length) return undefined;
  if (checksum(bytes.subarray(at + OFFSET, end), salt) !== bytes.readUInt32LE(at + CHECKSUM))
    return undefined;
  return {
    synced: bytes.readUInt32LE(at + SYNCED),
    record: {
      index: bytes.readDoubleLE(at + INDEX),
      count: bytes.readUInt32LE(at + COUNT),
      term: bytes.readDoubleLE(at + TERM),
      time: bytes.readDoubleLE(at + TIME),
      kind: bytes.readUInt8(at + KIND),
      data: bytes.subarray(at + HEADER_BYTES, end),
    },
  };
}

/** Synced bytes of a segment that hold no intact frame. The file may end before they do. */
export interface Hole {
  readonly bytes: Buffer;
  readonly salt: number;
  readonly start: number;
  readonly end: number;
  /** What the last intact frame before it knew to be synced. */
  readonly syncedBefore: number;
}

/**
 * Whether the damaged frame at a hole's start was this record. Either its checksum matches or, if that was damaged, all
 * the rest does.
 */
export function wasWrittenAt({ bytes, salt, start, end, syncedBefore }: Hole, record: LogRecord): boolean {
  const frame = bytes.subarray(start, start + frameBytes(record));
  if (start + frameBytes(record) > end || frame.length < DATA_LENGTH) return false;
  const headerWith = (synced: number): Buffer => encodeHeader(record, start, synced, salt);
  // The synced length may be damaged too. A frame either begins a write, or belongs to the same write as the frame
  // before it.
  const headers = [frame.readUInt32LE(SYNCED), start, syncedBefore].map(headerWith);
  return (
    headers.some((header) => header.readUInt32LE(CHECKSUM) === frame.readUInt32LE(CHECKSUM)) ||
    Buffer.concat([headerWith(0).subarray(DATA_LENGTH), record.data]).equals(frame.subarray(DATA_LENGTH))
  );
}

/** Whether a hole was a single frame. Either its stated length matches or, if that was damaged, its checksum does. */
export function isOneFrame({ bytes, salt, start, end }: Hole): boolean {
  if (end > bytes.length || end - start < HEADER_BYTES) return false;
  const frame = Buffer.from(bytes.subarray(start, end));
  if (frame.readUInt32LE(DATA_LENGTH) === frame.length - HEADER_BYTES) return true;
  frame.writeUInt32LE(frame.length - HEADER_BYTES, DATA_LENGTH);
  return checksum(frame.subarray(OFFSET), salt) === frame.readUInt32LE(CHECKSUM);
}

export interface SegmentScan {
  /** The unbroken series of records at the start of the file. */
  readonly records: LogRecord[];
  /** What the series skips, by the number of records before it. */
  readonly holes: ReadonlyMap<number, Hole>;
  /** Where that series ends. */
  readonly intact: number;
  /** The most that any frame, before or beyond that point, knows to have been synced. */
  readonly synced: number;
  /** A mark shows that no write beyond the series was completed. Without one, a torn write looks like a lost one. */
  readonly isWhole: boolean;
  /** The latest position that a mark knows to be committed. */
  readonly committed: Position;
}

/**
 * Reads the frames of a segment. It skips over damage that lies before the offset `skipsUpTo`, and reports it as holes.
 */
export function scanSegment(bytes: Buffer, salt: number, skipsUpTo = 0): SegmentScan {
  const records: LogRecord[] = [];
  const holes = new Map<number, Hole>();
  let intact = 0;
  let synced = 0;
  let isWhole = false;
  let committed = NO_POSITION;
  const skipTo = (end: number): void => {
    if (end <= intact) return;
    holes.set(records.length, { bytes, salt, start: intact, end, syncedBefore: synced });
    intact = end;
  };
  for (let at = 0; at < bytes.length;) {
    const frame = decodeFrame(bytes, at, salt);
    if (!frame) {
      at++;
      continue;
    }
    const { record } = frame;
    if (record.count > 0 || at >= skipsUpTo) skipTo(Math.min(at, skipsUpTo));
    synced = Math.max(synced, frame.synced);
    if (record.count === 0) {
      isWhole ||= intact === (record.kind === Mark.seal ? frame.synced : at);
      if (isPosition(record)) committed = laterOf(committed, { term: record.term, index: record.index });
    } else if (at === intact) {
      records.push(record);
      intact += frameBytes(record);
    }
    at += frameBytes(record);
  }
  skipTo(skipsUpTo);
  return { records, holes, intact, synced, isWhole, committed };
}
