import { limits } from '../../../lib/core/limits.js';
import type { Call } from '../../../lib/core/services/replication.js';
import { Queue } from '../../../lib/util/queue.js';

/** The memory that a call holds until it ends. */
export const costOf = (call: Call): number => call.cost ?? call.bytes.length + limits.callOverheadBytes;

/** A queue of calls that counts the memory they hold. */
export class CallQueue {
  bytes = 0;
  readonly #calls = new Queue<Call>();

  get length(): number {
    return this.#calls.length;
  }

  get first(): Call | undefined {
    return this.#calls.at(0);
  }

  push(call: Call): void {
    this.#calls.push(call);
    this.bytes += costOf(call);
  }

  prepend(calls: readonly Call[]): void {
    if (calls.length > 0) this.#calls.prepend(calls);
    for (const call of calls) this.bytes += costOf(call);
  }

  /** The queue must not be empty. */
  shift(): Call {
    const call = this.#calls.shift() as Call;
    this.bytes -= costOf(call);
    return call;
  }

  /** Takes out the calls that match, and returns them. */
  remove(matches: (call: Call) => boolean): Call[] {
    const removed = this.#calls.remove(matches);
    for (const call of removed) this.bytes -= costOf(call);
    return removed;
  }

  dropWithdrawn(): void {
    this.remove(({ withdrawn }) => withdrawn);
  }

  takeAll(): Call[] {
    this.bytes = 0;
    return this.#calls.takeAll();
  }

  [Symbol.iterator](): Iterator<Call> {
    return this.#calls[Symbol.iterator]();
  }
}
