import { Buffer } from 'node:buffer';
import type { ValueOf, VariantOf } from '../../../lib/core/schema.js';
import type { CommandBytes } from '../../../lib/core/services/replication.js';
import { variantCodec } from '../../../lib/wire/codec.js';
import { checkpointSchema } from './checkpoint.js';
import { isBatchOf } from '../../../lib/wire/batch.js';
import { declaredSchema, format1DeclaredSchema } from './declarations.js';
import { capacitySchema, type Capacity } from './member-limits.js';
import { sessionSettingsSchema } from './sessions.js';
import { measurementSchema } from './machines.js';

/*
 * REPLICA's entries in the log. The data of an `EntryBatch` is the length of its header (u32), the header, and a body:
 * for `commands` the commands, and for `leaderCommand` the one command. The order of variants and fields is the format.
 */

/** A command's tag is its place in `targets`. The sender has seen the results up to `seen`. */
const commands = {
  session: 'long',
  firstSeq: 'long',
  seen: 'long',
  targets: [{ machine: 'string', keyed: 'boolean' }],
} as const;

const register = { settings: sessionSettingsSchema, machines: declaredSchema } as const;

const headers = {
  format1Register: { settings: sessionSettingsSchema, machines: format1DeclaredSchema },
  /** Commands from a log of format 1. They are applied by that format's rules, so that their outcomes stay the same. */
  format1Commands: commands,
  end: { session: 'long' },
  /** Carries only the leader's time, for machines that are due. */
  tick: {},
  /** A command from the leader's own `LeaderService`. It belongs to no session. */
  leaderCommand: { machine: 'string' },
  /** `seenDigest` is the digest of the outcome of command `seen`, as its caller got it. */
  commands: { ...commands, seenDigest: 'int' },
  /** The checkpoint that a majority of the voters took at an earlier index. */
  checkpoint: { checkpoint: checkpointSchema },
  /** Makes every replica take a full checkpoint, which covers every machine and large states. */
  fullCheckpoint: {},
  /** Opens a session, whose id is this entry's index. The nonce lets its sender recognise it. */
  register,
  /** The checkpoint at that index cannot be written, because too many voters are in doubt of their replay. */
  unconfirmed: { index: 'long' },
  /** The same as `register`, from a member that can hold a state of only this size. */
  registerWithLimit: { ...register, capacity: capacitySchema },
  /** The sizes of users' machines, as the leader found them at an earlier index. */
  measured: { machines: [{ name: 'string', ...measurementSchema }] },
  /** The member with this session can now hold a state of this size. */
  capacity: { session: 'long', bytes: 'double' },
  /** An idle client has seen the results up to `seen`, so the replicas need not keep them. */
  seen: { session: 'long', seen: 'long' },
} as const;

export type EntryHeader = VariantOf<typeof headers>;
export type RegisterHeader = VariantOf<typeof headers, 'register' | 'registerWithLimit' | 'format1Register'>;
export type CommandsHeader = VariantOf<typeof headers, 'commands' | 'format1Commands'>;

/** What is proposed, or forwarded for the leader to propose. */
export interface Proposal {
  readonly data: Buffer;
  readonly count: number;
}

const codec = variantCodec(headers);

export function proposalOf(header: EntryHeader, count = 1, body?: CommandBytes): Proposal {
  const encoded = codec.encode(header);
  const data = Buffer.allocUnsafe(4 + encoded.length + (body?.length ?? 0));
  data.writeUInt32LE(encoded.length);
  data.set(encoded, 4);
  body?.copy(data, 4 + encoded.length);
  return { data, count };
}

export const registrationOf = (member: ValueOf<typeof register>, capacity?: Capacity): Proposal =>
  proposalOf(
    !capacity || capacity.bytes === Infinity
      ? { type: 'register', ...member }
      : { type: 'registerWithLimit', ...member, capacity },
  );

/** Undefined if the proposal is malformed. */
export function parseProposal({ data, count }: Proposal): { header: EntryHeader; body: Buffer } | undefined {
  if (data.length < 4 || count < 1) return undefined;
  const end = 4 + data.readUInt32LE();
  const header = codec.decode(data.subarray(4, end));
  const body = data.subarray(end);
  if (!header) return undefined;
  return ('targets' in header ? isBatchOf(body, count, header.targets.length) : count === 1)
    ? { header, body }
    : undefined;
}
