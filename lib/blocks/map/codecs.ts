import { Buffer } from 'node:buffer';
import { invariant } from '../../core/errors.js';
import { nullable, type VariantOf } from '../../core/schema.js';
import { recordCodec, variantCodec } from '../../wire/codec.js';
import { encodeLength } from '../store/lengths.js';
import type { Run } from '../store/page.js';
import { concat, Span } from '../store/span.js';
import { Reader } from './reader.js';

const entryId = { map: 'string', key: 'string' } as const;

/** `get` gives the value as a Buffer, and `getText` as a string. `getEntry` gives the entry with its header. All give null for no entry. `list` and `changes` give what pages.ts describes. */
const queries = {
  get: entryId,
  getText: entryId,
  has: entryId,
  entries: { map: 'string' },
  size: { map: 'string' },
  getEntry: entryId,
  list: { map: 'string', prefix: 'string', after: nullable('string'), limit: 'long' },
  /** With `isKeysOnly`, each value is null. */
  changes: { map: 'string', prefix: 'string', from: 'long', isKeysOnly: 'boolean' },
} as const;

export const mapQuery = variantCodec(queries);

const QUERY_TYPES = Object.keys(queries) as (keyof typeof queries)[];
const BAD_QUERY = 'A map got a query that it cannot read.';

export type ListQuery = Extract<VariantOf<typeof queries>, { type: 'list' }>;
export type ChangesQuery = Extract<VariantOf<typeof queries>, { type: 'changes' }>;

/** The key is empty in a query that has none. */
interface SimpleQuery {
  readonly type: Exclude<keyof typeof queries, 'list' | 'changes'>;
  readonly map: string;
  readonly key: Span;
}

export function readQuery(bytes: Buffer): SimpleQuery | ListQuery | ChangesQuery {
  const reader = new Reader(BAD_QUERY, bytes);
  const type = QUERY_TYPES[reader.variant()];
  invariant(type, BAD_QUERY);
  if (type === 'list' || type === 'changes')
    return new Reader(BAD_QUERY, bytes).rest(mapQuery) as ListQuery | ChangesQuery;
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

/** The first byte of a chunk of `extras`. It is odd, and so begins no chunk of format 1. */
const EXTRA = 3;

/** What a snapshot has beside the entries. `bounded` comes before its map's entries, and the others before all maps. */
const extras = {
  /** `indexedTo` is as in ages.ts. */
  bounded: { map: 'string', indexedTo: nullable('string') },
  revisions: { revision: 'long', floor: 'long', gaps: [{ after: 'long', before: 'long' }] },
  dropped: { maps: [{ map: 'string', revision: 'long' }] },
  /** As segment.ts describes it. */
  segment: { first: 'long', maps: ['string'], records: 'bytes' },
} as const;
const extraCodec = variantCodec(extras);

export type Extra = VariantOf<typeof extras>;

export const encodeExtraChunk = (extra: Extra): Buffer =>
  Buffer.concat([Buffer.of(EXTRA), extraCodec.encode(extra)]);
export const readExtraChunk = (bytes: Buffer): Extra => new Reader(BAD_CHUNK, bytes, 1).rest(extraCodec);

export const isExtraChunk = (bytes: Buffer): boolean => bytes[0] === EXTRA;
export const isFormat1Chunk = (bytes: Buffer): boolean => (bytes[0] ?? 0) > 1 && !isExtraChunk(bytes);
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
