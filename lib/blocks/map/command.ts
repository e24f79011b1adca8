import { Buffer } from 'node:buffer';
import type { VariantOf } from '../../core/schema.js';
import type { CommandBytes } from '../../core/services/replication.js';
import { variantCodec } from '../../wire/codec.js';
import { bytesOfLength, writeLength } from '../store/lengths.js';
import type { Span } from '../store/span.js';
import { Reader } from './reader.js';

/*
 * A command to a map, a stored format. An update is this record in Avro, which is read in place:
 *
 *   map: string
 *   json: boolean
 *   checks: [{ key: string, value: null | bytes }]
 *   writes: [{ key: string, value: null | bytes, ttlMs: long, flags: a byte of `WriteFlag` }]
 *
 * If every check holds, it makes every write. With `json`, the order of an object's keys does not matter to a check.
 * Two more fields follow, unless both are 0 or empty:
 *
 *   maxBytes: long
 *   revisions: [{ key: string, revision: long }]
 *
 * A negative `maxBytes` is a percentage of the state's limit.
 *
 * Any other command has the map's name, the byte `OPERATION` in place of `json`, and then one of `operations`.
 */

const OPERATION = 2;
const WriteFlag = { ephemeral: 1, pinned: 2 } as const;

/** The order is the stored format. */
export const PENALTIES = [undefined, 'restart', 'double'] as const;

/** `maxBytes` and `ttlMs` are 0 where they do not apply. */
const operations = {
  increment: { key: 'string', delta: 'double', ttlMs: 'long', maxBytes: 'long' },
  touch: { key: 'string', ttlMs: 'long', maxBytes: 'long' },
  /** One step, from the key `from`. It spares entries whose revision is above `upTo`, which is 0 in the first step. */
  clear: { prefix: 'string', from: 'string', upTo: 'long' },
  /** Gives the present revision. */
  revision: {},
  /** `penalty` is a place in `PENALTIES`. The result is a `WindowCount`, as JSON of `[count, ttl]`. */
  incrementWindow: {
    key: 'string',
    delta: 'long',
    ttlMs: 'long',
    limit: 'double',
    penalty: 'int',
    maxBytes: 'long',
  },
} as const;
const operationCodec = variantCodec(operations);

export type Operation = VariantOf<typeof operations>;

/** The result of `clear`, as JSON. */
export interface ClearStep {
  readonly deleted: number;
  readonly upTo: number;
  /** Where the next step begins. Undefined after the last. */
  readonly next: string | undefined;
}

/** The result of an update whose checks failed. Otherwise it is how many of its keys had an entry before. */
export const CHECK_FAILED = -1;

export interface Check<Bytes = Span> {
  readonly key: Bytes;
  /** Undefined stands for no entry. */
  readonly value: Bytes | undefined;
}

export interface Write<Bytes = Span> extends Check<Bytes> {
  /** 0 for no expiry. */
  readonly ttlMs: number;
  readonly ephemeral: boolean;
  readonly pinned?: boolean;
}

export interface RevisionCheck<Bytes = Span> {
  readonly key: Bytes;
  /** 0 stands for no entry. */
  readonly revision: number;
}

export interface Update {
  readonly map: string;
  readonly json: boolean;
  readonly checks: readonly Check[];
  readonly writes: readonly Write[];
  /** 0 for no bound, and negative for a percentage. */
  readonly maxBytes: number;
  readonly revisions: readonly RevisionCheck[];
}

export type MapCommand = Update | { readonly map: string; readonly operation: Operation };

const NONE: readonly never[] = [];

const readRevisionCheck = (reader: Reader): RevisionCheck => ({
  key: reader.span(),
  revision: reader.number(),
});

const readCheck = (reader: Reader): Check => ({ key: reader.span(), value: reader.nullableSpan() });

function readWrite(reader: Reader): Write {
  const key = reader.span();
  const value = reader.nullableSpan();
  const ttlMs = reader.number();
  const flags = reader.byte();
  return {
    key,
    value,
    ttlMs,
    ephemeral: (flags & WriteFlag.ephemeral) !== 0,
    pinned: (flags & WriteFlag.pinned) !== 0,
  };
}

