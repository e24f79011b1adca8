import { Buffer } from 'node:buffer';
import type { CommandBytes } from '../../core/services/replication.js';
import { bytesOfLength, writeLength } from '../store/lengths.js';
import type { Span } from '../store/span.js';
import { Reader } from './reader.js';

/*
 * A command to a map, a stored format. It is this record in Avro, which is read in place:
 *
 *   map: string
 *   json: boolean
 *   checks: [{ key: string, value: null | bytes }]
 *   writes: [{ key: string, value: null | bytes, ttlMs: long, ephemeral: boolean }]
 *
 * If every check holds, it makes every write. With `json`, the order of an object's keys does not matter to a check.
 */

/** The result of a command whose checks failed. Otherwise it is how many of its keys had an entry before. */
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
}

export interface MapCommand {
  readonly map: string;
  readonly json: boolean;
  readonly checks: readonly Check[];
  readonly writes: readonly Write[];
}

const readCheck = (reader: Reader): Check => ({ key: reader.span(), value: reader.nullableSpan() });

const readWrite = (reader: Reader): Write => ({
  key: reader.span(),
  value: reader.nullableSpan(),
  ttlMs: reader.number(),
  ephemeral: reader.boolean(),
});

export function readCommand(bytes: Buffer, start: number, end: number): MapCommand {
  const reader = new Reader('A map got a command that it cannot read.', bytes, start, end);
  return reader.finish({
    map: reader.name(),
    json: reader.boolean(),
    checks: reader.array(readCheck),
    writes: reader.array(readWrite),
  });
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
): Buffer {
  let length = bytesOfField(map) + 1 + bytesAroundArray(checks.length) + bytesAroundArray(writes.length);
  for (const check of checks) length += bytesOfCheck(check);
  for (const write of writes) length += bytesOfCheck(write) + bytesOfLength(write.ttlMs) + 1;

  const bytes = Buffer.allocUnsafe(length);
  let at = writeField(map, bytes, 0);
  bytes[at++] = Number(json);
  if (checks.length > 0) at = writeLength(checks.length, bytes, at);
  for (const check of checks) at = writeCheck(check, bytes, at);
  bytes[at++] = 0;
  if (writes.length > 0) at = writeLength(writes.length, bytes, at);
  for (const write of writes) {
    at = writeLength(write.ttlMs, bytes, writeCheck(write, bytes, at));
    bytes[at++] = Number(write.ephemeral);
  }
  bytes[at] = 0;
  return bytes;
}
