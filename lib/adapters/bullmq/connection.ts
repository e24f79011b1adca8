import { Buffer } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { QuorateError, type ErrorCode } from '../../core/errors.js';
import type { Result } from '../../core/machine.js';
import type { WaitOptions } from '../../core/wait-options.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import type { SessionResource } from '../../machines/session.js';
import type { Timer } from '../../util/clock.js';
import { refusalError, withQueueCure, type Attempt } from './errors.js';
import type { Commands, Queries, Request } from './machine/jobs-machine.js';
import type { Reason } from './machine/refusal.js';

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

/** Failures that pass by themselves. */
const PASSING: readonly ErrorCode[] = ['OUTCOME_UNKNOWN', 'OVERLOADED', 'TIMEOUT'];
const RETRY_MS = 1000;

/** What one `Queue`, `Worker`, `QueueEvents` or `FlowProducer` has open. It emits `'error'`. */
export class Connection extends EventEmitter {
  closing: Promise<void> | undefined;
  readonly #id = randomUUID();
  readonly #limited: WaitOptions;
  /** For the calls that wait through an outage. Closing gives up on them. */
  #unlimited = new AbortController();
  #isInterrupted = false;
  #inFlight = 0;
  #lastAnswerAt = 0;
  #watchdog: Timer | undefined;
  #onIdle: (() => void) | undefined;
  readonly #sleepers = new Set<() => void>();
  #listing: SessionResource | undefined;

  constructor(
    readonly handle: BinaryHandle,
    private readonly timeoutMs: number,
  ) {
    super();
    this.#limited = { timeout: timeoutMs };
    // Each queue of a flow listens here.
    this.setMaxListeners(0);
  }

  query<Name extends keyof Queries>(call: Call<Name>): Promise<ResultOf<Name>> {
    return this.#send('query', call, this.#limited);
  }

  submit<Name extends keyof Commands>(call: Call<Name>): Promise<ResultOf<Name>> {
    return this.#send('command', call, this.#limited);
  }

  /**
   * Waits through an outage, as a worker does for Redis. An error would make BullMQ count a job that has succeeded as
   * failed. The command must be harmless if it is applied twice.
   */
  async persist<Name extends keyof Commands>(call: Call<Name>): Promise<ResultOf<Name>> {
    for (;;) {
      try {
        const answer = this.#send('command', call, { timeout: Infinity, signal: this.#unlimited.signal });
        this.#watch();
        return await answer;
      } catch (error) {
        if (this.#isInterrupted || !(error instanceof QuorateError && PASSING.includes(error.code)))
          throw error;
        this.emit('error', error);
        await this.sleep(RETRY_MS);
      }
    }
  }

  /**
   * Shows this name in `getWorkers` or `getQueueEvents` until `close`, through any change of session. Resolves to the
   * id of the latest event.
   */
  async list(queueKey: string, name: string): Promise<string> {
    const { session, member } = this.handle;
    const connect = () =>
      this.persist({ name: 'connect', queueKey, argument: { id: this.#id, name, member } });
    if (this.#listing) session.resources.delete(this.#listing);
    let listedIn = session.id;
    this.#listing = {
      leaseChanged: () => {
        if (session.id === undefined || session.id === listedIn || this.closing) return;
        listedIn = session.id;
        connect().catch((error: unknown) => {
          if (!this.closing) this.emit('error', error);
        });
      },
      evict: () => Promise.resolve(),
    };
    session.resources.add(this.#listing);
    return connect();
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
      const timer = setTimeout(wake, Math.min(ms, 2 ** 31 - 1));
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
    if (this.#listing) {
      this.handle.session.resources.delete(this.#listing);
      // If this fails, the entry goes with the session.
      this.submit({ name: 'disconnect', queueKey: '', argument: { id: this.#id } }).catch(() => undefined);
    }
    if (!isForced && this.#inFlight > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
    this.#watchdog?.cancel();
  }

  async #send<Name extends keyof Handlers>(
    kind: 'command' | 'query',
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
      if (--this.#inFlight === 0) this.#onIdle?.();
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
        const message = `The cluster has not answered for ${this.timeoutMs} ms. It may have no quorum: see "quorate status". This worker goes on once it answers.`;
        if (this.#isInterrupted) this.#giveUp();
        else this.emit('error', new QuorateError('TIMEOUT', message));
      }
      this.#watch();
    });
  }

  #giveUp(): void {
    this.#unlimited.abort();
    this.#unlimited = new AbortController();
  }
}
