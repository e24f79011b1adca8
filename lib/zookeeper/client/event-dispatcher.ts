import { types } from 'node:util';
import type { Clock } from '../../util/clock.js';
import { Queue } from '../../util/queue.js';
import { oncePerTurn } from '../../util/timing.js';

/** After this long, listeners make way for timers and sockets. */
const SLICE_MS = 10;

/**
 * Hands events and replies to the application in the order in which they came, away from the socket's
 * handlers. Nothing waits for a listener's promise: one that awaits a reply behind it would never end.
 */
export class EventDispatcher {
  readonly #queue = new Queue<{ readonly isEvent: boolean; readonly run: () => unknown }>();
  readonly #schedule: () => void;

  constructor(
    private readonly clock: Clock,
    private readonly listenerFailed: (error: unknown) => void,
  ) {
    this.#schedule = oncePerTurn(clock, () => this.#drain());
  }

  get backlog(): number {
    return this.#queue.length;
  }

  event(listener: () => unknown): void {
    this.#queue.push({ isEvent: true, run: listener });
    this.#schedule();
  }

  reply(settle: () => void): void {
    if (this.#queue.length === 0) settle();
    else this.#queue.push({ isEvent: false, run: settle });
  }

  /** For a client that may get no further turn. */
  flush(): void {
    for (let next = this.#queue.shift(); next; next = this.#queue.shift()) this.#run(next.run);
  }

  #drain(): void {
    const endAt = this.clock.now() + SLICE_MS;
    let hasReplied = false;
    for (let next = this.#queue.at(0); next; next = this.#queue.at(0)) {
      // Whoever awaits a reply must run before a later event, or would overwrite news with what is older.
      if (next.isEvent && (hasReplied || this.clock.now() > endAt)) return this.#schedule();
      hasReplied ||= !next.isEvent;
      this.#queue.shift();
      this.#run(next.run);
    }
  }

  #run(listener: () => unknown): void {
    try {
      const result = listener();
      if (types.isPromise(result)) result.catch(this.listenerFailed);
    } catch (error) {
      this.listenerFailed(error);
    }
  }
}
