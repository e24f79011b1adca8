import { admit } from './deduplication.js';
import { noteChild, releaseIfDone } from './flows.js';
import type { JobQueue } from './job-queue.js';
import { bytesOfNewJob, Job, hasChild, keyOf, type JobAddress, type NewJob } from './job.js';
import type { Queues } from './queues.js';
import { Reason, refuse } from './refusal.js';
import { remove } from './removal.js';
import type { Step } from './step.js';

/** A job of a flow. Its parent is either there already, or earlier in the same command. */
export interface FlowJob extends NewJob {
  readonly queueKey: string;
  readonly id: string;
}

/** Stores a job whose id is free, in the state that its options ask for. */
export function insert(step: Step, queue: JobQueue, id: string, description: NewJob): Job {
  const job = new Job(queue.key, id, description);
  step.tell(job, 'added', 'name', job.name);
  if (description.hasChildren) {
    step.move(job, 'waiting-children', job.timestamp);
    step.tell(job, 'waiting-children');
  } else if (job.delay > 0) step.delay(job, job.timestamp + job.delay);
  else {
    step.line(job, description.lifo);
    step.tell(job, 'waiting');
  }
  const parent = step.queues.find(job.parent);
  if (parent) noteChild(step, parent, job, 'unprocessed');
  return job;
}

/** A job that is added again stays as it is, but may get a parent. */
function addAgain(step: Step, job: Job, description: NewJob): void {
  const parent = step.queues.find(description.parent);
  if (parent) {
    step.update(job, { parent: description.parent });
    if (job.state === 'completed') noteChild(step, parent, job, 'processed', job.returnvalue ?? 'null');
    else noteChild(step, parent, job, 'unprocessed');
  }
  step.tell(job, 'duplicated');
}

function nextId({ counters, jobs }: JobQueue): string {
  // BullMQ refuses a whole number as a custom id only if it is given as text.
  let id: string;
  do id = String(++counters.lastJobNumber);
  while (jobs.has(id));
  return id;
}

/** Returns the id of the job that stands for it. */
export function add(step: Step, queue: JobQueue, description: NewJob): string {
  if (description.id !== undefined) queue.counters.lastJobNumber++;
  const id = description.id ?? nextId(queue);
  const existing = queue.jobs.get(id);
  if (existing) {
    addAgain(step, existing, description);
    return id;
  }
  if (description.deduplication) {
    const { keptId, replaces } = admit(step, queue, id, description, description.deduplication);
    if (keptId !== undefined) return keptId;
    if (replaces) remove(step, replaces);
  }
  return insert(step, queue, id, description).id;
}

/** Tells why the jobs of one command, given in their order, cannot be added. A job has at most one parent. */
class ParentCheck {
  /** The parent that an earlier job of the command gives to each key. */
  readonly #parents = new Map<string, JobAddress>();

  constructor(private readonly queues: Pick<Queues, 'find'>) {}

  obstacleTo(queueKey: string, { id, parent }: NewJob, isParentComing = false): Reason | undefined {
    if (!parent) return undefined;
    if (!isParentComing && !this.queues.find(parent)) return Reason.noParent;
    if (id === undefined) return undefined;
    const address = { queueKey, id };
    const other = this.#parents.get(keyOf(address)) ?? this.#parentOf(address);
    if (keyOf(other ?? parent) !== keyOf(parent) || keyOf(parent) === keyOf(address))
      return Reason.hasOtherParent;
    this.#parents.set(keyOf(address), parent);
    return undefined;
  }

  /** A job that now has the id of a removed parent is no parent. */
  #parentOf(child: JobAddress): Job | undefined {
    const parent = this.queues.find(this.queues.find(child)?.parent);
    return parent && hasChild(parent, child) ? parent : undefined;
  }
}

/** A parent may have got only children that had completed. This waits until all of them are there. */
function releaseParents(step: Step, jobs: readonly NewJob[]): void {
  for (const job of jobs) {
    const parent = step.queues.find(job.parent);
    if (parent) releaseIfDone(step, parent);
  }
}

const bytesOfAll = (jobs: readonly NewJob[]): number =>
  jobs.reduce((sum, job) => sum + bytesOfNewJob(job), 0);

export const addingCommands = {
  /** Adds all of the jobs or none, and returns their ids. */
  add(step: Step, { jobs }: { jobs: NewJob[] }): string[] {
    const check = new ParentCheck(step.queues);
    for (const job of jobs) {
      const obstacle = check.obstacleTo(step.queue.key, job);
      if (obstacle) refuse(obstacle);
    }
    step.room.needForJobs(bytesOfAll(jobs));
    const ids = jobs.map((job) => add(step, step.queue, job));
    releaseParents(step, jobs);
    return ids;
  },

  /** Adds each tree whole or not at all. Returns for each job its id, or why its tree was refused. */
  addFlows(step: Step, { jobs }: { jobs: FlowJob[] }): (string | Reason)[] {
    step.room.needForJobs(bytesOfAll(jobs));
    const check = new ParentCheck(step.queues);
    const treeByKey = new Map<string, { obstacle?: Reason | undefined }>();
    const trees = jobs.map((job) => {
      const parentsTree = job.parent && treeByKey.get(keyOf(job.parent));
      const tree = parentsTree ?? {};
      tree.obstacle ??= check.obstacleTo(job.queueKey, job, parentsTree !== undefined);
      treeByKey.set(keyOf(job), tree);
      return tree;
    });
    const results = jobs.map(
      (job, index) => trees[index]?.obstacle ?? add(step, step.queues.open(job.queueKey), job),
    );
    releaseParents(step, jobs);
    return results;
  },
};
