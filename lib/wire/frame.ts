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

/** Cuts a byte stream into checked frame bodies. It never holds more than has arrived. */
export class FrameReader {
  /** Bytes of a frame that has not arrived whole. */
  #partial: Buffer[] = [];
  #partialBytes = 0;
  #wantedBytes = 0;

  constructor(public maxBodyBytes: number) {}

  /** Calls `body` for each frame that `chunk` completes. Returns what is wrong, if the stream is unusable. */
  push(chunk: Buffer, body: (body: Buffer) => void): string | undefined {
    let rest = chunk;
    while (this.#partialBytes > 0) {
      const lacking = this.#wantedBytes - this.#partialBytes;
      this.#partial.push(rest.subarray(0, lacking));
      if (rest.length < lacking) {
        this.#partialBytes += rest.length;
        return undefined;
      }
      rest = rest.subarray(lacking);
      const joined = Buffer.concat(this.#partial, this.#wantedBytes);
      this.#partial = [];
      this.#partialBytes = 0;
      const problem = this.#read(joined, body);
      if (problem) return problem;
    }
    return this.#read(rest, body);
  }

  #read(bytes: Buffer, body: (body: Buffer) => void): string | undefined {
    for (let offset = 0; offset < bytes.length;) {
      const left = bytes.length - offset;
      const length = left < FRAME_PREFIX_BYTES ? 0 : bytes.readUInt32LE(offset);
      if (length > this.maxBodyBytes)
        return bytes.readUInt16BE(offset) === TLS_HANDSHAKE
          ? 'TLS. The other end has a secret or a certificate, and this one has none'
          : 'a frame past the size limit';
      if (left < FRAME_PREFIX_BYTES + length) {
        this.#partial = [bytes.subarray(offset)];
        this.#partialBytes = left;
        this.#wantedBytes = FRAME_PREFIX_BYTES + length;
        return undefined;
      }
      const start = offset + FRAME_PREFIX_BYTES;
      const content = bytes.subarray(start, start + length);
      if (crc32(content) !== bytes.readUInt32LE(offset + 4)) return 'a frame with a wrong checksum';
      body(content);
      offset = start + length;
    }
    return undefined;
  }
}
