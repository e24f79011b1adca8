import type { ValueOf, VariantOf } from '../../../lib/core/schema.js';
import { isBatchOf } from '../../../lib/wire/batch.js';
import { variantCodec } from '../../../lib/wire/codec.js';
import { checkpointSchema } from './checkpoint.js';
import { declaredSchema, format1DeclaredSchema } from './declarations.js';
import { roomSchema, type Room } from './member-limits.js';
import { termsSchema } from './sessions.js';
import { measurementSchema } from './state-size.js';

/* The data of a run in the log: the length of its head (u32), the head, and for `commands` a batch, or for `decree` a command. */

/** A command's tag is its place in `targets`. The sender has seen the results up to `seen`. */
const commands = {
  session: 'long',
  firstSeq: 'long',
  seen: 'long',
  targets: [{ machine: 'string', keyed: 'boolean' }],
} as const;

const register = { terms: termsSchema, machines: declaredSchema } as const;

const heads = {
  format1Register: { terms: termsSchema, machines: format1DeclaredSchema },
  /** From a log of format 1. They are applied by its rules, so that their outcomes stand. */
  format1Commands: commands,
  end: { session: 'long' },
  /** Only brings the time. */
  tick: {},
  /** A command from the leader's own agent. */
  leaderCommand: { machine: 'string' },
  /** `seenDigest` is of the result numbered `seen`, as its caller got it. */
  commands: { ...commands, seenDigest: 'int' },
  /** What a majority of the voters had at an earlier index. */
  checkpoint: { checkpoint: checkpointSchema },
  /** Has a full checkpoint taken, which covers every machine and large states. */
  fullCheckpoint: {},
  /** Opens a session, whose id is this entry's index. The nonce lets its sender recognise it. */
  register,
  /** The checkpoint at that index cannot be written, because too many voters are in doubt of their replay. */
  unconfirmed: { index: 'long' },
  /** The same as `register`, from a member that has room for a state of this size. */
  registerWithLimit: { ...register, room: roomSchema },
  /** The sizes of users' machines, as the leader found them at an earlier index. */
  measured: { machines: [{ name: 'string', ...measurementSchema }] },
  /** The member with this session now has room for a state of this size. */
  room: { session: 'long', bytes: 'double' },
} as const;

export type Head = VariantOf<typeof heads>;
export type CommandsHead = VariantOf<typeof heads, 'commands' | 'format1Commands'>;

/** What is proposed, or forwarded for the leader to propose. */
export interface Proposal {
  readonly data: Buffer;
  readonly count: number;
}

const codec = variantCodec(heads);

export function proposalOf(head: Head, count = 1, batch?: Buffer): Proposal {
  const encoded = codec.encode(head);
  const data = Buffer.allocUnsafe(4 + encoded.length + (batch?.length ?? 0));
  data.writeUInt32LE(encoded.length);
  data.set(encoded, 4);
  if (batch) data.set(batch, 4 + encoded.length);
  return { data, count };
}

export const registrationOf = (member: ValueOf<typeof register>, room: Room): Proposal =>
  proposalOf(
    room.bytes === Infinity
      ? { type: 'register', ...member }
      : { type: 'registerWithLimit', ...member, room },
  );

/** Undefined if it is malformed. */
export function parseProposal({ data, count }: Proposal): { head: Head; batch: Buffer } | undefined {
  if (data.length < 4 || count < 1) return undefined;
  const end = 4 + data.readUInt32LE();
  const head = codec.decode(data.subarray(4, end));
  const batch = data.subarray(end);
  if (!head) return undefined;
  return ('targets' in head ? isBatchOf(batch, count, head.targets.length) : count === 1)
    ? { head, batch }
    : undefined;
}
