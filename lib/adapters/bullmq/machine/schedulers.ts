import { insert } from './adding.js';
import type { Scheduler } from './job-queue.js';
import { bytesOfNewJob, type Job, type NewJob } from './job.js';
import { Reason, refuse } from './refusal.js';
import { discard, remove } from './removal.js';
import type { Step } from './step.js';
import { bytesOfRow } from './table.js';

export type Settings = Omit<Scheduler, 'score' | 'order' | 'iterations' | 'jobId'>;

/** What BullMQ has worked out for the next job. */
export interface Iteration extends Pick<NewJob, 'opts' | 'priority' | 'lifo'> {
  /** The next time that matches the pattern. The times of an `every` are worked out here. */
  readonly dueAt?: number | undefined;
}

const jobIdAt = (schedulerId: string, time: number): string => `repeat:${schedulerId}:${time}`;

/** The job of the next iteration, if no worker has taken it. */
function pendingJobOf(step: Step, scheduler: Scheduler | undefined): Job | undefined {
  const job = scheduler && step.queue.jobs.get(scheduler.jobId);
  return job?.state === 'delayed' || job?.state === 'wait' || job?.state === 'prioritized' ? job : undefined;
}

/** The first time after `now` that is a whole number of periods from `anchor`. */
const slotAfter = (now: number, anchor: number, every: number): number =>
  anchor + (Math.floor((now - anchor) / every) + 1) * every;

function firstTimeOf({ startDate, offset }: Settings, every: number, now: number): number {
  if (startDate !== undefined && startDate > now) return startDate;
  return offset ? slotAfter(now, offset, every) : now;
}

/** Stores the scheduler with a job for `time`. */
function schedule(
  step: Step,
  settings: Settings,
  iterations: number,
  time: number,
  iteration: Iteration,
): Job {
  const { queue, now } = step;
  const { id, name, data } = settings;
  // A job that was promoted, and so ran early, has the usual id already.
  const jobId = jobIdAt(id, time) + (queue.jobs.has(jobIdAt(id, time)) ? `-${step.nextOrder()}` : '');
  queue.schedulers.set({ ...settings, iterations, jobId, score: time, order: step.nextOrder() });
  queue.counters.lastJobNumber++;
  const delay = Math.max(0, time - now);
  const opts = JSON.stringify({ ...(JSON.parse(iteration.opts) as object), jobId, delay, prevMillis: time });
  const { priority, lifo } = iteration;
  return insert(step, queue, jobId, {
    name,
    data,
    opts,
    timestamp: now,
    delay,
    priority,
    lifo,
    repeatJobKey: id,
  });
}

export const schedulerCommands = {
  /** Returns the id and the delay of the next job. */
  upsertScheduler(step: Step, request: { settings: Settings; iteration: Iteration }): [string, number] {
    const { queue, now } = step;
    const { settings, iteration } = request;
    const { id, every } = settings;
    const previous = queue.schedulers.get(id);
    const pending = pendingJobOf(step, previous);
    const isTaken = (time: number): boolean =>
      ![undefined, pending].includes(queue.jobs.get(jobIdAt(id, time)));

    let time = iteration.dueAt ?? now;
    if (every) {
      // An application upserts its schedulers at every start. That must neither add a run nor put one off.
      const isUnchanged =
        previous?.every === every &&
        (settings.offset === undefined || settings.offset === previous.offset) &&
        (settings.startDate === previous.startDate || (settings.startDate ?? 0) <= now);
      time = isUnchanged ? previous.score : firstTimeOf(settings, every, now);
      if (isTaken(time)) time += every;
      if (isTaken(time)) refuse(Reason.slotsBusy);
    } else if (isTaken(time) && !pending) refuse(Reason.iterationExists);

    if (!previous)
      step.room.needForJobs(bytesOfRow(settings) + bytesOfNewJob({ ...settings, timestamp: now }));
    else step.room.need(bytesOfRow(settings) - bytesOfRow(previous));
    if (pending) discard(step, pending);
    const offset = settings.offset ?? previous?.offset ?? (every ? time % every : 0);
    const job = schedule(step, { ...settings, offset }, previous?.iterations ?? 1, time, iteration);
    return [job.id, job.delay];
  },

  /** Only the taker of the scheduler's latest job makes the next, so a retry or a stall makes no second one. */
  advanceScheduler(step: Step, request: { id: string; takenId?: string | undefined; iteration: Iteration }) {
    const { iteration } = request;
    const scheduler = step.queue.schedulers.get(request.id);
    if (!scheduler || scheduler.jobId !== request.takenId) return null;
    const { every, score, endDate = Infinity } = scheduler;
    // Slots that have passed are skipped.
    const time = every
      ? slotAfter(Math.max(score, step.now - 1), score, every)
      : (iteration.dueAt ?? step.now);
    if (time > endDate) return null;
    const existing = every ? undefined : step.queue.jobs.get(jobIdAt(request.id, time));
    if (existing) {
      step.tell(existing, 'duplicated');
      return null;
    }
    return schedule(step, scheduler, scheduler.iterations + 1, time, iteration).id;
  },

  removeScheduler(step: Step, { id }: { id: string }): boolean {
    const pending = pendingJobOf(step, step.queue.schedulers.get(id));
    if (pending?.state === 'delayed') remove(step, pending);
    return step.queue.schedulers.delete(id);
  },
};
