import { limits } from '../../../lib/core/limits.js';
import { isRefusal, type Outcome } from './sessions.js';

/* These decide which commands are refused, so every replica and every later replay must count alike. */

/** A key's record, its numbers, the headers of its strings, and its places in the table and the queue. */
export const KEY_OVERHEAD_BYTES = 256;
const FORMAT_1_OVERHEAD_BYTES = 128;

/** V8 takes two bytes for every character of a string once one of them is beyond Latin-1. */
const sizeOf = (stored: string | Buffer): number =>
  typeof stored === 'string' && /[^\0-\xff]/.test(stored) ? 2 * stored.length : stored.length;

/** The memory that the idempotency keys and their outcomes take. */
export class KeyBudget {
  bytes = 0;
  /** As a log of format 1 counted them. Its commands must be refused now exactly if they were then. */
  #format1Bytes = 0;

  isSpent(isFormat1: boolean): boolean {
    return (isFormat1 ? this.#format1Bytes : this.bytes) >= limits.idempotencyBytes;
  }

  count({ id, outcome }: { readonly id: string; readonly outcome: Outcome }, sign: 1 | -1): void {
    const kept = isRefusal(outcome) ? outcome.message : outcome;
    const stored = typeof kept === 'string' || Buffer.isBuffer(kept) ? kept : '';
    this.bytes += sign * (KEY_OVERHEAD_BYTES + sizeOf(id) + sizeOf(stored));
    this.#format1Bytes += sign * (FORMAT_1_OVERHEAD_BYTES + id.length + stored.length);
  }
}
