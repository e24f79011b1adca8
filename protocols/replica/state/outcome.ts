import { Buffer } from 'node:buffer';
import { crc32 } from 'node:zlib';
import type { Result } from '../../../lib/core/machine.js';
import type { Refusal } from '../../../lib/core/services/replication.js';

/** How a command or a query ended. */
export type Outcome = Result | Refusal;

export const isRefusal = (outcome: Outcome): outcome is Refusal =>
  typeof outcome === 'object' && outcome !== null && !Buffer.isBuffer(outcome);

export function digestOf(outcome: Outcome): number {
  if (typeof outcome === 'number') return (outcome | 0) ^ (outcome / 2 ** 32);
  if (typeof outcome === 'boolean' || outcome === null) return outcome === null ? -1 : -2 - Number(outcome);
  // Only a refusal's code counts, because the wording of an error may differ between releases of Node.
  return isRefusal(outcome) ? ~crc32(outcome.code) : crc32(outcome);
}

/** Adds a digest to a running checksum. Each step is one-to-one, so two checksums that differ stay apart. */
export const withDigest = (checksum: number, digest: number): number =>
  Math.imul((((checksum << 5) | (checksum >>> 27)) + 1) ^ digest, 0x9e3779b1);
