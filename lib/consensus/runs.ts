import { endOf } from '../core/services/consensus.js';
import type { ValueOf } from '../core/schema.js';
import type { Log, LogRecord } from '../storage/types.js';

/** Records on their way to a follower. The message's payload is their data, one after another. */
export const runsSchema = [
  { term: 'long', count: 'long', time: 'long', kind: 'int', bytes: 'long' },
] as const;

type Runs = ValueOf<typeof runsSchema>;

/** The link's window covers the network. This covers a follower's slow disk. */
const MAX_UNACKNOWLEDGED_BYTES = 8 * 2 ** 20;
/** Below the usual size of a fragment, so that records are not joined here, cut by FRAG and joined again. */
const MESSAGE_BYTES = 32 * 1024;
/** Keeps the header small. */
const MESSAGE_RUNS = 32;

/** The records for one message, from index `next` up to `limit`. None if too much lies past `acknowledged`. */
export function nextRecords(log: Log, acknowledged: number, next: number, limit: number): LogRecord[] {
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
    if (records.length > 0 && (bytes > MESSAGE_BYTES || records.length === MESSAGE_RUNS)) break;
    records.push(record);
  }
  return records;
}

export function packRuns(records: readonly LogRecord[]): { runs: Runs; payload: Buffer | undefined } {
  return {
    runs: records.map(({ term, count, time, kind, data }) => ({
      term,
      count,
      time,
      kind,
      bytes: data.length,
    })),
    payload: records.length === 1 ? records[0]?.data : Buffer.concat(records.map(({ data }) => data)),
  };
}

/** Undefined if they are malformed. */
export function unpackRuns(runs: Runs, payload: Buffer, firstIndex: number): LogRecord[] | undefined {
  if (!runs.every(({ count, bytes }) => count > 0 && bytes >= 0)) return undefined;
  let [index, offset] = [firstIndex, 0];
  const records = runs.map(({ term, count, time, kind, bytes }) => {
    const record = { index, count, term, time, kind, data: payload.subarray(offset, offset + bytes) };
    index += count;
    offset += bytes;
    return record;
  });
  return offset === payload.length ? records : undefined;
}
