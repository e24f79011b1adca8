import { sameAddress } from '../../lib/core/address.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Discovery } from '../../lib/core/services/discovery.js';
import type { Link } from '../../lib/core/services/delivery.js';
import type { Header, PeerStreams, UnicastStack } from './peer-streams.js';

/** A process keeps its name, against another process with the same name, for this long after it was last heard. */
const NAME_HOLD_MS = 2000;
/** A peer that acknowledges nothing for this long is given up, so that nothing is kept for the dead. */
export const GIVE_UP_MS = 5000;
const SEARCH_INTERVAL_MS = 500;
/**
 * We never learn of the death of a peer that we send nothing to. So at most this many silent peers outside the view are
 * kept.
 */
const MAX_ABSENT_PEERS = 16;

interface LinkPeer {
  readonly streams: PeerStreams;
  heardAt: number;
}

/**
 * Reliable FIFO unicast to a member's name, whatever the view. Every possible loss is reported as a `link-reset`
 * notice.
 */
export class LinkLane implements Link {
  readonly #peersByName = new Map<string, LinkPeer>();
  #lastStream = 0;
  #searchedAt = -Infinity;
  readonly #sweepSoon: () => void;

  constructor(
    private readonly stack: Pick<UnicastStack, 'env' | 'name' | 'view' | 'send' | 'notify' | 'whileBusy'>,
    private readonly tickMs: number,
    private readonly discovery: Discovery,
    private readonly newStreams: (peer: Member, outgoing: number) => PeerStreams,
  ) {
    this.#sweepSoon = stack.whileBusy(GIVE_UP_MS, () => this.#forgetAbsent());
  }

  peer(name: string): Member | undefined {
    const { stack } = this;
    const peer = this.#peersByName.get(name)?.streams.peer;
    if (peer || stack.env.clock.now() - this.#searchedAt < SEARCH_INTERVAL_MS) return peer;
    this.#searchedAt = stack.env.clock.now();
    this.addMembers(stack.view?.members ?? []);
    this.discovery.search();
    return this.#peersByName.get(name)?.streams.peer;
  }

  peers(): Member[] {
    return Array.from(this.#peersByName.values(), ({ streams }) => streams.peer);
  }

  /** Discovery need not list every member, and the view may know the others. */
  addMembers(members: readonly Member[]): void {
    for (const member of members) if (!this.#peersByName.has(member.name)) this.accepts(member);
    this.#sweepSoon();
  }

  accepts(member: Member): boolean {
    const { stack } = this;
    if (member.name === stack.name) return false;
    const now = stack.env.clock.now();
    const known = this.#peersByName.get(member.name);
    if (known?.streams.peer.id === member.id) {
      known.heardAt = now;
      return true;
    }
    if (
      known &&
      now - known.heardAt < NAME_HOLD_MS &&
      !sameAddress(known.streams.peer.address, member.address)
    ) {
      return false;
    }
    const streams = this.newStreams(member, ++this.#lastStream);
    this.#peersByName.set(member.name, { streams, heardAt: now });
    this.#announceReset(member);
    this.#sweepSoon();
    return true;
  }

  hasRoom(name: string): boolean {
    return this.#peersByName.get(name)?.streams.outgoing.window.hasRoom ?? false;
  }

  send(to: Member, message: Message): void {
    this.#streamsWith(to)?.send(message);
  }

  receive(message: Message, header: Header): void {
    const { sender } = message;
    const streams = this.accepts(sender) ? this.#streamsWith(sender) : undefined;
    if (!streams) return;

    if (header.type === 'reset') {
      if (header.stream !== streams.outgoing.stream) return;
      streams.restartOutgoing(++this.#lastStream);
      return this.#announceReset(sender);
    }
    if (header.type !== 'ack') {
      const previous = streams.incoming.stream;
      if (header.stream < previous) return;
      if (header.stream > previous) streams.restartIncoming(header.stream);
      if (header.stream > previous && previous > 0) this.#announceReset(sender);
      if (header.base > streams.incoming.window.received) {
        return this.stack.send(sender, 'urgent', { type: 'reset', stream: header.stream });
      }
    }
    streams.receive(message, header);
  }

  forget(member: Member): void {
    if (!this.#streamsWith(member)) return;
    this.#peersByName.delete(member.name);
    this.#announceReset(member);
  }

  tick(): boolean {
    let busy = false;
    const giveUpTicks = GIVE_UP_MS / this.tickMs;
    for (const { streams } of this.#peersByName.values()) {
      if (streams.tick()) busy = true;
      if (streams.outgoing.window.ticksWithoutProgress > giveUpTicks + 3 * streams.roundTripTicks)
        this.forget(streams.peer);
    }
    return busy;
  }

  /** Forgets silent peers beyond the limit. True if some beyond it remain, because they were heard recently. */
  #forgetAbsent(): boolean {
    const { view, env } = this.stack;
    const present = new Set(view?.members.map(({ id }) => id));
    const surplus = [...this.#peersByName.values()]
      .filter(({ streams }) => !present.has(streams.peer.id))
      .sort((a, b) => b.heardAt - a.heardAt)
      .slice(MAX_ABSENT_PEERS);
    const silent = surplus.filter(({ heardAt }) => env.clock.now() - heardAt > GIVE_UP_MS);
    for (const { streams } of silent) this.forget(streams.peer);
    return silent.length < surplus.length;
  }

  #streamsWith({ id, name }: Member): PeerStreams | undefined {
    const streams = this.#peersByName.get(name)?.streams;
    return streams?.peer.id === id ? streams : undefined;
  }

  /** Deferred, because a layer above may be in the middle of calling us. */
  #announceReset({ name }: Member): void {
    const { stack } = this;
    stack.env.clock.atTurnEnd(() => stack.notify({ type: 'link-reset', name }));
  }
}
