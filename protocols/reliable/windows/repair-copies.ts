import { unpooledCopy } from '../../../lib/util/compact-bytes.js';
import type { HeaderChain, Message } from '../../../lib/core/message.js';

const BLOCK_BYTES = 64 * 1024;
const MAX_FREE_BLOCKS = 64;

/** As received, a header is a view of its frame, and would keep all of that alive. */
const ownHeaders = (headers: HeaderChain | undefined): HeaderChain | undefined =>
  headers && { ...headers, body: unpooledCopy(headers.body), above: ownHeaders(headers.above) };

export const copyOfMessage = (message: Message, payload = unpooledCopy(message.payload)): Message => ({
  ...message,
  headers: ownHeaders(message.headers),
  payload,
});

/**
 * Keeps copies of delivered multicasts for retransmission, because listeners may write to the originals. Full batches
 * are copied into pooled blocks, since V8 runs a full collection for every few megabytes of new buffers.
 */
export class RepairCopies {
  readonly #blocks = new Map<Message, Buffer>();
  readonly #free: Buffer[] = [];

  copyOf(message: Message): Message {
    const { payload } = message;
    if (payload.length > BLOCK_BYTES || payload.length < BLOCK_BYTES / 2) return copyOfMessage(message);
    const block = this.#free.pop() ?? Buffer.allocUnsafe(BLOCK_BYTES);
    const copy = copyOfMessage(message, block.subarray(0, payload.copy(block)));
    this.#blocks.set(copy, block);
    return copy;
  }

  /** From here on, its payload may be overwritten. */
  readonly release = (message: Message): void => {
    const block = this.#blocks.get(message);
    if (!block) return;
    this.#blocks.delete(message);
    if (this.#free.length < MAX_FREE_BLOCKS) this.#free.push(block);
  };
}
