import type { Timer } from '../util/clock.js';
import { Heap } from '../util/heap.js';

/** An action that is due at a virtual time. */
class Event implements Timer {
  constructor(
    readonly at: number,
    readonly order: number,
    public action: (() => void) | undefined,
  ) {}

  cancel(): void {
    this.action = undefined;
  }
}

/** Virtual time. Events run in the order of their times, and those of one time in the order scheduled. */
export class Scheduler {
  now = 0;
  readonly #events = new Heap<Event>((a, b) => (a.at === b.at ? a.order < b.order : a.at < b.at));
  #scheduled = 0;

  at(time: number, action: () => void): Timer {
    const event = new Event(Math.max(time, this.now), this.#scheduled++, action);
    this.#events.push(event);
    return event;
  }

  get isIdle(): boolean {
    while (this.#events.first && !this.#events.first.action) this.#events.shift();
    return this.#events.length === 0;
  }

  /** False if no event is left. */
  runNext(): boolean {
    for (let event; (event = this.#events.shift());) {
      if (!event.action) continue;
      this.now = event.at;
      event.action();
      return true;
    }
    return false;
  }
}
