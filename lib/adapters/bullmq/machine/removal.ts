import { releaseRemoved } from './deduplication.js';
import { detach, releaseIfDone } from './flows.js';
import { childrenOf, countOf, keyOf, STATES, type Job, type State } from './job.js';
import { Reason, refuse } from './refusal.js';
import type { Step } from './step.js';

/** Which finished jobs stay. */
export interface Retention {
  readonly count?: number | undefined;
  /** In seconds. */
  readonly age?: number | undefined;
  /** How many one command may remove. */
  readonly limit?: number | undefined;
}

/** The most jobs that one command removes or moves in bulk, so that it never holds up the log for long. */
export const BULK_JOBS = 1000;

const isThere = (step: Step, job: Job): boolean => step.queues.find(job) === job;

/** Without it, its scheduler would never make another job. */
export const isNextIteration = (step: Step, job: Job): boolean =>
  job.repeatJobKey !== undefined &&
  job.state !== 'completed' &&
  job.state !== 'failed' &&
  step.queueOf(job).schedulers.get(job.repeatJobKey)?.jobId === job.id;

/** Returns the parent that was waiting for it. */
function erase(step: Step, job: Job): Job | undefined {
  if (job.state === 'active') step.leaveActive(job);
  step.queueOf(job).delete(job);
  return detach(step, job);
}

/** Its deduplication id stays taken until its TTL ends. */
export function discard(step: Step, job: Job): void {
  const parent = erase(step, job);
  if (parent) releaseIfDone(step, parent);
}

export function remove(step: Step, job: Job): void {
  releaseRemoved(step, job);
  discard(step, job);
  step.tell(job, 'removed', 'prev', job.state);
}

/** In a bulk removal, a parent in the same queue goes with its last child, instead of running without it. */
function purge(step: Step, first: Job): void {
  for (let job: Job | undefined = first; isThere(step, job);) {
    releaseRemoved(step, job);
    job = erase(step, job);
    if (job?.state !== 'waiting-children' || countOf(job, 'unprocessed') > 0) return;
    if (job.queueKey !== step.queue.key) return releaseIfDone(step, job);
  }
}

export function enforceRetention(step: Step, state: 'completed' | 'failed', keep: Retention): void {
  const list = step.queue.lists[state];
  const { count = Infinity, age = Infinity, limit = BULK_JOBS } = keep;
  for (let left = limit, job; left > 0 && (job = list.first); left--) {
    if (list.length <= count && job.score > step.now - age * 1000) return;
    discard(step, job);
  }
}

/** The job, and its descendants through the children that `follows` accepts. Parents come before their children. */
function treeOf(step: Step, root: Job, follows: (child: Job) => boolean): Job[] {
  const tree = new Set([root]);
  for (const job of tree)
    for (const address of childrenOf(job)) {
      const child = step.queues.find(address);
      // The id of a removed child may since have gone to a stranger.
      if (child?.parent && keyOf(child.parent) === keyOf(job) && follows(child)) tree.add(child);
    }
  return [...tree];
}

function firstOf(step: Step, states: readonly State[], count: number, matches: (job: Job) => boolean): Job[] {
  const found: Job[] = [];
  for (const state of states)
    for (const job of step.queue.lists[state]) {
      if (found.length >= count) return found;
      if (matches(job)) found.push(job);
    }
  return found;
}

export const removalCommands = {
  /** False if a worker holds one of the jobs. */
  remove(step: Step, { id, withChildren }: { id: string; withChildren: boolean }): boolean {
    const job = step.queue.jobs.get(id);
    if (!job) return true;
    if (isNextIteration(step, job)) refuse(Reason.belongsToScheduler);
    const tree = withChildren ? treeOf(step, job, () => true) : [job];
    if (tree.some((one) => step.isLocked(one))) return false;
    for (const one of tree) remove(step, one);
    return true;
  },

  removeUnprocessedChildren(step: Step, { id }: { id: string }): void {
    const job = step.queue.jobs.get(id);
    if (!job) return;
    const isUnprocessed = (child: Job): boolean => child.finishedOn === undefined && !step.isLocked(child);
    for (const child of treeOf(step, job, isUnprocessed).slice(1)) remove(step, child);
  },

  removeDependency(step: Step, { id }: { id: string }): boolean {
    const job = step.job(id);
    if (!step.queues.find(job.parent)) refuse(Reason.noParent);
    const parent = detach(step, job);
    if (!parent) return false;
    step.update(job, { parent: undefined });
    releaseIfDone(step, parent);
    return true;
  },

  /** True if more may be left. */
  drain(step: Step, { withDelayed }: { withDelayed: boolean }): boolean {
    const states: State[] = withDelayed ? ['wait', 'prioritized', 'delayed'] : ['wait', 'prioritized'];
    const jobs = firstOf(step, states, BULK_JOBS, (job) => !isNextIteration(step, job));
    for (const job of jobs) purge(step, job);
    return jobs.length === BULK_JOBS;
  },

  /** Removes jobs that were last touched by `until`, and returns their ids. */
  clean(step: Step, { state, until, limit }: { state: State; until: number; limit: number }): string[] {
    const list = step.queue.lists[state];
    const isOld = (job: Job): boolean => (job.finishedOn ?? job.processedOn ?? job.timestamp) <= until;
    // Finished jobs are in order of age, so the search can end at the first young one.
    const count = list.first?.finishedOn === undefined ? limit : Math.min(limit, list.countBelow(until + 1));
    const jobs = firstOf(
      step,
      [state],
      count,
      (job) => isOld(job) && !step.isLocked(job) && !isNextIteration(step, job),
    );
    for (const job of jobs) purge(step, job);
    step.publish(step.queue, ['event', 'cleaned', 'count', String(jobs.length)]);
    return jobs.map(({ id }) => id);
  },

  obliterate(step: Step, { force, count }: { force: boolean; count: number }) {
    const { queue, queues } = step;
    if (!queue.meta.has('paused')) return 'not paused';
    if (queue.lists.active.length > 0 && !force) return 'active';
    for (const job of firstOf(step, STATES, Math.min(count, BULK_JOBS), () => true)) purge(step, job);
    if (queue.jobs.size > 0) return 'more';

    for (const claim of [...queues.claims.sorted])
      if (claim.queueKey === queue.key) queues.claims.delete(claim.id);
    for (const { id } of [...queue.schedulers.sorted]) queue.schedulers.delete(id);
    for (const field of [...queue.meta.keys()]) queue.setMeta(field, undefined);
    queue.setMetrics('completed', undefined);
    queue.setMetrics('failed', undefined);
    queue.stream.trim(0);
    Object.assign(queue.counters, { lastJobNumber: 0, windowEndsAt: 0 });
    return 'done';
  },
};
