import { Buffer } from 'node:buffer';
import type { DependenciesOpts, IQueueBackend, JobJson, JobState, JobType } from 'bullmq';
import type { ArgumentOf, Connection, ResultOf } from './connection.js';
import { amountOf, idOf, jobJsonOf, schedulerFieldsOf } from './conversions.js';
import { CHILD_STATUSES, keyOf, type Child, type ChildStatus } from './machine/job.js';
import type { Queries } from './machine/jobs-machine.js';
import type { ListName } from './machine/queries.js';

type Dependencies = Awaited<ReturnType<IQueueBackend['getDependencies']>>;

export const DEFAULT_PREFIX = 'bull';
const DEFAULT_PAGE = 20;
const ALL = { start: 0, end: -1 };
const CURSORS = {
  unprocessed: 'nextUnprocessedCursor',
  processed: 'nextProcessedCursor',
  ignored: 'nextIgnoredCursor',
  failed: 'nextFailedCursor',
} as const;

export const listNameOf = (type: string): ListName => (type === 'waiting' ? 'wait' : (type as ListName));

/** BullMQ splits the list of clients at white space. */
const asWord = (text: string): string => text.replace(/\s/g, '_');

const valuesOf = <T>(children: Child[], read: (value: string) => T): Record<string, T> =>
  Object.fromEntries(children.map((child) => [keyOf(child), read(child.value ?? '')]));

/** A negative index counts from the end. */
const rangeOf = (start: number, end: number) => {
  const indexOf = (index: number): number => Math.trunc(Math.max(-(2 ** 31), Math.min(2 ** 31, index))) || 0;
  return { start: indexOf(start), end: indexOf(end) };
};

/** The half of BullMQ's backend that names a queue's parts and reads them. */
export class QueueReader {
  readonly qualifiedName: string;
  /** Only Redis has keys. */
  readonly keys = {};

  constructor(
    protected readonly connection: Connection,
    private readonly name: string,
    protected readonly prefix = DEFAULT_PREFIX,
  ) {
    this.qualifiedName = `${prefix}:${name}`;
  }

  toKey(type: string): string {
    return `${this.qualifiedName}:${type}`;
  }

  /** A prefix and a job's id may both have colons. A queue's name may not. */
  parseNodeKey(key: string): { prefix: string; queueName: string; id: string } {
    const prefix = key.startsWith(`${this.prefix}:`) ? this.prefix : key.slice(0, key.indexOf(':'));
    const [queueName = '', ...id] = key.slice(prefix.length + 1).split(':');
    return { prefix, queueName, id: id.join(':') };
  }

  clientName(suffix = ''): string {
    return asWord(`${this.prefix}:${Buffer.from(this.name).toString('base64')}${suffix}`);
  }

  async getClientList(): Promise<string[]> {
    const connections = await this.query('connections', undefined);
    return [
      connections.map(({ id, member, name }) => `id=${id} addr=${asWord(member)} name=${name}`).join('\n'),
    ];
  }

  async getJobData(jobId: string): Promise<JobJson | undefined> {
    const view = await this.query('job', { id: idOf(jobId) });
    return view && jobJsonOf(view);
  }

  async getState(jobId: string): Promise<JobState | 'unknown'> {
    const state = await this.query('state', { id: idOf(jobId) });
    return state === 'wait' ? 'waiting' : (state ?? 'unknown');
  }

  async isJobInState(state: string, jobId: string): Promise<boolean> {
    return (await this.query('state', { id: idOf(jobId) })) === listNameOf(state);
  }

  /** 1 for completed, 2 for failed, -1 for missing, and otherwise 0. */
  async isFinished(jobId: string, withValue = false): Promise<number | [number, string]> {
    const missing = { state: undefined, value: `Missing key for job ${this.toKey(jobId)}. isFinished` };
    const { state, value } = (await this.query('outcome', { id: idOf(jobId) })) ?? missing;
    const status = state ? ['completed', 'failed'].indexOf(state) + 1 : -1;
    return withValue ? [status, value ?? 'null'] : status;
  }

  getJobLogs(jobId: string, start: number, end: number, isAscending: boolean) {
    return this.query('logs', { id: idOf(jobId), ...rangeOf(start, end), isAscending });
  }

  async getCounts(types: JobType[], dueBefore?: number): Promise<number[]> {
    return this.query('counts', { lists: types.map(listNameOf), dueBefore });
  }

  async getCountsPerPriority(priorities: number[]): Promise<number[]> {
    return this.query('countsByPriority', {
      priorities: priorities.map((one) => amountOf('priority', one) ?? 0),
    });
  }

  async getRanges(types: JobType[], start = 0, end = 1, isAscending = false): Promise<[string][]> {
    const lists = types.map(listNameOf);
    const ids = await this.query('ids', { lists, ...rangeOf(start, end), isAscending });
    // BullMQ turns these two around, since Redis keeps them newest first.
    const isTurned = (list?: ListName): boolean => isAscending && (list === 'wait' || list === 'active');
    return ids.map((some, index) => (isTurned(lists[index]) ? some.reverse() : some)) as [string][];
  }

