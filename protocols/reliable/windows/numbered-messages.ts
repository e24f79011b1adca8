import { limits } from '../../../lib/core/limits.js';
import type { Message } from '../../../lib/core/message.js';
import { Ring } from '../../../lib/util/ring.js';

/** How many bytes of a window a message uses. */
export const costOf = (message: Message): number => message.payload.length + limits.itemOverheadBytes;

/** Pairs of first and last number, both included. */
export type Ranges = readonly number[];

/** The messages of one stream that are still kept. The first ever has number 1. */
export class NumberedMessages {
  /** The messages up to this number have been dropped. */
  base = 0;
  readonly #kept = new Ring<Message>();

  get last(): number {
    return this.base + this.#kept.length;
  }

  at(seq: number): Message | undefined {
    return this.#kept.at(seq - this.base - 1);
  }

  push(message: Message): void {
    this.#kept.push(message);
  }

  replace(seq: number, message: Message): void {
    this.#kept.set(seq - this.base - 1, message);
  }

  /** Returns the cost of what was forgotten. */
  forgetUpTo(seq: number, forgotten?: (message: Message) => void): number {
    let cost = 0;
    for (; this.base < seq && this.#kept.length > 0; this.base++) {
      const message = this.#kept.shift() as Message;
      cost += costOf(message);
      forgotten?.(message);
    }
    return cost;
  }

  /** Stops past `maxBytes`: the receiver asks again for the rest. */
  resend(ranges: Ranges, maxBytes: number, send: (message: Message, seq: number) => void): void {
    let bytes = 0;
    for (let pair = 0; pair + 1 < ranges.length; pair += 2) {
      const last = Math.min(ranges[pair + 1] as number, this.last);
      for (let seq = Math.max(ranges[pair] as number, this.base + 1); seq <= last; seq++) {
        if (bytes >= maxBytes) return;
        const message = this.at(seq) as Message;
        bytes += costOf(message);
        send(message, seq);
      }
    }
  }
}
