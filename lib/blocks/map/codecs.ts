import { nullable } from '../../core/schema.js';
import { recordCodec, variantCodec } from '../../wire/codec.js';

/**
 * If every check holds, makes every write. A null value stands for no entry, and a `ttlMs` of 0 for no expiry.
 * With `json`, the order of an object's keys does not matter to a check.
 */
export const mapCommand = recordCodec({
  map: 'string',
  json: 'boolean',
  checks: [{ key: 'string', value: nullable('bytes') }],
  writes: [{ key: 'string', value: nullable('bytes'), ttlMs: 'long', ephemeral: 'boolean' }],
});

export type MapCommand = Parameters<typeof mapCommand.encode>[0];

/** The result of a command whose checks failed. Otherwise it is how many of its keys had an entry before. */
export const CHECK_FAILED = -1;

const entryId = { map: 'string', key: 'string' } as const;

export const mapQuery = variantCodec({
  get: entryId,
  has: entryId,
  entries: { map: 'string' },
  size: { map: 'string' },
});

/**
 * The names and last keys of all maps come first. Then each map's entries follow in key order, as entry.ts describes
 * them. The first byte is 0 or 1, where a chunk of format 1 has the length of a name, doubled.
 */
export const chunkCodec = variantCodec({
  bounds: { maps: [{ map: 'string', lastKey: 'string' }] },
  entries: { map: 'string', entries: [{ key: 'string', entry: 'bytes' }] },
});

export const isFormat1Chunk = (bytes: Buffer): boolean => (bytes[0] ?? 0) > 1;

/** Oldest key first. `expiresAt` and `session` are 0 where they do not apply. */
export const format1ChunkCodec = recordCodec({
  map: 'string',
  entries: [{ key: 'string', value: 'bytes', expiresAt: 'long', session: 'long' }],
});

/** Its bytes are shared, and must not be written to. */
export interface StoredChange {
  readonly map: string;
  readonly key: string;
  readonly value: Buffer | undefined;
  readonly previous: Buffer | undefined;
}
