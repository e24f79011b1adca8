import type { Clock } from '../../util/clock.js';
import { QuorateError } from '../../core/errors.js';
import { Queue } from '../../util/queue.js';
import type { Call, Replication } from '../../core/services/replication.js';
import type { Result } from '../../core/machine.js';
import { JuteWriter } from '../protocol/jute.js';
import { MISSED, writeFence, type Fence } from '../state/commands.js';
import type { Fences } from './fences.js';
import { callTo } from './request.js';

/** How long after it reached this server a command may take effect, unless its client is known to be waiting still. */
export const FENCE_MS = 2000;

const fenced = new JuteWriter(32 * 1024);

type Command = Pick<Call, 'bytes' | 'resolve' | 'reject'>;

interface Pending {
  readonly command: Command;
  /** It reached this server no earlier. */
  readonly arrivedAt: number;
}

/**
 * The commands of one connection, on their way through the log. REPLICA sends a command until some leader takes it,
 * however late. So each goes with a fence, and one that missed it is sent again only while its client may be waiting.
 *
 * Invariant: all that are in flight have the same fence. So none takes effect after an earlier one has missed.
 */
export class CommandQueue {
  /** The client does not wait longer than this for an answer. Undefined until it has a session. */
  timeoutMs: number | undefined;
  /** Oldest first: those that have missed, those in flight, and those not sent yet. */
  readonly #pending = new Queue<Pending>();
  readonly #inFlight = new Queue<Call>();
  #missed = 0;
  #fence: Fence | undefined;
  /** After this, too little of the fence is left, and a new command waits for the next. */
  #joinUntil = -Infinity;
  #isClosed = false;
  #isWithdrawn = false;

  constructor(
    private readonly replication: Pick<Replication, 'call'>,
    private readonly fences: Fences,
    private readonly clock: Clock,
  ) {}

  add(command: Command): void {
    if (this.#isWithdrawn) return;
    this.#pending.push({ command, arrivedAt: this.fences.polledAt });
    if (this.#inFlight.length === 0) this.flush();
    else if (this.#missed === 0 && this.clock.now() < this.#joinUntil) this.#sendRest();
  }

  /** The client has gone. */
  close(): void {
    this.#isClosed = true;
  }

  /** Whatever has not left this server never will. */
  withdraw(): void {
    this.#isWithdrawn = true;
    this.#pending.takeAll();
    for (const call of this.#inFlight.takeAll()) call.withdrawn = true;
  }

  /** Sends all that waits under a new fence, unless some is in flight. */
  flush(): void {
    const oldest = this.#pending.at(0);
    if (!oldest || this.#inFlight.length > 0) return;
    const { arrivedAt } = oldest;
    const now = this.clock.now();
    const waitsMs = this.#isClosed ? 0 : (this.timeoutMs ?? this.fences.sessionWaitMs);
    const givenUpAt = arrivedAt + Math.max(FENCE_MS, waitsMs);
    if (now >= givenUpAt)
      return this.#fail(new QuorateError('TIMEOUT', 'A request of it did not reach the log in time.'));

    // The allowance grows with the wait, so that a slow leader is still reached.
    const { polledAt, linkDelayMs } = this.fences;
    const until = Math.min(polledAt + Math.max(FENCE_MS + linkDelayMs, polledAt - arrivedAt), givenUpAt);
    const fence = this.fences.endingAt(until);
    if (!fence || until <= now) return;
    this.#fence = this.fences.areInUse ? fence : undefined;
    this.#joinUntil = until - FENCE_MS / 2;
    this.#missed = 0;
    this.#sendRest();
  }

  #sendRest(): void {
    try {
      for (let next; (next = this.#pending.at(this.#inFlight.length));) {
        const { bytes } = next.command;
        const guarded = this.#fence ? writeFence(fenced, this.#fence).raw(bytes).take() : bytes;
        const call = callTo('command', guarded, this.#ends);
        this.replication.call(call);
        this.#inFlight.push(call);
      }
    } catch (error) {
      if (!(error instanceof QuorateError)) throw error;
      this.#fail(error);
    }
  }

  /** REPLICA ends calls in the order in which they were made. */
  readonly #ends = {
    resolve: (result: Result): void => {
      if (!this.#inFlight.shift()) return;
      if (result === MISSED) this.#missed++;
      else this.#pending.shift()?.command.resolve(result);
      this.flush();
    },
    reject: (error: QuorateError): void => this.#fail(error),
  };

  #fail(error: QuorateError): void {
    const oldest = this.#pending.at(0);
    this.withdraw();
    oldest?.command.reject(error);
  }
}
