import type { JobJson, JobProgress, JobsOptions, KeepJobs, ParentKeyOpts } from 'bullmq';
import { refuseArgument } from '../../core/arguments.js';
import { describeValue } from '../../core/names.js';
import { GIVEN_UP, givenUp } from './errors.js';
import type { Scheduler } from './machine/job-queue.js';
import { keyOf, type NewJob, type Parent } from './machine/job.js';
import type { Failure, Taken } from './machine/processing.js';
import type { JobView } from './machine/queries.js';
import type { Iteration } from './machine/schedulers.js';
import type { Retention } from './machine/removal.js';

/* Between BullMQ's shapes and the machine's. */

/**
 * BullMQ checks few of its numbers, and Redis takes one that is text, as from the environment. The machine gets only
 * finite ones that are not negative.
 */
export function amountOf(name: string, value: unknown): number | undefined {
  if (value === undefined || value === null) return undefined;
  const amount = Number(value);
  if (Number.isNaN(amount)) refuseArgument(`${name} must be a number, not ${describeValue(value)}.`);
  return Math.min(Math.max(0, amount), Number.MAX_SAFE_INTEGER);
}

/** BullMQ's types say text, but a number works with Redis. */
export const idOf = (id: unknown): string => String(id);

export function newJobOf(job: JobJson, id: string | undefined, parentOptions: ParentKeyOpts = {}): NewJob {
  const { opts, parent } = job;
  const { deduplication } = opts;
  return {
    id: id ? idOf(id) : undefined,
    name: idOf(job.name),
    data: job.data,
    opts: JSON.stringify(opts),
    timestamp: amountOf('timestamp', job.timestamp) ?? 0,
    delay: amountOf('delay', opts.delay),
    priority: amountOf('priority', opts.priority),
    lifo: opts.lifo,
    parent: parent && ({ ...parent, id: idOf(parent.id) } satisfies Parent),
    hasChildren: parentOptions.addToWaitingChildren,
    deduplication: deduplication && {
      ...deduplication,
      id: idOf(deduplication.id),
      ttl: amountOf('ttl', deduplication.ttl),
    },
    repeatJobKey: job.repeatJobKey,
  };
}

/** The view has just been parsed, so it is changed in place. */
export function jobJsonOf(view: JobView): JobJson {
  const opts = JSON.parse(view.opts) as JobsOptions;
  if (view.trace) opts.telemetry = { ...opts.telemetry, metadata: view.trace };
  const progress = view.progress === undefined ? 0 : (JSON.parse(view.progress) as JobProgress);
  return Object.assign(view, { opts, progress, parentKey: view.parent && keyOf(view.parent) }) as JobJson;
}

/** The job, its id, how long the queue is rate limited, and when the next delayed job is due. */
export const tupleOf = ({ job, limitedForMs = 0, nextDueAt = 0 }: Taken): unknown[] =>
  job ? [jobJsonOf(job), job.id, 0, 0] : [null, null, limitedForMs, nextDueAt];

export function retentionOf(removal: boolean | number | KeepJobs | null | undefined): Retention | undefined {
  if (removal === undefined || removal === null || removal === false) return undefined;
  if (typeof removal !== 'object') return retentionOf({ count: removal === true ? 0 : removal });
  const { count, age, limit } = removal as Retention;
  return {
    // A negative count keeps all.
    count: Number(count) < 0 ? undefined : amountOf('The count of jobs to keep', count),
    age: amountOf('The age of jobs to keep', age),
    limit: amountOf('The limit of jobs to remove', limit) || undefined,
  };
}

/** BullMQ's `fieldsToUpdate`. */
export interface FailureFields {
  readonly failedReason?: unknown;
  readonly stacktrace?: string;
  /** Telemetry metadata. */
  readonly tm?: string;
}

export function failureOf({ failedReason, stacktrace, tm }: FailureFields = {}): Failure {
  // A worker that is closing takes any error for its job's. The job must stay active, to be found stalled.
  if (failedReason === GIVEN_UP) throw givenUp();
  return { failedReason: failedReason === undefined ? undefined : idOf(failedReason), stacktrace, trace: tm };
}

export const iterationOf = (dueAt: number | undefined, options: JobsOptions): Iteration => ({
  dueAt: amountOf('The next time of a repeat strategy', dueAt),
  opts: JSON.stringify(options),
  priority: amountOf('priority', options.priority),
  lifo: options.lifo,
});

/** The fields of a scheduler by BullMQ's names, as text. */
export function schedulerFieldsOf(scheduler: Scheduler): [string, string][] {
  const { name, iterations, limit, startDate, endDate, tz, pattern, every, offset } = scheduler;
  const [data, opts] = [scheduler.data, scheduler.opts].map((json) => (json === '{}' ? undefined : json));
  const fields = { name, ic: iterations, limit, startDate, endDate, tz, pattern, every, offset, data, opts };
  return Object.entries(fields).flatMap(([field, value]) =>
    value === undefined ? [] : [[field, String(value)]],
  );
}
