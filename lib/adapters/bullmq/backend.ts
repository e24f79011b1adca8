import type {
  IQueueBackend,
  JobsOptions,
  KeepJobs,
  MinimalJob,
  MoveToDelayedOpts,
  MoveToWaitingChildrenOpts,
  RetryJobOpts,
  StreamReadRaw,
  WorkerOptions,
} from 'bullmq';
import type { ArgumentOf, Connection } from './connection.js';
import {
  amountOf,
  failureOf,
  idOf,
  iterationOf,
  retentionOf,
  tupleOf,
  type FailureFields,
} from './conversions.js';
import { Listing } from './listing.js';
import { eventsSubject, jobsSubject } from './machine/job-queue.js';
import { ANY_TOKEN, type Take } from './machine/processing.js';
import { QueueWriter } from './queue-writer.js';
import { Signal } from './signal.js';

type Removal = boolean | number | KeepJobs | undefined;
type Listener = (...args: unknown[]) => void;

/** What a backend is made for. One for a queue of a flow only borrows its connection. */
export type Role = 'worker' | 'queue' | 'borrower';

/** BullMQ's default. */
const LOCK_MS = 30_000;
/** BullMQ asks again at once after an error, so without this pause a lasting one would starve the event loop. */
const AFTER_ERROR_MS = 1000;

/** BullMQ's backend for one queue. To what a producer needs, it adds the work of workers and of event listeners. */
export class QueueBackend extends QueueWriter implements IQueueBackend {
  /** In seconds. */
  readonly minimumBlockTimeout = 0.001;
  readonly #jobsSignal: Signal | undefined;
  #eventsSignal: Signal | undefined;
  #listing: Listing | undefined;
  #ready: Promise<unknown> | undefined;
  /** Where a listener that asks for new events only begins. */
  #firstEventId: Promise<string> | undefined;

  constructor(
    connection: Connection,
    name: string,
    private readonly options: Partial<WorkerOptions>,
    private readonly role: Role,
  ) {
    super(connection, name, options.prefix);
    if (role === 'worker') this.#jobsSignal = new Signal(connection, jobsSubject(this.qualifiedName));
  }

  get closing(): Promise<void> | undefined {
    return this.connection.closing;
  }

  forQueue(name: string, prefix = this.prefix): IQueueBackend {
    return new QueueBackend(this.connection, name, { prefix }, 'borrower');
  }

  on(event: string, listener: Listener): this {
    this.connection.on(event, listener);
    return this;
  }

  once(event: string, listener: Listener): this {
    this.connection.once(event, listener);
    return this;
  }

  removeListener(event: string, listener: Listener): this {
    this.connection.removeListener(event, listener);
    return this;
  }

