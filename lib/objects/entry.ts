import { stringBytes } from '../blocks/store/heap-bytes.js';
import { nullable, type ValueOf } from '../core/schema.js';
import type { Answer, Problem } from './protocol.js';

const failureSchema = {
  fingerprint: 'string',
  version: 'long',
  code: 'string',
  message: 'string',
} as const;

/** The last success of one client at one object, and what has failed since. Format 1 stored only this. */
export const repliesSchema = {
  handle: 'long',
  version: 'long',
  fingerprint: 'string',
  result: nullable('string'),
  attempt: 'long',
  failures: [failureSchema],
} as const;
export type Replies = ValueOf<typeof repliesSchema>;

export const entrySchema = {
  ...repliesSchema,
  /** A request with a lower `since` than this belongs to an earlier entry, which has been forgotten. */
  since: 'long',
  /** The table's revision, and the log's `expiryTime`, at the last change. */
  revision: 'long',
  activeAt: 'double',
} as const;
export type Entry = ValueOf<typeof entrySchema>;

export const NO_REPLIES: Replies = {
  handle: 0,
  version: 0,
  fingerprint: '',
  result: null,
  attempt: 0,
  failures: [],
};

const ENTRY_OVERHEAD_BYTES = 200;

/** What counts towards `maxTableBytes`. */
export const bytesOf = (objId: string, { result, failures }: Replies): number =>
  failures.reduce(
    (sum, { code, message }) => sum + code.length + message.length + ENTRY_OVERHEAD_BYTES,
    objId.length + (result?.length ?? 0) + ENTRY_OVERHEAD_BYTES,
  );

/** The measured memory of each kind of record, without its strings. */
const HELD_BYTES = { entry: 270, failure: 250 };

export const heldByEntry = (objId: string, { result, failures }: Replies): number =>
  failures.reduce(
    (sum, { code, message }) => sum + HELD_BYTES.failure + stringBytes(code) + stringBytes(message),
    HELD_BYTES.entry + stringBytes(objId) + stringBytes(result ?? ''),
  );

/** The handle and attempt that this client's next update must have. */
export const cursorOf = ({ handle, attempt, failures }: Replies): Pick<Answer, 'newHandle' | 'attempt'> => ({
  newHandle: handle,
  attempt: attempt + Math.sign(failures.length),
});

export const success = ({
  result,
  handle,
  version,
}: Pick<Replies, 'result' | 'handle' | 'version'>): Answer => ({
  status: 'OK',
  result: result ?? undefined,
  newHandle: handle,
  version,
});

export const failure = ({ code, message }: Problem, handle: number, version: number): Answer => ({
  status: 'FAILED',
  error: { code, message },
  newHandle: handle,
  version,
});
