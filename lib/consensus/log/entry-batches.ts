import { endOf } from '../../core/services/consensus.js';
import type { ValueOf } from '../../core/schema.js';
import type { Log, LogRecord } from '../../storage/types.js';

/** Records on their way to a follower. The message's payload is their data, one after another. */
export const batchesSchema = [
  { term: 'long', count: 'long', time: 'long', kind: 'int', bytes: 'long' },
] as const;

type Batches = ValueOf<typeof batchesSchema>;

/** Bounds what waits for a follower's slow disk. The link's window bounds only what is in the network. */
const MAX_UNACKNOWLEDGED_BYTES = 8 * 2 ** 20;
/** Below the usual fragment size, so that FRAG does not have to split a message that was just batched. */
const MESSAGE_BYTES = 32 * 1024;
/** Keeps the header small. */
const MESSAGE_BATCHES = 32;

/** The records for one message, from index `next` up to `limit`. Empty if too many bytes are unacknowledged. */
export function nextRecords(
  log: Pick<Log, 'base' | 'recordAt' | 'bytesAfter'>,
  acknowledged: number,
  next: number,
  limit: number,
): LogRecord[] {
  const records: LogRecord[] = [];
  if (next > limit) return records;
  const unacknowledged = log.bytesAfter(Math.max(acknowledged, log.base.index)) - log.bytesAfter(next - 1);
  if (unacknowledged >= MAX_UNACKNOWLEDGED_BYTES) return records;

  let bytes = 0;
  for (
    let record = log.recordAt(next);
    record && record.index <= limit;
    record = log.recordAt(endOf(record) + 1)
  ) {
    bytes += record.data.length;
    if (records.length > 0 && (bytes > MESSAGE_BYTES || records.length === MESSAGE_BATCHES)) break;
    records.push(record);
  }
  return records;
}

export function packBatches(records: readonly LogRecord[]): {
  batches: Batches;
  payload: Buffer | undefined;
} {
  return {
    batches: records.map(({ term, count, time, kind, data }) => ({
      term,
      count,
      time,
      kind,
      bytes: data.length,
    })),
    payload: records.length === 1 ? records[0]?.data : Buffer.concat(records.map(({ data }) => data)),
  };
}

/** Undefined if the batches are malformed, or do not match the payload's length. */
export function unpackBatches(
  batches: Batches,
  payload: Buffer,
  firstIndex: number,
): LogRecord[] | undefined {
  if (!batches.every(({ count, bytes }) => count > 0 && bytes >= 0)) return undefined;
  let [index, offset] = [firstIndex, 0];
  const records = batches.map(({ term, count, time, kind, bytes }) => {
    const record = { index, count, term, time, kind, data: payload.subarray(offset, offset + bytes) };
    index += count;
    offset += bytes;
    return record;
  });
  return offset === payload.length ? records : undefined;
}