  async waitUntilReady(): Promise<void> {
    try {
      await (this.#ready ??= this.#open());
    } catch (error) {
      this.#ready = undefined;
      throw error;
    }
  }

  /** A `QueueEvents` calls it when it starts. Events count as new from then on, even before its first read. */
  setName(name: string): Promise<void> {
    const listed = (this.#ready = this.#firstEventId = this.#list(name));
    return listed.then(
      () => undefined,
      (error: unknown) => {
        if (!this.closing) throw error;
      },
    );
  }

  close(isForced = false): Promise<void> {
    if (this.role === 'borrower') return Promise.resolve();
    this.#jobsSignal?.stop();
    this.#eventsSignal?.stop();
    if (!this.closing) this.#listing?.stop();
    return this.connection.close(isForced);
  }

  disconnect(): Promise<void> {
    return this.disconnectBlocking();
  }

  disconnectBlocking(): Promise<void> {
    if (this.role !== 'borrower') this.connection.interrupt();
    return Promise.resolve();
  }

  reconnectBlocking(): Promise<void> {
    this.connection.resume();
    return Promise.resolve();
  }

  /** The score 0 makes the worker ask for a job. The answer tells it when the next delayed one is due. */
  async waitForJob(seconds: number): Promise<{ member: string; score: number } | null> {
    return (await this.#jobsSignal?.wait(seconds * 1000)) ? { member: '0', score: 0 } : null;
  }

  async readEvents(id: string, waitMs: number): Promise<StreamReadRaw> {
    const signal = (this.#eventsSignal ??= new Signal(this.connection, eventsSubject(this.qualifiedName)));
    const after = id === '$' ? await (this.#firstEventId ??= this.submit('lastEventId', undefined)) : id;
    do {
      if (this.closing) return null;
      const events = await this.query('events', { after });
      if (events.length > 0) return [[this.toKey('events'), events]];
    } while (await signal.wait(waitMs || Infinity));
    return null;
  }

  async moveToActive(token: string): Promise<unknown[]> {
    try {
      await this.waitUntilReady();
      return tupleOf(await this.submit('take', this.#takeWith(token)));
    } catch (error) {
      await this.connection.sleep(AFTER_ERROR_MS);
      throw error;
    }
  }

  moveToCompleted(job: MinimalJob, value: unknown, removal: Removal, token: string, fetchNext: boolean) {
    const keep = retentionOf(removal ?? this.options.removeOnComplete);
    return this.#finish(job, token, fetchNext, {
      state: 'completed',
      returnvalue: JSON.stringify(value),
      keep,
    });
  }

  async moveToFailed(
    job: MinimalJob,
    failedReason: string,
    removal: Removal,
    token: string,
    fetchNext: boolean,
    fields?: FailureFields,
  ) {
    return this.#finish(job, token, fetchNext, {
      state: 'failed',
      failure: failureOf({ ...fields, failedReason }),
      attempts: amountOf('attempts', job.opts.attempts),
      keep: retentionOf(removal ?? this.options.removeOnFail),
    });
  }

  async moveToDelayed(
    jobId: string,
    from: number,
    ms: number,
    token = ANY_TOKEN,
    options: MoveToDelayedOpts = {},
  ) {
    const delay = amountOf('delay', ms) ?? 0;
    const argument = {
      id: idOf(jobId),
      token,
      delay,
      dueAt: from + delay,
      failure: options.skipAttempt ? undefined : failureOf(options.fieldsToUpdate),
      next: options.fetchNext ? this.#takeWith(token) : undefined,
    };
    const taken = await this.submit('postpone', argument, { command: 'moveToDelayed', jobId });
    return taken?.job ? tupleOf(taken) : [];
  }

  async retryJob(jobId: string, lifo: boolean, token = ANY_TOKEN, options: RetryJobOpts = {}): Promise<void> {
    const argument = { id: idOf(jobId), token, lifo, failure: failureOf(options.fieldsToUpdate) };
    return this.submit('retry', argument, { command: 'retryJob', jobId });
  }

  moveJobFromActiveToWait(jobId: string, token = ANY_TOKEN): Promise<number> {
    return this.submit('giveBack', { id: idOf(jobId), token }, { command: 'moveJobFromActiveToWait', jobId });
  }

  moveToWaitingChildren(jobId: string, token: string, { child }: MoveToWaitingChildrenOpts = {}) {
    const argument = {
      id: idOf(jobId),
      token,
      child: child && { queueKey: child.queue, id: idOf(child.id) },
    };
    return this.submit('awaitChildren', argument, { command: 'moveToWaitingChildren', jobId });
  }

  async updateJobSchedulerNextMillis(
    id: string,
    dueAt: number,
    _data: string,
    options: JobsOptions,
    takenId?: string,
  ) {
    return this.submit('advanceScheduler', { id: idOf(id), takenId, iteration: iterationOf(dueAt, options) });
  }

  async extendLock(jobId: string, token: string, ms: number): Promise<number> {
    return 1 - (await this.extendLocks([jobId], [token], ms)).length;
  }

  async extendLocks(jobIds: string[], tokens: string[], ms: number): Promise<string[]> {
    const locks = jobIds.map((id, index) => ({ id: idOf(id), token: tokens[index] ?? '' }));
    return this.submit('extendLocks', { locks, lockMs: amountOf('duration', ms) ?? LOCK_MS });
  }

  async moveStalledJobsToWait(): Promise<string[]> {
    return this.submit('recoverStalled', {
      intervalMs: amountOf('stalledInterval', this.options.stalledInterval) ?? 0,
      maxCount: amountOf('maxStalledCount', this.options.maxStalledCount) ?? 1,
    });
  }

  #open(): Promise<unknown> {
    const { name } = this.options;
    return this.role === 'worker'
      ? this.#list(this.clientName(name ? `:w:${name}` : ''))
      : this.query('isMaxed', undefined);
  }

  #list(name: string): Promise<string> {
    return (this.#listing ??= new Listing(this.connection, name)).start();
  }

  #takeWith(token: string): Take {
    const { lockDuration, name, limiter } = this.options;
    return {
      token,
      lockMs: amountOf('lockDuration', lockDuration) ?? LOCK_MS,
      worker: name,
      limiter: limiter && {
        max: amountOf('limiter.max', limiter.max) ?? 0,
        duration: amountOf('limiter.duration', limiter.duration) ?? 0,
      },
    };
  }

  async #finish(
    { id: jobId }: MinimalJob,
    token: string,
    fetchNext: boolean,
    outcome: Omit<ArgumentOf<'finish'>, 'id' | 'token'>,
  ): Promise<{ result: unknown[] | undefined; finishedOn: number }> {
    const argument = {
      id: idOf(jobId),
      token,
      metricsPoints: amountOf('maxDataPoints', this.options.metrics?.maxDataPoints),
      next: fetchNext ? this.#takeWith(token) : undefined,
      ...outcome,
    };
    const { finishedOn, taken } = await this.submit('finish', argument, { command: 'moveToFinished', jobId });
    return { result: taken && tupleOf(taken), finishedOn };
  }
}
