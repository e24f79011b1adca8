import { stateFull } from '../../../core/machine.js';
import { add } from './adding.js';
import { releaseFinished } from './deduplication.js';
import { childCompleted, childFailed } from './flows.js';
import { countOf, keyOf, type Job, type JobAddress } from './job.js';
import { withJob } from './metrics.js';
import { viewOf, type JobView } from './queries.js';
import { Reason, refuse } from './refusal.js';
import { BULK_JOBS, discard, enforceRetention, type Retention } from './removal.js';
import type { Step } from './step.js';

/** A worker's request for a job. */
export interface Take {
  readonly token: string;
  readonly lockMs: number;
  readonly worker?: string | undefined;
  readonly limiter?: { readonly max: number; readonly duration: number } | undefined;
}

/** A job, or when to ask again. */
export interface Taken {
  readonly job?: JobView;
  readonly limitedForMs?: number;
  readonly nextDueAt?: number | undefined;
}

/** Names an active job, and proves that the caller holds it. */
export interface Held {
  readonly id: string;
  readonly token: string;
}

/** What a failed attempt leaves on its job. */
export interface Failure {
  readonly failedReason?: string | undefined;
  readonly stacktrace?: string | undefined;
  readonly trace?: string | undefined;
}

export interface Finish extends Held {
  readonly state: 'completed' | 'failed';
  readonly returnvalue?: string | undefined;
  readonly failure?: Failure | undefined;
  /** How many attempts the job may have. */
  readonly attempts?: number | undefined;
  readonly keep?: Retention | undefined;
  readonly metricsPoints?: number | undefined;
  readonly next?: Take | undefined;
}

/** BullMQ's token for a caller that holds no lock, and overrides the one who does. */
export const ANY_TOKEN = '0';
const STALLED_TOO_OFTEN = 'job stalled more than allowable limit';

/**
 * A lock that has run out is good until the job is found stalled, since nobody else can have the job before then. So a
 * time without a quorum does not by itself make a job run again.
 */
function heldJob(step: Step, { id, token }: Held): Job {
  const job = step.job(id);
  if (token !== ANY_TOKEN && job.token !== token)
    refuse(job.token === undefined ? Reason.noLock : Reason.wrongToken);
  return job.state === 'active' ? job : refuse(Reason.wrongState);
}

const lockFor = (step: Step, ms: number) => ({
  lockedUntil: step.context.expiryTime + ms,
  lockedAtCheck: step.queue.counters.stalledChecks,
});

/** What is left of the rate limiter's window, if `max` jobs have been taken in it. */
export function limitedForMs(step: Step, max: number): number {
  const { windowEndsAt, takenInWindow } = step.queue.counters;
  return takenInWindow >= max ? Math.max(0, Math.ceil(windowEndsAt - step.context.expiryTime)) : 0;
}

function countInWindow(step: Step, durationMs: number): void {
  const { counters } = step.queue;
  const { expiryTime } = step.context;
  if (counters.windowEndsAt <= expiryTime)
    Object.assign(counters, { windowEndsAt: expiryTime + durationMs, takenInWindow: 0 });
  counters.takenInWindow++;
}

function promoteDue(step: Step): void {
  const { delayed } = step.queue.lists;
  for (let left = BULK_JOBS, due; left > 0 && (due = delayed.first) && due.score <= step.now; left--)
    step.promote(due);
}

/** Undefined if a job is ready, and the state is too full to start it. */
function take(step: Step, { token, lockMs, worker, limiter }: Take): Taken | undefined {
  const { queue, now } = step;
  const { wait, prioritized, delayed } = queue.lists;
  promoteDue(step);

  const max = queue.setting('max') ?? limiter?.max;
  const limitedFor = max === undefined ? 0 : limitedForMs(step, max);
  if (limitedFor > 0) return { limitedForMs: limitedFor };
  const job = wait.first ?? prioritized.first;
  if (!job || queue.meta.has('paused') || queue.isMaxed) return { nextDueAt: delayed.first?.score };
  if (!step.room.mayStartJob()) return undefined;

  if (max !== undefined) countInWindow(step, queue.setting('duration') ?? limiter?.duration ?? 0);
  step.move(job, 'active', 0);
  const { lockedUntil, lockedAtCheck } = lockFor(step, lockMs);
  const attemptsStarted = job.attemptsStarted + 1;
  step.update(job, {
    token,
    lockedUntil,
    lockedAtCheck,
    processedOn: now,
    processedBy: worker,
    attemptsStarted,
  });
  step.tell(job, 'active', 'prev', 'waiting');
  return { job: viewOf(job) };
}

const takeNext = (step: Step, request: Take | undefined): Taken | undefined =>
  request && (take(step, request) ?? {});

function endAttempt(step: Step, job: Job, failure: Failure | undefined): void {
  step.update(job, { attemptsMade: job.attemptsMade + 1, deferredFailure: undefined, ...failure });
}

