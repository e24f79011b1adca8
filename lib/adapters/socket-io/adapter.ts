import '../../util/bundle-require.cjs';
import type { Namespace, Socket } from 'socket.io';
import { Adapter, type BroadcastOptions, type Room, type Session, type SocketId } from 'socket.io-adapter';
import type { QuorateError } from '../../core/errors.js';
import { queueMicrotask } from '../../util/real-time.js';
import type { Bus, Endpoint } from './bus.js';
import { corkFlushes } from './corking.js';
import { EVENT, hostAdapter, hostSocket, type Packet } from './protocol/host.js';
import { audienceOf, optionsOf, type Broadcast, type Command, type Query } from './protocol/messages.js';
import { SocketRecovery } from './socket-recovery.js';

export interface AdapterSettings {
  readonly requestsTimeout: number;
  readonly maxRecoveryBytes: number;
}

/** Engine.IO's defaults. */
const [PING_INTERVAL_MS, PING_TIMEOUT_MS] = [25_000, 20_000];

function detailsOf({ id, handshake, rooms, data }: Socket): object {
  // express-session's store has cycles.
  return {
    id,
    handshake: { ...handshake, sessionStore: undefined },
    rooms: [...rooms],
    data: data as unknown,
  };
}

/** The adapter of one namespace. The base class keeps the rooms of this server's sockets, and writes to them. */
export class QuorateAdapter extends Adapter implements Endpoint {
  declare readonly nsp: Namespace;
  /** The queries in flight, under the names that Socket.IO's own adapters give them. */
  readonly requests = new Set<Query>();
  readonly ackRequests = new Set<Query>();
  readonly #bus: Bus;
  readonly #timeoutMs: number;
  readonly #recovery: SocketRecovery | undefined;
  /** How often the latest `broadcastWithAck` reports a count of clients. */
  #countReports: number | undefined;
  #isClosed = false;

  constructor(nsp: Namespace, bus: Bus, { requestsTimeout, maxRecoveryBytes }: AdapterSettings) {
    super(nsp);
    this.#bus = bus;
    this.#timeoutMs = requestsTimeout;
    const {
      connectionStateRecovery,
      pingInterval = PING_INTERVAL_MS,
      pingTimeout = PING_TIMEOUT_MS,
    } = nsp.server._opts;
    if (connectionStateRecovery) {
      const options = {
        maxDisconnectionDuration: connectionStateRecovery.maxDisconnectionDuration ?? 0,
        detectionMs: pingInterval + pingTimeout,
        maxBytes: maxRecoveryBytes,
        timeoutMs: requestsTimeout,
      };
      this.#recovery = new SocketRecovery(bus, nsp, options);
    }
    bus.add(this);
  }

  /** It can still send and ask: an emptied dynamic namespace closes before its last socket's `disconnect` event. */
  override close(): Promise<void> {
    this.#isClosed = true;
    this.#bus.remove(this);
    return this.#bus.drain(this.#timeoutMs);
  }

