import { stateFull, type MachineContext } from '../../../core/machine.js';
import type { Queues } from './queues.js';

/** New jobs leave this share of the queues' size free, for the results of the jobs that are there already. */
const RESULTS_SHARE = 1 / 8;
/** How far the queues may grow while the state is full, before workers get no more jobs. */
const OVERDRAFT = { share: 1 / 16, bytes: 64 * 1024 };
/** Of the state's limit, for the events of all queues. Return values are in events, so a count alone is no bound. */
const EVENTS_SHARE = 1 / 16;
/** Listeners have this long to read an event that is over that share, and less if the state is full. */
const EVENT_GRACE_MS = { usual: 10_000, whenFull: 1000 };

/** Decides what fits in the state, during one command or timer. */
export class Room {
  constructor(
    private readonly queues: Queues,
    private readonly context: Pick<MachineContext, 'hasRoomFor' | 'stateLimit' | 'time' | 'expiryTime'>,
  ) {}

  need(bytes: number): void {
    if (!this.#has(bytes)) throw stateFull();
  }

  needForJobs(bytes: number): void {
    const { bytes: all, eventBytes } = this.queues.size;
    this.need(bytes + (all - eventBytes) * RESULTS_SHARE);
  }

  /**
   * An active job may always finish, so only starting none keeps the state bounded. But finishing jobs may be just what
   * frees memory. So in a full state, jobs start for as long as that does not make the queues grow.
   */
  mayStartJob(): boolean {
    const { counters, size } = this.queues;
    const isFull = !this.#has(1);
    const bytes = size.bytes - size.eventBytes;
    const least = (counters.leastBytesWhileFull = isFull
      ? Math.min(counters.leastBytesWhileFull ?? bytes, bytes)
      : null);
    if (least === null) return true;
    const overdraft = least * OVERDRAFT.share + OVERDRAFT.bytes;
    return bytes <= least + overdraft && size.eventBytes <= this.#eventBudget + overdraft;
  }

  /** Call it after adding an event. */
  planSweep(): void {
    if (this.queues.size.eventBytes > this.#eventBudget)
      this.queues.counters.sweepAt ??= this.context.expiryTime + EVENT_GRACE_MS.usual / 2;
  }

  sweepIfDue(): void {
    const { counters } = this.queues;
    if ((counters.sweepAt ?? Infinity) > this.context.expiryTime) return;
    counters.sweepAt = null;
    this.#sweep(EVENT_GRACE_MS.usual);
    this.planSweep();
  }

  get #eventBudget(): number {
    return this.context.stateLimit * EVENTS_SHARE;
  }

  #has(bytes: number): boolean {
    const { context } = this;
    return context.hasRoomFor(bytes) || (this.#sweep(EVENT_GRACE_MS.whenFull) && context.hasRoomFor(bytes));
  }

  /** Gives each queue an equal part of the events' share. Returns whether it has dropped any. */
  #sweep(graceMs: number): boolean {
    const { byKey, size } = this.queues;
    const before = size.eventBytes;
    if (before <= this.#eventBudget) return false;
    for (const { stream } of byKey.values())
      stream.shrink(this.#eventBudget / byKey.size, this.context.time - graceMs);
    return size.eventBytes < before;
  }
}
