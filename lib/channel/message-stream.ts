import type { Clock } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { limits } from '../core/limits.js';
import { Queue } from '../core/queue.js';
import type { ReceivedMessage } from './messenger.js';

type Step = IteratorResult<ReceivedMessage, undefined>;

export const BACKED_UP_BYTES = 16 * 2 ** 20;
const DEADLOCK_MS = 250;
export const ABANDONED_MS = 4000;
const END: Step = { done: true, value: undefined };
const costOf = ({ payload }: ReceivedMessage): number => payload.length + limits.itemOverheadBytes;

/** The messages from its creation on. It never skips one: when it cannot keep more, it ends with an error. */
export class MessageStream implements AsyncIterableIterator<ReceivedMessage, undefined> {
  readonly #messages = new Queue<ReceivedMessage>();
  #bytes = 0;
  #readAt = 0;
  readonly #readers = new Queue<(step: Step | Promise<Step>) => void>();
  #ending: { error?: Error | undefined } | undefined;
  /** The reader has not come back since the last message. */
  #isBusy = false;
  readonly #whenIdle: (() => void)[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly ended: () => void,
  ) {}

  /**
   * Only a reader that is getting on slows the senders down. One that stands still while a send waits may be
   * awaiting that send, and the peer's reader one of its own, so that holding back would deadlock the two.
   */
  isBackedUp(aSendWaits: boolean): boolean {
    return (
      this.#bytes >= BACKED_UP_BYTES &&
      this.clock.now() - this.#readAt < (aSendWaits ? DEADLOCK_MS : ABANDONED_MS)
    );
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Step> {
    const message = this.#messages.shift();
    if (message) {
      this.#bytes -= costOf(message);
      this.#readAt = this.clock.now();
      return Promise.resolve({ done: false, value: message });
    }
    this.#becomeIdle();
    if (!this.#ending) return new Promise((resolve) => this.#readers.push(resolve));
    const { error } = this.#ending;
    this.#ending = {};
    return error ? Promise.reject(error) : Promise.resolve(END);
  }

  return(): Promise<Step> {
    this.cancel();
    return Promise.resolve(END);
  }

  push(message: ReceivedMessage): void {
    this.#isBusy = true;
    const reader = this.#readers.shift();
    if (reader) return reader({ done: false, value: message });
    if (this.#bytes + costOf(message) > limits.waitingBytes) {
      const cure = 'Read faster, or end a loop that you no longer need.';
      return this.end(
        new QuorateError('OVERLOADED', `The reader of messages() fell ${this.#bytes} bytes behind. ${cure}`),
      );
    }
    if (this.#messages.length === 0) this.#readAt = this.clock.now();
    this.#messages.push(message);
    this.#bytes += costOf(message);
  }

  /** What is already here can still be read. */
  end(error?: Error): void {
    if (this.#ending) return;
    this.#ending = { error };
    this.ended();
    for (const reader of this.#readers.takeAll()) reader(this.next());
  }

  cancel(error?: Error): void {
    this.#messages.takeAll();
    this.#bytes = 0;
    this.end(error);
    this.#becomeIdle();
  }

  /** Resolves once the reader has dealt with every message so far, and has come back for more. */
  idle(): Promise<void> {
    return this.#isBusy ? new Promise((resolve) => this.#whenIdle.push(resolve)) : Promise.resolve();
  }

  #becomeIdle(): void {
    this.#isBusy = false;
    for (const resolve of this.#whenIdle.splice(0)) resolve();
  }
}