export const processingCommands = {
  take(step: Step, request: Take): Taken {
    const taken = take(step, request);
    if (!taken) throw stateFull();
    return taken;
  },

  finish(step: Step, finish: Finish): { finishedOn: number; taken: Taken | undefined } {
    const { queue, now } = step;
    const { state, keep, returnvalue } = finish;
    const job = heldJob(step, finish);
    if (state === 'completed' && countOf(job, 'unprocessed') > 0) refuse(Reason.pendingChildren);
    if (state === 'completed' && countOf(job, 'failed') > 0) refuse(Reason.failedChildren);

    endAttempt(step, job, finish.failure);
    step.update(job, { finishedOn: now, returnvalue });
    step.move(job, state, now);
    const [name, value] =
      state === 'completed'
        ? ['returnvalue', returnvalue ?? 'null']
        : ['failedReason', job.failedReason ?? ''];
    step.publish(queue, ['event', state, 'jobId', job.id, name, value, 'prev', 'active']);
    if (state === 'completed') childCompleted(step, job);
    else {
      childFailed(step, job);
      if (job.attemptsMade >= (finish.attempts ?? 0))
        step.tell(job, 'retries-exhausted', 'attemptsMade', String(job.attemptsMade));
    }
    const successor = releaseFinished(step, job);
    if (keep?.count === 0) discard(step, job);
    else if (keep) enforceRetention(step, state, keep);
    if (successor) {
      // The job that has just finished may have the same custom id.
      const id = successor.id !== undefined && queue.jobs.has(successor.id) ? undefined : successor.id;
      add(step, queue, { ...successor, id, timestamp: now });
    }
    if (finish.metricsPoints)
      queue.setMetrics(state, withJob(queue.metrics[state], now, finish.metricsPoints));

    const taken = takeNext(step, finish.next);
    const { wait, prioritized, active } = queue.lists;
    if (wait.length + prioritized.length + active.length === 0) step.publish(queue, ['event', 'drained']);
    return { finishedOn: now, taken };
  },

  /** Without a `failure`, the attempt is not counted. */
  postpone(
    step: Step,
    request: Held & { delay: number; dueAt: number; failure?: Failure | undefined; next?: Take | undefined },
  ): Taken | undefined {
    const job = heldJob(step, request);
    if (request.failure) endAttempt(step, job, request.failure);
    step.update(job, { delay: request.delay });
    step.delay(job, request.dueAt);
    // BullMQ wants only a job from this call, so a worker that gets none has to ask when to come back.
    step.wake(step.queue);
    return takeNext(step, request.next);
  },

  retry(step: Step, request: Held & { lifo: boolean; failure: Failure }): void {
    const job = heldJob(step, request);
    promoteDue(step);
    endAttempt(step, job, request.failure);
    step.makeReady(job, request.lifo);
  },

  /** Returns what is left of the rate limiter's window. */
  giveBack(step: Step, request: Held): number {
    step.makeReady(heldJob(step, request), true);
    return limitedForMs(step, 0);
  },

  /** False if there is nothing to wait for: no child, or not the one that is named. */
  awaitChildren(step: Step, request: Held & { child?: JobAddress | undefined }): boolean {
    if (countOf(step.job(request.id), 'failed') > 0) refuse(Reason.failedChildren);
    const job = heldJob(step, request);
    const pending = job.children?.unprocessed;
    if (!(request.child ? pending?.has(keyOf(request.child)) : pending?.size)) return false;
    step.move(job, 'waiting-children', step.now);
    step.tell(job, 'waiting-children', 'prev', 'active');
    return true;
  },

  /** Returns the ids of the jobs whose locks are lost. */
  extendLocks(step: Step, { locks, lockMs }: { locks: Held[]; lockMs: number }): string[] {
    return locks.flatMap(({ id, token }) => {
      const job = step.queue.jobs.get(id);
      if (job?.token === undefined || job.token !== token) return id;
      step.update(job, lockFor(step, lockMs));
      return [];
    });
  },

  /** A job is stalled if its lock has run out, and has not been renewed since the check before this one. */
  recoverStalled(step: Step, { intervalMs, maxCount }: { intervalMs: number; maxCount: number }): string[] {
    const { counters, lists, schedulers } = step.queue;
    const { expiryTime } = step.context;
    if (expiryTime < counters.lastStalledCheckAt + intervalMs) return [];
    const check = counters.stalledChecks++;
    counters.lastStalledCheckAt = expiryTime;
    const stalled = [...lists.active].filter(
      (job) => !step.isLocked(job) && (job.lockedAtCheck ?? 0) < check,
    );
    // Each goes to the head of the line, so the oldest goes last.
    for (const job of stalled.toReversed()) {
      step.update(job, { stalledCounter: job.stalledCounter + 1 });
      const isScheduled = job.repeatJobKey !== undefined && schedulers.get(job.repeatJobKey) !== undefined;
      if (job.stalledCounter > maxCount && !isScheduled)
        step.update(job, { deferredFailure: STALLED_TOO_OFTEN });
      step.makeReady(job, true);
      step.tell(job, 'stalled');
    }
    return stalled.map(({ id }) => id);
  },
};