  override addAll(id: SocketId, rooms: Set<Room>): void {
    const socket = this.nsp.sockets.get(id);
    if (socket) corkFlushes(socket);
    // Socket.IO cleans up a dynamic namespace even while a socket is on its way in, and then lets that one connect.
    if (socket && this.#isClosed) this.#bus.add(this);
    this.#recovery?.roomsChanged(id);
    void super.addAll(id, rooms);
  }

  override del(id: SocketId, room: Room): void {
    this.#recovery?.roomsChanged(id);
    void super.del(id, room);
  }

  override delAll(id: SocketId): void {
    super.delAll(id);
    this.#recovery?.forget(id);
    if (this.#isClosed && this.sids.size === 0) this.#bus.remove(this);
  }

  override broadcast(packet: Packet, options: BroadcastOptions): void {
    // Only `socket.emit` gives an id, for a callback that waits at this server.
    if (packet.id !== undefined) return super.broadcast(packet, options);
    const { data } = packet;
    const { local, volatile, compress } = options.flags ?? {};
    if (local) return this.#deliver(data, options, false);
    const { nsp, rooms, except } = audienceOf(this.nsp.name, options);
    const flags = volatile || compress !== undefined ? { volatile, compress } : undefined;
    const seq = volatile ? undefined : this.#bus.nextSeq;
    this.#bus.broadcast(this, { type: 'broadcast', nsp, rooms, except, flags, seq, data });
  }

  /**
   * Socket.IO waits for as many counts of clients as the `serverCount()` that it calls next. No number would stay true
   * while servers come and go, so all other servers report as one, when the last of their clients has answered.
   */
  override broadcastWithAck(
    packet: Packet,
    options: BroadcastOptions,
    reportCount: (clients: number) => void,
    ack: (response: unknown) => void,
  ): void {
    const { flags = {} } = options;
    if (!flags.local) {
      const query = {
        type: 'broadcast',
        ...audienceOf(this.nsp.name, options),
        data: packet.data,
        flags,
      } as const;
      let clients = 0;
      this.#bus.request(this, query, this.#timeoutOf(options), {
        value: (response) => {
          clients++;
          ack(response);
        },
        end: (error, isPartial) => {
          this.ackRequests.delete(query);
          // An emit to one remote socket would take the lack of an answer for the answer `undefined`.
          const isUnanswered = isPartial && clients === 0 && 'expectSingleResponse' in flags;
          // With no report, Socket.IO's own timer gives the error.
          if (!error && !isUnanswered) reportCount(clients);
          else if (error && error.code !== 'NO_REPLY') this.#bus.warn(error);
        },
      });
      this.ackRequests.add(query);
    }
    super.broadcastWithAck(packet, options, reportCount, ack);
    this.#countReports = flags.local ? 1 : 2;
    queueMicrotask(() => (this.#countReports = undefined));
  }

  override async serverCount(): Promise<number> {
    const reports = this.#countReports;
    this.#countReports = undefined;
    return reports ?? 1 + (await this.#gather({ type: 'serverCount', nsp: this.nsp.name })).length;
  }

  override async fetchSockets(options: BroadcastOptions): Promise<unknown[]> {
    const own = this.#matching(options);
    if (options.flags?.local) return own;
    const query = { type: 'fetchSockets', ...audienceOf(this.nsp.name, options) } as const;
    return [own, ...(await this.#gather(query, this.#timeoutOf(options)))].flat();
  }

  override async sockets(rooms: Set<Room>): Promise<Set<SocketId>> {
    return new Set(((await this.fetchSockets({ rooms })) as Socket[]).map(({ id }) => id));
  }

  /** As in the Redis adapter. */
  async allRooms(): Promise<Set<Room>> {
    const others = (await this.#gather({ type: 'allRooms', nsp: this.nsp.name })) as Room[][];
    return new Set([...this.rooms.keys(), ...others.flat()]);
  }

  override addSockets(options: BroadcastOptions, targets: Room[]): void {
    this.#runEverywhere({ type: 'join', ...audienceOf(this.nsp.name, options), targets }, options);
  }

  override delSockets(options: BroadcastOptions, targets: Room[]): void {
    this.#runEverywhere({ type: 'leave', ...audienceOf(this.nsp.name, options), targets }, options);
  }

  override disconnectSockets(options: BroadcastOptions, close: boolean): void {
    this.#runEverywhere({ type: 'disconnect', ...audienceOf(this.nsp.name, options), close }, options);
  }

  override serverSideEmit(data: unknown[]): void {
    const message = { type: 'serverSideEmit', nsp: this.nsp.name, data } as const;
    const last = data.at(-1);
    if (typeof last !== 'function') return this.#bus.command(this, message);
    const callback = last as (error: Error | null, responses: unknown[]) => void;
    this.#ask({ ...message, data: data.slice(0, -1) }, this.#timeoutMs, (error, responses) =>
      callback(error ?? null, responses),
    );
  }

  override persistSession(session: Omit<Session, 'missedPackets'>): void {
    try {
      this.#recovery?.persist(session);
    } catch (error) {
      // A throw from here would end the process, for one client's `socket.data`.
      this.#bus.warn(error as QuorateError);
    }
  }

  /** Socket.IO takes no session, or a rejection, to mean that the client has not recovered. */
  override async restoreSession(pid: string, offset: string): Promise<Session> {
    return (await this.#recovery?.restore(pid, offset)) as Session;
  }

  onBroadcast(broadcast: Broadcast): void {
    this.#deliver(broadcast.data, optionsOf(broadcast, broadcast.flags), broadcast.seq !== undefined);
  }

  onCommand(command: Command): void {
    switch (command.type) {
      case 'join':
        return super.addSockets(optionsOf(command), command.targets);
      case 'leave':
        return super.delSockets(optionsOf(command), command.targets);
      case 'disconnect':
        return super.disconnectSockets(optionsOf(command), command.close);
      case 'serverSideEmit':
        return this.nsp._onServerSideEmit(command.data as [string]);
    }
  }

  onQuery(query: Query, give: (value: unknown) => void): number {
    if (query.type === 'broadcast') return this.#collectAcks(query.data, optionsOf(query, query.flags), give);
    if (query.type === 'serverSideEmit') return this.#askListeners(query.data as [string], give);
    if (query.type === 'fetchSockets') give(this.#matching(optionsOf(query)).map(detailsOf));
    else give(query.type === 'allRooms' ? [...this.rooms.keys()] : true);
    return 1;
  }

  onClaim(pid: string): void {
    this.#recovery?.surrender(pid);
  }

  onGap(): void {
    this.#recovery?.abandonAll();
  }

  #deliver(data: unknown[], options: BroadcastOptions, isLogged: boolean): void {
    // The base class would encode the packet even for nobody.
    if (!this.#mayMatch(options)) return;
    const recovery = options.flags?.volatile ? undefined : this.#recovery;
    if (!recovery) return super.broadcast({ type: EVENT, data }, options);
    const sockets = this.#matching(options);
    const offset = recovery.offsetOf(isLogged);
    super.broadcast({ type: EVENT, data: [...data, offset] }, options);
    for (const socket of sockets) recovery.sent(socket, offset, isLogged);
  }

  #askListeners(data: [string], give: (response: unknown) => void): number {
    // A server with no engine only emits, like a Redis emitter, which nobody waits for.
    const engine: unknown = this.nsp.server.engine;
    if (!engine && this.nsp.listenerCount(data[0]) === 0) return 0;
    let calls = 0;
    const callback = (response: unknown): void => {
      if (calls++ === 0) give(response);
    };
    this.nsp._onServerSideEmit([...data, callback]);
    return 1;
  }

  #collectAcks(data: unknown[], options: BroadcastOptions, give: (response: unknown) => void): number {
    const sockets = this.#matching(options).map(hostSocket);
    if (sockets.length === 0) return 0;
    const packet: Packet = { type: EVENT, data };
    let missing = sockets.length;
    // Socket.IO forgets the callbacks of silent clients only at the server that emits.
    const forget = (): void => sockets.forEach(({ acks }) => acks.delete(packet.id));
    const timer = setTimeout(forget, this.#timeoutOf(options)).unref();
    const ack = (response: unknown): void => {
      if (--missing === 0) clearTimeout(timer);
      give(response);
    };
    super.broadcastWithAck(packet, options, () => undefined, ack);
    return sockets.length;
  }

  /** Socket.IO hands its timeout to `setTimeout` unchecked, so a string from the environment works there. */
  #timeoutOf({ flags }: BroadcastOptions): number {
    const given: unknown = flags?.timeout ?? this.#timeoutMs;
    return Math.max(Number(given) || 1, 1);
  }

  #mayMatch({ rooms }: BroadcastOptions): boolean {
    if (rooms.size === 0) return this.sids.size > 0;
    for (const room of rooms) if (this.rooms.has(room)) return true;
    return false;
  }

  #matching(options: BroadcastOptions): Socket[] {
    const sockets: Socket[] = [];
    hostAdapter(this).apply(options, (socket) => sockets.push(socket));
    return sockets;
  }

  #runEverywhere(command: Command, { flags }: BroadcastOptions): void {
    if (!flags?.local) this.#bus.command(this, command);
    this.onCommand(command);
  }

  #ask(query: Query, timeoutMs: number, done: (error: Error | undefined, values: unknown[]) => void): void {
    const values: unknown[] = [];
    this.#bus.request(this, query, timeoutMs, {
      value: (value) => values.push(value),
      end: (error) => {
        this.requests.delete(query);
        done(error, values);
      },
    });
    this.requests.add(query);
  }

  #gather(query: Query, timeoutMs = this.#timeoutMs): Promise<unknown[]> {
    return new Promise((resolve, reject) =>
      this.#ask(query, timeoutMs, (error, values) => (error ? reject(error) : resolve(values))),
    );
  }
}
