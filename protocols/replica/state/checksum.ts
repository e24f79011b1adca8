import { crc32 } from 'node:zlib';
import { isRefusal, type Outcome } from './sessions.js';

export function digestOf(outcome: Outcome): number {
  if (typeof outcome === 'number') return (outcome | 0) ^ (outcome / 2 ** 32);
  if (typeof outcome === 'boolean' || outcome === null) return outcome === null ? -1 : -2 - Number(outcome);
  // The wording of a system's error may differ between releases of Node.
  return isRefusal(outcome) ? ~crc32(outcome.code) : crc32(outcome);
}

/** Each step is one-to-one, so once two checksums differ, equal digests keep them apart. */
export const withDigest = (checksum: number, digest: number): number =>
  Math.imul((((checksum << 5) | (checksum >>> 27)) + 1) ^ digest, 0x9e3779b1);
