import { idOf, PAGE_BYTES } from './event-stream.js';
import type { JobQueue, Scheduler } from './job-queue.js';
import { bytesOfChild, countOf, type Child, type ChildStatus, type Job, type State } from './job.js';
import type { Queues } from './queues.js';
import { boundsOf, type SortedList } from './sorted-list.js';
import type { Row } from './table.js';

/** The fields of a job that BullMQ shows. */
export const viewOf = (job: Job) => ({
  id: job.id,
  name: job.name,
  data: job.data,
  opts: job.opts,
  timestamp: job.timestamp,
  delay: job.delay,
  priority: job.priority,
  attemptsMade: job.attemptsMade,
  attemptsStarted: job.attemptsStarted,
  stalledCounter: job.stalledCounter,
  parent: job.parent,
  deduplicationId: job.deduplicationId,
  repeatJobKey: job.repeatJobKey,
  processedOn: job.processedOn,
  processedBy: job.processedBy,
  finishedOn: job.finishedOn,
  progress: job.progress,
  returnvalue: job.returnvalue,
  stacktrace: job.stacktrace,
  failedReason: job.failedReason,
  trace: job.trace,
  deferredFailure: job.deferredFailure,
});
export type JobView = ReturnType<typeof viewOf>;

/** What a query may read. */
export interface Reading {
  readonly queues: Queues;
  readonly queue: JobQueue;
}

/** Inclusive, and a negative index counts from the end. */
interface Range {
  readonly start: number;
  readonly end: number;
}

export type ListName = State | 'repeat';

/** Undefined for a state that only older versions of BullMQ have, such as 'paused'. */
function listOf({ lists, schedulers }: JobQueue, name: ListName): SortedList<Row> | undefined {
  if (name === 'repeat') return schedulers.sorted;
  return Object.hasOwn(lists, name) ? lists[name] : undefined;
}

const slice = <T>(items: readonly T[], { start, end }: Range): T[] =>
  items.slice(...boundsOf(items.length, start, end));

export const queries = {
  job({ queue }: Reading, { id }: { id: string }): JobView | undefined {
    const job = queue.jobs.get(id);
    return job && viewOf(job);
  },

  outcome({ queue }: Reading, { id }: { id: string }) {
    const job = queue.jobs.get(id);
    return job && { state: job.state, value: job.state === 'failed' ? job.failedReason : job.returnvalue };
  },

  state: ({ queue }: Reading, { id }: { id: string }): State | undefined => queue.jobs.get(id)?.state,

  logs({ queue }: Reading, request: Range & { id: string; isAscending: boolean }) {
    const all = queue.jobs.get(request.id)?.logs ?? [];
    return { logs: slice(request.isAscending ? all : all.toReversed(), request), count: all.length };
  },

  counts: ({ queue }: Reading, { lists, dueBefore }: { lists: ListName[]; dueBefore?: number | undefined }) =>
    lists.map((name) => {
      const list = listOf(queue, name);
      return (
        (name === 'delayed' && dueBefore !== undefined ? list?.countBelow(dueBefore) : list?.length) ?? 0
      );
    }),

  countsByPriority({ queue }: Reading, { priorities }: { priorities: number[] }): number[] {
    const { wait, prioritized } = queue.lists;
    return priorities.map((priority) =>
      priority === 0 ? wait.length : prioritized.countBelow(priority + 1) - prioritized.countBelow(priority),
    );
  },

  ids: ({ queue }: Reading, request: Range & { lists: ListName[]; isAscending: boolean }): string[][] =>
    request.lists.map((name) => {
      const rows = listOf(queue, name)?.range(request.start, request.end, request.isAscending) ?? [];
      return rows.map(({ id }) => id);
    }),

  childCounts({ queue }: Reading, { id, statuses }: { id: string; statuses: ChildStatus[] }): number[] {
    const job = queue.jobs.get(id);
    return statuses.map((status) => (job ? countOf(job, status) : 0));
  },

  /** `next` is where to go on, if the range is too large for one answer. */
  children({ queue }: Reading, { id, status, start, end }: Range & { id: string; status: ChildStatus }) {
    const all = [...(queue.jobs.get(id)?.children?.[status].values() ?? [])];
    const [from, to] = boundsOf(all.length, start, end);
    let next = from;
    for (let bytes = 0; next < to && bytes < PAGE_BYTES;) bytes += bytesOfChild(all[next++] as Child);
    return { children: all.slice(from, next), total: all.length, next: next < to ? next : undefined };
  },

  scheduler: ({ queue }: Reading, { id }: { id: string }): Scheduler | undefined => queue.schedulers.get(id),

  schedulerTimes: ({ queue }: Reading, { start, end, isAscending }: Range & { isAscending: boolean }) =>
    queue.schedulers.sorted.range(start, end, isAscending).flatMap(({ id, score }) => [id, String(score)]),

  meta: ({ queue }: Reading): [string, string][] => [...queue.meta],

  isMaxed: ({ queue }: Reading): boolean => queue.isMaxed,

  metrics({ queue }: Reading, request: Range & { state: 'completed' | 'failed' }) {
    const { count = 0, since = 0, countBefore = 0, points = [] } = queue.metrics[request.state] ?? {};
    return { totals: [count, since, countBefore], points: slice(points, request), length: points.length };
  },

  events: ({ queue }: Reading, { after }: { after: string }): [string, string[]][] =>
    queue.stream.after(after).map((event) => [idOf(event), [...event.fields]]),

  connections: ({ queues }: Reading) => [...queues.connections.sorted],
};
