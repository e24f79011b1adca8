import { compactIfSlice, expand, type CompactBytes } from '../util/compact-bytes.js';
import type { Clock } from '../util/clock.js';
import { QuorateError } from '../core/errors.js';
import { limits } from '../core/limits.js';
import { interruptionError } from '../core/wait-options.js';
import { Queue } from '../util/queue.js';
import type { ReceivedMessage } from './messenger.js';

type Step = IteratorResult<ReceivedMessage, undefined>;

/** A reader that is this far behind slows the senders down. */
export const BACKED_UP_BYTES = 16 * 2 ** 20;
/** How long a reader that reads nothing goes on slowing them: while a send of its own channel waits, and otherwise. */
const DEADLOCK_MS = 250;
export const ABANDONED_MS = 4000;
const END: Step = { done: true, value: undefined };
/** A payload is a view of its batch, and keeps all of that alive. Once batches take this much, payloads are copied. */
const MAX_PINNED_BYTES = 4 * 2 ** 20;
/** The memory that an unread message takes beside its payload. */
export const UNREAD_OVERHEAD_BYTES = 192;

type Unread = Omit<ReceivedMessage, 'payload'> & { readonly payload: CompactBytes };

const costOf = ({ payload }: Unread): number => payload.length + UNREAD_OVERHEAD_BYTES;

/** What `channel.messages()` returns. It never skips a message: when it cannot keep more, it ends with an error. */
class MessageStream implements AsyncIterableIterator<ReceivedMessage, undefined> {
  readonly #messages = new Queue<Unread>();
  #bytes = 0;
  /** How many messages have been queued, and read from the queue. */
  #queued = 0;
  #read = 0;
  /** The memory that queued payloads are views of, each with the number of the last message that needs it. */
  readonly #pinned = new Queue<{ readonly memory: ArrayBufferLike; last: number }>();
  #pinnedBytes = 0;
  #readAt = 0;
  readonly #readers = new Queue<(step: Step | Promise<Step>) => void>();
  #ending: { error?: Error | undefined } | undefined;
  /** The reader has not yet asked for a message beyond the latest. */
  #isBusy = false;
  readonly #whenIdle: (() => void)[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly ended: () => void,
  ) {}

  /**
   * A reader slows the senders down only while it keeps reading. If it has stopped while a send of its own channel
   * waits, it may be awaiting that send. The peer's reader may be doing the same, and the two would deadlock.
   */
  isBackedUp(isSendWaiting: boolean): boolean {
    return (
      this.#bytes >= BACKED_UP_BYTES &&
      this.clock.now() - this.#readAt < (isSendWaiting ? DEADLOCK_MS : ABANDONED_MS)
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
      if (++this.#read === this.#pinned.at(0)?.last)
        this.#pinnedBytes -= this.#pinned.shift()?.memory.byteLength ?? 0;
      const { payload } = message;
      const value = typeof payload === 'string' ? { ...message, payload: expand(payload) } : message;
      return Promise.resolve({ done: false, value: value as ReceivedMessage });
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
    this.#queued++;
    this.#messages.push(
      this.#pin(message.payload.buffer) ? message : { ...message, payload: compactIfSlice(message.payload) },
    );
    this.#bytes += costOf(message);
  }

  /** The queued messages can still be read. */
  end(error?: Error): void {
    if (this.#ending) return;
    this.#ending = { error };
    this.ended();
    for (const reader of this.#readers.takeAll()) reader(this.next());
  }

  /** Ends it, and drops the queued messages. */
  cancel(error?: Error): void {
    this.#messages.takeAll();
    this.#pinned.takeAll();
    this.#bytes = this.#pinnedBytes = 0;
    this.end(error);
    this.#becomeIdle();
  }

  /** Resolves once the reader has dealt with every message so far, and has come back for more. */
  idle(): Promise<void> {
    return this.#isBusy ? new Promise((resolve) => this.#whenIdle.push(resolve)) : Promise.resolve();
  }

  /** Counts the memory that the latest message keeps alive. False if that is too much, so its payload must be copied. */
  #pin(memory: ArrayBufferLike): boolean {
    const latest = this.#pinned.at(this.#pinned.length - 1);
    if (latest?.memory === memory) latest.last = this.#queued;
    else if (this.#pinnedBytes + memory.byteLength > MAX_PINNED_BYTES) return false;
    else {
      this.#pinned.push({ memory, last: this.#queued });
      this.#pinnedBytes += memory.byteLength;
    }
    return true;
  }

  #becomeIdle(): void {
    this.#isBusy = false;
    for (const resolve of this.#whenIdle.splice(0)) resolve();
  }
}

/** The open message streams of one channel. */
export class MessageStreams {
  readonly #streams = new Set<MessageStream>();

  constructor(private readonly clock: Clock) {}

  open(signal: AbortSignal | undefined): AsyncIterableIterator<ReceivedMessage> {
    const abort = (): void => stream.cancel(interruptionError('ABORTED', 'a message', signal?.reason));
    const stream = new MessageStream(this.clock, () => {
      this.#streams.delete(stream);
      signal?.removeEventListener('abort', abort);
    });
    signal?.addEventListener('abort', abort);
    this.#streams.add(stream);
    return stream;
  }

  push(message: ReceivedMessage): void {
    if (this.#streams.size > 0) for (const stream of this.#streams) stream.push(message);
  }

  isBackedUp(isSendWaiting: boolean): boolean {
    return this.#streams.size > 0 && [...this.#streams].some((stream) => stream.isBackedUp(isSendWaiting));
  }

  /** Resolves once every reader has dealt with every message so far. */
  idle(): Promise<unknown> {
    return Promise.all([...this.#streams].map((stream) => stream.idle()));
  }

  end(error: Error | undefined): void {
    for (const stream of this.#streams) stream.end(error);
  }
}
