import { viewOf } from '../../../lib/util/buffer-view.js';
import { unpooledCopy } from '../../../lib/util/compact-bytes.js';
import type { HeaderChain, Message } from '../../../lib/core/message.js';

/** Shorter payloads cost little to copy, and share memory with others. */
const MIN_POOLED_BYTES = 512;
const MAX_IDLE_TICKS = 10;

/** As received, a header is a view of its frame, and would keep all of that alive. */
const ownHeaders = (headers: HeaderChain | undefined): HeaderChain | undefined =>
  headers && {
    layerId: headers.layerId,
    version: headers.version,
    body: unpooledCopy(headers.body),
    above: ownHeaders(headers.above),
  };

/** A message with its own copy of the headers and, unless one is given, of the payload. */
export const copyOfMessage = (
  { sender, to, lane, count, headers, payload: original }: Message,
  payload = unpooledCopy(original),
  block?: Buffer,
): Copy => ({ sender, to, lane, count, headers: ownHeaders(headers), payload, block });

/** `block` is the pooled memory that its payload is in. */
type Copy = Message & { readonly block?: Buffer | undefined };

/** The exponent of the power of two that has room for so many bytes. */
const sizeClassOf = (bytes: number): number => 32 - Math.clz32(bytes - 1);

/**
 * Keeps copies of delivered multicasts for retransmission, because listeners may write to the originals. The copies
 * live long enough to reach V8's old generation, where only a full collection would free them. So their memory is used
 * again.
 */
export class RepairCopies {
  /** By size class. */
  readonly #pools = new Map<number, { readonly free: Buffer[]; idleTicks: number }>();

  /** `pooled` is called when there is memory that `tick` may have to free. */
  constructor(private readonly pooled: () => void) {}

  copyOf(message: Message): Message {
    const { payload } = message;
    if (payload.length < MIN_POOLED_BYTES) return copyOfMessage(message);
    const sizeClass = sizeClassOf(payload.length);
    const pool = this.#pools.get(sizeClass);
    if (pool) pool.idleTicks = 0;
    const block = pool?.free.pop() ?? Buffer.allocUnsafeSlow(2 ** sizeClass);
    block.set(payload);
    return copyOfMessage(message, viewOf(block, 0, payload.length), block);
  }

  /** From here on, its payload may be overwritten. */
  readonly release = ({ block }: Copy): void => {
    if (!block) return;
    const sizeClass = sizeClassOf(block.length);
    if (this.#pools.get(sizeClass)?.free.push(block)) return;
    this.#pools.set(sizeClass, { free: [block], idleTicks: 0 });
    this.pooled();
  };

  /** Lets go of the blocks of a size that is no longer asked for. True while any are left. */
  tick(): boolean {
    for (const [sizeClass, pool] of this.#pools)
      if (++pool.idleTicks > MAX_IDLE_TICKS) this.#pools.delete(sizeClass);
    return this.#pools.size > 0;
  }
}
