import { bisect } from '../../../util/bisect.js';
import { Queue } from '../../../util/queue.js';
import type { Size } from './job.js';

/** Its id is `time-order`. Both only grow, even from one queue of a name to the next. */
export interface QueueEvent {
  readonly time: number;
  readonly order: number;
  /** Names and values in turn. */
  readonly fields: readonly string[];
}

/** Beyond the number that a queue keeps, so that a listener survives a short burst even if that number is tiny. */
export const SPARE_EVENTS = 100;
/** An answer that has many values ends once it has this much. */
export const PAGE_BYTES = 4 * 2 ** 20;

export function bytesOfEvent(fields: readonly string[]): number {
  let bytes = 96;
  for (const field of fields) bytes += 8 + 2 * field.length;
  return bytes;
}

export const idOf = ({ time, order }: Omit<QueueEvent, 'fields'>): string => `${time}-${order}`;

/** The latest events of one queue. */
export class EventStream {
  readonly events = new Queue<QueueEvent>();
  #bytes = 0;

  constructor(private readonly size: Size) {}

  push(event: QueueEvent): void {
    this.events.push(event);
    this.#count(bytesOfEvent(event.fields));
  }

  /** Drops events from before `time`, until it takes no more than `bytes`. */
  shrink(bytes: number, time: number): void {
    while (this.#bytes > bytes && (this.events.at(0) as QueueEvent).time < time) this.#dropFirst();
  }

  /** Returns how many events were dropped. */
  trim(length: number): number {
    const surplus = Math.max(0, this.events.length - Math.max(0, length));
    for (let dropped = 0; dropped < surplus; dropped++) this.#dropFirst();
    return surplus;
  }

  /** One page. An id may be only a time. */
  after(id: string): QueueEvent[] {
    const { events } = this;
    const [time = 0, order = 0] = id.split('-').map(Number);
    const first = bisect(events.length, (index) => {
      const event = events.at(index) as QueueEvent;
      return event.time < time || (event.time === time && event.order <= order);
    });
    const page: QueueEvent[] = [];
    for (let bytes = 0, event; bytes < PAGE_BYTES; page.push(event)) {
      if (!(event = events.at(first + page.length))) break;
      bytes += bytesOfEvent(event.fields);
    }
    return page;
  }

  #dropFirst(): void {
    this.#count(-bytesOfEvent((this.events.shift() as QueueEvent).fields));
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.size.bytes += bytes;
    this.size.eventBytes += bytes;
  }
}
