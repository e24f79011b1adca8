import { Buffer } from 'node:buffer';
import { crc32 } from 'node:zlib';
import { limits } from '../../../lib/core/limits.js';
import type { CommandBytes, Refusal } from '../../../lib/core/services/replication.js';
import { classify, OutcomeTable, type CapturedOutcomes } from '../../../lib/util/deduplication.js';
import { isRefusal, type Outcome } from './outcome.js';

/* The sizes here decide which commands are refused, so every replica and every later replay must count alike. */

/** A key's record, its numbers, the headers of its strings, and its places in the index and the table. */
export const KEY_OVERHEAD_BYTES = 256;
const FORMAT_1_OVERHEAD_BYTES = 128;

/** Enough to keep up with the keys that a batch can add, and few enough not to delay the batch. */
const EXPIRIES_PER_BATCH = 1000;

/** V8 takes two bytes for every character of a string once one of them is beyond Latin-1. */
const sizeOf = (stored: string | Buffer): number =>
  typeof stored === 'string' && /[^\0-\xff]/.test(stored) ? 2 * stored.length : stored.length;

export interface KeyRecord {
  /** The machine's name and the key. */
  readonly id: string;
  readonly expiresAt: number;
  /** The command's fingerprint, to tell a retry from a key that is used twice by mistake. */
  readonly fingerprint: number;
  readonly outcome: Outcome;
}

/** In the log, a keyed command is the length of its key (u8), the key, and the command. */
export function withKey(key: string, command: CommandBytes): CommandBytes {
  const keyBytes = Buffer.byteLength(key);
  return {
    length: 1 + keyBytes + command.length,
    copy(target, at) {
      target[at] = keyBytes;
      target.write(key, at + 1);
      command.copy(target, at + 1 + keyBytes);
    },
  };
}

const FULL: Refusal = {
  code: 'OVERLOADED',
  message:
    "The table of idempotency keys is full, and forgets none early. Use fewer, or lower REPLICA's idempotency_retention.",
};
const REUSED: Refusal = {
  code: 'KEY_REUSED',
  message: 'This idempotency key was used for a different command. Give each operation a key of its own.',
};

/**
 * The outcomes of commands that carried an idempotency key. A retry may come from any session, so the caller can
 * neither number the command nor acknowledge its outcome. A key therefore gets its sequence number at first use, and
 * expires by time.
 */
export class IdempotencyKeys {
  /** The memory that the keys and their outcomes take. */
  heldBytes = 0;
  /** `heldBytes` as format 1 counted it. A replay of such a log must refuse exactly the commands that were refused then. */
  #format1Bytes = 0;
  readonly #records = new OutcomeTable<KeyRecord>();
  readonly #seqById = new Map<string, number>();

  /**
   * Runs the command only if its key is new. The outcome `STATE_FULL` is not recorded, so that the command can be
   * retried.
   */
  once(
    machine: string,
    entry: Buffer,
    expiresAt: number,
    isFormat1: boolean,
    run: (command: Buffer) => Outcome,
  ): Outcome {
    const records = this.#records;
    const end = 1 + (entry[0] ?? 0);
    const command = entry.subarray(end);
    const id = `${machine.length} ${machine}${entry.toString('utf8', 1, end)}`;
    const fingerprint = crc32(command);
    const seq = this.#seqById.get(id) ?? records.last + 1;
    const status = classify(records, seq, (stored) => stored.fingerprint === fingerprint);
    if (status !== 'next') return status === 'duplicate' ? (records.at(seq) as KeyRecord).outcome : REUSED;
    if ((isFormat1 ? this.#format1Bytes : this.heldBytes) >= limits.idempotencyBytes) return FULL;
    const outcome = run(command);
    if (isRefusal(outcome) && outcome.code === 'STATE_FULL') return outcome;
    this.add({ id, expiresAt, fingerprint, outcome });
    return outcome;
  }

  add(record: KeyRecord): void {
    this.#seqById.set(record.id, this.#records.record(record));
    this.#count(record, 1);
  }

  expire(time: number): void {
    const records = this.#records;
    for (let left = EXPIRIES_PER_BATCH; left > 0; left--) {
      const { oldest } = records;
      if (!oldest || oldest.expiresAt >= time) return;
      records.forgetUpTo(records.forgotten + 1);
      this.#seqById.delete(oldest.id);
      this.#count(oldest, -1);
    }
  }

  capture(): CapturedOutcomes<KeyRecord> {
    return this.#records.capture();
  }

  #count({ id, outcome }: KeyRecord, sign: 1 | -1): void {
    const kept = isRefusal(outcome) ? outcome.message : outcome;
    const stored = typeof kept === 'string' || Buffer.isBuffer(kept) ? kept : '';
    this.heldBytes += sign * (KEY_OVERHEAD_BYTES + sizeOf(id) + sizeOf(stored));
    this.#format1Bytes += sign * (FORMAT_1_OVERHEAD_BYTES + id.length + stored.length);
  }
}