export function readCommand(bytes: Buffer, start: number, end: number): MapCommand {
  const reader = new Reader('A map got a command that it cannot read.', bytes, start, end);
  const map = reader.name();
  const kind = reader.byte();
  if (kind === OPERATION) return { map, operation: reader.rest(operationCodec) };
  const checks = reader.array(readCheck);
  const writes = reader.array(readWrite);
  const isShort = reader.isAtEnd;
  const maxBytes = isShort ? 0 : reader.signedNumber();
  const revisions = isShort ? NONE : reader.array(readRevisionCheck);
  return reader.finish({ map, json: kind !== 0, checks, writes, maxBytes, revisions });
}

const bytesOfField = ({ length }: CommandBytes): number => bytesOfLength(length) + length;

const bytesOfCheck = ({ key, value }: Check<CommandBytes>): number =>
  bytesOfField(key) + 1 + (value ? bytesOfField(value) : 0);

/** An array has its count before its items, and a zero after them. An empty one is only the zero. */
const bytesAroundArray = (count: number): number => (count > 0 ? bytesOfLength(count) : 0) + 1;

function writeField(field: CommandBytes, target: Buffer, at: number): number {
  const start = writeLength(field.length, target, at);
  field.copy(target, start);
  return start + field.length;
}

function writeCheck({ key, value }: Check<CommandBytes>, target: Buffer, at: number): number {
  const end = writeLength(value ? 1 : 0, target, writeField(key, target, at));
  return value ? writeField(value, target, end) : end;
}

export function encodeCommand(
  map: CommandBytes,
  json: boolean,
  checks: readonly Check<CommandBytes>[],
  writes: readonly Write<CommandBytes>[],
  maxBytes = 0,
  revisions: readonly RevisionCheck<CommandBytes>[] = NONE,
): Buffer {
  let length = bytesOfField(map) + 1 + bytesAroundArray(checks.length) + bytesAroundArray(writes.length);
  for (const check of checks) length += bytesOfCheck(check);
  for (const write of writes) length += bytesOfCheck(write) + bytesOfLength(write.ttlMs) + 1;
  const isShort = maxBytes === 0 && revisions.length === 0;
  // A length is written doubled, and Avro writes -n as 2n - 1.
  const bound = maxBytes < 0 ? -maxBytes - 0.5 : maxBytes;
  if (!isShort) length += bytesOfLength(bound) + bytesAroundArray(revisions.length);
  for (const { key, revision } of revisions) length += bytesOfField(key) + bytesOfLength(revision);

  const bytes = Buffer.allocUnsafe(length);
  let at = writeField(map, bytes, 0);
  bytes[at++] = Number(json);
  if (checks.length > 0) at = writeLength(checks.length, bytes, at);
  for (const check of checks) at = writeCheck(check, bytes, at);
  bytes[at++] = 0;
  if (writes.length > 0) at = writeLength(writes.length, bytes, at);
  for (const write of writes) {
    at = writeLength(write.ttlMs, bytes, writeCheck(write, bytes, at));
    bytes[at++] = (write.ephemeral ? WriteFlag.ephemeral : 0) | (write.pinned ? WriteFlag.pinned : 0);
  }
  bytes[at++] = 0;
  if (isShort) return bytes;
  at = writeLength(bound, bytes, at);
  if (revisions.length > 0) at = writeLength(revisions.length, bytes, at);
  for (const { key, revision } of revisions) at = writeLength(revision, bytes, writeField(key, bytes, at));
  bytes[at] = 0;
  return bytes;
}

export function encodeOperation(map: CommandBytes, operation: Operation): Buffer {
  const body = operationCodec.encode(operation);
  const bytes = Buffer.allocUnsafe(bytesOfField(map) + 1 + body.length);
  const at = writeField(map, bytes, 0);
  bytes[at] = OPERATION;
  bytes.set(body, at + 1);
  return bytes;
}