  getDependencyCounts(jobId: string, types: string[]): Promise<number[]> {
    return this.query('childCounts', { id: idOf(jobId), statuses: types as ChildStatus[] });
  }

  /** With no options, all children. Otherwise a page of each status that is asked for. */
  async getDependencies(jobId: string, options: DependenciesOpts): Promise<Dependencies> {
    const asked = CHILD_STATUSES.flatMap((status) => {
      const { cursor = 0, count = DEFAULT_PAGE } = options[status] ?? {};
      return options[status] ? { status, ...rangeOf(cursor, cursor + Math.max(1, count) - 1) } : [];
    });
    const pages = asked.length > 0 ? asked : CHILD_STATUSES.map((status) => ({ status, ...ALL }));
    const answers = await Promise.all(pages.map((page) => this.#children(jobId, page.status, page)));
    const dependencies: Dependencies = {};
    for (const [index, { status, end }] of pages.entries()) {
      const { children = [], total = 0 } = answers[index] ?? {};
      if (status === 'processed') dependencies.processed = valuesOf(children, JSON.parse);
      else if (status === 'ignored') dependencies.ignored = valuesOf(children, String);
      else dependencies[status] = children.map(keyOf);
      if (asked.length > 0) dependencies[CURSORS[status]] = end + 1 < total ? end + 1 : 0;
    }
    return dependencies;
  }

  async getProcessedChildrenValues(jobId: string): Promise<Record<string, string>> {
    return valuesOf((await this.#children(jobId, 'processed', ALL)).children, String);
  }

  async getIgnoredChildrenFailures(jobId: string): Promise<Record<string, string>> {
    return valuesOf((await this.#children(jobId, 'ignored', ALL)).children, String);
  }

  /** BullMQ pages only through a parent's children, with a key that ends in `:processed` or `:dependencies`. */
  async paginate(
    key: string,
    { start, end, fetchJobs }: { start: number; end: number; fetchJobs?: boolean },
  ) {
    const jobId = key.slice(this.toKey('').length, key.lastIndexOf(':'));
    const status = key.endsWith(':processed') ? 'processed' : 'unprocessed';
    const { children, total } = await this.#children(jobId, status, rangeOf(start, end));
    const items = children.map((child) => ({
      id: keyOf(child),
      ...(child.value !== undefined && { v: JSON.parse(child.value) as unknown }),
    }));
    const views = await Promise.all(
      (fetchJobs ? children : []).map(({ queueKey, id }) =>
        this.connection.query({ name: 'job', queueKey, argument: { id } }),
      ),
    );
    return { cursor: '0', items, total, jobs: views.flatMap((view) => (view ? jobJsonOf(view) : [])) };
  }

  async getMetrics(
    state: 'completed' | 'failed',
    start = 0,
    end = -1,
  ): Promise<[string[], string[], number]> {
    const { totals, points, length } = await this.query('metrics', { state, ...rangeOf(start, end) });
    return [totals.map(String), points.map(String), length];
  }

  isMaxed(): Promise<boolean> {
    return this.query('isMaxed', undefined);
  }

  async getQueueMeta(): Promise<Record<string, string>> {
    return Object.fromEntries(await this.query('meta', undefined));
  }

  async getQueueMetaFields(fields: string[]): Promise<(string | null)[]> {
    const meta = new Map(await this.query('meta', undefined));
    return fields.map((field) => meta.get(field) ?? null);
  }

  async getQueueMetaField(field: string): Promise<string | null> {
    return (await this.getQueueMetaFields([field]))[0] ?? null;
  }

  async hasQueueMetaField(field: string): Promise<boolean> {
    return (await this.getQueueMetaField(field)) !== null;
  }

  async getJobScheduler(id: string): Promise<[string[] | null, string | null]> {
    const scheduler = await this.query('scheduler', { id: idOf(id) });
    return scheduler ? [schedulerFieldsOf(scheduler).flat(), String(scheduler.score)] : [null, null];
  }

  async getJobSchedulerData(id: string): Promise<Record<string, string>> {
    const scheduler = await this.query('scheduler', { id: idOf(id) });
    return Object.fromEntries(scheduler ? schedulerFieldsOf(scheduler) : []);
  }

  async isJobScheduler(id: string): Promise<boolean> {
    return (await this.query('scheduler', { id: idOf(id) })) !== undefined;
  }

  getJobSchedulersRange(start: number, end: number, isAscending: boolean): Promise<string[]> {
    return this.query('schedulerTimes', { ...rangeOf(start, end), isAscending });
  }

  async getJobSchedulersCount(): Promise<number> {
    return (await this.getCounts(['repeat']))[0] ?? 0;
  }

  protected query<Name extends keyof Queries>(
    name: Name,
    argument: ArgumentOf<Name>,
  ): Promise<ResultOf<Name>> {
    return this.connection.query({ name, queueKey: this.qualifiedName, argument });
  }

  /** Large values take several queries. */
  async #children(jobId: string, status: ChildStatus, { start, end }: typeof ALL) {
    for (let children: Child[] = [], from = start; ;) {
      const page = await this.query('children', { id: idOf(jobId), status, start: from, end });
      children = children.concat(page.children);
      if (page.next === undefined) return { children, total: page.total };
      from = page.next;
    }
  }
}
