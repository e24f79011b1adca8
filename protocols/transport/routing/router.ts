import { formatAddress, sameAddress, type Address } from '../../../lib/core/address.js';
import { SMALL_GROUP } from '../../../lib/core/group-size.js';
import type { Stack } from '../../../lib/core/layer.js';
import { frozenMember, memberSchema, type Member } from '../../../lib/core/member.js';
import type { HeaderChain, Message } from '../../../lib/core/message.js';
import { option } from '../../../lib/core/options.js';
import type { VariantOf } from '../../../lib/core/schema.js';
import type { View } from '../../../lib/core/view.js';
import { variantCodec } from '../../../lib/wire/codec.js';
import { hasValidPort } from '../../../lib/wire/handshake.js';
import { layerIdOf } from '../../../lib/wire/message.js';
import { RouteProbe, PROBE_TICK_MS } from './route-probe.js';
import { RouteTraffic } from './route-traffic.js';

/** `via`: the id of the member that the ping was sent through, or '' if it went directly. */
const echo = { sentAt: 'double', via: 'string' } as const;

export const routerHeader = {
  ping: echo,
  pong: echo,
  /**
   * Goes in front of a relayed message's own headers. `hops` counts the members that have passed it on. `idleTicks`
   * says how long ago the origin last exchanged a message with the target.
   */
  relay: {
    origin: memberSchema,
    target: memberSchema,
    isMulticast: 'boolean',
    hops: 'int',
    idleTicks: 'int',
  },
} as const;

type Header<Type extends keyof typeof routerHeader = keyof typeof routerHeader> = VariantOf<
  typeof routerHeader,
  Type
>;

export const routerOptions = {
  relay: option
    .flag()
    .default(true)
    .describe(
      'Sends through a third member while the direct route to a member is down, and relays for other members in the same way.',
    ),
};

const codec = variantCodec(routerHeader);

/** Between pings to one member. It grows from 1 s to 3 s with the group, to keep to about four pings a tick. */
const intervalTicksAmong = (peers: number): number => Math.min(Math.max(4, Math.ceil(peers / 4)), 12);
/** In a large group, the routes that have no other reason for a ping take turns, one in this time. */
const TURN_TICKS = 1000 / PROBE_TICK_MS;
/** A member outside the view is pinged for this long after the last message to or from it. */
const IDLE_TICKS = 10_000 / PROBE_TICK_MS;
/** The same after a refusal, since its address may soon be another program's. */
const REFUSED_IDLE_TICKS = 1000 / PROBE_TICK_MS;
/** Each member picks only the next hop, so routes can form a loop until their pings fail. */
const MAX_HOPS = 6;
/** A relay that lasts this long is worth a warning. A stall or a burst of losses makes shorter ones. */
const WARN_AFTER_TICKS = 5000 / PROBE_TICK_MS;
/** In addition to the coordinator. */
const RELAYS_TRIED_PER_TICK = 2;

interface Peer {
  readonly member: Member;
  readonly direct: RouteProbe;
  readonly traffic: RouteTraffic;
  /** Set only while the direct route is down. */
  relay: { readonly via: Member; readonly probe: RouteProbe } | undefined;
  /** Since the direct route last answered. */
  relayedTicks: number;
  idleTicks: number;
}

const estimateOf = ({ relay, direct }: Peer): number | undefined => (relay?.probe ?? direct).roundTripMs;

/**
 * Measures the round trip to each peer, and sends through a third member while the direct route is down. So the
 * layers above see a partial partition as a few lost messages, and never as members who disagree on who is alive.
 */
export class Router {
  readonly #peers = new Map<string, Peer>();
  /** The peers that are reached through a relay. */
  readonly #relayed = new Set<Peer>();
  #inView = new Set<string>();
  readonly #layerId: number;
  readonly #startTicks: () => void;
  #nextCandidate = 0;
  #ticks = 0;
  /** An IP multicast has gone out since the last tick. */
  #hasMulticast = false;
  /** How long the latest dial took. Until a member answers a ping, that is all that is known of the network. */
  #dialMs = 0;

  /** `transmit` sends directly. It drops a message of this router's that is too large. */
  constructor(
    private readonly stack: Stack<typeof routerHeader>,
    layerName: string,
    private readonly mayRelay: boolean,
    private readonly transmit: (to: Member, message: Message) => void,
  ) {
    this.#layerId = layerIdOf(layerName);
    this.#startTicks = stack.whileBusy(PROBE_TICK_MS, () => this.#tick());
  }

