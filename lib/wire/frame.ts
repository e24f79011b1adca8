import { crc32 } from 'node:zlib';

/* A frame is the length of its body (u32), the body's CRC-32 (u32), and the body. All little-endian. */

export const FRAME_PREFIX_BYTES = 8;
export const MAX_FRAME_BODY_BYTES = 2 ** 20;
/** How a TLS connection begins. */
const TLS_HANDSHAKE = 0x1603;

/** Fills in the prefix, for which the first part has left room. */
export function sealFrame(head: Buffer, tail?: Buffer): Buffer[] {
  const checksum = crc32(head.subarray(FRAME_PREFIX_BYTES));
  head.writeUInt32LE(head.length - FRAME_PREFIX_BYTES + (tail?.length ?? 0), 0);
  head.writeUInt32LE(tail ? crc32(tail, checksum) : checksum, 4);
  return tail ? [head, tail] : [head];
}

export const frameBytes = (frame: readonly Buffer[]): number =>
  frame.reduce((bytes, part) => bytes + part.length, 0);

/** The body of bytes that are exactly one intact frame. */
export function openFrame(frame: Buffer): Buffer | undefined {
  const body = frame.subarray(FRAME_PREFIX_BYTES);
  const isIntact =
    frame.length > FRAME_PREFIX_BYTES &&
    frame.readUInt32LE(0) === body.length &&
    frame.readUInt32LE(4) === crc32(body);
  return isIntact ? body : undefined;
}

/** Cuts a byte stream into checked frame bodies. They are copies, so a chunk is free for reuse once it is pushed. */
export class FrameReader {
  readonly #prefix = Buffer.alloc(FRAME_PREFIX_BYTES);
  /** The prefix or the body that is being filled. */
  #part: Buffer = this.#prefix;
  #filled = 0;

  constructor(public maxBodyBytes: number) {}

  /** Calls `body` for each frame that `chunk` completes. Returns what is wrong, if the stream is unusable. */
  push(chunk: Buffer, body: (body: Buffer) => void): string | undefined {
    const prefix = this.#prefix;
    for (let offset = 0; ;) {
      const part = this.#part;
      const copied = chunk.copy(part, this.#filled, offset);
      offset += copied;
      if ((this.#filled += copied) < part.length) return undefined;
      this.#filled = 0;
      if (part === prefix) {
        if (prefix.readUInt32LE() > this.maxBodyBytes)
          return prefix.readUInt16BE() === TLS_HANDSHAKE
            ? 'TLS. The other end has a secret or a certificate, and this one has none'
            : 'a frame past the size limit';
        this.#part = Buffer.allocUnsafe(prefix.readUInt32LE());
      } else {
        if (crc32(part) !== prefix.readUInt32LE(4)) return 'a frame with a wrong checksum';
        this.#part = prefix;
        body(part);
      }
    }
  }
}
