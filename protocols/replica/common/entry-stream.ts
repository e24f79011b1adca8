import { Buffer } from 'node:buffer';
import type { Connection } from '../../../lib/core/env.js';
import { limits } from '../../../lib/core/limits.js';
import { Queue } from '../../../lib/util/queue.js';
import { BatchReader, BatchWriter, ENTRY_PREFIX_BYTES } from '../../../lib/wire/batch.js';
import { FRAME_PREFIX_BYTES, sealFrame } from '../../../lib/wire/frame.js';

/** Small, because a member keeps this much for each of thousands of connections. */
const BATCH_BYTES = 8192;
/** What a socket may hold, beside its last frame, when it asks its writer to wait. */
const SOCKET_BYTES = 256 * 1024;

/** The sending half of a connection between a client and a member. It packs entries into frames. */
export class EntryStream {
  readonly #batch = new BatchWriter(BATCH_BYTES);
  readonly #frames = new Queue<Buffer>();
  #queuedBytes = 0;
  /** 0 while the socket takes more. */
  #socketBytes = 0;

  constructor(private readonly socket: Pick<Connection, 'write'>) {}

  /** The memory of what the other end has not taken yet. */
  get heldBytes(): number {
    return this.#queuedBytes + this.#socketBytes;
  }

  get isBlocked(): boolean {
    return this.#socketBytes > 0;
  }

  /** Copies the bytes. */
  add(tag: number, bytes: Uint8Array): void {
    if (!this.#batch.fits(bytes.length)) this.flush();
    this.#batch.add(tag, bytes);
    if (bytes.length > BATCH_BYTES) this.flush();
  }

  flush(): void {
    if (this.#batch.count > 0) {
      const body = this.#batch.take();
      this.#frames.push(body);
      this.#queuedBytes += body.length + limits.itemOverheadBytes;
    }
    for (let body; !this.isBlocked && (body = this.#frames.shift());) {
      this.#queuedBytes -= body.length + limits.itemOverheadBytes;
      if (!this.socket.write(sealFrame(Buffer.allocUnsafe(FRAME_PREFIX_BYTES), body)))
        this.#socketBytes = SOCKET_BYTES + body.length;
    }
  }

  drained(): void {
    this.#socketBytes = 0;
    this.flush();
  }
}

/** Gives `take` each entry of a frame, until that returns false. True if it has taken them all. */
export function readEntries(body: Buffer, take: (entry: BatchReader) => boolean): boolean {
  const entry = new BatchReader(body);
  while (entry.end + ENTRY_PREFIX_BYTES <= body.length) {
    entry.advance();
    if (!take(entry)) return false;
  }
  return entry.end === body.length;
}
