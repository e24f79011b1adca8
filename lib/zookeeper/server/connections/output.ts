import { Buffer } from 'node:buffer';
import type { ClientConnection } from '../../../core/env.js';
import { Queue } from '../../../util/queue.js';
import { Status, SYNC_CONNECTED, Xid, type EventType } from '../../protocol/codes.js';
import { JuteReader, JuteWriter } from '../../protocol/jute.js';
import { LimitError, serverLimits } from '../limits.js';

interface Event {
  readonly type: EventType;
  readonly path: string;
  readonly zxid: bigint;
}

/** The frame of an event, without its path. */
const EVENT_BYTES = 32;

const bytesOf = ({ path }: Event): number => EVENT_BYTES + Buffer.byteLength(path);

/**
 * The frames on their way to one client. A turn's worth leaves in one write.
 *
 * All writes of a batch are applied before the first is answered. So an event is held until its place is known: behind
 * the replies to earlier writes, and ahead of every reply that shows its change.
 */
export class Output {
  readonly #writer = new JuteWriter(2048);
  /** Where the body of an unfinished frame begins. */
  #mark: number | undefined;
  #frames = 0;
  readonly #heldEvents = new Queue<Event>();
  #heldBytes = 0;
  #isSocketFull = false;

  constructor(private readonly socket: ClientConnection) {}

  get isFull(): boolean {
    return this.#bytes >= serverLimits.backlogBytes;
  }

  get isBackedUp(): boolean {
    return this.#isSocketFull || this.isFull;
  }

  /** What has yet to be written to the socket. */
  get #bytes(): number {
    return this.#writer.length + this.#heldBytes;
  }

  /** `first` is a reply's xid. */
  begin(first?: number): JuteWriter {
    this.#checkLimit();
    this.releaseEvents();
    const writer = this.#open();
    return first === undefined ? writer : writer.int(first);
  }

  /** `outcome` is the reply from its zxid on. */
  addWriteReply(xid: number, { source, position, end }: JuteReader): void {
    this.#checkLimit();
    if (this.#heldEvents.length > 0) this.releaseEvents(new JuteReader(source, position).long());
    this.#open().int(xid).range(source, position, end);
    this.end();
  }

  addEvent(event: Event): void {
    this.#checkLimit();
    this.#heldEvents.push(event);
    this.#heldBytes += bytesOf(event);
  }

  /** Puts the held events behind the frames so far: all of them, or those up to a zxid. */
  releaseEvents(upTo?: bigint): void {
    for (let event; (event = this.#heldEvents.at(0)); this.#heldEvents.shift()) {
      if (upTo !== undefined && event.zxid > upTo) return;
      this.#heldBytes -= bytesOf(event);
      const writer = this.#open().int(Xid.event).long(event.zxid).int(Status.ok);
      writer.int(event.type).int(SYNC_CONNECTED).string(event.path);
      this.end();
    }
  }

  end(): void {
    this.#writer.endFrame(this.#mark as number);
    this.#mark = undefined;
    this.#frames++;
  }

  /** Returns how many frames it sent. One that was begun and never ended is dropped. */
  flush(): number {
    if (this.#mark !== undefined) this.#writer.truncate(this.#mark - 4);
    this.#mark = undefined;
    this.releaseEvents();
    const frames = this.#frames;
    this.#frames = 0;
    if (frames > 0 && !this.socket.write([this.#writer.take()])) this.#isSocketFull = true;
    return frames;
  }

  drained(): void {
    this.#isSocketFull = false;
  }

  #open(): JuteWriter {
    this.#mark = this.#writer.beginFrame();
    return this.#writer;
  }

  #checkLimit(): void {
    if (this.isBackedUp && this.#bytes + this.socket.unsentBytes > serverLimits.unsentBytes)
      throw new LimitError(
        `It has left more than ${serverLimits.unsentBytes} bytes of replies and events unread.`,
      );
  }
}
