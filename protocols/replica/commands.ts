import { limits } from '../../lib/core/limits.js';
import { Queue } from '../../lib/core/queue.js';
import type { Call } from '../../lib/core/replication.js';
import { BatchWriter } from '../../lib/wire/batch.js';
import { digestOf } from './checksum.js';
import { proposalOf, type CommandsHead, type Proposal } from './entries.js';
import { withKey } from './keyed-outcomes.js';
import type { Outcome } from './sessions.js';

/** Also bounds the outcomes that every replica keeps for one session. */
const MAX_UNSETTLED_BYTES = 4 * 2 ** 20;

/** A tag is one byte. */
const MAX_BATCH_COMMANDS = 256;

export const costOf = (call: Call): number => call.bytes.length + limits.itemOverheadBytes;

/**
 * The commands that have a number in one session and no outcome yet. A numbered command is resent even
 * after its caller has given up, because every later one depends on it.
 */
export class Commands {
  /** The last number given out, and the last whose outcome has been seen. */
  numbered = 0;
  settled = 0;
  readonly calls = new Queue<Call>();
  readonly #proposals = new Queue<Proposal & { readonly lastSeq: number }>();
  /** How many of those have gone to the present leader. */
  #offered = 0;
  #bytes = 0;
  #lastOutcome: Outcome = null;
  readonly #batch: BatchWriter;
  #targets: CommandsHead['targets'][number][] = [];

  constructor(
    readonly session: number,
    batchBytes: number,
  ) {
    this.#batch = new BatchWriter(batchBytes);
  }

  get hasRoom(): boolean {
    return this.#bytes < MAX_UNSETTLED_BYTES;
  }

  add(call: Call): void {
    const { machine, idempotencyKey: key } = call;
    const keyed = key !== undefined;
    const entry = keyed ? withKey(key, call.bytes) : call.bytes;
    if (!this.#batch.fits(entry.length) || this.#batch.count === MAX_BATCH_COMMANDS) this.seal();
    this.#batch.add(this.#tagOf(machine, keyed), entry);
    this.calls.push(call);
    this.#bytes += costOf(call);
    this.numbered++;
    call.sent = true;
  }

  /** Ends the batch that `add` has been filling. */
  seal(): void {
    const { count } = this.#batch;
    if (count === 0) return;
    const firstSeq = this.numbered - count + 1;
    const head = {
      type: 'commands',
      session: this.session,
      firstSeq,
      seen: this.settled,
      seenDigest: digestOf(this.#lastOutcome) | 0,
      targets: this.#targets,
    } as const;
    const { data } = proposalOf(head, count, this.#batch.lend());
    this.#proposals.push({ data, count, lastSeq: this.numbered });
    this.#targets = [];
  }

  /** Passes on what the leader has not been sent, for as long as `send` takes it. */
  offer(send: (proposal: Proposal) => boolean): void {
    for (let next; (next = this.#proposals.at(this.#offered)) && send(next);) this.#offered++;
  }

  offerAgain(): void {
    this.#offered = 0;
  }

  /** The oldest command has its outcome. */
  settleNext(outcome: Outcome): Call {
    this.#lastOutcome = outcome;
    const call = this.calls.shift() as Call;
    this.#bytes -= costOf(call);
    if (++this.settled === this.#proposals.at(0)?.lastSeq) {
      this.#proposals.shift();
      this.#offered = Math.max(0, this.#offered - 1);
    }
    return call;
  }

  #tagOf(machine: string, keyed: boolean): number {
    const known = this.#targets.findIndex((target) => target.machine === machine && target.keyed === keyed);
    return known >= 0 ? known : this.#targets.push({ machine, keyed }) - 1;
  }
}
