import { Buffer } from 'node:buffer';
import { Span } from '../store/span.js';

/*
 * An entry is stored, in memory and in snapshots, as a header and then its value. The header is a byte of flags,
 * the entry's place in the order of creation (u48), and then a double for each flag that is set, except
 * `pinned`. All are little-endian.
 */

const Flag = { expires: 1, ephemeral: 2, revised: 4, pinned: 8 } as const;
const FIXED_BYTES = 7;
const FIELD_BYTES = 8;

/** The revision of an entry that has none in its header, because it was written before revisions began. */
export const FIRST_REVISION = 1;

/** Why an entry will end. A field is 0 where it does not apply. */
export interface Lifetime {
  readonly expiresAt: number;
  readonly session: number;
  /** It is never evicted. */
  readonly pinned?: boolean | undefined;
}

export const PERMANENT: Lifetime = { expiresAt: 0, session: 0, pinned: false };

const flagsOf = ({ expiresAt, session, pinned }: Lifetime): number =>
  (expiresAt ? Flag.expires : 0) | (session ? Flag.ephemeral : 0) | (pinned ? Flag.pinned : 0);

const lengthWith = (flags: number): number =>
  FIXED_BYTES + FIELD_BYTES * ((flags & 1) + ((flags >> 1) & 1) + ((flags >> 2) & 1));

const sessionAt = (flags: number): number => lengthWith(flags & Flag.expires);

/** For an entry that has a revision. */
export const headerBytes = (lifetime: Lifetime): number => lengthWith(flagsOf(lifetime) | Flag.revised);

const headersByFlags = Array.from({ length: 16 }, (_, flags) =>
  Span.of(Buffer.alloc(lengthWith(flags), flags)),
);

/** The next call may overwrite the result. */
export function headerOf(created: number, lifetime: Lifetime, revision: number): Span {
  const flags = flagsOf(lifetime) | (revision === FIRST_REVISION ? 0 : Flag.revised);
  const header = headersByFlags[flags] as Span;
  const { bytes } = header;
  bytes.writeUIntLE(created, 1, 6);
  if (lifetime.expiresAt) bytes.writeDoubleLE(lifetime.expiresAt, FIXED_BYTES);
  if (lifetime.session) bytes.writeDoubleLE(lifetime.session, sessionAt(flags));
  if (flags & Flag.revised) bytes.writeDoubleLE(revision, header.length - FIELD_BYTES);
  return header;
}

export function revisionOf({ bytes, start }: Span): number {
  const flags = bytes[start] as number;
  return flags & Flag.revised ? bytes.readDoubleLE(start + lengthWith(flags) - FIELD_BYTES) : FIRST_REVISION;
}

/** Only the order of these numbers is the same at every replica. */
export const createdOf = ({ bytes, start }: Span): number => bytes.readUIntLE(start + 1, 6);

export function lifetimeOf({ bytes, start }: Span): Lifetime {
  const flags = bytes[start] as number;
  if ((flags & ~Flag.revised) === 0) return PERMANENT;
  return {
    expiresAt: flags & Flag.expires ? bytes.readDoubleLE(start + FIXED_BYTES) : 0,
    session: flags & Flag.ephemeral ? bytes.readDoubleLE(start + sessionAt(flags)) : 0,
    pinned: (flags & Flag.pinned) !== 0,
  };
}

export const isPinned = ({ bytes, start }: Span): boolean => ((bytes[start] as number) & Flag.pinned) !== 0;

export const valueOf = (entry: Span): Span => entry.slice(lengthWith(entry.bytes[entry.start] as number));

/** Whether the bytes, which come from a snapshot, have a whole header. */
export const isEntry = (entry: Span): boolean => entry.length >= FIXED_BYTES && valueOf(entry).length >= 0;
