import type { Message } from '../../../lib/core/message.js';
import { costOf, NumberedMessages } from './numbered-messages.js';

/** Acknowledgements are asked for this many times per window, so that it reopens before it is used up. */
const ACKS_PER_WINDOW = 4;

/**
 * The sending end of a stream. It takes any message, so that all of a large one's fragments get their
 * numbers together, and lets out only a window's worth of unacknowledged bytes.
 *
 * Invariant: messages.base (acknowledged) <= sent <= messages.last.
 */
export class SendWindow {
  readonly messages = new NumberedMessages();
  sent = 0;
  #bytesOut = 0;
  #bytesSinceAckRequest = 0;
  #ticksWithoutProgress = 0;
  #ticksBlocked = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly maxBytesPerAck = Infinity,
  ) {}

  get hasRoom(): boolean {
    return this.sent === this.messages.last && this.#bytesOut < this.maxBytes;
  }

  /** Whether everything has been acknowledged. */
  get isEmpty(): boolean {
    return this.messages.base === this.messages.last;
  }

  get ticksWithoutProgress(): number {
    return this.#ticksWithoutProgress;
  }

  /** For how long the window has been full with no acknowledgement. */
  get ticksBlocked(): number {
    return this.#ticksBlocked;
  }

  transmit(send: (message: Message, seq: number, wantsAck: boolean) => void): void {
    while (this.sent < this.messages.last && this.#bytesOut < this.maxBytes) {
      const message = this.messages.at(++this.sent) as Message;
      this.#bytesOut += costOf(message);
      this.#bytesSinceAckRequest += costOf(message);
      const wantsAck =
        this.#bytesSinceAckRequest >= Math.min(this.maxBytes / ACKS_PER_WINDOW, this.maxBytesPerAck);
      if (wantsAck) this.#bytesSinceAckRequest = 0;
      send(message, this.sent, wantsAck);
    }
  }

  /** False if it acknowledges nothing new. */
  acknowledge(seq: number): boolean {
    const freed = this.messages.forgetUpTo(Math.min(seq, this.sent));
    if (freed === 0) return false;
    this.#bytesOut -= freed;
    this.#ticksWithoutProgress = this.#ticksBlocked = 0;
    return true;
  }

  tick(): void {
    if (!this.isEmpty) this.#ticksWithoutProgress++;
    if (!this.hasRoom) this.#ticksBlocked++;
  }
}
