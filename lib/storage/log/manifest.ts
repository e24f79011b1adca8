import type { ValueOf } from '../../core/schema.js';
import { recordCodec } from '../../wire/codec.js';
import type { Directory } from '../directory.js';
import { isPosition, NO_POSITION, positionSchema } from '../position.js';

export const MANIFEST_FILE = 'manifest';

const format1 = {
  base: positionSchema,
  nextNumber: 'long',
  segments: [{ number: 'long', salt: 'long', length: 'long' }],
  /** The last segment was still being appended to, so its `length` says nothing. */
  lastIsOpen: 'boolean',
} as const;

const fields = {
  ...format1,
  /** A crash may have lost the end of the log, and no leader has brought it up to date since. */
  mayBeShort: 'boolean',
  committed: positionSchema,
} as const;

const codec = recordCodec(fields);
const format1Codec = recordCodec(format1);
const NOTHING_KNOWN = { mayBeShort: false, committed: NO_POSITION };

function decode(body: Buffer): Manifest | undefined {
  const old = format1Codec.decode(body);
  return old ? { ...old, ...NOTHING_KNOWN } : codec.decode(body);
}

/**
 * Says which bytes of which files are the log. Every change other than an append takes effect by
 * replacing it, so a crash finds that change made or not made.
 */
export type Manifest = ValueOf<typeof fields>;

export const createManifest = (directory: Directory): Promise<void> =>
  directory.writeChecked(
    MANIFEST_FILE,
    codec.encode({ base: NO_POSITION, nextNumber: 1, segments: [], lastIsOpen: false, ...NOTHING_KNOWN }),
  );

/** A `nextNumber` that is in use would have the next segment overwrite a live one. */
const isPossible = ({ base, nextNumber, segments, committed }: Manifest): boolean =>
  isPosition(base) &&
  isPosition(committed) &&
  nextNumber > 0 &&
  segments.every(({ number, salt, length }) => number < nextNumber && length >= 0 && salt === salt >>> 0);

export const readManifest = (directory: Directory): Promise<Manifest> =>
  directory.readChecked(MANIFEST_FILE, (body) => {
    const manifest = decode(body);
    return manifest && isPossible(manifest) ? manifest : undefined;
  });

export const replaceManifest = (directory: Directory, manifest: Manifest): Promise<void> =>
  directory.replaceChecked(MANIFEST_FILE, codec.encode(manifest));
