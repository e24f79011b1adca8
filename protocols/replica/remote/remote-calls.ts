import { QuorateError } from '../../../lib/core/errors.js';
import { NO_MACHINE, type Call } from '../../../lib/core/services/replication.js';
import { Queue } from '../../../lib/util/queue.js';
import { suggest } from '../../../lib/util/suggest.js';
import { checkRoom, checkSize, MAX_UNCOMPACTED_CALLS, sessionEndedError, settle } from '../client/calls.js';
import { CallQueue, costOf } from '../client/call-queue.js';
import type { Commands } from '../client/commands.js';
import { OVERTAKEN } from '../client/reads.js';
import { encodeRead, MAX_UNTAKEN_BYTES, Tag } from '../common/client-messages.js';
import type { EntryStream } from '../common/entry-stream.js';
import { proposalOf, type Proposal } from '../state/entries.js';
import type { Outcome } from '../state/outcome.js';

/** The cost of the reads that one member has been sent and has not answered. */
const MAX_SENT_READ_BYTES = 4 * 2 ** 20;
/** The size that results are taken to have until some have come, and how fast the estimate follows smaller ones. */
const RESULT_ESTIMATE = { firstBytes: 2 ** 20, decay: 0.9 };
/** An idle client may leave this much of its results in the replicated state. */
const MAX_KEPT_BYTES = 8192;

/** The reads of one kind that have no answer yet, oldest first. A member answers them in that order. */
class SentReads {
  readonly queue = new Queue<{ readonly call: Call; after: number }>();
  bytes = 0;

  constructor(private readonly tag: typeof Tag.read | typeof Tag.localRead) {}

  send(output: EntryStream, call: Call, after: number): void {
    this.queue.push({ call, after });
    this.bytes += costOf(call);
    output.add(this.tag, encodeRead(call.machine, call.bytes, after));
  }

  /** To a new member. */
  sendAgain(output: EntryStream): void {
    this.bytes = 0;
    for (const { call, after } of this.queue.takeAll()) if (!call.withdrawn) this.send(output, call, after);
  }

  take(): Call | undefined {
    const call = this.queue.shift()?.call;
    if (call) this.bytes -= costOf(call);
    return call;
  }

  takeAll(): Call[] {
    this.bytes = 0;
    return this.queue.takeAll().map(({ call }) => call);
  }
}

function unknownMachine(machine: string, machines: readonly string[]): QuorateError {
  const nearest = suggest(machine, machines);
  const cure = nearest ? `Did you mean "${nearest}"?` : 'Pass it to Channel.open at every member.';
  return new QuorateError(
    'UNKNOWN_MACHINE',
    `The member that serves this client has no machine "${machine}". ${cure}`,
  );
}

/** A client's calls, from when they are made until they have an outcome. */
export class RemoteCalls {
  readonly #waiting = new CallQueue();
  readonly #waitingLocal = new CallQueue();
  readonly #reads = new SentReads(Tag.read);
  readonly #localReads = new SentReads(Tag.localRead);
  #resultBytes = RESULT_ESTIMATE.firstBytes;
  /** The results of commands that have come since the last command left, and so are still kept by the replicas. */
  #keptBytes = 0;
  #hasSentSeen = false;

  constructor(private readonly session: { readonly commands: Commands | undefined }) {}

  get count(): number {
    const reads = this.#waitingLocal.length + this.#reads.queue.length + this.#localReads.queue.length;
    return this.#waiting.length + reads + (this.session.commands?.calls.length ?? 0);
  }

  get hasUnsent(): boolean {
    return this.#waiting.length + this.#waitingLocal.length > 0;
  }

  add(call: Call, isExempt: boolean, isLocal: boolean): void {
    const { count } = this;
    const reads = this.#waitingLocal.bytes + this.#reads.bytes + this.#localReads.bytes;
    checkSize(call);
    if (!isExempt) checkRoom(call, count, this.#waiting.bytes + reads + (this.session.commands?.bytes ?? 0));
    if (count >= MAX_UNCOMPACTED_CALLS) call.compact?.();
    (isLocal ? this.#waitingLocal : this.#waiting).push(call);
  }

  /** Numbers the commands and sends the reads, in order. A read must leave before the batch of any later command. */
  dispatch(output: EntryStream, machines: readonly string[]): void {
    const { commands } = this.session;
    for (const [waiting, reads] of [
      [this.#waiting, this.#reads],
      [this.#waitingLocal, this.#localReads],
    ] as const) {
      for (let call; (call = waiting.first); waiting.shift()) {
        if (call.withdrawn) continue;
        if (call.machine !== NO_MACHINE && !machines.includes(call.machine))
          call.reject(unknownMachine(call.machine, machines));
        else if (call.kind === 'command' && commands && this.#hasRoomForCommand(commands)) {
          commands.add(call);
          this.#keptBytes = 0;
          this.#hasSentSeen = false;
        } else if (call.kind === 'query' && reads.bytes < MAX_SENT_READ_BYTES)
          reads.send(output, call, commands?.lastAssignedSeq ?? 0);
        else break;
      }
    }
  }

  /** The entry that lets the replicas forget large results, if no command is about to. */
  takeSeenEntry(): Proposal | undefined {
    const { commands } = this.session;
    if (this.#keptBytes <= MAX_KEPT_BYTES || commands?.calls.length !== 0 || this.#hasSentSeen)
      return undefined;
    this.#hasSentSeen = true;
    return proposalOf({ type: 'seen', session: commands.session, seen: commands.settled });
  }

  offerSeenAgain(): void {
    this.#hasSentSeen = false;
  }

  sendReadsAgain(output: EntryStream): void {
    this.#reads.sendAgain(output);
    this.#localReads.sendAgain(output);
  }

  /** False if no call of that kind waits for an answer. */
  answer(kind: number, outcome: Outcome, bytes = 0): boolean {
    const { commands } = this.session;
    this.#resultBytes = Math.max(bytes, RESULT_ESTIMATE.decay * this.#resultBytes);
    if (kind === Tag.command) this.#keptBytes += bytes;
    const call =
      kind === Tag.command
        ? commands?.calls.first && commands.settleNext(outcome)
        : (kind === Tag.read ? this.#reads : this.#localReads).take();
    if (call) settle(call, outcome);
    return call !== undefined;
  }

  /** Commands with a number never move to a new session, because some may have been applied in the old one. */
  sessionEnded({ calls, lastAssignedSeq }: Commands): void {
    for (const call of calls) call.reject(sessionEndedError('client'));
    while ((this.#reads.queue.at(0)?.after ?? Infinity) < lastAssignedSeq) this.answer(Tag.read, OVERTAKEN);
    for (const read of this.#reads.queue) read.after = 0;
  }

  dropWithdrawn(): void {
    this.#waiting.dropWithdrawn();
    this.#waitingLocal.dropWithdrawn();
  }

  abandon(): Call[] {
    const queues = [
      this.session.commands?.calls,
      this.#reads,
      this.#localReads,
      this.#waiting,
      this.#waitingLocal,
    ];
    return queues.flatMap((queue) => queue?.takeAll() ?? []);
  }

  /** The log waits for no client. So a command brings on the results of all earlier calls, however fast they are taken. */
  #hasRoomForCommand({ hasRoom, calls }: Commands): boolean {
    return hasRoom && (calls.length + this.#reads.queue.length) * this.#resultBytes < MAX_UNTAKEN_BYTES;
  }
}
