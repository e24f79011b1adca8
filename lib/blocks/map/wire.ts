import { nullable } from '../../core/schema.js';
import { recordCodec, variantCodec } from '../../wire/codec.js';

export const MAPS = 'quorate.maps';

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

const place = { map: 'string', key: 'string' } as const;

export const mapQuery = variantCodec({
  get: place,
  has: place,
  entries: { map: 'string' },
  size: { map: 'string' },
});

/** `expiresAt` and `session` are 0 where they do not apply. */
export const entriesCodec = recordCodec({
  map: 'string',
  entries: [{ key: 'string', value: 'bytes', expiresAt: 'long', session: 'long' }],
});

/** An encoded value, one character for each byte. It takes a fraction of a Buffer's memory, and cannot change. */
export type Stored = string;

export const store = (bytes: Buffer): Stored => bytes.toString('latin1');
export const bytesOf = (stored: Stored): Buffer => Buffer.from(stored, 'latin1');

export interface StoredChange {
  readonly map: string;
  readonly key: string;
  readonly value: Stored | undefined;
  readonly previous: Stored | undefined;
}
