import { unpooled } from '../../../lib/util/compact-bytes.js';
import type { Message } from '../../../lib/core/message.js';
import { costOf, NumberedMessages, type Ranges } from './numbered-messages.js';
import { copyOfMessage } from './repair-copies.js';

const MAX_REPAIR_MESSAGES = 1024;
const MAX_REPAIR_RANGES = 128;
const MAX_TICKS_BETWEEN_REQUESTS = 8;
const BACKED_UP_ACK_INTERVAL_MS = 2000;

/** Room for a sender whose window is larger than ours. What does not fit is asked for again. */
const EARLY_WINDOWS = 4;

/**
 * The receiving end of a stream: puts messages in order, and works out what to ask for.
 *
 * Invariant: messages.base <= delivered <= received <= highest.
 */
export class ReceiveWindow {
  /** The messages that have arrived with no gap before them. */
  readonly messages = new NumberedMessages();
  delivered = 0;
  /** The highest number known to exist. */
  #highest = 0;
  readonly #early = new Map<number, Message>();
  #earlyBytes = 0;
  /** What is missing up to here has been asked for. */
  #requested = 0;
  /** The sender waits to hear that we have got this far. */
  #awaited = 0;
  #acknowledged = 0;
  #acknowledgedAt = 0;
  #typicalCost = 0;
  #receivedAtTick = 0;
  #stalledTicks = 0;
  #retryTicks = 1;

  constructor(private readonly windowBytes: number) {}

  get received(): number {
    return this.messages.last;
  }

  get isComplete(): boolean {
    return this.received === this.#highest;
  }

  expect(seq: number): void {
    this.#highest = Math.max(this.#highest, seq);
  }

  add(seq: number, message: Message): void {
    this.expect(seq);
    this.#typicalCost = Math.max(costOf(message), this.#typicalCost / 2);
    if (seq === this.received + 1) {
      this.messages.push(message);
      if (this.#early.size > 0) this.#promoteEarly();
    } else if (
      seq > this.received &&
      !this.#early.has(seq) &&
      this.#earlyBytes < this.windowBytes * EARLY_WINDOWS
    ) {
      this.#early.set(seq, copyOfMessage(message, unpooled(message.payload)));
      this.#earlyBytes += costOf(message);
    }
  }

  /** The next message to deliver, unless its number is past `limit`. */
  next(limit = Infinity): Message | undefined {
    return this.delivered < Math.min(this.received, limit) ? this.messages.at(++this.delivered) : undefined;
  }

  forgetUpTo(seq: number, forgotten?: (message: Message) => void): void {
    this.messages.forgetUpTo(Math.min(seq, this.delivered), forgotten);
  }

  /** The sender wants an acknowledgement now, and another once the gaps up to `seq` are filled. */
  noteAwaited(seq: number): void {
    this.#awaited = Math.max(this.#awaited, seq);
  }

  get owesAck(): boolean {
    return this.#awaited > 0 && this.received >= this.#awaited;
  }

  /**
   * The number to acknowledge. While the layers above are backed up, it advances by one message at long intervals. That
   * keeps the sender's window full, but shows enough progress that this member is not excluded.
   */
  takeAck(isBackedUp: boolean, now: number): number {
    if (this.owesAck) this.#awaited = 0;
    if (isBackedUp && now - this.#acknowledgedAt < BACKED_UP_ACK_INTERVAL_MS) return this.#acknowledged;
    this.#acknowledgedAt = now;
    return (this.#acknowledged = isBackedUp
      ? Math.min(this.received, this.#acknowledged + 1)
      : this.received);
  }

  /**
   * The missing messages that have not been requested yet. It looks only about a window ahead, so each retransmission
   * makes room for another request, and a slow link is never flooded.
   */
  takeMissing(): Ranges {
    const span = Math.min(MAX_REPAIR_MESSAGES, Math.ceil(this.windowBytes / this.#typicalCost));
    const limit = Math.min(this.#highest, this.received + span);
    const ranges: number[] = [];
    let seq = Math.max(this.#requested, this.received);
    while (seq < limit && ranges.length < 2 * MAX_REPAIR_RANGES) {
      if (this.#early.has(++seq)) continue;
      if (ranges.at(-1) === seq - 1) ranges[ranges.length - 1] = seq;
      else ranges.push(seq, seq);
    }
    this.#requested = seq;
    return ranges;
  }

  /** Makes `takeMissing` start from the first gap again. */
  forgetRequests(): void {
    this.#requested = 0;
  }

  /** While a gap stays open, requests are repeated at growing intervals, and never sooner than a round trip. */
  tick(roundTripTicks: number): void {
    if (this.received !== this.#receivedAtTick || this.isComplete) {
      this.#receivedAtTick = this.received;
      this.#stalledTicks = 0;
      this.#retryTicks = 1;
    } else if (++this.#stalledTicks >= this.#retryTicks + roundTripTicks) {
      this.#stalledTicks = 0;
      this.#retryTicks = Math.min(this.#retryTicks + 1, MAX_TICKS_BETWEEN_REQUESTS);
      this.forgetRequests();
    }
  }

  #promoteEarly(): void {
    for (let message; (message = this.#early.get(this.received + 1));) {
      this.#early.delete(this.received + 1);
      this.#earlyBytes -= costOf(message);
      this.messages.push(message);
    }
  }
}
