import type { ClientConnection } from '../../../core/env.js';
import { JuteWriter } from '../../protocol/jute.js';
import { LimitError, serverLimits } from '../limits.js';

/** The frames on their way to one client. A turn's worth leaves in one write. */
export class Output {
  readonly #writer = new JuteWriter(2048);
  /** Where the body of an unfinished frame begins. */
  #mark: number | undefined;
  #frames = 0;
  #isSocketFull = false;

  constructor(private readonly socket: ClientConnection) {}

  get isFull(): boolean {
    return this.#writer.length >= serverLimits.backlogBytes;
  }

  get isBackedUp(): boolean {
    return this.#isSocketFull || this.isFull;
  }

  /** `first` is a reply's xid. */
  begin(first?: number): JuteWriter {
    const writer = this.#writer;
    if (this.isBackedUp && writer.length + this.socket.unsentBytes > serverLimits.unsentBytes)
      throw new LimitError(
        `It has left more than ${serverLimits.unsentBytes} bytes of replies and events unread.`,
      );
    this.#mark = writer.beginFrame();
    return first === undefined ? writer : writer.int(first);
  }

  end(): void {
    this.#writer.endFrame(this.#mark as number);
    this.#mark = undefined;
    this.#frames++;
  }

  /** Returns how many frames it sent. One that was begun and never ended is dropped. */
  flush(): number {
    const frames = this.#frames;
    if (this.#mark !== undefined) this.#writer.truncate(this.#mark - 4);
    this.#mark = undefined;
    this.#frames = 0;
    if (frames > 0 && !this.socket.write([this.#writer.take()])) this.#isSocketFull = true;
    return frames;
  }

  drained(): void {
    this.#isSocketFull = false;
  }
}
