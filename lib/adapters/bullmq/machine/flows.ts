import { countOf, hasChild, keyOf, type ChildStatus, type Job } from './job.js';
import type { Step } from './step.js';

/* What a child's fate does to its parent. */

function release(step: Step, parent: Job): void {
  if (parent.state !== 'waiting-children') return;
  if (parent.delay > 0) step.delay(parent, step.now + parent.delay);
  else step.makeReady(parent);
}

export function releaseIfDone(step: Step, parent: Job): void {
  if (countOf(parent, 'unprocessed') === 0) release(step, parent);
}

export function noteChild(step: Step, parent: Job, child: Job, status: ChildStatus, value?: string): void {
  step.queueOf(parent).setChild(parent, { queueKey: child.queueKey, id: child.id, status, value });
}

/** The job's parent, if that still waits for it. */
function waitingParentOf(step: Step, child: Job): Job | undefined {
  const parent = step.queues.find(child.parent);
  return parent?.children?.unprocessed.has(keyOf(child)) ? parent : undefined;
}

/** Makes the parent wait for the job no longer. Returns the parent, if it did wait. */
export function detach(step: Step, child: Job): Job | undefined {
  const parent = waitingParentOf(step, child);
  if (parent) step.queueOf(parent).deleteChild(parent, child);
  return parent;
}

export function childCompleted(step: Step, child: Job): void {
  const parent = waitingParentOf(step, child);
  if (!parent) return;
  noteChild(step, parent, child, 'processed', child.returnvalue ?? 'null');
  releaseIfDone(step, parent);
}

/** With none of the flags, the parent goes on waiting, for a retry or a removal. */
export function childFailed(step: Step, child: Job): void {
  const parent = waitingParentOf(step, child);
  if (!parent) return;
  const { fpof, cpof, idof, rdof } = child.parent ?? {};
  if (fpof) {
    noteChild(step, parent, child, 'failed');
    // An active parent finds out when it tries to complete, or to wait.
    if (parent.state === 'active' || parent.finishedOn !== undefined) return;
    step.update(parent, { deferredFailure: parent.deferredFailure ?? `child ${keyOf(child)} failed` });
    if (parent.state === 'waiting-children' || parent.state === 'delayed') step.makeReady(parent);
    return;
  }
  if (cpof || idof) noteChild(step, parent, child, 'ignored', child.failedReason ?? '');
  else if (rdof) detach(step, child);
  if (cpof) release(step, parent);
  else releaseIfDone(step, parent);
}

/** A finished child runs again, so a parent that has its outcome needs the new one. */
export function childRetried(step: Step, child: Job): void {
  const parent = step.queues.find(child.parent);
  if (parent && hasChild(parent, child)) noteChild(step, parent, child, 'unprocessed');
}
