import { Buffer } from 'node:buffer';
import type {
  FinishedStatus,
  IQueueBackend,
  JobJson,
  JobProgress,
  JobsOptions,
  MinimalJob,
  ParentKeyOpts,
  RepeatableOptions,
  RetryOptions,
} from 'bullmq';
import { limits } from '../../core/limits.js';
import type { ArgumentOf, ResultOf } from './connection.js';
import { amountOf, idOf, iterationOf, newJobOf } from './conversions.js';
import type { Attempt } from './errors.js';
import { keyOf, STATES, type NewJob } from './machine/job.js';
import type { Commands } from './machine/jobs-machine.js';
import { BULK_JOBS } from './machine/removal.js';
import { DEFAULT_PREFIX, listNameOf, QueueReader } from './queue-reader.js';

type Entries<Method extends 'addJobs' | 'addFlow'> = Parameters<IQueueBackend[Method]>[0];

/** It leaves room for the rest of the command. */
const BULK_BYTES = limits.commandBytes - 64 * 1024;

/** As few parts as fit in a command each. */
function* partsOf(jobs: NewJob[]): Iterable<NewJob[]> {
  let [first, bytes] = [0, 0];
  for (const [index, job] of jobs.entries()) {
    const size = Buffer.byteLength(JSON.stringify(job)) + 1;
    if ((bytes += size) <= BULK_BYTES || index === first) continue;
    yield jobs.slice(first, index);
    [first, bytes] = [index, size];
  }
  if (first < jobs.length) yield jobs.slice(first);
}

const additionOf = (jobs: NewJob[]): Attempt => {
  const parent = jobs.find((job) => job.parent)?.parent;
  return { command: 'addJob', parentKey: parent && keyOf(parent) };
};

/** What producers and operators do to a queue. */
export class QueueWriter extends QueueReader {
  async addJob(job: JobJson, jobId: string, parentOptions?: ParentKeyOpts): Promise<string> {
    const jobs = [newJobOf(job, jobId, parentOptions)];
    return (await this.submit('add', { jobs }, additionOf(jobs)))[0] as string;
  }

  async addJobs(
    entries: Entries<'addJobs'>,
    onAdded?: (index: number, id: string) => void,
  ): Promise<string[]> {
    const ids: string[] = [];
    for (const jobs of partsOf(entries.map((entry) => newJobOf(entry.job, entry.jobId, entry.parentKeyOpts))))
      for (const id of await this.submit('add', { jobs }, additionOf(jobs))) {
        onAdded?.(ids.length, id);
        ids.push(id);
      }
    return ids;
  }

  async addFlow(entries: Entries<'addFlow'>): Promise<[Error | null, string | number][]> {
    const jobs = entries.map(({ jobData, jobId, parentKeyOpts, prefix, queueName }) => ({
      ...newJobOf(jobData, jobId, parentKeyOpts),
      id: idOf(jobId),
      queueKey: `${prefix || DEFAULT_PREFIX}:${queueName}`,
    }));
    return (await this.submit('addFlows', { jobs })).map((result) => [null, result]);
  }

  async addJobScheduler(
    schedulerId: string,
    dueAt: number,
    data: string,
    templateOptions: JobsOptions,
    repeat: RepeatableOptions,
    jobOptions: JobsOptions,
  ): Promise<[string, number]> {
    const settings = {
      id: idOf(schedulerId),
      name: idOf(repeat.name),
      data,
      opts: JSON.stringify(templateOptions),
      pattern: repeat.pattern,
      tz: repeat.tz,
      every: amountOf('every', repeat.every) || undefined,
      offset: amountOf('offset', repeat.offset),
      limit: amountOf('limit', repeat.limit),
      startDate: amountOf('startDate', repeat.startDate),
      endDate: amountOf('endDate', repeat.endDate),
    };
    const iteration = iterationOf(dueAt, jobOptions);
    return this.submit('upsertScheduler', { settings, iteration }, { command: 'addJobScheduler' });
  }

  /** 0 if there was such a scheduler. */
  async removeJobScheduler(id: string): Promise<number> {
    return (await this.submit('removeScheduler', { id: idOf(id) })) ? 0 : 1;
  }

  async updateData({ id: jobId }: MinimalJob, data: unknown): Promise<void> {
    const argument = { id: idOf(jobId), data: JSON.stringify(data === undefined ? {} : data) };
    await this.submit('setData', argument, { command: 'updateData', jobId });
  }

  async updateProgress(jobId: string, progress: JobProgress | undefined): Promise<void> {
    const argument = { id: idOf(jobId), progress: JSON.stringify(progress ?? null) };
    await this.submit('setProgress', argument, { command: 'updateProgress', jobId });
  }

  async addLog(jobId: string, line: string, keep?: number): Promise<number> {
    const argument = { id: idOf(jobId), line: idOf(line), keep: amountOf('keepLogs', keep) };
    return this.submit('addLog', argument, { command: 'addLog', jobId });
  }

  async clearLogs(jobId: string, keep?: number): Promise<void> {
    await this.submit('trimLogs', { id: idOf(jobId), keep: amountOf('keepLogs', keep) ?? 0 });
  }

  async changeDelay(jobId: string, delay: number): Promise<void> {
    const argument = { id: idOf(jobId), delay: amountOf('delay', delay) ?? 0 };
    await this.submit('setDelay', argument, { command: 'changeDelay', jobId, state: 'delayed' });
  }

