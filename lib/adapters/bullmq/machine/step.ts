import type { MachineContext } from '../../../core/machine.js';
import { idOf, SPARE_EVENTS } from './event-stream.js';
import type { JobQueue } from './job-queue.js';
import type { Job, JobChanges, State } from './job.js';
import type { Queues } from './queues.js';
import { Reason, refuse } from './refusal.js';
import { Room } from './room.js';

/** One command being applied, with the moves that all commands are made of. */
export class Step {
  readonly room: Room;

  constructor(
    readonly queues: Queues,
    /** The queue that the command is for. */
    readonly queue: JobQueue,
    /** The caller's clock. BullMQ compares delays and timestamps with its own `Date.now()`, so they go by this. */
    readonly now: number,
    readonly context: MachineContext,
  ) {
    this.room = new Room(queues, context);
  }

  job(id: string): Job {
    return this.queue.jobs.get(id) ?? refuse(Reason.noJob);
  }

  queueOf(job: Job): JobQueue {
    return job.queueKey === this.queue.key ? this.queue : this.queues.open(job.queueKey);
  }

  nextOrder(): number {
    return ++this.queues.counters.lastOrder;
  }

  update(job: Job, changes: JobChanges): void {
    this.queueOf(job).update(job, changes);
  }

  /** Returns the parts of its id. */
  publish(queue: JobQueue, fields: string[]): { time: number; order: number } {
    const event = { time: Math.floor(this.context.time), order: this.nextOrder(), fields };
    queue.stream.push(event);
    queue.stream.trim(queue.maxEvents + SPARE_EVENTS);
    this.room.planSweep();
    this.context.notify(queue.subjects.events);
    return event;
  }

  /** The id after which all later events come. */
  get lastEventId(): string {
    return idOf({ time: Math.floor(this.context.time), order: this.queues.counters.lastOrder });
  }

  tell(job: Job, event: string, name?: string, value = ''): void {
    const { id } = job;
    const fields = name ? ['event', event, 'jobId', id, name, value] : ['event', event, 'jobId', id];
    this.publish(this.queueOf(job), fields);
  }

  /** Tells the idle workers of a queue to look again. */
  wake(queue: JobQueue): void {
    this.context.notify(queue.subjects.jobs);
  }

  move(job: Job, state: State, score: number, isFirst = false): void {
    const queue = this.queueOf(job);
    if (job.state === 'active') this.leaveActive(job);
    queue.place(job, state, score, isFirst ? -this.nextOrder() : this.nextOrder());
  }

  /** Ends the job's lock, and so frees its share of the global concurrency. */
  leaveActive(job: Job): void {
    const queue = this.queueOf(job);
    queue.update(job, { token: undefined, lockedUntil: undefined, lockedAtCheck: undefined });
    if (queue.isMaxed) this.wake(queue);
  }

  /** Puts the job in line for a worker, before or after the others of its priority. */
  line(job: Job, isFirst = false): void {
    this.move(job, job.priority > 0 ? 'prioritized' : 'wait', job.priority, isFirst);
    this.wake(this.queueOf(job));
  }

  /** As `line`, for a job that comes from another state. Listeners are told. */
  makeReady(job: Job, isFirst = false): void {
    const previous = job.state;
    this.line(job, isFirst);
    this.tell(job, 'waiting', 'prev', previous);
  }

  delay(job: Job, dueAt: number): void {
    const queue = this.queueOf(job);
    this.move(job, 'delayed', dueAt);
    this.tell(job, 'delayed', 'delay', String(dueAt));
    if (queue.lists.delayed.first === job) this.wake(queue);
  }

  promote(job: Job): void {
    this.update(job, { delay: 0 });
    this.makeReady(job);
  }

  isLocked(job: Job): boolean {
    return (job.lockedUntil ?? 0) > this.context.expiryTime;
  }
}
