import { invariant } from '../../core/errors.js';
import { nullable } from '../../core/schema.js';
import { recordCodec, variantCodec } from '../../wire/codec.js';
import { encodeLength } from '../store/lengths.js';
import type { Run } from '../store/page.js';
import { concat, Span } from '../store/span.js';
import { Reader } from './reader.js';

/**
 * If every check holds, makes every write. A null value stands for no entry, and a `ttlMs` of 0 for no expiry.
 * With `json`, the order of an object's keys does not matter to a check.
 */
const commandCodec = <Value extends 'bytes' | 'string'>(value: Value) =>
  recordCodec({
    map: 'string',
    json: 'boolean',
    checks: [{ key: 'string', value: nullable(value) }],
    writes: [{ key: 'string', value: nullable(value), ttlMs: 'long', ephemeral: 'boolean' }],
  });

export const mapCommand = commandCodec('bytes');
/** The same bytes from values that are text, which then need no Buffers of their own. */
export const textMapCommand = commandCodec('string');

export interface Check {
  readonly key: Span;
  readonly value: Span | undefined;
}

export interface Write extends Check {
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

/** The result of a command whose checks failed. Otherwise it is how many of its keys had an entry before. */
export const CHECK_FAILED = -1;

const entryId = { map: 'string', key: 'string' } as const;

/** `get` gives the value as a Buffer, and `getText` as a string. Both give null for no entry. */
const queries = {
  get: entryId,
  getText: entryId,
  has: entryId,
  entries: { map: 'string' },
  size: { map: 'string' },
} as const;

export const mapQuery = variantCodec(queries);

const QUERY_TYPES = Object.keys(queries) as (keyof typeof queries)[];
const BAD_QUERY = 'A map got a query that it cannot read.';

/** The key is empty in a query that has none. */
export function readQuery(bytes: Buffer): { type: keyof typeof queries; map: string; key: Span } {
  const reader = new Reader(BAD_QUERY, bytes);
  const type = QUERY_TYPES[reader.variant()];
  invariant(type, BAD_QUERY);
  const map = reader.name();
  return reader.finish({
    type,
    map,
    key: type === 'entries' || type === 'size' ? Span.EMPTY : reader.span(),
  });
}

/**
 * The names and last keys of all maps come first. Then each map's entries follow in key order, as entry.ts describes
 * them. The first byte is 0 or 1, where a chunk of format 1 has the length of a name, doubled.
 */
export const chunkCodec = variantCodec({
  bounds: { maps: [{ map: 'string', lastKey: 'string' }] },
  entries: { map: 'string', entries: [{ key: 'string', entry: 'bytes' }] },
});

export const BAD_CHUNK = 'A map in the snapshot cannot be read.';

export const isFormat1Chunk = (bytes: Buffer): boolean => (bytes[0] ?? 0) > 1;
export const isEntriesChunk = (bytes: Buffer): boolean => bytes[0] === 1;

/** A store keeps its entries as a chunk has them, so they are only copied. */
export function encodeEntriesChunk(map: string, runs: readonly Run[]): Buffer {
  const empty = chunkCodec.encode({ type: 'entries', map, entries: [] });
  const count = runs.reduce((sum, run) => sum + run.count, 0);
  if (count === 0) return empty;
  // The last byte ends the array. The count and the items go before it.
  const [head, tail] = [
    new Span(empty, 0, empty.length - 1),
    new Span(empty, empty.length - 1, empty.length),
  ];
  return concat([head, encodeLength(count), ...runs.flatMap((run) => run.parts), tail]);
}

export function readEntriesChunk(bytes: Buffer): { map: string; entries: readonly { key: Span; entry: Span }[] } {
  const reader = new Reader(BAD_CHUNK, bytes);
  reader.variant();
  const map = reader.name();
  return reader.finish({ map, entries: reader.array(() => ({ key: reader.span(), entry: reader.span() })) });
}

/** Oldest key first. `expiresAt` and `session` are 0 where they do not apply. */
export const format1ChunkCodec = recordCodec({
  map: 'string',
  entries: [{ key: 'string', value: 'bytes', expiresAt: 'long', session: 'long' }],
});
