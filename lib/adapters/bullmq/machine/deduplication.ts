import type { JobQueue } from './job-queue.js';
import type { Deduplication, Job, NewJob } from './job.js';
import { claimId, NEVER, type Claim } from './queues.js';
import type { Step } from './step.js';

const claimOf = (step: Step, queueKey: string, id: string | undefined): Claim | undefined =>
  id === undefined ? undefined : step.queues.claims.get(claimId(queueKey, id));

function heldBy(step: Step, job: Job): Claim | undefined {
  const claim = claimOf(step, job.queueKey, job.deduplicationId);
  return claim?.jobId === job.id ? claim : undefined;
}

const expiryOf = (step: Step, { ttl, keepLastIfActive }: Deduplication): number =>
  ttl && !keepLastIfActive ? Math.min(NEVER, step.context.expiryTime + ttl) : NEVER;

/** What becomes of a new job: it is dropped in favour of `keptId`, or it is added, perhaps in place of another. */
export interface Admission {
  readonly keptId?: string;
  readonly replaces?: Job;
}

/** Gives the deduplication id to the new job, unless another keeps it. */
export function admit(
  step: Step,
  queue: JobQueue,
  id: string,
  job: NewJob,
  options: Deduplication,
): Admission {
  const { claims } = step.queues;
  const claim = claimOf(step, queue.key, options.id);
  const score = claim && !options.extend ? claim.score : expiryOf(step, options);
  const order = step.nextOrder();
  if (!claim) {
    claims.set({ id: claimId(queue.key, options.id), queueKey: queue.key, jobId: id, score, order });
    return {};
  }
  const tell = (keptId: string, droppedId: string): unknown =>
    step.publish(queue, [
      ...['event', 'deduplicated', 'jobId', keptId],
      ...['deduplicationId', options.id, 'deduplicatedJobId', droppedId],
    ]);
  const holder = queue.jobs.get(claim.jobId);
  if (options.replace && holder?.state === 'delayed') {
    claims.set({ ...claim, jobId: id, score, order });
    tell(id, holder.id);
    return { replaces: holder };
  }
  if (options.keepLastIfActive && holder?.state === 'active')
    claims.set({ ...claim, next: job, score: NEVER, order });
  else if (options.extend && options.ttl) claims.set({ ...claim, score, order });
  if (options.reschedule && holder?.state === 'delayed') {
    step.update(holder, { delay: job.delay ?? 0 });
    step.delay(holder, job.timestamp + holder.delay);
  }
  // BullMQ has no event for a replacement that came too late.
  if (!options.replace || options.keepLastIfActive) tell(claim.jobId, id);
  return { keptId: claim.jobId };
}

/** Frees the id of a job that has finished, unless it has a TTL. Returns the job that was kept for this moment. */
export function releaseFinished(step: Step, job: Job): NewJob | undefined {
  const claim = heldBy(step, job);
  if (claim?.score !== NEVER) return undefined;
  step.queues.claims.delete(claim.id);
  return claim.next;
}

export function releaseRemoved(step: Step, job: Job): void {
  const claim = heldBy(step, job);
  if (claim) step.queues.claims.delete(claim.id);
}

export const deduplicationCommands = {
  /** With a `jobId`, only if that job has the id. */
  releaseDeduplication(step: Step, { id, jobId }: { id: string; jobId?: string }): number {
    const claim = claimOf(step, step.queue.key, id);
    if (!claim || (jobId !== undefined && claim.jobId !== jobId)) return 0;
    return Number(step.queues.claims.delete(claim.id));
  },

  /** A command, because only a command is sure to come after the expiry of a TTL. */
  deduplicatedJob: (step: Step, { id }: { id: string }): string | null =>
    claimOf(step, step.queue.key, id)?.jobId ?? null,
};
