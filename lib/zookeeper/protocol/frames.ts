import { Buffer } from 'node:buffer';
import { intAt, JuteReader, MalformedError } from './jute.js';

const NOTHING: Buffer = Buffer.alloc(0);

/** Cuts a stream into length-prefixed frames. It holds only bytes that have arrived, whatever a length claims. */
export class FrameCutter {
  #chunk = NOTHING;
  #position = 0;
  /** Joined to the chunk only once they complete a frame, so that a large one is copied once. */
  #later: Buffer[] = [];
  #laterBytes = 0;

  constructor(private readonly maxFrameBytes: number) {}

  push(chunk: Buffer): void {
    this.#later.push(chunk);
    this.#laterBytes += chunk.length;
  }

  /** The first `bytes` that are not yet taken, once they have arrived. */
  peekBytes(bytes: number): Buffer | undefined {
    return this.#has(bytes) ? this.#chunk.subarray(this.#position, this.#position + bytes) : undefined;
  }

  /** The next frame's body, if all of it has arrived. Throws `MalformedError` for a length past the limit. */
  next(): JuteReader | undefined {
    if (!this.#has(4)) return undefined;
    const length = intAt(this.#chunk, this.#position);
    if (length < 0 || length > this.maxFrameBytes)
      throw new MalformedError(
        `A frame claims ${length} bytes, and jute.maxbuffer allows ${this.maxFrameBytes}.`,
      );
    if (!this.#has(4 + length)) return undefined;
    const start = this.#position + 4;
    const frame = new JuteReader(this.#chunk, start, start + length);
    this.#position = frame.end;
    if (frame.end === this.#chunk.length) [this.#chunk, this.#position] = [NOTHING, 0];
    return frame;
  }

  #has(bytes: number): boolean {
    const left = this.#chunk.length - this.#position;
    if (left >= bytes) return true;
    if (left + this.#laterBytes < bytes) return false;
    const parts = left > 0 ? [this.#chunk.subarray(this.#position), ...this.#later] : this.#later;
    this.#chunk = parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
    this.#position = 0;
    this.#later = [];
    this.#laterBytes = 0;
    return true;
  }
}
