import { Buffer } from 'node:buffer';
import { EventEmitter } from 'node:events';
import { QuorateError, type ErrorCode } from '../../core/errors.js';
import type { Result } from '../../core/machine.js';
import type { WaitOptions } from '../../core/wait-options.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import type { Timer } from '../../util/clock.js';
import { Queue } from '../../util/queue.js';
import { MAX_TIMER_MS } from '../../util/timeout-queue.js';
import { reread } from '../stores/reads.js';
import { givenUp, refusalError, withQueueCure, type Attempt } from './errors.js';
import type { Commands, Queries, Request } from './machine/jobs-machine.js';
import type { Reason } from './machine/refusal.js';

type Kind = 'command' | 'query';
type Handlers = Commands & Queries;

export type ArgumentOf<Name extends keyof Handlers> = Parameters<Handlers[Name]>[1];
export type ResultOf<Name extends keyof Handlers> = ReturnType<Handlers[Name]>;

/** One command or query. `attempt` describes it in BullMQ's errors. */
export interface Call<Name extends keyof Handlers> {
  readonly name: Name;
  readonly queueKey: string;
  readonly argument: ArgumentOf<Name>;
  readonly attempt?: Attempt | undefined;
}

/** Failures that pass with an outage, a start or a deploy. */
const PASSING: readonly ErrorCode[] = [
  'OUTCOME_UNKNOWN',
  'OVERLOADED',
  'TIMEOUT',
  'ABORTED',
  'NOT_CONNECTED',
  'UNKNOWN_MACHINE',
];
const RETRY_MS = 1000;
const MAX_QUERIES = 1000;

/** What one `Queue`, `Worker`, `QueueEvents` or `FlowProducer` has open. It emits `'error'`. */
export class Connection extends EventEmitter {
  closing: Promise<void> | undefined;
  readonly #limited: WaitOptions;
  /** For the calls that wait through an outage. A close or a pause gives up on them. */
  #unlimited = new AbortController();
  #isInterrupted = false;
  #inFlight = 0;
  #lastAnswerAt = 0;
  #watchdog: Timer | undefined;
  #onIdle: (() => void) | undefined;
  readonly #sleepers = new Set<() => void>();
  #queries = 0;
  readonly #waitingQueries = new Queue<() => void>();

  constructor(
    readonly handle: BinaryHandle,
    private readonly timeoutMs: number,
    /** Its calls wait through an outage, as those of a worker do for Redis. An error would fail the job that made one. */
    private readonly isPatient: boolean,
  ) {
    super();
    this.#limited = { timeout: timeoutMs };
  }

  async query<Name extends keyof Queries>(call: Call<Name>): Promise<ResultOf<Name>> {
    // BullMQ reads a list of any length with one query for each job, all at once.
    if (this.#queries < MAX_QUERIES) this.#queries++;
    else await new Promise<void>((resolve) => this.#waitingQueries.push(resolve));
    try {
      return await reread(() => this.#call('query', call));
    } finally {
      const next = this.#waitingQueries.shift();
      if (next) next();
      else this.#queries--;
    }
  }

  submit<Name extends keyof Commands>(call: Call<Name>): Promise<ResultOf<Name>> {
    return this.#call('command', call);
  }

  /**
   * Resolves after `ms`, at an interruption, or once the function that `onStart` gets is called. It uses the global
   * timers, as BullMQ does, so that a test that fakes them moves both.
   */
  sleep(ms: number, onStart?: (wake: () => void) => void): Promise<void> {
    return new Promise((resolve) => {
      if (this.closing) return resolve();
      const wake = (): void => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(ms, MAX_TIMER_MS));
      this.#sleepers.add(wake);
      onStart?.(wake);
    });
  }

  /** Ends every sleep. Until `resume`, no call waits through an outage. */
  interrupt(): void {
    this.#isInterrupted = true;
    for (const wake of this.#sleepers) wake();
  }

  resume(): void {
    this.#isInterrupted = this.closing !== undefined;
  }

  /** Unless forced, it waits for the calls in flight. */
  close(isForced: boolean): Promise<void> {
    return (this.closing ??= this.#close(isForced));
  }

  async #close(isForced: boolean): Promise<void> {
    this.interrupt();
    if (isForced) this.#giveUp();
    if (this.#inFlight === 0) this.#closed();
    else if (!isForced) await new Promise<void>((resolve) => (this.#onIdle = resolve));
  }

  #call<Name extends keyof Handlers>(kind: Kind, call: Call<Name>): Promise<ResultOf<Name>> {
    return this.isPatient ? this.#persist(kind, call) : this.#send(kind, call, this.#limited);
  }

  /** After the loss of a session, a command may be applied twice. A lock guards each one that changes a job's state. */
  async #persist<Name extends keyof Handlers>(kind: Kind, call: Call<Name>): Promise<ResultOf<Name>> {
    for (;;) {
      try {
        const answer = this.#send(kind, call, { timeout: Infinity, signal: this.#unlimited.signal });
        this.#watch();
        return await answer;
      } catch (error) {
        if (!(error instanceof QuorateError && PASSING.includes(error.code))) throw error;
        if (this.#isInterrupted) throw givenUp(error);
        this.emit('error', error);
        await this.sleep(RETRY_MS);
      }
    }
  }

  async #send<Name extends keyof Handlers>(
    kind: Kind,
    { name, queueKey, argument, attempt }: Call<Name>,
    options: WaitOptions,
  ): Promise<ResultOf<Name>> {
    const { clock } = this.handle.env;
    const bytes = Buffer.from(JSON.stringify([name, queueKey, Date.now(), argument] satisfies Request));
    let result: Result;
    if (this.#inFlight++ === 0) this.#lastAnswerAt = clock.now();
    try {
      result = await (kind === 'command'
        ? this.handle.submit(bytes, options)
        : this.handle.query(bytes, options));
      this.#lastAnswerAt = clock.now();
    } catch (error) {
      throw withQueueCure(error);
    } finally {
      if (--this.#inFlight === 0 && this.closing) this.#closed();
    }
    if (typeof result === 'number') throw refusalError(result as Reason, attempt ?? { command: name });
    return (result === null ? undefined : JSON.parse(result as string)) as ResultOf<Name>;
  }

  /** Reports each `timeoutMs` in which calls wait and none is answered. */
  #watch(): void {
    if (this.#watchdog || this.#inFlight === 0) return;
    const { clock } = this.handle.env;
    this.#watchdog = clock.after(this.#lastAnswerAt + this.timeoutMs - clock.now(), () => {
      this.#watchdog = undefined;
      if (this.#inFlight > 0 && clock.now() >= this.#lastAnswerAt + this.timeoutMs) {
        this.#lastAnswerAt = clock.now();
        const message = `The cluster has not answered for ${this.timeoutMs} ms. It may have no quorum, or a member may lack the block "bullmq": see "quorate status". The calls go on waiting.`;
        if (this.#isInterrupted) this.#giveUp();
        else this.emit('error', new QuorateError('TIMEOUT', message));
      }
      this.#watch();
    });
  }

  #closed(): void {
    this.#watchdog?.cancel();
    this.#watchdog = undefined;
    this.#onIdle?.();
  }

  #giveUp(): void {
    this.#unlimited.abort();
    this.#unlimited = new AbortController();
  }
}
