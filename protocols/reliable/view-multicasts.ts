import { invariant } from '../../lib/core/errors.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import { repeatTicks, roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { VariantOf } from '../../lib/core/schema.js';
import type { Cut } from '../../lib/core/services/delivery.js';
import type { View } from '../../lib/core/view.js';
import { isBlockedTooLong, type WindowOptions } from './windows/options.js';
import { ReceiveWindow } from './windows/receive-window.js';
import { copyOfMessage, RepairCopies } from './windows/repair-copies.js';
import { SendWindow } from './windows/send-window.js';

/** Members are named by their rank in the view. Numbers start again at 1 in each view. */
export const nakackHeader = {
  /** `stable`: every member has the sender's messages up to here, so nobody needs to keep them. */
  data: { viewId: 'string', seq: 'long', stable: 'long', wantsAck: 'boolean' },
  /** A retransmission to one member. It comes from the sender, or from another member that was asked for it. */
  repair: { viewId: 'string', origin: 'int', seq: 'long' },
  /** Gives the last number sent, which reveals a lost last message, and asks for an acknowledgement. */
  probe: { viewId: 'string', sent: 'long', stable: 'long' },
  ack: { viewId: 'string', origin: 'int', received: 'long', missing: ['long'] },
} as const;

type NakackHeader = typeof nakackHeader;

type Header<Type extends keyof NakackHeader = keyof NakackHeader> = VariantOf<NakackHeader, Type>;

const MESSAGES_PER_REQUEST = 256;

/** One member's multicasts in this view, as they reach us, and how far it has acknowledged ours. */
interface Stream {
  readonly member: Member;
  readonly rank: number;
  /** Keeps each message until it is stable, in case its sender dies and another member lacks it. */
  readonly window: ReceiveWindow;
  /** Whom to ask for what is missing. */
  source: Member;
  /** Delivery stops here. It is finite only in a view change. */
  limit: number;
  stable: number;
  acknowledged: number;
}

/** Sends, retransmits and delivers the multicasts of one view. Nothing carries over to the next. */
export class ViewMulticasts {
  readonly #streams: readonly Stream[];
  readonly #streamsById: ReadonlyMap<string, Stream>;
  readonly #own: Stream;
  readonly #sending: SendWindow;
  readonly #copies: RepairCopies;
  readonly #deliverOwnSoon: () => void;
  #frozen = false;
  #retired = false;
  #announcedStable = 0;
  #ticks = 0;
  #cutReached: (() => void) | undefined;