  async changePriority(jobId: string, priority?: number, lifo = false): Promise<void> {
    const argument = { id: idOf(jobId), priority: amountOf('priority', priority) ?? 0, lifo };
    await this.submit('setPriority', argument, { command: 'changePriority', jobId });
  }

  promote(jobId: string): Promise<void> {
    return this.submit('promote', { id: idOf(jobId) }, { command: 'promote', jobId, state: 'delayed' });
  }

  async promoteJobs(count?: number): Promise<number> {
    return Number(await this.submit('promoteAll', { count: amountOf('count', count) || BULK_JOBS }));
  }

  retryFinishedJob({ id: jobId, opts }: MinimalJob, state: FinishedStatus, options: RetryOptions = {}) {
    const resets = {
      resetsMade: Boolean(options.resetAttemptsMade),
      resetsStarted: Boolean(options.resetAttemptsStarted),
    };
    const argument = { id: idOf(jobId), state, lifo: Boolean(opts.lifo), ...resets };
    return this.submit('runAgain', argument, { command: 'reprocessJob', jobId, state });
  }

  async retryFinishedJobs(state: FinishedStatus = 'failed', count?: number, until?: number): Promise<number> {
    const argument = {
      state,
      count: amountOf('count', count) || BULK_JOBS,
      until: amountOf('timestamp', until) ?? Date.now(),
    };
    return Number(await this.submit('runAllAgain', argument));
  }

  async remove(jobId: string, withChildren: boolean): Promise<number> {
    return Number(
      await this.submit('remove', { id: idOf(jobId), withChildren }, { command: 'removeJob', jobId }),
    );
  }

  removeUnprocessedChildren(jobId: string): Promise<void> {
    return this.submit('removeUnprocessedChildren', { id: idOf(jobId) });
  }

  removeChildDependency(jobId: string, parentKey: string): Promise<boolean> {
    const attempt = { command: 'removeChildDependency', jobId, parentKey };
    return this.submit('removeDependency', { id: idOf(jobId) }, attempt);
  }

  async drain(withDelayed: boolean): Promise<void> {
    while (await this.submit('drain', { withDelayed }));
  }

  async cleanJobsByState(type: string, until: number, limit = 0): Promise<string[]> {
    const state = STATES.find((one) => one === listNameOf(type));
    if (!state) return [];
    const argument = { state, until: amountOf('grace', until) ?? 0, limit: limit || Number.MAX_SAFE_INTEGER };
    return this.submit('clean', argument);
  }

  async obliterate({ force, count }: { force: boolean; count: number }): Promise<number> {
    const outcome = await this.submit('obliterate', { force, count: amountOf('count', count) || BULK_JOBS });
    if (outcome === 'not paused') throw new Error('Cannot obliterate non-paused queue');
    if (outcome === 'active') throw new Error('Cannot obliterate queue with active jobs');
    return Number(outcome === 'more');
  }

  /** A job is always in the list of one state, so there are none. */
  removeOrphanedJobs(): Promise<number> {
    return Promise.resolve(0);
  }

  /** Only an old version of BullMQ on Redis left such a key. */
  removeDeprecatedPriorityKey(): Promise<number> {
    return Promise.resolve(0);
  }

  getDeduplicationJobId(id: string): Promise<string | null> {
    return this.submit('deduplicatedJob', { id: idOf(id) });
  }

  removeDeduplicationKey(id: string, jobId: string): Promise<number> {
    return this.submit('releaseDeduplication', { id: idOf(id), jobId: idOf(jobId) });
  }

  deleteDeduplicationKey(id: string): Promise<number> {
    return this.submit('releaseDeduplication', { id: idOf(id) });
  }

  pause(isPaused: boolean): Promise<void> {
    return this.submit('setPaused', { isPaused });
  }

  setQueueMeta(values: Record<string, string | number>): Promise<number> {
    const entries = Object.entries(values).map(([field, value]): [string, string] => [field, String(value)]);
    return this.submit('setMeta', { entries });
  }

  removeQueueMetaFields(fields: string[]): Promise<number> {
    return this.submit('deleteMeta', { fields });
  }

  async setRateLimit(ms: number): Promise<void> {
    await this.submit('limitRate', { ms: amountOf('The time of a rate limit', ms) ?? 0 });
  }

  removeRateLimitKey(): Promise<number> {
    return this.submit('endRateLimit', undefined);
  }

  async getRateLimitTtl(maxJobs?: number): Promise<number> {
    return this.submit('rateLimitTtl', { max: amountOf('maxJobs', maxJobs) || undefined });
  }

  async publishEvent(fields: Record<string, string | number>, keep: number): Promise<string> {
    const argument = {
      fields: Object.entries(fields).flat().map(String),
      keep: amountOf('maxEvents', keep) ?? 0,
    };
    return this.submit('publish', argument);
  }

  async trimEvents(keep: number): Promise<number> {
    return this.submit('trimEvents', { keep: amountOf('maxLength', keep) ?? 0 });
  }

  protected submit<Name extends keyof Commands>(
    name: Name,
    argument: ArgumentOf<Name>,
    attempt?: Attempt,
  ): Promise<ResultOf<Name>> {
    return this.connection.submit({ name, queueKey: this.qualifiedName, argument, attempt });
  }
}
