import { Buffer } from 'node:buffer';
import type { Channel, Member, QuorateError, Topic, WaitOptions } from '../../index.js';
import { queueMicrotask } from '../../util/real-time.js';
import { decode } from './protocol/codec.js';
import type { Message } from './protocol/messages.js';

/* A batch is this byte, with which no message begins, and then the length (u32) and the bytes of each message. */
const BATCH = 1;
const LENGTH_BYTES = 4;
const BATCH_BYTES = 64 * 1024;
/** How many messages of one synchronous burst go singly. */
const SINGLE_MESSAGES = 1000;

const RESOLVED = Promise.resolve();

interface Received {
  readonly message: Message;
  readonly bytes: Buffer;
}

const receivedOf = (bytes: Buffer): Received => ({ message: decode(bytes) as Message, bytes });

function unpack(payload: Buffer): Received[] {
  if (payload[0] !== BATCH) return [receivedOf(payload)];
  const batch = [];
  for (let end = 1; end < payload.length;) {
    const start = end + LENGTH_BYTES;
    end = start + payload.readUInt32BE(end);
    batch.push(receivedOf(payload.subarray(start, end)));
  }
  return batch;
}

function pack(messages: readonly Buffer[], bytes: number): Buffer {
  const payload = Buffer.allocUnsafe(1 + bytes);
  let end = payload.writeUInt8(BATCH);
  for (const message of messages) {
    end = payload.writeUInt32BE(message.length, end);
    end += message.copy(payload, end);
  }
  return payload;
}

/**
 * Carries encoded messages to the other members, in order. An emit cannot wait for room, and a send that waits or fails
 * takes about 1 KB until the burst is over. So the rest of a long burst goes in batches.
 */
export class MessageTopic {
  readonly #topic: Topic<Buffer | Received[]>;
  #burst = 0;
  #batch: Buffer[] = [];
  #batchBytes = 0;

  constructor(
    channel: Channel,
    name: string,
    receive: (message: Message, bytes: Buffer, sender: Member) => void,
    /** Called when something that was posted is lost. */
    private readonly onLoss: (error: QuorateError) => void,
  ) {
    const codec = { encode: (bytes: Buffer | Received[]) => bytes as Buffer, decode: unpack };
    this.#topic = channel.topic<Buffer | Received[]>(name, { echo: false, codec });
    this.#topic.subscribe((batch, sender) => {
      for (const { message, bytes } of batch as Received[]) {
        try {
          receive(message, bytes, sender);
        } catch (error) {
          // The application's listener threw. That is an uncaught exception, and the rest of the batch is still due.
          queueMicrotask(() => {
            throw error;
          });
        }
      }
    });
  }

  post(bytes: Buffer): void {
    if (this.#burst++ === 0) void RESOLVED.then(this.#endBurst);
    if (this.#burst <= SINGLE_MESSAGES || bytes.length >= BATCH_BYTES)
      return void this.publish(bytes).catch(this.onLoss);
    this.#batch.push(bytes);
    this.#batchBytes += LENGTH_BYTES + bytes.length;
    if (this.#batchBytes >= BATCH_BYTES) this.#flush();
  }

  /** Resolves once the channel has accepted it. */
  publish(bytes: Buffer, options?: WaitOptions): Promise<void> {
    this.#flush();
    return this.#topic.publish(bytes, options);
  }

  #flush(): void {
    if (this.#batchBytes === 0) return;
    this.#topic.publish(pack(this.#batch, this.#batchBytes)).catch(this.onLoss);
    this.#batch = [];
    this.#batchBytes = 0;
  }

  readonly #endBurst = (): void => {
    this.#burst = 0;
    this.#flush();
  };
}
