import { formatAddress, sameAddress, type Address } from '../../../lib/core/address.js';
import type { Connection, ConnectionEvents, IncomingConnection, Listener } from '../../../lib/core/env.js';
import { isLargeView } from '../../../lib/core/group-size.js';
import type { StackBase } from '../../../lib/core/layer.js';
import type { Member } from '../../../lib/core/member.js';
import type { Message } from '../../../lib/core/message.js';
import type { AdminListener } from '../../../lib/core/services/transport.js';
import type { ClusterFilter } from '../endpoint/cluster-filter.js';
import type { UnreachableAddresses } from '../endpoint/unreachable-addresses.js';
import type { TransportSecurity } from '../endpoint/security.js';
import type { SilentConnections } from './silent-connections.js';
import { TcpConnection, type ConnectionOwner, type EndReason } from './tcp-connection.js';
import { TcpPeer } from './tcp-peer.js';

/** Beyond this many, one unidentified connection is closed, so that silent sockets cannot keep a real peer out. */
export const MAX_UNIDENTIFIED = 256;
const MAX_WAITING_PER_DIAL = 16;
/** For this long, the system may accept and then reset connections to a process that is ending. */
const DYING_MS = 500;
const IDLE_TICKS = 5;
/**
 * Within a large view, both ends of an unused connection count only one tick in this many. Its few keepalives then only
 * keep firewalls from forgetting it. A message in either direction has both ends count that tick.
 */
const UNUSED_SLOWDOWN = 30;

/** A request to find out who listens at an address, perhaps with a frame to send to that member. */
interface AddressRequest {
  readonly frame?: readonly Buffer[];
  /** As in `HandshakeOptions`. */
  readonly isUnlabelled: boolean;
  nobody(hasRefused: boolean): void;
}

interface Dial {
  readonly connection: TcpConnection;
  readonly requests: AddressRequest[];
  /**
   * No hello came in time. It stays open in case the link is slow, while short retries beside it detect a healed
   * partition.
   */
  isOverdue: boolean;
}

export interface MeshOptions {
  readonly security: TransportSecurity;
  readonly clusterFilter: ClusterFilter;
  readonly unreachableAddresses: UnreachableAddresses;
  readonly handshakeTimeoutMs: number;
  readonly maxQueuedBytes: number;
  readonly idleTimeoutMs: number;
  connected?(member: Member): void;
  reached(elapsedMs: number): void;
  received(message: Message): void;
  died(member: Member): void;
}

/** Keeps one connection to each peer. Either end makes it when it is first needed. */
export class TcpMesh implements ConnectionOwner {
  adminListener: AdminListener | undefined;
  silent: SilentConnections | undefined;
  readonly #peers = new Map<string, TcpPeer>();
  /** By address, until the handshake ends. */
  readonly #dials = new Map<string, Dial>();
  /** By address, until the handshake ends. */
  readonly #retries = new Map<string, TcpConnection>();
  /** Accepted, until the handshake ends. Oldest first. */
  readonly #inbound = new Set<TcpConnection>();
  /** The ids of the peers that have sent a message since the last tick. */
  readonly #heard = new Set<string>();
  #ticks = 0;

  constructor(
    private readonly stack: StackBase,
    private readonly options: MeshOptions,
  ) {}

  /** Dials if there is no connection. */
  reach(member: Member): TcpPeer {
    const peer = this.#peer(member);
    if (!peer.connection) this.#dial(member.address);
    return peer;
  }

  sendToAddress(address: Address, request: AddressRequest): void {
    const peer = this.#peersAt(address).find(({ connection }) => connection);
    if (peer) return request.frame && peer.send(request.frame, true);
    const { requests } = this.#dial(address, request.isUnlabelled);
    if (requests.push(request) > MAX_WAITING_PER_DIAL) requests.shift();
  }

  listen(address: Address): Promise<Listener> {
    return this.stack.env.network.listen(
      address,
      (socket) => this.#accept(socket),
      () => this.options.security.tls,
    );
  }

  #accept(socket: IncomingConnection): TcpConnection {
    if (this.#inbound.size >= MAX_UNIDENTIFIED) this.#evictInbound();
    const connection = this.#connect(socket);
    this.#inbound.add(connection);
    return connection;
  }

