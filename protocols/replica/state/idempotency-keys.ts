import { crc32 } from 'node:zlib';
import { limits } from '../../../lib/core/limits.js';
import { Queue } from '../../../lib/util/queue.js';
import type { Refusal } from '../../../lib/core/services/replication.js';
import { isRefusal, type Outcome } from './sessions.js';

/* These decide which commands are refused, so every replica and every later replay must count alike. */

/** A key's record, its numbers, the headers of its strings, and its places in the table and the queue. */
export const KEY_OVERHEAD_BYTES = 256;
const FORMAT_1_OVERHEAD_BYTES = 128;

/** V8 takes two bytes for every character of a string once one of them is beyond Latin-1. */
const sizeOf = (stored: string | Buffer): number =>
  typeof stored === 'string' && /[^\0-\xff]/.test(stored) ? 2 * stored.length : stored.length;

/** The memory that the idempotency keys and their outcomes take. */
class KeyBudget {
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

/** Enough to keep up with any run, and too few to hold it up. */
const EXPIRIES_PER_RUN = 1000;

export interface Keyed {
  /** The machine's name and the key. */
  readonly id: string;
  readonly expiresAt: number;
  /** Of the command, to tell a retry from a key that is used twice by mistake. */
  readonly fingerprint: number;
  readonly outcome: Outcome;
}

/** In the log, a keyed command is the length of its key (u8), the key, and the command. */
export const withKey = (key: string, command: Buffer): Buffer =>
  Buffer.concat([Buffer.of(Buffer.byteLength(key)), Buffer.from(key), command]);

const FULL: Refusal = {
  code: 'OVERLOADED',
  message:
    "The table of idempotency keys is full, and forgets none early. Use fewer, or lower REPLICA's idempotency_retention.",
};
const REUSED: Refusal = {
  code: 'KEY_REUSED',
  message: 'This idempotency key was used for a different command. Give each operation a key of its own.',
};

/** What a capture has yet to give: those that have expired since, and then this range of the table. */
interface Unread {
  readonly expired: Queue<Keyed>;
  start: number;
  end: number;
}

/** The table has lost its first item. */
function keepIfUnread(unread: Unread, first: Keyed): void {
  if (unread.end === 0) return;
  unread.end--;
  if (unread.start > 0) unread.start--;
  else unread.expired.push(first);
}

/** The outcomes of commands that carried an idempotency key, until their time is up. */
export class KeyedOutcomes {
  /** Oldest first. */
  readonly #all = new Queue<Keyed>();
  readonly #byId = new Map<string, Keyed>();
  readonly #budget = new KeyBudget();
  #unread: Unread | undefined;

  get heldBytes(): number {
    return this.#budget.bytes;
  }

  add(keyed: Keyed): void {
    this.#all.push(keyed);
    this.#byId.set(keyed.id, keyed);
    this.#budget.count(keyed, 1);
  }

  expire(time: number): void {
    for (let left = EXPIRIES_PER_RUN; left > 0 && (this.#all.at(0)?.expiresAt ?? Infinity) < time; left--) {
      const keyed = this.#all.shift() as Keyed;
      this.#byId.delete(keyed.id);
      this.#budget.count(keyed, -1);
      if (this.#unread) keepIfUnread(this.#unread, keyed);
    }
  }

  /** The table as it is now, however it changes until `release`. It copies nothing. One may be open at a time. */
  capture(): { readonly all: Iterable<Keyed>; release(): void } {
    const unread = (this.#unread = { expired: new Queue<Keyed>(), start: 0, end: this.#all.length });
    return { all: this.#read(unread), release: () => (this.#unread = undefined) };
  }

  *#read(unread: Unread): Iterable<Keyed> {
    while (unread.expired.length > 0 || unread.start < unread.end)
      yield unread.expired.shift() ?? (this.#all.at(unread.start++) as Keyed);
  }

  /** Runs the command only if its key is new. One that found no room is not remembered, so that it can be retried. */
  once(
    machine: string,
    entry: Buffer,
    expiresAt: number,
    isFormat1: boolean,
    run: (command: Buffer) => Outcome,
  ): Outcome {
    const end = 1 + (entry[0] ?? 0);
    const command = entry.subarray(end);
    const id = `${machine.length} ${machine}${entry.toString('utf8', 1, end)}`;
    const fingerprint = crc32(command);
    const known = this.#byId.get(id);
    if (known) return known.fingerprint === fingerprint ? known.outcome : REUSED;
    if (this.#budget.isSpent(isFormat1)) return FULL;
    const outcome = run(command);
    if (isRefusal(outcome) && outcome.code === 'STATE_FULL') return outcome;
    this.add({ id, expiresAt, fingerprint, outcome });
    return outcome;
  }
}
