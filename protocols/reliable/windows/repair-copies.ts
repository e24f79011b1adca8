import { Buffer } from 'node:buffer';
import { viewOf } from '../../../lib/util/buffer-view.js';
import { unpooledCopy } from '../../../lib/util/compact-bytes.js';
import type { HeaderChain, Message } from '../../../lib/core/message.js';

/** Shorter payloads cost little to copy, and share memory with others. */
const MIN_POOLED_BYTES = 512;
/** A block that lies free for one whole period of this many ticks is given up. */
const PERIOD_TICKS = 10;

/** The free blocks of one size. The last one is taken first. */
interface Pool {
  readonly free: Buffer[];
  /** How many of the first blocks have not been needed in this period. */
  unneeded: number;
  ticks: number;
}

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
  readonly #pools = new Map<number, Pool>();

  /** `pooled` is called when there is memory that `tick` may have to free. */
  constructor(private readonly pooled: () => void) {}

  copyOf(message: Message): Message {
    const { payload } = message;
    if (payload.length < MIN_POOLED_BYTES) return copyOfMessage(message);
    const sizeClass = sizeClassOf(payload.length);
    const pool = this.#pools.get(sizeClass);
    const block = pool?.free.pop() ?? Buffer.allocUnsafeSlow(2 ** sizeClass);
    if (pool) pool.unneeded = Math.min(pool.unneeded, pool.free.length);
    block.set(payload);
    return copyOfMessage(message, viewOf(block, 0, payload.length), block);
  }

  /** From here on, its payload may be overwritten. */
  readonly release = ({ block }: Copy): void => {
    if (!block) return;
    const sizeClass = sizeClassOf(block.length);
    if (this.#pools.get(sizeClass)?.free.push(block)) return;
    this.#pools.set(sizeClass, { free: [block], unneeded: 1, ticks: 0 });
    this.pooled();
  };

  /** Lets go of the blocks that are no longer needed. True while any are left. */
  tick(): boolean {
    for (const [sizeClass, pool] of this.#pools) {
      if (++pool.ticks % PERIOD_TICKS !== 0) continue;
      pool.free.splice(0, pool.unneeded);
      pool.unneeded = pool.free.length;
      if (pool.free.length === 0) this.#pools.delete(sizeClass);
    }
    return this.#pools.size > 0;
  }
}
