import { CapturableMap } from '../../../blocks/store/capturable-map.js';
import { EventStream } from './event-stream.js';
import {
  bytesOf,
  bytesOfChild,
  bytesOfJob,
  CHILD_STATUSES,
  CHILDREN_BYTES,
  keyOf,
  STATES,
  type Child,
  type Job,
  type JobAddress,
  type JobChanges,
  type Size,
  type State,
} from './job.js';
import { bytesOfMetrics, type Metrics } from './metrics.js';
import { SortedList } from './sorted-list.js';
import { Table, type Row } from './table.js';

/** Its score is the time of its next iteration. */
export interface Scheduler extends Row {
  readonly name: string;
  /** The template's, as JSON. */
  readonly data: string;
  readonly opts: string;
  readonly pattern?: string | undefined;
  readonly tz?: string | undefined;
  readonly every?: number | undefined;
  readonly offset?: number | undefined;
  readonly limit?: number | undefined;
  readonly startDate?: number | undefined;
  readonly endDate?: number | undefined;
  readonly iterations: number;
  /** The job of the next iteration. The worker that takes it makes the one after. */
  readonly jobId: string;
}

/** The small values of a queue. */
export interface QueueCounters {
  lastJobNumber: number;
  /** The rate limiter's window, by the cluster's clock. */
  windowEndsAt: number;
  takenInWindow: number;
  stalledChecks: number;
  lastStalledCheckAt: number;
}

const QUEUE_BYTES = 3000;
const DEFAULT_MAX_EVENTS = 10_000;

export const jobsSubject = (queueKey: string): string => `jobs ${queueKey}`;
export const eventsSubject = (queueKey: string): string => `events ${queueKey}`;

/** What one queue holds. It keeps its lists and the size of the state right, and knows none of BullMQ's rules. */
export class JobQueue {
  readonly jobs = new CapturableMap<string, Job>();
  /** Invariant: each job is in the list of its state, and in no other. */
  readonly lists = Object.fromEntries(STATES.map((state) => [state, new SortedList<Job>()])) as Readonly<
    Record<State, SortedList<Job>>
  >;
  readonly schedulers: Table<Scheduler>;
  readonly stream: EventStream;
  readonly meta = new Map<string, string>();
  readonly metrics: Record<'completed' | 'failed', Metrics | undefined> = {
    completed: undefined,
    failed: undefined,
  };
  readonly counters: QueueCounters = {
    lastJobNumber: 0,
    windowEndsAt: 0,
    takenInWindow: 0,
    stalledChecks: 0,
    lastStalledCheckAt: 0,
  };
  readonly subjects: { readonly jobs: string; readonly events: string };

  constructor(
    readonly key: string,
    private readonly size: Size,
  ) {
    this.schedulers = new Table(size);
    this.stream = new EventStream(size);
    this.subjects = { jobs: jobsSubject(key), events: eventsSubject(key) };
  }

  /** What it takes when it is empty. */
  get ownBytes(): number {
    return QUEUE_BYTES + 3 * bytesOf(this.key);
  }

  /** It differs in nothing from a queue that was never used. */
  get isBlank(): boolean {
    const { jobs, meta, stream, schedulers, counters } = this;
    const held = jobs.size + meta.size + stream.events.length + schedulers.sorted.length;
    return held === 0 && counters.lastJobNumber === 0 && counters.windowEndsAt === 0 && !this.#hasMetrics;
  }

  get #hasMetrics(): boolean {
    return Boolean(this.metrics.completed ?? this.metrics.failed);
  }

  get maxEvents(): number {
    return this.setting('opts.maxLenEvents') ?? DEFAULT_MAX_EVENTS;
  }

  /** It has as many active jobs as its global concurrency allows. */
  get isMaxed(): boolean {
    return this.lists.active.length >= (this.setting('concurrency') ?? Infinity);
  }

  setting(field: string): number | undefined {
    const value = Number(this.meta.get(field));
    return Number.isNaN(value) ? undefined : value;
  }

  /** Undefined deletes the field. Returns whether it was there. */
  setMeta(field: string, value: string | undefined): boolean {
    const previous = this.meta.get(field);
    if (previous !== undefined) this.size.bytes -= bytesOf([field, previous]);
    if (value === undefined) return this.meta.delete(field);
    this.meta.set(field, value);
    this.size.bytes += bytesOf([field, value]);
    return previous !== undefined;
  }

  setMetrics(state: 'completed' | 'failed', metrics: Metrics | undefined): void {
    this.size.bytes += bytesOfMetrics(metrics) - bytesOfMetrics(this.metrics[state]);
    this.metrics[state] = metrics;
  }

  /** Adds the job at the place that it names, or moves it there. */
  place(job: Job, state: State, score: number, order: number): void {
    if (job.sequence === 0) {
      this.jobs.set(job.id, job);
      this.size.bytes += bytesOfJob(job);
    } else {
      this.jobs.willChange(job.id, job);
      this.lists[job.state].delete(job);
    }
    job.state = state;
    job.score = score;
    job.order = order;
    this.lists[state].add(job);
  }

  delete(job: Job): void {
    this.jobs.delete(job.id);
    this.lists[job.state].delete(job);
    this.size.bytes -= bytesOfJob(job);
  }

  update(job: Job, changes: JobChanges): void {
    this.jobs.willChange(job.id, job);
    for (const field in changes)
      this.size.bytes +=
        bytesOf(changes[field as keyof JobChanges]) - bytesOf(job[field as keyof JobChanges]);
    Object.assign(job, changes);
  }

  addLog(job: Job, line: string): void {
    this.jobs.willChange(job.id, job);
    (job.logs ??= []).push(line);
    this.size.bytes += bytesOf(line);
  }

  /** Keeps the latest `count` lines. */
  trimLogs(job: Job, count: number): void {
    this.jobs.willChange(job.id, job);
    for (const line of job.logs?.splice(0, job.logs.length - count) ?? []) this.size.bytes -= bytesOf(line);
  }

  setChild(parent: Job, child: Child): void {
    this.deleteChild(parent, child);
    if (!parent.children) this.size.bytes += CHILDREN_BYTES;
    parent.children ??= {
      unprocessed: new Map(),
      processed: new Map(),
      ignored: new Map(),
      failed: new Map(),
    };
    parent.children[child.status].set(keyOf(child), child);
    this.size.bytes += bytesOfChild(child);
  }

  deleteChild(parent: Job, address: JobAddress): void {
    this.jobs.willChange(parent.id, parent);
    const { children } = parent;
    if (!children) return;
    const key = keyOf(address);
    for (const status of CHILD_STATUSES) {
      const child = children[status].get(key);
      if (child) this.size.bytes -= bytesOfChild(child);
      children[status].delete(key);
    }
    if (CHILD_STATUSES.some((status) => children[status].size > 0)) return;
    parent.children = undefined;
    this.size.bytes -= CHILDREN_BYTES;
  }
}
