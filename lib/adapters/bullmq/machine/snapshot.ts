import { Buffer } from 'node:buffer';
import { captureWith, type OpenCursors } from '../../../blocks/store/capture.js';
import type { Capture } from '../../../core/machine.js';
import { inChunks } from '../../../blocks/store/chunks.js';
import type { QueueEvent } from './event-stream.js';
import type { JobQueue, QueueCounters, Scheduler } from './job-queue.js';
import { childrenOf, Job, type Child } from './job.js';
import type { Claim, Connection, Counters, Queues } from './queues.js';

type SavedJob = Omit<Job, 'sequence' | 'queueKey' | 'logs' | 'children'>;

/**
 * A chunk is a JSON array of these. Schedulers, events and jobs belong to the queue before them, and lines and children
 * to the job before them, so that no record grows with the state.
 */
type SavedRecord =
  | ['counters', Counters]
  | ['claim', Claim]
  | ['connection', Connection]
  | [
      'queue',
      { key: string; counters: QueueCounters; meta: [string, string][]; metrics: JobQueue['metrics'] },
    ]
  | ['scheduler', Scheduler]
  | ['event', QueueEvent]
  | ['job', SavedJob]
  | ['line', string]
  | ['child', Child];

function* tagged<Tag, Value>(tag: Tag, values: Iterable<Value>): Iterable<[Tag, Value]> {
  for (const value of values) yield [tag, value];
}

function recordsOfJob(job: Job): SavedRecord[] {
  const omitted = { sequence: undefined, queueKey: undefined, logs: undefined, children: undefined };
  const saved: SavedRecord = ['job', Object.assign({}, job, omitted)];
  return job.logs || job.children
    ? [saved, ...tagged('line' as const, job.logs ?? []), ...tagged('child' as const, childrenOf(job))]
    : [saved];
}

function* flatten<T>(parts: Iterable<Iterable<T>>): Iterable<T> {
  for (const part of parts) yield* part;
}

/** Only jobs change in place. For the rest, it is enough to copy the references now. */
function recordsOfQueue(queue: JobQueue, cursors: OpenCursors): Iterable<SavedRecord>[] {
  const { key, counters, meta, metrics } = queue;
  return [
    [['queue', { key, counters: { ...counters }, meta: [...meta], metrics: { ...metrics } }]],
    tagged('scheduler' as const, queue.schedulers.sorted.range(0, -1)),
    tagged('event' as const, [...queue.stream.events]),
    flatten(queue.jobs.cursor(cursors, recordsOfJob)),
  ];
}

function* chunksOf(parts: Iterable<SavedRecord>[]): Iterable<Buffer> {
  function* texts(): Iterable<string> {
    for (const record of flatten(parts)) yield JSON.stringify(record);
  }
  for (const chunk of inChunks(texts(), ({ length }) => length)) yield Buffer.from(`[${chunk.join()}]`);
}

export const capture = (queues: Queues): Capture =>
  captureWith((cursors) =>
    chunksOf([
      [['counters', { ...queues.counters }]],
      tagged('claim' as const, queues.claims.sorted.range(0, -1)),
      tagged('connection' as const, queues.connections.sorted.range(0, -1)),
      ...[...queues.byKey.values()].flatMap((queue) => recordsOfQueue(queue, cursors)),
    ]),
  );

/** Fills empty queues from the chunks of a snapshot. */
export class SnapshotReader {
  #queue!: JobQueue;
  #job!: Job;

  constructor(private readonly queues: Queues) {}

  read(chunk: Buffer): void {
    for (const record of JSON.parse(chunk.toString()) as SavedRecord[]) this.#add(record);
  }

  #add([tag, value]: SavedRecord): void {
    const { queues } = this;
    switch (tag) {
      case 'counters':
        Object.assign(queues.counters, value);
        return;
      case 'claim':
        return queues.claims.set(value);
      case 'connection':
        return queues.connections.set(value);
      case 'queue':
        this.#queue = queues.open(value.key);
        Object.assign(this.#queue.counters, value.counters);
        for (const [field, text] of value.meta) this.#queue.setMeta(field, text);
        this.#queue.setMetrics('completed', value.metrics.completed);
        return this.#queue.setMetrics('failed', value.metrics.failed);
      case 'scheduler':
        return this.#queue.schedulers.set(value);
      case 'event':
        return this.#queue.stream.push(value);
      case 'job':
        this.#job = Object.assign(new Job(this.#queue.key, value.id, value), value);
        return this.#queue.place(this.#job, value.state, value.score, value.order);
      case 'line':
        return this.#queue.addLog(this.#job, value);
      case 'child':
        return this.#queue.setChild(this.#job, value);
    }
  }
}
