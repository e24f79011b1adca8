import {
  compactIfSlice,
  slicesThatHold,
  expand,
  type CompactBytes,
} from '../../../lib/util/compact-bytes.js';
import { limits } from '../../../lib/core/limits.js';
import { Queue } from '../../../lib/util/queue.js';
import type { Call, CommandBytes } from '../../../lib/core/services/replication.js';
import { CommandBatch } from '../state/command-batch.js';
import { proposalOf, type CommandsHeader, type Proposal } from '../state/entries.js';
import { withKey } from '../state/idempotency-keys.js';
import { digestOf, type Outcome } from '../state/outcome.js';
import { CallQueue } from './call-queue.js';

/**
 * Limits on the unsettled batches, and on the calls in them. `cost` also bounds the outcomes that every replica keeps
 * for one session.
 */
const MAX_UNSETTLED = { batchBytes: 4 * 2 ** 20, cost: 16 * 2 ** 20 };

/** Up to this many batches are left uncompacted, although each may keep a whole buffer of Node's pool alive. */
const MAX_UNCOMPACTED_BATCHES = slicesThatHold(2 * 2 ** 20);

/** The tag that names a command's target is one byte. */
const MAX_TARGETS = 256;
/** Calls beyond this many travel in a second batch, so that one can be on its way while the other is applied. */
const MAX_BATCH_COMMANDS = 512;

interface Batch {
  readonly data: CompactBytes;
  readonly count: number;
  readonly lastSeq: number;
}

const costOfBatch = ({ data }: Batch): number => data.length + limits.itemOverheadBytes;

const entryOf = ({ idempotencyKey: key, bytes }: Call): CommandBytes =>
  key === undefined ? bytes : withKey(key, bytes);

/**
 * The commands of one session that have a sequence number and no outcome yet. Such a command is resent even after its
 * caller has given up, because the log applies a session's commands without gaps.
 */
export class Commands {
  /** `lastAssignedSeq` is the last sequence number given out. `settled` is the last whose outcome has been seen. */
  lastAssignedSeq = 0;
  settled = 0;
  readonly calls = new CallQueue();
  /** By machine, the sequence number of the last command that was sent before the machine was in use. */
  readonly lastBeforeUse = new Map<string, number>();
  readonly #proposals = new Queue<Batch>();
  /** How many of `#proposals` have been sent to the current leader. */
  #offered = 0;

  #batchBytes = 0;
  #lastOutcome: Outcome = null;
  #batch = new CommandBatch();
  #targets: CommandsHeader['targets'][number][] = [];

  constructor(
    readonly session: number,
    private readonly maxBatchBytes: number,
  ) {}

  get hasRoom(): boolean {
    return this.#batchBytes < MAX_UNSETTLED.batchBytes && this.calls.bytes < MAX_UNSETTLED.cost;
  }

  /** The memory that these commands hold. */
  get bytes(): number {
    return this.calls.bytes + this.#batchBytes;
  }

  /** Whether one of the commands that were sent before their machine was in use has no outcome yet. */
  get hasUndecidedFirstUse(): boolean {
    return [...this.lastBeforeUse.values()].some((seq) => seq > this.settled);
  }

  /** Whether `add` would put the call into the batch that has command `seq`. */
  joinsBatchOf(seq: number, call: Call): boolean {
    return seq > this.lastAssignedSeq - this.#batch.count && this.#fits(entryOf(call));
  }

  add(call: Call): void {
    const entry = entryOf(call);
    if (!this.#fits(entry)) this.seal();
    this.#batch.add(this.#tagOf(call.machine, call.idempotencyKey !== undefined), entry);
    this.calls.push(call);

    this.lastAssignedSeq++;
    call.sent = true;
  }

  /** Ends the batch that `add` has been filling. */
  seal(): void {
    const { count } = this.#batch;
    if (count === 0) return;
    const firstSeq = this.lastAssignedSeq - count + 1;
    const header = {
      type: 'commands',
      session: this.session,
      firstSeq,
      seen: this.settled,
      seenDigest: digestOf(this.#lastOutcome) | 0,
      targets: this.#targets,
    } as const;
    const { data } = proposalOf(header, count, this.#batch);
    const kept = this.#proposals.length < MAX_UNCOMPACTED_BATCHES ? data : compactIfSlice(data);
    const batch = { data: kept, count, lastSeq: this.lastAssignedSeq };
    this.#proposals.push(batch);
    this.#batchBytes += costOfBatch(batch);
    this.#batch = new CommandBatch();
    this.#targets = [];
  }

  /** Sends the batches that the leader has not been sent, until `send` returns false. */
  offer(send: (proposal: Proposal) => boolean): void {
    for (let next; (next = this.#proposals.at(this.#offered)); this.#offered++)
      if (!send({ data: expand(next.data), count: next.count })) return;
  }

  offerAgain(): void {
    this.#offered = 0;
  }

  /** Records the outcome of the oldest command, and returns its call. */
  settleNext(outcome: Outcome): Call {
    this.#lastOutcome = outcome;
    const call = this.calls.shift();
    if (++this.settled === this.#proposals.at(0)?.lastSeq) {
      this.#batchBytes -= costOfBatch(this.#proposals.shift() as Batch);
      this.#offered = Math.max(0, this.#offered - 1);
    }
    return call;
  }

  /** A command that is larger than a batch fits only in an empty one. */
  #fits(entry: CommandBytes): boolean {
    const batch = this.#batch;
    const hasPlace = batch.count < MAX_BATCH_COMMANDS && this.#targets.length < MAX_TARGETS;
    return batch.count === 0 || (hasPlace && batch.lengthWith(entry) <= this.maxBatchBytes);
  }

  #tagOf(machine: string, keyed: boolean): number {
    const targets = this.#targets;
    for (let tag = 0, target; (target = targets[tag]); tag++)
      if (target.machine === machine && target.keyed === keyed) return tag;
    return targets.push({ machine, keyed }) - 1;
  }
}
