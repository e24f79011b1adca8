import { Buffer } from 'node:buffer';
import type { Refusal } from '../../../lib/core/services/replication.js';
import { Queue } from '../../../lib/util/queue.js';
import { OVERTAKEN } from '../client/reads.js';
import { MAX_RESULT_BYTES, MAX_UNTAKEN_BYTES, Tag, type CallTag } from '../common/client-messages.js';
import type { EntryStream } from '../common/entry-stream.js';
import type { Outcome } from '../state/outcome.js';

/** What a waiting read takes beside its query. */
const READ_BYTES = 256;

/** How the reads of clients reach the member's copy of the state. */
export interface ReadPort {
  /** Calls back once this member has every write that was acknowledged before the call. */
  catchUp(done: () => void): void;
  /** False while the copy is being restored or verified. */
  canRead(): boolean;
  /** False once reads have had their share of this turn of the event loop. */
  hasTime(): boolean;
  now(): number;
  query(machine: string, query: Buffer): Outcome;
}

interface Read {
  readonly machine: string;
  readonly bytes: Buffer;
  /** The number of the client's last command before the read. */
  readonly after: number;
}

const tooLarge = (bytes: number): Refusal => ({
  code: 'TOO_LARGE',
  message: `The result has ${bytes} bytes, and a client gets at most ${MAX_RESULT_BYTES}. Ask for less at a time, as list() does.`,
});

const NOT_TAKEN: Refusal = {
  code: 'OVERLOADED',
  message:
    'This client has not taken the results of its earlier reads yet. Have fewer large reads in flight.',
};

/** One client's reads at a member. Each runs after the client's earlier commands, and before its later ones. */
export class ClientReads {
  bytes = 0;
  readonly #ordered = new Queue<Read>();
  readonly #local = new Queue<Read>();
  /** Counts of the ordered reads: that have come, that `catchUp` has been called for, that it has cleared, and that have ended. */
  #added = 0;
  #asked = 0;
  #cleared = 0;
  #ended = 0;

  constructor(
    private readonly port: ReadPort,
    private readonly output: Pick<EntryStream, 'isBlocked' | 'heldBytes'>,
    private readonly answer: (kind: CallTag, outcome: Outcome) => void,
    private readonly wake: () => void,
  ) {}

  /** `applied` is the client's last command that has been applied. */
  add(read: Read, isLocal: boolean, applied: number): void {
    this.bytes += READ_BYTES + read.bytes.length;
    if (isLocal) return this.#local.push(read);
    this.#ordered.push(read);
    this.#added++;
    this.refuseBefore(applied);
  }

  /** Runs the reads that are ready, for as long as the client takes their results. */
  serve(applied: number): void {
    const { port } = this;
    if (this.#asked < this.#added) {
      const count = (this.#asked = this.#added);
      port.catchUp(() => {
        this.#cleared = Math.max(this.#cleared, count);
        this.wake();
      });
    }
    if (this.bytes === 0 || !port.canRead()) return;
    while (!this.output.isBlocked) {
      const isReady = this.#ended < this.#cleared && (this.#ordered.at(0) as Read).after <= applied;
      if ((!isReady && this.#local.length === 0) || !port.hasTime()) return;
      if (isReady) this.answer(Tag.read, this.#run(this.#takeOrdered()));
      else this.answer(Tag.localRead, this.#run(this.#take(this.#local)));
    }
  }

  /**
   * Command `seq` is about to be applied. It entered the log after all that the earlier reads must see. False if the
   * clock has reached `until`.
   */
  runBefore(seq: number, until: number): boolean {
    while (this.#hasBefore(seq)) {
      const read = this.#takeOrdered();
      this.answer(Tag.read, this.output.heldBytes > MAX_UNTAKEN_BYTES ? NOT_TAKEN : this.#run(read));
      if (this.#hasBefore(seq) && this.port.now() >= until) return false;
    }
    return true;
  }

  /** Command `seq` has been applied already. */
  refuseBefore(seq: number): void {
    while (this.#hasBefore(seq)) {
      this.#takeOrdered();
      this.answer(Tag.read, OVERTAKEN);
    }
  }

  #hasBefore(seq: number): boolean {
    return (this.#ordered.at(0)?.after ?? seq) < seq;
  }

  #takeOrdered(): Read {
    this.#ended++;
    return this.#take(this.#ordered);
  }

  #take(reads: Queue<Read>): Read {
    const read = reads.shift() as Read;
    this.bytes -= READ_BYTES + read.bytes.length;
    return read;
  }

  #run({ machine, bytes }: Read): Outcome {
    const outcome = this.port.query(machine, bytes);
    const size = typeof outcome === 'string' || Buffer.isBuffer(outcome) ? Buffer.byteLength(outcome) : 0;
    return size > MAX_RESULT_BYTES ? tooLarge(size) : outcome;
  }
}
