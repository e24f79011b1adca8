import { checksum } from './checksum.js';
import type { LogRecord, Position } from './types.js';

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

/** A frame without commands. It only says that all before it was synced, and the next write replaces it. */
const seal: LogRecord = { index: 0, count: 0, term: 0, time: 0, kind: 0, data: Buffer.alloc(0) };

export const frameBytes = (record: LogRecord): number => HEADER_BYTES + record.data.length;

export const lastIndexOf = (record: LogRecord): number => record.index + record.count - 1;

export const endOf = (record: LogRecord): Position => ({ term: record.term, index: lastIndexOf(record) });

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

/** The parts to write at `start`, up to which the file must have been synced. The records' data is not copied. */
export function encodeFrames(records: readonly LogRecord[], start: number, salt: number): Buffer[] {
  const parts: Buffer[] = [];
  let offset = start;
  for (const record of records) {
    parts.push(encodeHeader(record, offset, start, salt), record.data);
    offset += frameBytes(record);
  }
  return parts;
}

export const encodeSeal = (start: number, salt: number): Buffer => encodeHeader(seal, start, start, salt);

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

export interface SegmentScan {
  /** The unbroken series of records at the start of the file. */
  readonly records: LogRecord[];
  /** Where that series ends. */
  readonly intact: number;
  /** The most that any frame, before or beyond that point, knows to have been synced. */
  readonly synced: number;
  /** Something other than a seal and zeros follows the series. */
  readonly torn: boolean;
}

export function scanSegment(bytes: Buffer, salt: number): SegmentScan {
  const records: LogRecord[] = [];
  let intact = 0;
  let synced = 0;
  let torn = false;
  for (let at = 0; at < bytes.length;) {
    const frame = decodeFrame(bytes, at, salt);
    if (!frame) {
      if (bytes[at++] !== 0) torn = true;
      continue;
    }
    synced = Math.max(synced, frame.synced);
    if (at !== intact) {
      torn = true;
    } else if (frame.record.count > 0) {
      records.push(frame.record);
      intact += frameBytes(frame.record);
    }
    at += frameBytes(frame.record);
  }
  return { records, intact, synced, torn };
}
