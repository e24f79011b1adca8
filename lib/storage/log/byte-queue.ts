import type { Clock, Timer } from '../../util/clock.js';
import { Queue } from '../../util/queue.js';

const BLOCK_BYTES = 64 * 1024;
/** 32 MiB, which covers what a log of the default size frees at a snapshot. */
const MAX_FREE_BLOCKS = 512;
/** A log that takes no block for this long is too quiet to gain from the free ones, and gives them up. */
const QUIET_MS = 2000;

/**
 * Bytes that are added at the end and forgotten from the start, in blocks that are used again. V8 collects the whole
 * heap for every few megabytes of new buffers that live long, and a busy log would make that many several times a second.
 *
 * Only copies leave it, so nobody can see a block change. An offset counts from the first byte that was ever added.
 */
export class ByteQueue {
  readonly #blocks = new Queue<Buffer>();
  /** The number of the first of `#blocks`. */
  #first = 0;
  #end = 0;
  #free: Buffer[] = [];
  #freeTimer: Timer | undefined;

  constructor(private readonly clock: Pick<Clock, 'after'>) {}

  /** The offset that the next byte gets. */
  get end(): number {
    return this.#end;
  }

  add(bytes: Buffer): void {
    for (let done = 0; done < bytes.length;) {
      if (!this.#blockAt(this.#end))
        this.#blocks.push(this.#free.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES));
      const copied = bytes.copy(this.#blockAt(this.#end) as Buffer, this.#end % BLOCK_BYTES, done);
      done += copied;
      this.#end += copied;
    }
  }

  read(offset: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafeSlow(length);
    for (let done = 0; done < length;)
      done += (this.#blockAt(offset + done) as Buffer).copy(bytes, done, (offset + done) % BLOCK_BYTES);
    return bytes;
  }

  forgetBefore(offset: number): void {
    for (; (this.#first + 1) * BLOCK_BYTES <= offset; this.#first++) {
      const block = this.#blocks.shift() as Buffer;
      if (this.#free.length < MAX_FREE_BLOCKS) this.#free.push(block);
    }
    this.#releaseOnceQuiet();
  }

  /** Gives the free blocks up, and leaves no timer. */
  release(): void {
    this.#freeTimer?.cancel();
    this.#free = [];
  }

  #releaseOnceQuiet(): void {
    const { length } = this.#free;
    this.#freeTimer?.cancel();
    if (length === 0) return;
    this.#freeTimer = this.clock.after(QUIET_MS, () =>
      this.#free.length === length ? this.release() : this.#releaseOnceQuiet(),
    );
  }

  #blockAt(offset: number): Buffer | undefined {
    return this.#blocks.at(Math.floor(offset / BLOCK_BYTES) - this.#first);
  }
}
