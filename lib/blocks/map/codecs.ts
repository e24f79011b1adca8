import { invariant } from '../../core/errors.js';
import { recordCodec, variantCodec } from '../../wire/codec.js';
import { encodeLength } from '../store/lengths.js';
import type { Run } from '../store/page.js';
import { concat, Span } from '../store/span.js';
import { Reader } from './reader.js';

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

export function readEntriesChunk(bytes: Buffer): {
  map: string;
  entries: readonly { key: Span; entry: Span }[];
} {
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