  roundTripMs(member?: Member): number {
    const peer = member && this.#peers.get(member.id);
    const own = peer && estimateOf(peer);
    if (own !== undefined) return own;
    let longest = -1;
    for (const other of this.#peers.values()) longest = Math.max(longest, estimateOf(other) ?? -1);
    return longest >= 0 ? longest : this.#dialMs;
  }

  onDialAccepted(elapsedMs: number): void {
    this.#dialMs = elapsedMs;
  }

  view({ members }: View): void {
    this.#inView = new Set(members.map(({ id }) => id));
    for (const member of members) if (member.id !== this.stack.self.id) this.#use(member);
  }

  /** True if the message has gone through a relay. Otherwise the caller sends it directly. */
  divert(to: Member, message: Message): boolean {
    const { relay, traffic } = this.#use(to);
    traffic.sent();
    if (relay) this.#sendVia(relay.via, to, message);
    return relay !== undefined;
  }

  /** For an IP multicast, which does not reach those that have a relay. */
  divertCopies(message: Message): void {
    this.#hasMulticast = true;
    for (const { member } of this.#relayed) if (this.#inView.has(member.id)) this.divert(member, message);
  }

  /** For discovery, which also asks the address directly, since another process may have it by now. */
  divertCopyTo(address: Address, message: Message): void {
    for (const { member, relay } of this.#relayed)
      if (relay && sameAddress(member.address, address)) this.#sendVia(relay.via, member, message);
  }

  /** The direct route was closed or refused. False if the member answers through a relay, and so has not died. */
  onDisconnected({ id }: Member): boolean {
    const peer = this.#peers.get(id);
    if (!peer) return true;
    peer.direct.markDown();
    if (peer.relay) return false;
    peer.idleTicks = Math.max(peer.idleTicks, IDLE_TICKS - REFUSED_IDLE_TICKS);
    return true;
  }

  /** `via` passed it on, if it did not come directly. */
  receive(message: Message, via?: Member): void {
    const { sender, headers } = message;
    if (headers?.layerId !== this.#layerId) {
      const isNew = !this.#peers.has(sender.id);
      const peer = this.#use(sender);
      if (!via) peer.traffic.heard();
      // Ping before the layers reply, so that they know the round trip by the next step of their exchange.
      if (isNew) this.#probe(peer);
      return this.stack.up(message);
    }
    if (!via) this.#peers.get(sender.id)?.traffic.heard();
    const header = codec.decode(headers.body);
    if (!header || (header.type === 'relay' && (via || ![header.origin, header.target].every(hasValidPort))))
      this.stack.drop('a malformed message');
    else if (header.type === 'relay') this.#onRelay({ ...message, headers: headers.above }, header);
    else if (header.type === 'ping') this.#onPing(sender, header, via);
    else this.#onPong(sender, header);
  }

  get #isLarge(): boolean {
    return this.#peers.size >= SMALL_GROUP;
  }

  #use(member: Member): Peer {
    let peer = this.#peers.get(member.id);
    if (!peer) {
      const [direct, traffic] = [new RouteProbe(), new RouteTraffic()];
      peer = { member, direct, traffic, relay: undefined, relayedTicks: 0, idleTicks: 0 };
      this.#peers.set(member.id, peer);
      this.#startTicks();
    }
    peer.idleTicks = 0;
    return peer;
  }

  #onRelay(message: Message, header: Header<'relay'>): void {
    const { self } = this.stack;
    const { origin, target, isMulticast, hops } = header;
    if (origin.id === self.id) return;
    if (target.id === self.id) {
      const sender = this.#peers.get(origin.id)?.member ?? frozenMember(origin);
      return this.receive({ ...message, sender, to: isMulticast ? undefined : self }, message.sender);
    }
    // Only over a route that is known to work, so that nothing queues here for the dead.
    const peer = this.#peers.get(target.id);
    const next = peer?.relay?.via ?? (peer?.direct.isUp ? peer.member : undefined);
    if (!this.mayRelay || hops >= MAX_HOPS) return;
    if (!peer) return this.#findRouteFor(header);
    if (!next || next.id === message.sender.id) return;
    peer.idleTicks = 0;
    peer.traffic.sent();
    // The answer comes back this way, and may need a relay of ours.
    this.#use(frozenMember(origin));
    this.transmit(next, this.#wrap(next, message, { ...header, hops: hops + 1 }));
  }

  /**
   * Looks for a route to a member that only the origin knows, so that the origin's next try gets through. We give up
   * before the origin does. Otherwise members would keep each other searching for a dead one.
   */
  #findRouteFor({ target, idleTicks }: Header<'relay'>): void {
    const inherited = Math.max(idleTicks, 0) + 1;
    if (inherited < IDLE_TICKS) this.#use(frozenMember(target)).idleTicks = inherited;
  }

  #onPing(sender: Member, header: Header<'ping'>, via: Member | undefined): void {
    this.#send(sender, { ...header, type: 'pong' }, via);
    const peer = this.#peers.get(sender.id);
    if (!via || !this.#isLarge || !peer || peer.direct.isDown) return;
    // The sender has found the direct route down, and we may not have tried it lately. Our answers will need a relay.
    peer.direct.markDown();
    this.#ping(sender);
  }

