import { BufferView } from '../../util/buffer-view.js';

/*
 * An entry is stored, in memory and in snapshots, as a header and then its value. The header is a byte of flags,
 * the entry's place in the order of creation (u48), and then a double for each flag that is set. All are little-endian.
 */

const Flag = { expires: 1, ephemeral: 2 } as const;
const FIXED_BYTES = 7;
const FIELD_BYTES = 8;

/** Why an entry will end. A field is 0 where it does not apply. */
export interface Lifetime {
  readonly expiresAt: number;
  readonly session: number;
}

export const PERMANENT: Lifetime = { expiresAt: 0, session: 0 };

const flagsOf = ({ expiresAt, session }: Lifetime): number =>
  (expiresAt ? Flag.expires : 0) | (session ? Flag.ephemeral : 0);

const lengthWith = (flags: number): number =>
  FIXED_BYTES + (flags & Flag.expires ? FIELD_BYTES : 0) + (flags & Flag.ephemeral ? FIELD_BYTES : 0);

export const headerBytes = (lifetime: Lifetime): number => lengthWith(flagsOf(lifetime));

const headersByFlags = [0, 1, 2, 3].map((flags) => Buffer.alloc(lengthWith(flags), flags));

/** The next call may overwrite the result. */
export function headerOf(created: number, lifetime: Lifetime): Buffer {
  const header = headersByFlags[flagsOf(lifetime)] as Buffer;
  header.writeUIntLE(created, 1, 6);
  if (lifetime.expiresAt) header.writeDoubleLE(lifetime.expiresAt, FIXED_BYTES);
  if (lifetime.session) header.writeDoubleLE(lifetime.session, header.length - FIELD_BYTES);
  return header;
}

/** Only the order of these numbers is the same at every replica. */
export const createdOf = (entry: Buffer): number => entry.readUIntLE(1, 6);

export function lifetimeOf(entry: Buffer): Lifetime {
  const flags = entry[0] as number;
  if (flags === 0) return PERMANENT;
  return {
    expiresAt: flags & Flag.expires ? entry.readDoubleLE(FIXED_BYTES) : 0,
    session: flags & Flag.ephemeral ? entry.readDoubleLE(lengthWith(flags) - FIELD_BYTES) : 0,
  };
}

/** A view, not a copy. */
export function valueOf(entry: Buffer): Buffer {
  const start = lengthWith(entry[0] as number);
  return new BufferView(entry.buffer, entry.byteOffset + start, entry.length - start);
}
