import { childRetried } from './flows.js';
import { bytesOf, type Job, type State } from './job.js';
import { Reason, refuse } from './refusal.js';
import { BULK_JOBS } from './removal.js';
import type { Step } from './step.js';

type Finished = 'completed' | 'failed';

function jobIn(step: Step, id: string, state: State): Job {
  const job = step.job(id);
  return job.state === state ? job : refuse(Reason.wrongState);
}

function runAgain(step: Step, job: Job, isFirst = false): void {
  const outcome = {
    finishedOn: undefined,
    processedOn: undefined,
    failedReason: undefined,
    returnvalue: undefined,
  };
  step.update(job, outcome);
  step.makeReady(job, isFirst);
  childRetried(step, job);
}

/** The commands that change a job without holding its lock. */
export const editingCommands = {
  setData(step: Step, { id, data }: { id: string; data: string }): void {
    const job = step.job(id);
    step.room.need(bytesOf(data) - bytesOf(job.data));
    step.update(job, { data });
  },

  setProgress(step: Step, { id, progress }: { id: string; progress: string }): void {
    const job = step.job(id);
    if (job.state !== 'active') step.room.need(bytesOf(progress) - bytesOf(job.progress));
    step.update(job, { progress });
    step.tell(job, 'progress', 'data', progress);
  },

  /** Returns how many lines the job has now. */
  addLog(step: Step, { id, line, keep }: { id: string; line: string; keep?: number | undefined }): number {
    const job = step.job(id);
    step.room.need(bytesOf(line));
    step.queue.addLog(job, line);
    if (keep) step.queue.trimLogs(job, keep);
    return job.logs?.length ?? 0;
  },

  trimLogs(step: Step, { id, keep }: { id: string; keep: number }): void {
    const job = step.queue.jobs.get(id);
    if (job) step.queue.trimLogs(job, keep);
  },

  setDelay(step: Step, { id, delay }: { id: string; delay: number }): void {
    const job = jobIn(step, id, 'delayed');
    step.update(job, { delay });
    step.delay(job, step.now + delay);
  },

  setPriority(step: Step, { id, priority, lifo }: { id: string; priority: number; lifo: boolean }): void {
    const job = step.job(id);
    step.update(job, { priority });
    if (job.state === 'wait' || job.state === 'prioritized') step.line(job, lifo);
  },

  promote(step: Step, { id }: { id: string }): void {
    step.promote(jobIn(step, id, 'delayed'));
  },

  /** True if more are left. */
  promoteAll(step: Step, { count }: { count: number }): boolean {
    const { delayed } = step.queue.lists;
    for (const job of delayed.range(0, Math.min(count, BULK_JOBS) - 1)) step.promote(job);
    return delayed.length > 0;
  },

  runAgain(
    step: Step,
    request: { id: string; state: Finished; lifo: boolean; resetsMade: boolean; resetsStarted: boolean },
  ): void {
    const job = jobIn(step, request.id, request.state);
    if (request.resetsMade) step.update(job, { attemptsMade: 0 });
    if (request.resetsStarted) step.update(job, { attemptsStarted: 0 });
    runAgain(step, job, request.lifo);
  },

  /** Those that finished by `until`. True if more are left. */
  runAllAgain(
    step: Step,
    { state, count, until }: { state: Finished; count: number; until: number },
  ): boolean {
    const list = step.queue.lists[state];
    for (const job of list.range(0, Math.min(count, BULK_JOBS) - 1))
      if (job.score <= until) runAgain(step, job);
    return (list.first?.score ?? Infinity) <= until;
  },
};
