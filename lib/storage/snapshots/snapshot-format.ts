import type { DiskFile } from '../../core/disk.js';
import { recordCodec } from '../../wire/codec.js';
import { checksum } from '../../util/checksum.js';
import { dataDamaged } from '../errors.js';
import { isPosition } from '../position.js';
import type { SnapshotInfo } from '../types.js';

/**
 * A snapshot file is a series of frames: a heading, one frame for each chunk, and an ending that holds the
 * file's size. A frame is a checksum, a length and a body. The checksum is seeded with the frame's
 * offset, so a frame is valid only in its own place.
 */
export const FRAME_HEADER_BYTES = 8;
const ENDING_BYTES = FRAME_HEADER_BYTES + 8;
const READ_BYTES = 1024 * 1024;

export const headingCodec = recordCodec({ position: { term: 'long', index: 'long' }, meta: 'bytes' });

const frameChecksum = (offset: number, body: Buffer): number => checksum(body, ~(offset + body.length) >>> 0);

export function frameHeader(offset: number, body: Buffer): Buffer {
  const header = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
  header.writeUInt32LE(frameChecksum(offset, body), 0);
  header.writeUInt32LE(body.length, 4);
  return header;
}

/** The body of the last frame, if that starts at this offset. */
export function endingAt(offset: number): Buffer {
  const body = Buffer.allocUnsafe(ENDING_BYTES - FRAME_HEADER_BYTES);
  body.writeDoubleLE(offset + ENDING_BYTES);
  return body;
}

/** Reads the frames before the ending, in order. */
export class FrameReader {
  readonly #file: DiskFile;
  readonly #path: string;
  readonly #end: number;
  #offset = 0;

  constructor(file: DiskFile, path: string, fileBytes: number) {
    this.#file = file;
    this.#path = path;
    this.#end = fileBytes - ENDING_BYTES;
  }

  /** The bodies of the frames within the next `bytes`, or of one frame that is longer. None at the end. */
  async next(bytes = READ_BYTES): Promise<Buffer[]> {
    const left = this.#end - this.#offset;
    if (left === 0) return [];
    const wanted = Math.min(bytes, left);
    const block = await this.#file.read(this.#offset, wanted);
    if (block.length < Math.max(wanted, FRAME_HEADER_BYTES)) throw this.#damaged('is cut short');

    const bodies: Buffer[] = [];
    for (let at = 0; at + FRAME_HEADER_BYTES <= block.length;) {
      const length = FRAME_HEADER_BYTES + block.readUInt32LE(at + 4);
      if (at + length > left) throw this.#damaged('has a chunk of impossible length');
      if (at + length > block.length) return at === 0 ? this.next(length) : bodies;
      const body = block.subarray(at + FRAME_HEADER_BYTES, at + length);
      if (frameChecksum(this.#offset, body) !== block.readUInt32LE(at))
        throw this.#damaged('fails its checksum');
      bodies.push(body);
      at += length;
      this.#offset += length;
    }
    return bodies;
  }

  /** Call first. */
  async heading(): Promise<Omit<SnapshotInfo, 'bytes'>> {
    const ending = endingAt(this.#end);
    const expected = Buffer.concat([frameHeader(this.#end, ending), ending]);
    if (this.#end <= 0 || !expected.equals(await this.#file.read(this.#end, ENDING_BYTES))) {
      throw dataDamaged(this.#path, 'is cut short or damaged at its end');
    }
    const [body] = await this.next(FRAME_HEADER_BYTES);
    const heading = body && headingCodec.decode(body);
    if (!heading || !isPosition(heading.position)) throw this.#damaged('has no heading');
    return { position: { ...heading.position }, meta: heading.meta };
  }

  #damaged(cause: string): Error {
    return dataDamaged(this.#path, `${cause} at byte ${this.#offset}`, { offset: this.#offset });
  }
}
