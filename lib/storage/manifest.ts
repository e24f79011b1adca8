import type { ValueOf } from '../core/schema.js';
import { recordCodec } from '../wire/codec.js';
import type { Directory } from './directory.js';
import { isPosition } from './position.js';

export const MANIFEST_FILE = 'manifest';

const fields = {
  base: { term: 'long', index: 'long' },
  nextNumber: 'long',
  segments: [{ number: 'long', salt: 'long', length: 'long' }],
  /** The last segment was still being appended to, so its `length` says nothing. */
  lastIsOpen: 'boolean',
} as const;

const codec = recordCodec(fields);

/**
 * Says which bytes of which files are the log. Every change other than an append takes effect by
 * replacing it, so a crash finds that change made or not made.
 */
export type Manifest = ValueOf<typeof fields>;

export const createManifest = (directory: Directory): Promise<void> =>
  directory.writeChecked(
    MANIFEST_FILE,
    codec.encode({ base: { term: 0, index: 0 }, nextNumber: 1, segments: [], lastIsOpen: false }),
  );

/** A `nextNumber` that is in use would have the next segment overwrite a live one. */
const isPossible = ({ base, nextNumber, segments }: Manifest): boolean =>
  isPosition(base) &&
  nextNumber > 0 &&
  segments.every(({ number, salt, length }) => number < nextNumber && length >= 0 && salt === salt >>> 0);

export const readManifest = (directory: Directory): Promise<Manifest> =>
  directory.readChecked(MANIFEST_FILE, (body) => {
    const manifest = codec.decode(body);
    return manifest && isPossible(manifest) ? manifest : undefined;
  });

export const replaceManifest = (directory: Directory, manifest: Manifest): Promise<void> =>
  directory.replaceChecked(MANIFEST_FILE, codec.encode(manifest));
