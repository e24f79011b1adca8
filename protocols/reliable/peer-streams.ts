import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { repeatTicks, roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { VariantOf } from '../../lib/core/schema.js';
import type { WindowOptions } from './windows/options.js';
import { ReceiveWindow } from './windows/receive-window.js';
import { SendWindow } from './windows/send-window.js';

/** A stream's number tells it from an earlier one between the same two members on the same lane. */
export const unicastHeader = {
  /** `base`: the sender no longer keeps its messages up to this number. */
  data: { stream: 'long', seq: 'long', base: 'long', wantsAck: 'boolean' },
  /** Gives the last number sent, which reveals a lost last message, and asks for an acknowledgement. */
  probe: { stream: 'long', seq: 'long', base: 'long' },
  ack: { link: 'boolean', stream: 'long', received: 'long', missing: ['long'] },
  /** On the link lane: the receiver no longer knows where this stream had got to. */
  reset: { stream: 'long' },
} as const;

export type UnicastHeader = typeof unicastHeader;
export type Header<Type extends keyof UnicastHeader = keyof UnicastHeader> = VariantOf<UnicastHeader, Type>;

export type UnicastStack = Stack<UnicastHeader>;

/** A message that waits long for its acknowledgement moves to V8's old generation, which is costly to collect. */
const MAX_BYTES_PER_ACK = 128 * 1024;

/** Reliable FIFO unicast with one member on one lane: an outgoing stream and an incoming one. */
export class PeerStreams {
  outgoing: { readonly stream: number; readonly window: SendWindow };
  incoming: { readonly stream: number; readonly window: ReceiveWindow };
  /** The round trip to the peer, as of the last tick at which anything was outstanding. */
  roundTripTicks = 0;
  #ticks = 0;

  constructor(
    private readonly stack: UnicastStack,
    private readonly options: WindowOptions,
    private readonly startTicks: () => void,
    readonly peer: Member,
    private readonly lane: 'group' | 'link',
    streamNumbers: { outgoing: number; incoming: number },
  ) {
    this.outgoing = this.restartOutgoing(streamNumbers.outgoing);
    this.incoming = this.restartIncoming(streamNumbers.incoming);
  }

  restartOutgoing(stream: number): PeerStreams['outgoing'] {
    return (this.outgoing = { stream, window: new SendWindow(this.options.window_size, MAX_BYTES_PER_ACK) });
  }

  restartIncoming(stream: number): PeerStreams['incoming'] {
    return (this.incoming = { stream, window: new ReceiveWindow(this.options.window_size) });
  }

  send(message: Message): void {
    this.outgoing.window.messages.push(message);
    this.#transmit();
    this.startTicks();
  }

  receive(message: Message, header: Header<'data' | 'probe' | 'ack'>): void {
    if (header.type === 'ack') return this.#onAck(header);
    const { stream, window } = this.incoming;
    if (header.stream !== stream) return;
    if (header.type === 'data') window.add(header.seq, message);
    else window.expect(header.seq);
    const asked = header.type === 'probe' || header.wantsAck;
    if (asked) window.noteAwaited(header.seq);
    this.#acknowledge(asked || window.owesAck);
    for (let next; (next = window.next());) this.stack.up(next);
    window.forgetUpTo(Infinity);
  }

  probe(): void {
    const { stream, window } = this.outgoing;
    // On the data's own lane, a probe cannot overtake queued data and have it sent twice.
    const probe = { type: 'probe', stream, seq: window.sent, base: window.messages.base } as const;
    if (!window.isEmpty) this.stack.send(this.peer, this.lane, probe);
  }

  /** True while there is something to wait for. */
  tick(): boolean {
    const { stack, options } = this;
    const isBusy = !this.outgoing.window.isEmpty || !this.incoming.window.isComplete;
    if (isBusy) this.roundTripTicks = roundTripTicks(stack, options.xmit_interval, this.peer);
    this.outgoing.window.tick();
    if (++this.#ticks % repeatTicks(this.roundTripTicks) === 0) this.probe();
    this.incoming.window.tick(this.roundTripTicks);
    this.#acknowledge(false);
    return isBusy;
  }

  #transmit(): void {
    this.outgoing.window.transmit((message, seq, wantsAck) => this.#sendData(message, seq, wantsAck));
  }

  #sendData(message: Message, seq: number, wantsAck: boolean): void {
    const { stream, window } = this.outgoing;
    this.stack.down(message, { type: 'data', stream, seq, base: window.messages.base, wantsAck });
  }

  #acknowledge(asked: boolean): void {
    const { stream, window } = this.incoming;
    if (window.isComplete && !asked) return;
    if (!window.isComplete) this.startTicks();
    const missing = window.takeMissing();
    if (!asked && missing.length === 0) return;
    const link = this.lane === 'link';
    const received = window.takeAck(!link && this.stack.isBackedUp(false), this.stack.env.clock.now());
    const ack = { type: 'ack', link, stream, received, missing } as const;
    this.stack.send(this.peer, 'urgent', ack);
  }

  #onAck({ stream, received, missing }: Header<'ack'>): void {
    const { window } = this.outgoing;
    if (stream !== this.outgoing.stream) return;
    const wasFull = !this.outgoing.window.hasRoom;
    window.acknowledge(received);
    window.messages.resend(missing, this.options.window_size, (message, seq) =>
      this.#sendData(message, seq, false),
    );
    this.#transmit();
    if (wasFull && window.hasRoom) this.stack.notify({ type: 'room' });
  }
}
