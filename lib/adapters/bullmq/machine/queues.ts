import { JobQueue } from './job-queue.js';
import type { Job, JobAddress, NewJob } from './job.js';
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

/** The whole state of the machine. */
export class Queues {
  /** It follows from the contents alone. */
  readonly size = { bytes: 0 };
  readonly byKey = new Map<string, JobQueue>();
  /** Those of all queues are in one table, so that the next to expire is at hand. */
  readonly claims = new Table<Claim>(this.size);
  readonly connections = new Table<Connection>(this.size);
  /** Each place in a list and each event takes the next number. */
  lastOrder = 0;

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
