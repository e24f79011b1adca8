import { stringBytes } from '../../../blocks/store/heap-bytes.js';

export const STATES = [
  'wait',
  'prioritized',
  'delayed',
  'waiting-children',
  'active',
  'completed',
  'failed',
] as const;
export type State = (typeof STATES)[number];

export interface JobAddress {
  /** The queue's qualified name. */
  readonly queueKey: string;
  readonly id: string;
}

/** The flags say what the child's failure does. They have BullMQ's names, because jobs show them as they are. */
export interface Parent extends JobAddress {
  /** failParentOnFailure */
  readonly fpof?: boolean;
  /** continueParentOnFailure */
  readonly cpof?: boolean;
  /** ignoreDependencyOnFailure */
  readonly idof?: boolean;
  /** removeDependencyOnFailure */
  readonly rdof?: boolean;
}

export const CHILD_STATUSES = ['unprocessed', 'processed', 'ignored', 'failed'] as const;
export type ChildStatus = (typeof CHILD_STATUSES)[number];

/** What a parent knows of a child. It outlives the child. */
export interface Child extends JobAddress {
  readonly status: ChildStatus;
  /** The return value as JSON, or the reason for the failure. */
  readonly value?: string | undefined;
}

export interface Deduplication {
  readonly id: string;
  readonly ttl?: number | undefined;
  readonly extend?: boolean | undefined;
  readonly replace?: boolean | undefined;
  readonly reschedule?: boolean | undefined;
  readonly keepLastIfActive?: boolean | undefined;
}

/** A job as a producer describes it. */
export interface NewJob {
  /** By default, the next number of its queue. */
  readonly id?: string | undefined;
  readonly name: string;
  /** JSON, as `opts` is. The machine reads neither. */
  readonly data: string;
  readonly opts: string;
  readonly timestamp: number;
  readonly delay?: number | undefined;
  readonly priority?: number | undefined;
  readonly lifo?: boolean | undefined;
  readonly parent?: Parent | undefined;
  readonly hasChildren?: boolean | undefined;
  readonly deduplication?: Deduplication | undefined;
  readonly repeatJobKey?: string | undefined;
}

export const keyOf = ({ queueKey, id }: JobAddress): string => `${queueKey}:${id}`;

/** Only its `JobQueue` changes it, so that the size and any open snapshot stay right. */
export class Job {
  sequence = 0;
  state: State = 'wait';
  score = 0;
  order = 0;
  readonly id: string;
  readonly name: string;
  data: string;
  opts: string;
  timestamp: number;
  delay: number;
  priority: number;
  parent: Parent | undefined;
  deduplicationId: string | undefined;
  repeatJobKey: string | undefined;
  attemptsMade = 0;
  attemptsStarted = 0;
  stalledCounter = 0;
  processedOn: number | undefined;
  processedBy: string | undefined;
  finishedOn: number | undefined;
  /** JSON, as `returnvalue` and `stacktrace` are. */
  progress: string | undefined;
  returnvalue: string | undefined;
  stacktrace: string | undefined;
  failedReason: string | undefined;
  /** Telemetry metadata of the last failed attempt, which replaces that in `opts`. */
  trace: string | undefined;
  /** The next worker that takes the job fails it for this reason. */
  deferredFailure: string | undefined;
  /** Set only while the job is active. */
  token: string | undefined;
  /** By the cluster's clock. */
  lockedUntil: number | undefined;
  /** How many checks for stalled jobs its queue had made when the lock was last renewed. */
  lockedAtCheck: number | undefined;
  logs: string[] | undefined;
  children: Record<ChildStatus, Map<string, Child>> | undefined;

  constructor(
    readonly queueKey: string,
    id: string,
    job: NewJob,
  ) {
    this.id = id;
    this.name = job.name;
    this.data = job.data;
    this.opts = job.opts;
    this.timestamp = job.timestamp;
    this.delay = job.delay ?? 0;
    this.priority = job.priority ?? 0;
    this.parent = job.parent;
    this.deduplicationId = job.deduplication?.id;
    this.repeatJobKey = job.repeatJobKey;
  }
}

/** What `JobQueue.update` may set. */
export type JobChanges = Partial<
  Omit<Job, 'sequence' | 'state' | 'score' | 'order' | 'id' | 'name' | 'queueKey' | 'logs' | 'children'>
>;

export const countOf = (job: Job, status: ChildStatus): number => job.children?.[status].size ?? 0;

export const hasChild = ({ children }: Job, child: JobAddress): boolean =>
  CHILD_STATUSES.some((status) => children?.[status].has(keyOf(child)));

export const childrenOf = (job: Job): Child[] =>
  CHILD_STATUSES.flatMap((status) => [...(job.children?.[status].values() ?? [])]);

/*
 * Sizes decide which commands are refused, so changing one changes the format of the log.
 */

/** The memory of all queues, and the part of it that events take. It follows from the contents alone. */
export interface Size {
  bytes: number;
  eventBytes: number;
}

/** The object, its numbers, and its places in a map and a list. */
const JOB_BYTES = 420;
const TEXT_BYTES = 24;
const OBJECT_BYTES = 96;
/** The four maps of a parent. */
export const CHILDREN_BYTES = 800;

/** The memory of a field's value, or of a record of such values. */
export function bytesOf(value: unknown): number {
  if (typeof value === 'string') return TEXT_BYTES + stringBytes(value);
  if (typeof value !== 'object' || value === null) return 0;
  return Object.values(value).reduce((sum: number, field) => sum + bytesOf(field), OBJECT_BYTES);
}

export const bytesOfChild = (child: Child): number => bytesOf(child) + bytesOf(keyOf(child));

export const bytesOfNewJob = ({ id, name, data, opts, parent }: NewJob): number =>
  JOB_BYTES + bytesOf(id) + bytesOf(name) + bytesOf(data) + bytesOf(opts) + bytesOf(parent);

export function bytesOfJob(job: Job): number {
  let bytes = bytesOfNewJob(job) + bytesOf(job.deduplicationId) + bytesOf(job.repeatJobKey);
  bytes += bytesOf(job.processedBy) + bytesOf(job.progress) + bytesOf(job.returnvalue) + bytesOf(job.token);
  bytes +=
    bytesOf(job.stacktrace) + bytesOf(job.failedReason) + bytesOf(job.deferredFailure) + bytesOf(job.trace);
  if (job.logs) for (const line of job.logs) bytes += bytesOf(line);
  if (job.children) bytes += childrenOf(job).reduce((sum, one) => sum + bytesOfChild(one), CHILDREN_BYTES);
  return bytes;
}
