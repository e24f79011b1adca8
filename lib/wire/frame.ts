import { Buffer } from 'node:buffer';
import { viewOf } from '../util/buffer-view.js';
import { checksumOf, isIntact, type FrameGuard } from './frame-checksum.js';

/* A frame is the length of its body (u32), the body's checksum (u32), and the body. All little-endian. */

export const FRAME_PREFIX_BYTES = 8;
export const MAX_FRAME_BODY_BYTES = 2 ** 20;
/** How a TLS connection begins. */
const TLS_HANDSHAKE = 0x1603;
export const UNEXPECTED_TLS = 'TLS. The other end has a secret or a certificate, and this one has none';

/** Fills in the prefix, for which the first part has left room. */
export function sealFrame(head: Buffer, tail?: Buffer, guard: FrameGuard = 'crc'): Buffer[] {
  head.writeUInt32LE(head.length - FRAME_PREFIX_BYTES + (tail?.length ?? 0), 0);
  head.writeUInt32LE(checksumOf(guard, viewOf(head, FRAME_PREFIX_BYTES), tail), 4);
  return tail ? [head, tail] : [head];
}

export const frameBytes = (frame: readonly Buffer[]): number =>
  frame.reduce((bytes, part) => bytes + part.length, 0);

/** The body of bytes that are exactly one intact frame. */
export function openFrame(frame: Buffer, guard: FrameGuard = 'crc'): Buffer | undefined {
  const body = frame.subarray(FRAME_PREFIX_BYTES);
  const isWhole =
    frame.length > FRAME_PREFIX_BYTES &&
    frame.readUInt32LE(0) === body.length &&
    isIntact(guard, body, frame.readUInt32LE(4));
  return isWhole ? body : undefined;
}

/** Cuts a byte stream into checked frame bodies. They are copies, so a chunk is free for reuse once it is pushed. */
export class FrameReader {
  readonly #prefix = Buffer.alloc(FRAME_PREFIX_BYTES);
  /** Undefined while the prefix is being filled. */
  #body: Buffer | undefined;
  #filled = 0;

  constructor(
    public maxBodyBytes: number,
    private readonly guard: FrameGuard = 'crc',
  ) {}

  /** The memory of a frame that has begun to arrive. */
  get pendingBytes(): number {
    return this.#body?.length ?? 0;
  }

  /** Calls `found` for each frame that `chunk` completes. Returns what is wrong, if the stream is unusable. */
  push(chunk: Buffer, found: (body: Buffer) => void): string | undefined {
    const prefix = this.#prefix;
    for (let offset = 0; ;) {
      if (!this.#body) {
        while (this.#filled < FRAME_PREFIX_BYTES && offset < chunk.length)
          prefix[this.#filled++] = chunk[offset++] as number;
        if (this.#filled < FRAME_PREFIX_BYTES) return undefined;
        const length = prefix.readUInt32LE(0);
        if (length > this.maxBodyBytes)
          return prefix.readUInt16BE() === TLS_HANDSHAKE ? UNEXPECTED_TLS : 'a frame past the size limit';
        this.#body = Buffer.allocUnsafe(length);
        this.#filled = 0;
      }
      const body = this.#body;
      const taken = Math.min(body.length - this.#filled, chunk.length - offset);
      body.set(viewOf(chunk, offset, (offset += taken)), this.#filled);
      if ((this.#filled += taken) < body.length) return undefined;
      if (!isIntact(this.guard, body, prefix.readUInt32LE(4))) return 'a frame with a wrong checksum';
      this.#body = undefined;
      this.#filled = 0;
      found(body);
    }
  }
}