  /**
   * Closes the oldest connection from the IP address that has the most, so that a flood evicts only its own
   * connections.
   */
  #evictInbound(): void {
    const byIp = new Map<string, TcpConnection[]>();
    for (const incoming of this.#inbound) {
      if (!byIp.get(incoming.remoteIp)?.push(incoming)) byIp.set(incoming.remoteIp, [incoming]);
    }
    const [oldest] = [...byIp.values()].reduce((most, inbound) =>
      inbound.length > most.length ? inbound : most,
    );
    oldest?.end('broken');
  }

  #connect(to: Address | IncomingConnection, isUnlabelled = false): TcpConnection {
    const { handshakeTimeoutMs: timeoutMs, security, clusterFilter } = this.options;
    return new TcpConnection(this.stack, this, to, {
      timeoutMs,
      tls: security.tls,
      clusterFilter,
      isUnlabelled,
    });
  }

  start(): void {
    this.options.security.start();
    this.stack.every(this.options.idleTimeoutMs / IDLE_TICKS, () => this.#tick());
  }

  #tick(): void {
    const { view } = this.stack;
    const skipsUnused = ++this.#ticks % UNUSED_SLOWDOWN !== 0 && isLargeView(view);
    const inView = new Set(skipsUnused ? view.members.map(({ id }) => id) : []);
    for (const [id, { connection, member }] of this.#peers) {
      // Nothing is written to a full connection, however much waits for it.
      const isUnused = connection?.writable && !connection.wroteThisTick && !this.#heard.has(id);
      if (isUnused && inView.has(id)) continue;
      if (connection) connection.tick(IDLE_TICKS);
      else if (!this.#dials.has(formatAddress(member.address))) this.#peers.delete(id);
    }
    this.#heard.clear();
  }

  close(): void {
    this.silent?.close();
    for (const peer of this.#peers.values()) {
      peer.flush();
      peer.connection?.close();
    }
    for (const { connection } of this.#dials.values()) connection.close();
    for (const connection of [...this.#retries.values(), ...this.#inbound]) connection.close();
  }

  identified({ dialled }: TcpConnection, member: Member): void {
    const peer = this.#peer(member);
    this.silent?.forget(member.id);
    this.options.unreachableAddresses.clear(dialled ?? member.address);
    const requests = dialled && this.#dials.get(formatAddress(dialled))?.requests.splice(0);
    for (const { frame } of requests ?? []) if (frame) peer.send(frame, true);
    // One process listens at an address, so whoever had it before is dead.
    for (const former of this.#peersAt(dialled ?? member.address)) {
      if (former !== peer) this.#lose(former, true);
    }
  }

  isWanted(member: Member): boolean {
    const existing = this.#peers.get(member.id)?.connection;
    existing?.keepAlive();
    return !existing;
  }

  opened(connection: TcpConnection, member: Member): void {
    this.#endHandshake(connection);
    const peer = this.#peer(member);
    // The end that decides has accepted this one, so it no longer has the other.
    peer.connection?.close();
    peer.connection = connection;
    peer.flush();
    this.options.connected?.(member);
  }

  /** A dial that took longer than the timeout measured a partition, and not the link. */
  reached(elapsedMs: number): void {
    if (elapsedMs < this.options.handshakeTimeoutMs) this.options.reached(elapsedMs);
  }

  received(message: Message): void {
    this.#heard.add(message.sender.id);
    this.options.received(message);
  }

  overdue(connection: TcpConnection): boolean {
    const { peer, dialled, isUnrelated, failureReason } = connection;
    if (peer || connection.isOperator) return true;
    // The dialling end sends its hello at once, unless TLS needs a round trip first.
    if (!dialled) return this.options.security.tls !== undefined;
    const dial = this.#dials.get(formatAddress(dialled));
    if (dial?.connection !== connection || isUnrelated) return false;
    this.options.unreachableAddresses.note(dialled, failureReason);
    return (dial.isOverdue = true);
  }

  drained(member: Member): void {
    this.#peers.get(member.id)?.flush();
  }

  ended(connection: TcpConnection, endReason: EndReason): void {
    const requests = this.#endHandshake(connection);
    const isDead = endReason === 'gone' || endReason === 'notPeer';
    const peer = connection.peer && this.#peers.get(connection.peer.id);
    if (peer?.connection === connection) return this.#lose(peer, isDead);
    if (!connection.dialled || endReason === 'duplicate') return;

    const isUnreachable = !connection.peer && !connection.isUnrelated;
    const isRepeated =
      isUnreachable &&
      this.options.unreachableAddresses.note(connection.dialled, connection.failureReason, DYING_MS);
    // Log only a lasting hang-up. At first, the peer may just have been closing, or killed.
    if (isRepeated && connection.hasHungUp)
      this.stack.drop(`a connection to ${formatAddress(connection.dialled)}: ${connection.failureReason}.`);

    for (const waiting of this.#peersAt(connection.dialled)) {
      if (!waiting.connection) this.#lose(waiting, isDead);
    }
    // Each request has its own `isUnlabelled`, because a member may have taken the port between two of them.
    for (const request of requests)
      if (connection.foundNobody || (request.isUnlabelled && !connection.gotHello))
        request.nobody(connection.foundNobody && !connection.gotHello);
  }

  keepSilent({ id }: Member, socket: Connection): ConnectionEvents | undefined {
    return this.silent?.keep(id, socket);
  }

  handOver(connection: TcpConnection, request: string, socket: Connection): ConnectionEvents | undefined {
    this.#inbound.delete(connection);
    return this.adminListener?.(request, socket);
  }

  #peer(member: Member): TcpPeer {
    let peer = this.#peers.get(member.id);
    if (!peer) this.#peers.set(member.id, (peer = new TcpPeer(member, this.options.maxQueuedBytes)));
    return peer;
  }

  #peersAt(address: Address): TcpPeer[] {
    return [...this.#peers.values()].filter(({ member }) => sameAddress(member.address, address));
  }

  #dial(address: Address, isUnlabelled = false): Dial {
    const key = formatAddress(address);
    const dial = this.#dials.get(key) ?? {
      connection: this.#connect(address, isUnlabelled),
      requests: [],
      isOverdue: false,
    };
    this.#dials.set(key, dial);
    if (dial.isOverdue && !dial.connection.peer && !this.#retries.has(key))
      this.#retries.set(key, this.#connect(address, isUnlabelled));
    return dial;
  }

  #endHandshake(connection: TcpConnection): AddressRequest[] {
    this.#inbound.delete(connection);
    const key = connection.dialled ? formatAddress(connection.dialled) : '';
    const dial = this.#dials.get(key);
    if (this.#retries.get(key) === connection) {
      this.#retries.delete(key);
      return (connection.foundNobody && dial?.requests.splice(0)) || [];
    }
    if (dial?.connection !== connection) return [];
    this.#dials.delete(key);
    return dial.requests;
  }

  #lose({ member, connection }: TcpPeer, isDead: boolean): void {
    connection?.close();
    this.#peers.delete(member.id);
    if (isDead) this.options.died(member);
  }
}
