import type { Clock } from '../../../util/clock.js';
import { QuorateError } from '../../../core/errors.js';
import { Queue } from '../../../util/queue.js';
import type { Call, CommandBytes } from '../../../core/services/replication.js';
import type { Result } from '../../../core/machine.js';
import { JuteWriter } from '../../protocol/jute.js';
import { PRECONDITION_FAILED, Version, writePrecondition } from '../../state/commands.js';
import type { Preconditions } from './preconditions.js';
import type { Backend } from '../backend.js';
import { callTo } from './call.js';
import { WriteBatch, type Write, type WriteOwner } from './write-batch.js';

/** How long after it reached this server a command may take effect, unless its client is known to be waiting still. */
const DEADLINE_MS = 2000;

const encoder = new JuteWriter(2048);

type Command = Pick<Call, 'bytes' | 'resolve' | 'reject'>;

/** A command behind its precondition. */
class Guarded implements CommandBytes {
  readonly length: number;

  constructor(
    private readonly precondition: Buffer,
    private readonly command: CommandBytes,
  ) {
    this.length = precondition.length + command.length;
  }

  copy(target: Buffer, at: number): void {
    target.set(this.precondition, at);
    this.command.copy(target, at + this.precondition.length);
  }
}

interface Pending {
  readonly command: Command;
  /** It reached this server no earlier. */
  readonly arrivedAt: number;
}

/**
 * The commands of one connection, on their way through the log. REPLICA sends a command until some leader takes it,
 * however late. So each carries a precondition with a deadline. One whose precondition failed is sent again, but only
 * while its client may still be waiting.
 *
 * Invariant: all commands in flight have the same precondition. So none takes effect after an earlier one has failed it.
 */
export class CommandQueue {
  /** The client does not wait longer than this for an answer. Undefined until it has a session. */
  timeoutMs: number | undefined;
  /** Oldest first: those whose precondition failed, those in flight, and those not sent yet. */
  readonly #pending = new Queue<Pending>();
  readonly #inFlight = new Queue<Call>();
  /** The latest writes, while more may join them. */
  #batch: WriteBatch | undefined;
  #mayJoin = false;
  #failed = 0;
  #precondition: Buffer | undefined;
  /** After this, the deadline is too near, and a new command waits for the next precondition. */
  #joinUntil = -Infinity;
  #isClosed = false;
  #isWithdrawn = false;

  constructor(
    private readonly backend: Pick<Backend, 'call' | 'machineVersion'>,
    private readonly preconditions: Preconditions,
    private readonly clock: Clock,
  ) {}

  /** It waits for `endBatch`, or for the next command. */
  addWrite(owner: WriteOwner, header: Buffer, write: Write): void {
    if (this.#mayJoin && this.#batch?.join(header, write)) return;
    this.endBatch();
    this.#batch = new WriteBatch(owner, header, write);
    this.#mayJoin = this.backend.machineVersion() >= Version.batches;
  }

  endBatch(): void {
    const batch = this.#batch;
    this.#batch = undefined;
    if (batch) this.add(batch);
  }

  add(command: Command): void {
    this.endBatch();
    if (this.#isWithdrawn) return;
    this.#pending.push({ command, arrivedAt: this.preconditions.polledAt });
    if (this.#inFlight.length === 0) this.flush();
    else if (this.#failed === 0 && this.clock.now() < this.#joinUntil) this.#sendRest();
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

  /** Sends all that waits under a new precondition, unless some is in flight. */
  flush(): void {
    const oldest = this.#pending.at(0);
    if (!oldest || this.#inFlight.length > 0) return;
    const { arrivedAt } = oldest;
    const now = this.clock.now();
    const waitsMs = this.#isClosed ? 0 : (this.timeoutMs ?? this.preconditions.sessionWaitMs);
    const givenUpAt = arrivedAt + Math.max(DEADLINE_MS, waitsMs);
    if (now >= givenUpAt)
      return this.#fail(new QuorateError('TIMEOUT', 'A request of it did not reach the log in time.'));

    // The allowance grows with the wait, so that a slow leader is still reached.
    const { polledAt, linkDelayMs } = this.preconditions;
    const until = Math.min(polledAt + Math.max(DEADLINE_MS + linkDelayMs, polledAt - arrivedAt), givenUpAt);
    const precondition = this.preconditions.endingAt(until);
    if (!precondition || until <= now) return;
    this.#precondition = this.preconditions.areInUse
      ? writePrecondition(encoder, precondition).take()
      : undefined;
    this.#joinUntil = until - DEADLINE_MS / 2;
    this.#failed = 0;
    this.#sendRest();
  }

  #sendRest(): void {
    try {
      for (let next; (next = this.#pending.at(this.#inFlight.length));) {
        const { bytes } = next.command;
        const guarded = this.#precondition ? new Guarded(this.#precondition, bytes) : bytes;
        const call = callTo('command', guarded, this.#callbacks);
        this.backend.call(call);
        this.#inFlight.push(call);
      }
    } catch (error) {
      if (!(error instanceof QuorateError)) throw error;
      this.#fail(error);
    }
  }

  /** REPLICA ends calls in the order in which they were made. */
  readonly #callbacks = {
    resolve: (result: Result): void => {
      if (!this.#inFlight.shift()) return;
      if (result === PRECONDITION_FAILED) this.#failed++;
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
