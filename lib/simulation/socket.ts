import type { Address } from '../core/address.js';
import type { ClientConnection, ConnectionEvents } from '../core/env.js';
import { Queue } from '../util/queue.js';
import { FRAME_PREFIX_BYTES } from '../wire/frame.js';
import { decodeControl } from '../wire/handshake.js';
import { CONTROL } from '../wire/message.js';
import type { SimulatedProcess } from './process.js';
import type { Wires } from './wires.js';

const BUFFER_BYTES = 256 * 1024;

type CloseCause = Parameters<ConnectionEvents['closed']>[0];

/** Something on its way to the other end. */
interface Segment {
  readonly bytes: number;
  readonly dueAt: number;
  arrive(): void;
}

/** One end of a simulated TCP connection. Data arrives in order, and waits until a partition has healed. */
export class SimulatedSocket implements ClientConnection {
  readonly subject = undefined;
  remote: Address = { host: '', port: 0 };
  /** Undefined until the process has accepted the connection, and once this end is closed. */
  events: ConnectionEvents | undefined;
  #closed = false;
  #other: SimulatedSocket | undefined;
  readonly #outgoing = new Queue<Segment>();
  #outgoingBytes = 0;
  #lineFreeAt = 0;
  #moving = false;
  #owesDrain = false;
  /** Frames written before the connection was up. */
  #early: Buffer[] = [];
  /** The transport's own frames that are under way. */
  #handshakeFrames = 0;
  /** It carries some other protocol than the stack's, such as a tool's or a client's, which interceptors could not read. */
  #isForeign = false;
  #hasWritten = false;
  /** Set while this end is paused, with what to do when it reads again. */
  #onResume: (() => void)[] | undefined;

  constructor(
    private readonly wires: Wires,
    readonly process: SimulatedProcess,
    private readonly forget: (socket: SimulatedSocket) => void,
  ) {}

  get unsentBytes(): number {
    return this.#outgoingBytes;
  }

  setPaused(paused: boolean): void {
    const waiting = this.#onResume ?? [];
    this.#onResume = paused ? waiting : undefined;
    if (!paused) for (const action of waiting) this.wires.scheduler.at(this.wires.scheduler.now, action);
  }

  /** Nothing leaves this end for `handshakeMs`. */
  join(other: SimulatedSocket, isForeign: boolean, handshakeMs: number): void {
    this.#lineFreeAt = this.wires.scheduler.now + handshakeMs;
    this.#isForeign = other.#isForeign = isForeign;
    this.#other = other;
    other.#other = this;
    for (const frame of this.#early.splice(0)) this.write([frame]);
  }

  write(parts: readonly Buffer[]): boolean {
    const frame = Buffer.concat(parts);
    const other = this.#other;
    if (this.#closed) return true;
    if (!other) return this.#early.push(frame) > 0;

    const deliver = (): void => other.#receive(frame);
    const message = frame.subarray(FRAME_PREFIX_BYTES);
    if (!this.#hasWritten && decodeControl(message)?.type === 'operator')
      this.#isForeign = other.#isForeign = true;
    this.#hasWritten = true;
    // A reordered or duplicated frame must still not overtake the handshake.
    const deliverOutOfOrder = (): void => (this.#handshakeFrames > 0 ? this.#send(0, deliver) : deliver());
    if (this.#isForeign) this.#send(frame.length, deliver);
    else if (message[0] === CONTROL) {
      this.#handshakeFrames++;
      this.#send(frame.length, () => {
        this.#handshakeFrames--;
        deliver();
      });
    } else if (
      this.wires.admits(
        { from: this.process.name, to: other.process.name, frame, message },
        deliverOutOfOrder,
      )
    )
      this.#send(frame.length, deliver);
    this.#owesDrain ||= this.#outgoingBytes >= BUFFER_BYTES;
    return this.#outgoingBytes < BUFFER_BYTES;
  }

  /** A dead process closes nothing. Its peers hear of it only through `reset`. */
  close(): void {
    if (this.process.alive) this.reset();
  }

  reset(): void {
    if (this.#closed) return;
    this.#release();
    const other = this.#other;
    if (other) this.#send(0, () => other.fail('ended'));
  }

  fail(cause: CloseCause): void {
    this.process.input(() => {
      const { events } = this;
      this.#release();
      events?.closed(cause);
    });
  }

  #release(): void {
    this.#closed = true;
    this.events = undefined;
    this.setPaused(false);
    this.forget(this);
  }

  #receive(frame: Buffer): void {
    this.process.input(() => this.events?.data(frame));
  }

  #send(bytes: number, arrive: () => void): void {
    const { wires } = this;
    this.#lineFreeAt = Math.max(this.#lineFreeAt, wires.scheduler.now) + bytes / wires.bytesPerMs;
    this.#outgoing.push({ bytes, dueAt: this.#lineFreeAt + wires.delay(), arrive });
    this.#outgoingBytes += bytes;
    if (!this.#moving) this.#scheduleNext();
  }

  #scheduleNext(): void {
    const next = this.#outgoing.at(0);
    this.#moving = next !== undefined;
    if (next) this.wires.scheduler.at(next.dueAt, this.#arrive);
  }

  readonly #arrive = (): void => {
    const other = this.#other as SimulatedSocket;
    if (this.wires.isCut(this.process.name, other.process.name)) return this.wires.afterHeal(this.#arrive);
    if (other.#onResume) return void other.#onResume.push(this.#arrive);
    const segment = this.#outgoing.shift() as Segment;
    this.#outgoingBytes -= segment.bytes;
    this.#scheduleNext();
    segment.arrive();
    if (!this.#owesDrain || this.#outgoingBytes > 0) return;
    this.#owesDrain = false;
    this.process.input(() => this.events?.drain());
  };
}
