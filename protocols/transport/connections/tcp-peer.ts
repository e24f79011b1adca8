import { unpooled } from '../../../lib/util/compact-bytes.js';
import { limits } from '../../../lib/core/limits.js';
import type { Member } from '../../../lib/core/member.js';
import { Ring } from '../../../lib/util/ring.js';
import { frameBytes } from '../../../lib/wire/frame.js';
import type { TcpConnection } from './tcp-connection.js';

type Frame = readonly Buffer[];

/** A bounded queue of frames. Those past the limit are dropped, and the reliable layers send them again. */
class FrameQueue {
  readonly #frames = new Ring<Frame>();
  #bytes = 0;

  constructor(private readonly maxBytes: number) {}

  push(frame: Frame): void {
    if (this.#bytes >= this.maxBytes) return;
    this.#frames.push(frame.map(unpooled));
    this.#bytes += frameBytes(frame) + limits.itemOverheadBytes;
  }

  shift(): Frame | undefined {
    const frame = this.#frames.shift();
    if (frame) this.#bytes -= frameBytes(frame) + limits.itemOverheadBytes;
    return frame;
  }
}

const MAX_URGENT_BYTES = 2 ** 20;

/** One member's connection, and the frames that wait while there is none or it is full. */
export class TcpPeer {
  connection: TcpConnection | undefined;
  readonly #urgent = new FrameQueue(MAX_URGENT_BYTES);
  readonly #ordinary: FrameQueue;

  constructor(
    readonly member: Member,
    maxQueuedBytes: number,
  ) {
    this.#ordinary = new FrameQueue(maxQueuedBytes);
  }

  /** Invariant: frames are queued only while the connection cannot take them. */
  send(frame: Frame, urgent: boolean): void {
    if (this.connection?.writable) this.connection.write(frame);
    else (urgent ? this.#urgent : this.#ordinary).push(frame);
  }

  flush(): void {
    while (this.connection?.writable) {
      const frame = this.#urgent.shift() ?? this.#ordinary.shift();
      if (!frame) return;
      this.connection.write(frame);
    }
  }
}