  constructor(
    private readonly stack: Stack<NakackHeader>,
    readonly view: View,
    private readonly options: WindowOptions,
    private readonly startTicks: () => void,
  ) {
    this.#streams = view.members.map((member, rank) => ({
      member,
      rank,
      window: new ReceiveWindow(options.window_size),
      source: member,
      limit: Infinity,
      stable: 0,
      acknowledged: 0,
    }));
    this.#streamsById = new Map(this.#streams.map((stream) => [stream.member.id, stream]));
    this.#own = this.#streamsById.get(stack.self.id) as Stream;
    this.#sending = new SendWindow(options.window_size);
    this.#copies = new RepairCopies(startTicks);
    this.#deliverOwnSoon = stack.oncePerTurn(() => this.#deliverOwn());
  }

  get hasRoom(): boolean {
    return this.#sending.hasRoom;
  }

  /** Whether every member has all that we sent. */
  get isStable(): boolean {
    return this.#sending.isEmpty;
  }

  /** Asks for acknowledgements now, without waiting for a tick. */
  probe(): void {
    if (!this.#frozen && !this.isStable) this.#tickSending(true);
  }

  askFor(origin: Member, holder: Member): void {
    const stream = this.#streamsById.get(origin.id);
    if (!stream || stream === this.#own || this.#frozen) return;
    const { received } = stream.window;
    const missing = [received + 1, received + MESSAGES_PER_REQUEST];
    this.stack.send(holder, 'urgent', {
      type: 'ack',
      viewId: this.view.id,
      origin: stream.rank,
      received: 0,
      missing,
    });
  }

  retire(): void {
    this.#retired = true;
  }

  send(message: Message): void {
    invariant(
      !this.#frozen,
      'A layer below GMS multicast on the group lane during a view change. Move it above GMS.',
    );
    this.#sending.messages.push(message);
    this.#own.window.add(this.#sending.messages.last, message);
    this.#transmit();
  }

  receive(message: Message, header: Header): void {
    const from = this.#streamsById.get(message.sender.id);
    const stream = 'origin' in header ? this.#streams[header.origin] : from;
    if (!from || !stream || from === this.#own) return;
    if (header.type === 'ack') return this.#onAck(from, stream, header);
    if (stream === this.#own) return;

    if (header.type === 'probe') stream.window.expect(header.sent);
    else if (header.type === 'data') stream.window.add(header.seq, message);
    else stream.window.add(header.seq, { ...message, sender: stream.member, to: undefined });
    if (header.type !== 'repair') stream.stable = Math.max(stream.stable, header.stable);
    const asked = header.type === 'probe' || (header.type === 'data' && header.wantsAck);
    if (asked) stream.window.noteAwaited(header.type === 'probe' ? header.sent : header.seq);
    this.#acknowledge(stream, asked || stream.window.owesAck);
    this.#deliver(stream);
  }

  /** For our own multicasts it counts those accepted, not those delivered, so that the cut includes all of them. */
  freeze(): number[] {
    this.#frozen = true;
    this.#cutReached = undefined;
    for (const stream of this.#streams) stream.limit = stream.window.delivered;
    return this.#streams.map(({ window }, rank) =>
      rank === this.#own.rank ? window.received : window.delivered,
    );
  }

  deliverUpTo({ counts, holders }: Cut, reached: () => void): void {
    for (const stream of this.#streams) {
      stream.limit = counts[stream.rank] as number;
      invariant(stream.limit >= stream.window.delivered, 'The cut lies before what was delivered.');
      stream.source = holders[stream.rank] as Member;
      stream.window.expect(stream.limit);
      stream.window.forgetRequests();
      this.#acknowledge(stream, false);
    }
    this.#cutReached = reached;
    for (const stream of this.#streams) this.#deliver(stream);
  }

  remaining(): number {
    return this.#streams.reduce((sum, { limit, window }) => sum + limit - window.delivered, 0);
  }

  /** True while there is something to wait for. */
  tick(): boolean {
    let busy = !this.#frozen && this.#tickSending(false);
    if (this.#copies.tick()) busy = true;
    for (const stream of this.#streams) {
      if (!this.#lacksAny(stream)) continue;
      stream.window.tick(roundTripTicks(this.stack, this.options.xmit_interval, stream.source));
      this.#acknowledge(stream, false);
      busy = true;
    }
    return busy;
  }

  #tickSending(isUrgent: boolean): boolean {
    const sending = this.#sending;
    const { sent } = sending;
    const stable = sending.messages.base;
    sending.tick();
    if (this.#own.acknowledged < sent) this.#deliverOwnSoon();
    if (sending.isEmpty && stable === this.#announcedStable) return false;
    const tripTicks = roundTripTicks(this.stack, this.options.xmit_interval);
    if (++this.#ticks % repeatTicks(tripTicks) === 0 || isUrgent) {
      // On the group lane, a probe cannot overtake queued data and have it sent twice.
      const probe = { type: 'probe', viewId: this.view.id, sent, stable } as const;
      if (stable > this.#announcedStable) this.stack.send(undefined, 'group', probe);
      else for (const { member } of this.#behind(sent)) this.stack.send(member, 'group', probe);
      this.#announcedStable = stable;
    }

    if (isBlockedTooLong(sending, this.options, tripTicks)) {
      for (const { member } of this.#behind(stable + 1)) this.stack.notify({ type: 'obstructing', member });
    }
    return true;
  }

  #behind(seq: number): Stream[] {
    return this.#streams.filter((stream) => stream !== this.#own && stream.acknowledged < seq);
  }

  #transmit(): void {
    this.#sending.transmit((message, seq, wantsAck) => {
      const stable = this.#sending.messages.base;
      this.stack.down(message, { type: 'data', viewId: this.view.id, seq, stable, wantsAck });
    });
    this.#deliverOwnSoon();
    this.startTicks();
  }

  #deliverOwn(): void {
    if (this.#frozen) return;
    this.#own.limit = this.#sending.sent;
    this.#own.acknowledged = Math.min(this.#takeAck(this.#own.window), this.#sending.sent);
    this.#deliver(this.#own);
    this.#advanceStable();
  }

  #deliver(stream: Stream): void {
    const { window } = stream;
    for (let message; !this.#retired && (message = window.next(stream.limit));) {
      if (stream !== this.#own) window.messages.replace(window.delivered, this.#copies.copyOf(message));
      this.stack.up(message);
    }
    window.forgetUpTo(stream.stable, this.#copies.release);
    const reached = this.#cutReached;
    if (!reached || this.remaining() > 0) return;
    this.#cutReached = undefined;
    reached();
  }

  #takeAck(window: ReceiveWindow): number {
    return window.takeAck(this.stack.isBackedUp(true), this.stack.env.clock.now());
  }

  #lacksAny({ window, limit }: Stream): boolean {
    return !window.isComplete && window.received < limit;
  }

  #acknowledge(stream: Stream, asked: boolean): void {
    const { window, source, rank } = stream;
    const lacksAny = this.#lacksAny(stream);
    if (!lacksAny && !asked) return;
    if (lacksAny) this.startTicks();
    const missing = lacksAny ? window.takeMissing() : [];
    if (!asked && missing.length === 0) return;
    const received = this.#takeAck(window);
    this.stack.send(source, 'urgent', { type: 'ack', viewId: this.view.id, origin: rank, received, missing });
  }

  #onAck(from: Stream, stream: Stream, { received, missing }: Header<'ack'>): void {
    stream.window.messages.resend(missing, this.options.window_size, (message, seq) => {
      const header = { type: 'repair', viewId: this.view.id, origin: stream.rank, seq } as const;
      // Copy another member's message: while it waits in a socket, a listener may write to the original, and we may
      // reuse our copy's block.
      const lasting = stream === this.#own ? message : copyOfMessage(message);
      this.stack.down({ ...lasting, sender: this.stack.self, to: from.member }, header);
    });
    if (stream !== this.#own || received <= from.acknowledged) return;
    from.acknowledged = received;
    this.#advanceStable();
  }

  #advanceStable(): void {
    if (this.#frozen) return;
    const stable = this.#streams.reduce((least, { acknowledged }) => Math.min(least, acknowledged), Infinity);
    if (!this.#sending.acknowledge(stable)) return;
    this.#own.stable = stable;
    this.#own.window.forgetUpTo(stable);
    if (this.#sending.sent < this.#sending.messages.last) this.#transmit();
    if (this.hasRoom) this.stack.notify({ type: 'room' });
  }
}
