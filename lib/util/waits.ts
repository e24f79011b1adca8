import type { Clock } from './clock.js';
import { TimeoutQueue, type Deadline, type TimeoutEntry } from './timeout-queue.js';

export type Interruption = 'TIMEOUT' | 'ABORTED';

/** Something that a caller waits for. */
export interface Waiter {
  /** Ends the wait with an error. The waiter has already been released. */
  interrupt(why: Interruption, cause?: unknown): void;
  /** Owned by `Waits`. */
  registration?: Registration | undefined;
}

/**
 * A class, because after one backlog V8 would allocate the objects of a literal in its old generation for good. There
 * each would keep its finished waiter alive until a full collection.
 */
class Registration implements TimeoutEntry<Registration> {
  deadline: Deadline | undefined;
  previous: Registration | undefined;
  next: Registration | undefined;

  constructor(
    readonly waiter: Waiter,
    readonly queue: TimeoutQueue<Registration> | undefined,
    readonly signal: AbortSignal | undefined,
  ) {}
}

/** The memory of a `TimeoutQueue`, with its timer and the list that Node keeps for each duration. */
export const TIMEOUT_QUEUE_BYTES = 1152;

/** The memory counted for a signal. Its first waiter pays for the signal and its listener, and others for a Set entry. */
export const SIGNAL_BYTES = { first: 1792, further: 64 };

/** Timeouts and signals for any number of waiters, with one timer per duration and one listener per signal. */
export class Waits {
  readonly #queues = new Map<number, TimeoutQueue<Registration>>();
  /** The queue that was used last, if it has not ended. Most waits in a row have the same timeout. */
  #latest: TimeoutQueue<Registration> | undefined;
  readonly #signals = new Map<AbortSignal, { waiters: Set<Waiter>; listener: () => void }>();

  constructor(private readonly clock: Clock) {}

  /** The memory that `watch` would take now, beyond what `limits.callOverheadBytes` allows for. */
  costOf(timeoutMs: number, signal: AbortSignal | undefined): number {
    const queueBytes = timeoutMs === Infinity || this.#existingQueue(timeoutMs) ? 0 : TIMEOUT_QUEUE_BYTES;
    return signal ? queueBytes + SIGNAL_BYTES[this.#signals.has(signal) ? 'further' : 'first'] : queueBytes;
  }

  watch(waiter: Waiter, timeoutMs: number, signal: AbortSignal | undefined): void {
    const queue = timeoutMs === Infinity ? undefined : this.#queueFor(timeoutMs);
    waiter.registration = new Registration(waiter, queue, signal);
    queue?.add(waiter.registration);
    if (signal) this.#waitersOn(signal).add(waiter);
  }

  release(waiter: Waiter): void {
    const { registration } = waiter;
    if (!registration) return;
    const { queue, signal } = registration;
    waiter.registration = undefined;
    if (queue?.remove(registration) === 'ended') {
      this.#queues.delete(queue.timeoutMs);
      this.#latest = undefined;
    }
    const watch = signal && this.#signals.get(signal);
    if (signal && watch?.waiters.delete(waiter) && watch.waiters.size === 0) {
      signal.removeEventListener('abort', watch.listener);
      this.#signals.delete(signal);
    }
  }

  #existingQueue(timeoutMs: number): TimeoutQueue<Registration> | undefined {
    return this.#latest?.timeoutMs === timeoutMs
      ? this.#latest
      : (this.#latest = this.#queues.get(timeoutMs));
  }

  #queueFor(timeoutMs: number): TimeoutQueue<Registration> {
    const existing = this.#existingQueue(timeoutMs);
    if (existing) return existing;
    const queue = new TimeoutQueue<Registration>(this.clock, timeoutMs, ({ waiter }) => {
      this.release(waiter);
      waiter.interrupt('TIMEOUT');
    });
    this.#queues.set(timeoutMs, queue);
    return queue;
  }

  #waitersOn(signal: AbortSignal): Set<Waiter> {
    const existing = this.#signals.get(signal);
    if (existing) return existing.waiters;
    const waiters = new Set<Waiter>();
    const listener = (): void => {
      for (const waiter of waiters) {
        this.release(waiter);
        waiter.interrupt('ABORTED', signal.reason);
      }
    };
    signal.addEventListener('abort', listener);
    this.#signals.set(signal, { waiters, listener });
    return waiters;
  }
}
