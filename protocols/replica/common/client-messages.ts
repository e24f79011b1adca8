import { Buffer } from 'node:buffer';
import type { ErrorCode } from '../../../lib/core/errors.js';
import { memberSchema } from '../../../lib/core/member.js';
import { NO_BYTES } from '../../../lib/core/message.js';
import { nullable, type VariantOf } from '../../../lib/core/schema.js';
import type { CommandBytes } from '../../../lib/core/services/replication.js';
import { readText } from '../../../lib/util/short-text.js';
import type { BatchReader } from '../../../lib/wire/batch.js';
import { recordCodec, variantCodec } from '../../../lib/wire/codec.js';
import type { Proposal } from '../state/entries.js';
import { isRefusal, type Outcome } from '../state/outcome.js';
import type { EntryStream } from './entry-stream.js';

/* What a client and a member send each other. Each frame is a batch, and each of its entries is one message. */

/**
 * A member answers with the tag of the request's kind, plus the type of the outcome. Answers of one kind keep the order
 * of their requests, so neither needs an id.
 */
export const Tag = { control: 0, command: 8, read: 16, localRead: 24 } as const;
export type CallTag = Exclude<(typeof Tag)[keyof typeof Tag], 0>;

const OutcomeType = { null: 0, false: 1, true: 2, number: 3, string: 4, bytes: 5, refusal: 6 } as const;
const TYPES = 8;

/** A larger result of a query is refused. */
export const MAX_RESULT_BYTES = 32 * 2 ** 20;
/** While a client has not taken this much, a read that cannot wait for it is refused. */
export const MAX_UNTAKEN_BYTES = 24 * 2 ** 20;
/** The most commands that a client may have sent beyond the last whose outcome it has seen. */
export const MAX_UNSEEN_COMMANDS = 2 ** 15;

const fromClient = {
  /** The first message. `session` is 0 if the client knows of none. `settled` is the last command whose outcome it has. */
  attach: { nonce: 'string', clusterId: 'string', session: 'long', settled: 'long' },
  keepalive: { sentAt: 'double' },
  listen: { machine: 'string', subject: 'string', isWanted: 'boolean' },
} as const;

const fromMember = {
  /** The first message, unless it is `refused`. */
  welcome: { machines: ['string'] },
  refused: { reason: 'string' },
  /** The member has every write that was acknowledged before `attach`, and has sent the outcomes that the client lacked. */
  attached: { clusterId: 'string', keptUntil: 'double' },
  began: { session: 'long' },
  /** The connection closes after this. */
  ended: {},
  renewed: { sentAt: 'double' },
  /** The leader may lack what the client has sent. */
  resend: {},
  members: { members: [memberSchema] },
  notified: { machine: 'string', subject: 'string', note: nullable('string') },
  missed: {},
  alive: {},
  /** The client's commands wait their turn, and those of others have gone to the leader. */
  queued: {},
} as const;

export type ClientControl = VariantOf<typeof fromClient>;
export type MemberControl = VariantOf<typeof fromMember>;
export const clientControl = variantCodec(fromClient);
export const memberControl = variantCodec(fromMember);

const refusalCodec = recordCodec({ code: 'string', message: 'string' });
const scratch = Buffer.alloc(8);

export function writeOutcome(stream: EntryStream, kind: CallTag, outcome: Outcome): void {
  if (typeof outcome === 'number') {
    scratch.writeDoubleLE(outcome);
    stream.add(kind + OutcomeType.number, scratch);
  } else if (typeof outcome === 'string') stream.add(kind + OutcomeType.string, Buffer.from(outcome));
  else if (outcome === null) stream.add(kind + OutcomeType.null, NO_BYTES);
  else if (typeof outcome === 'boolean') stream.add(kind + OutcomeType[outcome ? 'true' : 'false'], NO_BYTES);
  else if (isRefusal(outcome)) stream.add(kind + OutcomeType.refusal, refusalCodec.encode(outcome));
  else stream.add(kind + OutcomeType.bytes, outcome);
}

export const kindOf = (tag: number): number => tag - (tag % TYPES);

/** Undefined if the entry is malformed. */
export function readOutcome(entry: BatchReader): Outcome | undefined {
  const { batch, start, end } = entry;
  switch (entry.tag % TYPES) {
    case OutcomeType.null:
      return null;
    case OutcomeType.false:
      return false;
    case OutcomeType.true:
      return true;
    case OutcomeType.number:
      return end - start === scratch.length ? batch.readDoubleLE(start) : undefined;
    case OutcomeType.string:
      return batch.toString('utf8', start, end);
    case OutcomeType.bytes:
      return entry.view();
    default: {
      const refusal = refusalCodec.decode(batch, start, end);
      return refusal && { code: refusal.code as ErrorCode, message: refusal.message };
    }
  }
}

/** The count (u32), and the data. */
export function encodeProposal({ data, count }: Proposal): Buffer {
  const bytes = Buffer.allocUnsafe(4 + data.length);
  data.copy(bytes, bytes.writeUInt32LE(count));
  return bytes;
}

export const decodeProposal = (bytes: Buffer): Proposal | undefined =>
  bytes.length < 4 ? undefined : { count: bytes.readUInt32LE(), data: bytes.subarray(4) };

/** The number of the client's last command before the read (u48), the length of the machine's name (u8), that name, and the query. */
const READ_HEAD_BYTES = 7;

export function encodeRead(machine: string, query: CommandBytes, after: number): Buffer {
  const nameBytes = Buffer.byteLength(machine);
  const bytes = Buffer.allocUnsafe(READ_HEAD_BYTES + nameBytes + query.length);
  bytes.write(machine, bytes.writeUInt8(nameBytes, bytes.writeUIntLE(after, 0, 6)));
  query.copy(bytes, READ_HEAD_BYTES + nameBytes);
  return bytes;
}

export function decodeRead({
  batch,
  start,
  end,
}: BatchReader): { machine: string; bytes: Buffer; after: number } | undefined {
  const nameAt = start + READ_HEAD_BYTES;
  const queryAt = nameAt + (batch[nameAt - 1] ?? 0);
  if (queryAt > end) return undefined;
  const machine = readText(batch, nameAt, queryAt);
  return { machine, bytes: batch.subarray(queryAt, end), after: batch.readUIntLE(start, 6) };
}
