import { Queue } from '../../../lib/util/queue.js';
import type { Call, Refusal } from '../../../lib/core/services/replication.js';
import { costOf } from './call-queue.js';

const MAX_PENDING_BYTES = 16 * 2 ** 20;

export const OVERTAKEN: Refusal = {
  code: 'READ_OVERTAKEN',
  message: 'This member may have caught up past a write that was issued after this read. Read again.',
};

interface Read {
  readonly call: Call;
  /** The sequence number of this channel's last command before the read. */
  after: number;
  /** The first read-index request that was sent after the read was made. */
  readonly requestId: number;
}

/** Linearizable reads, oldest first. Each waits for a read index from the leader, and for this replica to apply up to it. */
export class Reads {
  readonly #pending = new Queue<Read>();
  #bytes = 0;
  #asked = 0;
  #mustAsk = false;
  /** Answers whose index this replica has not reached. */
  readonly #answers = new Queue<{ readonly requestId: number; readonly index: number }>();
  #answered = 0;
  /**
   * The last request whose read index this replica has applied. Reads up to it wait only for this channel's own
   * commands.
   */
  #appliedRequestId = 0;

  get length(): number {
    return this.#pending.length;
  }

  /** The memory that these reads hold. */
  get bytes(): number {
    return this.#bytes;
  }

  get hasRoom(): boolean {
    return this.#bytes < MAX_PENDING_BYTES;
  }

  add(call: Call, after: number): void {
    this.#pending.push({ call, after, requestId: this.#asked + 1 });
    this.#bytes += costOf(call);
    this.#mustAsk = true;
  }

  /** The id of a read-index request to send, if one is due. Its answer serves all reads so far. */
  nextRequestId(): number | undefined {
    if (!this.#mustAsk) return undefined;
    this.#mustAsk = false;
    return ++this.#asked;
  }

  askAgain(): void {
    this.#mustAsk = this.#pending.length > 0;
  }

  onAnswer(requestId: number, index: number): void {
    if (requestId <= this.#answered || requestId > this.#asked) return;
    this.#answered = requestId;
    this.#answers.push({ requestId, index });
  }

  /**
   * Takes the oldest read, if it may run. `applied` is the applied index, and `settled` is this channel's last settled
   * command.
   */
  takeReady(applied: number, settled: number): Call | undefined {
    for (let answer; (answer = this.#answers.at(0)) && answer.index <= applied; this.#answers.shift()) {
      this.#appliedRequestId = answer.requestId;
    }
    const first = this.#pending.at(0);
    const isReady =
      first &&
      (first.call.withdrawn || (first.requestId <= this.#appliedRequestId && first.after <= settled));
    return isReady ? this.#take() : undefined;
  }

  /**
   * Takes the oldest read, if it was made before this channel's command `seq`. Just before that command is applied, the
   * read needs no read index: the command entered the log after everything that the read must see.
   */
  takeBefore(seq: number): Call | undefined {
    return (this.#pending.at(0)?.after ?? seq) < seq ? this.#take() : undefined;
  }

  /** The commands that reads were waiting for have ended, and sequence numbers start again. */
  sessionEnded(): void {
    for (const read of this.#pending) read.after = 0;
  }

  /** Drops all read indexes, because they refer to the old log. */
  logReplaced(): void {
    this.#answers.takeAll();
    this.#answered = this.#asked;
    this.#appliedRequestId = 0;
  }

  takeAll(): Call[] {
    this.#bytes = 0;
    return this.#pending.takeAll().map(({ call }) => call);
  }

  #take(): Call {
    const { call } = this.#pending.shift() as Read;
    this.#bytes -= costOf(call);
    return call;
  }
}
