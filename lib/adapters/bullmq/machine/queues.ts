import { JobQueue } from './job-queue.js';
import type { Job, JobAddress, NewJob, Size } from './job.js';
import { Table, type Row } from './table.js';

/** A deduplication id that is taken. Its score is when it expires, by the cluster's clock. */
export interface Claim extends Row {
  readonly queueKey: string;
  readonly jobId: string;
  /** What to add once that job has finished. */
  readonly next?: NewJob | undefined;
}

/** A `Worker` or a `QueueEvents` that is open. Its score is its session. */
export interface Connection extends Row {
  readonly name: string;
  readonly member: string;
}

/** The score of a claim that has no TTL. JSON has no Infinity. */
export const NEVER = Number.MAX_SAFE_INTEGER;

export const claimId = (queueKey: string, deduplicationId: string): string =>
  `${queueKey.length} ${queueKey}${deduplicationId}`;

/** The small values that belong to no one queue. */
export interface Counters {
  /** Each place in a list and each event takes the next number. */
  lastOrder: number;
  /** When to drop the events that are over their share of the memory. */
  sweepAt: number | null;
  /** The least that the queues have taken, without their events, since a worker found the state full. */
  leastBytesWhileFull: number | null;
}

/** The whole state of the machine. */
export class Queues {
  readonly size: Size = { bytes: 0, eventBytes: 0 };
  readonly byKey = new Map<string, JobQueue>();
  /** Those of all queues are in one table, so that the next to expire is at hand. */
  readonly claims = new Table<Claim>(this.size);
  readonly connections = new Table<Connection>(this.size);
  readonly counters: Counters = { lastOrder: 0, sweepAt: null, leastBytesWhileFull: null };

  /** Makes the queue if there is none. */
  open(key: string): JobQueue {
    let queue = this.byKey.get(key);
    if (!queue) {
      this.byKey.set(key, (queue = new JobQueue(key, this.size)));
      this.size.bytes += queue.ownBytes;
    }
    return queue;
  }

  forgetIfBlank(queue: JobQueue): void {
    if (queue.isBlank && this.byKey.delete(queue.key)) this.size.bytes -= queue.ownBytes;
  }

  find(address: JobAddress | undefined): Job | undefined {
    return address && this.byKey.get(address.queueKey)?.jobs.get(address.id);
  }
}