  #onPong(sender: Member, { sentAt, via }: Header<'pong'>): void {
    const peer = this.#peers.get(sender.id);
    if (!peer) return;
    const elapsedMs = this.stack.env.clock.now() - sentAt;
    if (via === '') {
      peer.direct.onPong(elapsedMs);
      if (peer.relayedTicks >= WARN_AFTER_TICKS)
        this.stack.log.info({}, `${sender.name} answers directly again.`);
      peer.relayedTicks = 0;
      return this.#setRelay(peer, undefined);
    }
    const helper = this.#peers.get(via)?.member;
    if (!peer.relay && peer.direct.isDown && helper) {
      this.#setRelay(peer, { via: helper, probe: new RouteProbe() });
      peer.idleTicks = 0;
    }
    if (peer.relay?.via.id === via) peer.relay.probe.onPong(elapsedMs);
  }

  #setRelay(peer: Peer, relay: Peer['relay']): void {
    peer.relay = relay;
    if (relay) this.#relayed.add(peer);
    else this.#relayed.delete(peer);
  }

  #tick(): boolean {
    const turn = ++this.#ticks % TURN_TICKS === 0 ? (this.#ticks / TURN_TICKS) % this.#peers.size : -1;
    let place = 0;
    for (const [id, peer] of this.#peers) {
      const isInView = this.#inView.has(id);
      if (isInView && this.#hasMulticast) peer.traffic.sent();
      peer.traffic.tick();
      if (isInView || ++peer.idleTicks <= IDLE_TICKS) this.#probe(peer, place++ === turn);
      else {
        this.#peers.delete(id);
        this.#relayed.delete(peer);
      }
    }
    this.#hasMulticast = false;
    return this.#peers.size > 0;
  }

  /** The ticks between pings on a direct route. A large group leaves alone a route that is little used, and in no doubt. */
  #directIntervalTicks({ direct, traffic }: Peer, hasTurn: boolean): number {
    if (this.#isLarge && (hasTurn || traffic.isUnanswered)) return 0;
    const isRegular = !this.#isLarge || traffic.isBusy || !direct.isSettled;
    return isRegular ? intervalTicksAmong(this.#peers.size) : Infinity;
  }

  #probe(peer: Peer, hasTurn = false): void {
    const { member, direct, relay } = peer;
    if (direct.tick(this.#directIntervalTicks(peer, hasTurn))) this.#ping(member);
    if (relay && ++peer.relayedTicks === WARN_AFTER_TICKS)
      this.stack.log.warn(
        {},
        `${member.name} does not answer at ${formatAddress(member.address)}, so its traffic goes through ${relay.via.name}. Check the network and the firewalls between the two.`,
      );
    if (relay && (relay.probe.isDown || !this.#peers.get(relay.via.id)?.direct.isUp))
      this.#setRelay(peer, undefined);
    else if (relay?.probe.tick(intervalTicksAmong(this.#peers.size))) this.#ping(member, relay.via);
    if (this.mayRelay && direct.isDown && !peer.relay)
      for (const via of this.#candidates()) this.#ping(member, via);
  }

  #ping(member: Member, via?: Member): void {
    this.#send(member, { type: 'ping', sentAt: this.stack.env.clock.now(), via: via?.id ?? '' }, via);
  }

  /**
   * The relays to try. Only a few at a time, so that a large partition causes no storm of pings. The coordinator is
   * always among them, since it reaches its whole view.
   */
  #candidates(): Set<Member> {
    const reached = [...this.#peers.values()].filter(({ direct }) => direct.isUp).map(({ member }) => member);
    const first = this.#nextCandidate++ % reached.length;
    return new Set([
      ...reached.filter(({ id }) => id === this.stack.view?.coordinator.id),
      ...[...reached, ...reached].slice(first, first + RELAYS_TRIED_PER_TICK),
    ]);
  }

  #send(to: Member, header: Header<'ping' | 'pong'>, via: Member | undefined): void {
    const message = this.stack.compose(to, 'urgent', header);
    if (via) this.#sendVia(via, to, message);
    else this.transmit(to, message);
  }

  #sendVia(via: Member, target: Member, message: Message): void {
    this.#peers.get(via.id)?.traffic.sent();
    const idleTicks = this.#peers.get(target.id)?.idleTicks ?? 0;
    const route = { origin: this.stack.self, target, isMulticast: !message.to, hops: 0, idleTicks };
    this.transmit(via, this.#wrap(via, message, { type: 'relay', ...route }));
  }

  #wrap(via: Member, message: Message, header: Header<'relay'>): Message {
    const own = this.stack.compose(via, message.lane, header).headers as HeaderChain;
    return { ...message, to: via, headers: { ...own, above: message.headers } };
  }
}
