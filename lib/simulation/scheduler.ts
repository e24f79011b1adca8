import type { Timer } from '../core/env.js';

class Event implements Timer {
  constructor(
    readonly at: number,
    readonly order: number,
    public action: (() => void) | undefined,
  ) {}

  cancel(): void {
    this.action = undefined;
  }

  precedes(other: Event): boolean {
    return this.at === other.at ? this.order < other.order : this.at < other.at;
  }
}

/** Virtual time. Events run in the order of their times, and those of one time in the order scheduled. */
export class Scheduler {
  now = 0;
  /** A binary heap. */
  readonly #events: Event[] = [];
  #scheduled = 0;

  at(time: number, action: () => void): Timer {
    const event = new Event(Math.max(time, this.now), this.#scheduled++, action);
    const events = this.#events;
    let place = events.length;
    for (
      let parent;
      place > 0 && event.precedes((parent = events[(place - 1) >> 1] as Event));
      place = (place - 1) >> 1
    ) {
      events[place] = parent;
    }
    events[place] = event;
    return event;
  }

  /** False if no event is left. */
  runNext(): boolean {
    for (let event; (event = this.#takeFirst());) {
      if (!event.action) continue;
      this.now = event.at;
      event.action();
      return true;
    }
    return false;
  }

  #takeFirst(): Event | undefined {
    const events = this.#events;
    const first = events[0];
    const last = events.pop();
    if (!last || last === first) return first;
    let place = 0;
    for (let child = 1; child < events.length; place = child, child = 2 * child + 1) {
      if (events[child + 1]?.precedes(events[child] as Event)) child++;
      if (!(events[child] as Event).precedes(last)) break;
      events[place] = events[child] as Event;
    }
    events[place] = last;
    return first;
  }
}
