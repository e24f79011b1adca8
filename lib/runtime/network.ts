import { once } from 'node:events';
import { connect, createServer, isIP, type AddressInfo, type Server, type Socket } from 'node:net';
import { hostname } from 'node:os';
import type { TLSSocket } from 'node:tls';
import type { Address } from '../core/address.js';
import type {
  ClientConnection,
  Connection,
  ConnectionEvents,
  Listener,
  Network,
  TlsOptions,
} from '../core/env.js';
import { clearTimeout, nextTick, performance, setImmediate, setTimeout } from '../util/real-time.js';
import { bufferTraffic, type BufferTraffic } from './buffer-traffic.js';
import { isRefusalDoubtful, refuseTlsOnBun } from './bun.js';
import { bindDatagrams } from './datagrams.js';
import { keepRoomForAccepts, makeRoomForSocket, refillReserve } from './descriptors.js';
import { addressesOf, lookupFor, queryDns, resolveHost } from './dns.js';
import { interfaces } from './interfaces.js';
import { findLabel, holdLabel } from './labels.js';
import { namespaceId } from './namespace.js';
import { checkNetPermission } from './net-permission.js';
import { sourceFor } from './routes.js';
import { sharedReads, withSharedReads } from './shared-reads.js';
import { connectSecurely, createSecureServer } from './tls.js';

/** With a smaller buffer, a single batch would make every writer wait for `drain`. */
const WRITE_BUFFER_BYTES = 256 * 1024;

/** This much is written without waiting for the handler's end, while it is still in the processor's cache. */
const FLUSH_BYTES = 192 * 1024;

/** How long a closed connection may take to hand its last bytes to the system. */
const LINGER_MS = 1000;
const STALL_MS = 500;

type CloseCause = Parameters<ConnectionEvents['closed']>[0];

const CLOSE_CAUSES: Readonly<Record<string, CloseCause>> = {
  ECONNREFUSED: 'refused',
  ECONNRESET: 'ended',
  EPIPE: 'ended',
  EPROTO: 'untrusted',
  ERR_ACCESS_DENIED: 'failed',
  ERR_TLS_HANDSHAKE_TIMEOUT: 'failed',
};

/** System errors have a `syscall`, and TLS errors do not. A dial of a name with several addresses has `errors`. */
const causeOf = ({ code = '', syscall, errors }: NodeJS.ErrnoException & { errors?: unknown }): CloseCause =>
  CLOSE_CAUSES[code] ?? (syscall || errors ? 'failed' : 'untrusted');

/** Node refuses a certificate by hanging up, and keeps the reason on the socket. */
function handshakeErrorOf(error: Error, socket: TLSSocket): Error {
  const code = socket.authorizationError as unknown;
  return typeof code === 'string' ? Object.assign(new Error(code), { code }) : error;
}

const uncork = (socket: Socket): void => socket.uncork();

/** A TCP or TLS connection on a socket of Node's. */
class SocketConnection implements Connection {
  #events: ConnectionEvents | undefined;
  #isShakingHands = false;
  #wroteAt = Infinity;
  #awaitsInput = false;

  constructor(
    protected socket: Socket,
    private readonly traffic: BufferTraffic | undefined,
    private readonly dialledHost = '',
  ) {}

  reportTo(events: ConnectionEvents): this {
    this.#events = events;
    return this.#listen();
  }

  /** Like `reportTo`, after a TLS handshake. Until the handshake has succeeded, the connection can only be closed. */
  secureAndReportTo(tls: TlsOptions, events: ConnectionEvents): void {
    const plain = this.socket;
    this.#events = events;
    this.#isShakingHands = true;
    const server = createSecureServer(tls, (socket) => {
      this.socket = socket;
      this.#isShakingHands = false;
      this.#listen();
    });
    server.prependListener('tlsClientError', (error: Error, socket: TLSSocket) => {
      const cause = handshakeErrorOf(error, socket);
      this.#closed(causeOf(cause), cause);
    });
    server.emit('connection', plain);
  }

  setPaused(paused: boolean): void {
    if (paused) this.socket.pause();
    else this.socket.resume();
  }

  received(chunk: Buffer): void {
    this.traffic?.add(chunk.length);
    this.#events?.data(chunk);
  }

  #listen(): this {
    this.socket
      .on('lookup', (error: Error | null) => error ?? this.#events?.resolved?.())
      .on('connect', () => this.#events?.connected?.())
      .on('data', (chunk: Buffer) => this.received(chunk))
      .on('drain', () => this.#events?.drain())
      .on('end', () => this.#closed('ended'))
      .on('error', (error) => this.#closed(causeOf(error), error));
    return this;
  }

  #closed(cause: CloseCause, error?: Error): void {
    const events = this.#events;
    this.#events = undefined;
    this.socket.destroy();
    events?.closed(cause === 'refused' && isRefusalDoubtful(this.dialledHost) ? 'failed' : cause, error);
  }

  write(parts: readonly Buffer[]): boolean {
    const { socket } = this;
    // What one handler writes leaves in one system call.
    if (socket.writableCorked === 0) {
      socket.cork();
      // After a stall, timers run before input is read. Writing to a peer that has gone would lose its last, unread
      // bytes. So the write then waits until input has been read.
      const now = performance.now();
      this.#awaitsInput = now - this.#wroteAt > STALL_MS;
      if (this.#awaitsInput) setImmediate(uncork, socket);
      else nextTick(uncork, socket);
      this.#wroteAt = now;
    }
    for (const part of parts) {
      socket.write(part);
      this.traffic?.add(part.length);
    }
    if (socket.writableLength >= FLUSH_BYTES && !this.#awaitsInput) {
      socket.uncork();
      socket.cork();
    }
    return socket.writableLength < Math.max(WRITE_BUFFER_BYTES, socket.writableHighWaterMark);
  }

  close(): void {
    this.#events = undefined;
    const { socket } = this;
    if (socket.connecting || this.#isShakingHands) return void socket.destroy();
    // Unread input at close would reset the connection, and the peer could lose our last frames.
    socket.end().resume().unref();
    const linger = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    socket.once('close', () => clearTimeout(linger));
  }
}

/** A connection that a listener has accepted. */
class ServedConnection extends SocketConnection implements ClientConnection {
  readonly remote: Address;
  #reusesChunks = false;

  constructor(
    socket: Socket,
    readonly subject: string | undefined,
    traffic?: BufferTraffic,
  ) {
    super(socket, traffic);
    // A listener on `::` sees IPv4 clients at mapped addresses.
    this.remote = {
      host: socket.remoteAddress?.replace(/^::ffff:(?=\d+\.)/, '') ?? '',
      port: socket.remotePort ?? 0,
    };
  }

  reuseChunks(): void {
    this.#reusesChunks = true;
  }

  override reportTo(events: ConnectionEvents): this {
    if (this.#reusesChunks) this.socket = withSharedReads(this.socket, (chunk) => this.received(chunk));
    return super.reportTo(events);
  }

  get unsentBytes(): number {
    return this.socket.writableLength;
  }
}

async function listenOn(server: Server, { host, port }: Address): Promise<Listener> {
  checkNetPermission();
  makeRoomForSocket();
  // Without `exclusive`, the workers of node:cluster would share one port.
  await once(server.listen({ host, port, exclusive: true }), 'listening');
  // A failed accept loses that one connection, and its peer dials again.
  server.on('error', () => undefined);
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      server.close();
      return Promise.resolve();
    },
  };
}

export const realNetwork: Network = {
  listen(address, accept, currentTls) {
    const server = createServer({ noDelay: true }, (socket) => {
      const connection = new ServedConnection(socket, undefined, bufferTraffic);
      const tls = currentTls?.();
      if (tls) connection.secureAndReportTo(tls, accept(connection));
      else connection.reportTo(accept(connection));
    });
    // `serve` does not do this, because clients must not use up the reserve of descriptors.
    server
      .on('connection', refillReserve)
      .once('listening', () => server.once('close', keepRoomForAccepts()));
    return listenOn(server, address);
  },

  async serve(address, accept, tls, untrusted) {
    if (tls) refuseTlsOnBun('certificate', 'listener');
    const take = (socket: Socket, subject?: string): void => {
      const connection = new ServedConnection(socket, subject);
      connection.reportTo(accept(connection));
    };
    if (!tls) return listenOn(createServer({ noDelay: true }, take), address);
    const server = createSecureServer(tls, take);
    server.prependListener('tlsClientError', (error: Error, socket: TLSSocket) => {
      const cause = handshakeErrorOf(error, socket);
      if (causeOf(cause) === 'untrusted') untrusted?.(cause);
    });
    return listenOn(server, address);
  },

  connect({ host, port }, events, tls) {
    const onread = sharedReads((chunk) => connection.received(chunk));
    const closed = isIP(host) ? undefined : new AbortController();
    const to = { host, port, lookup: closed && lookupFor(closed.signal) };
    if (!closed) makeRoomForSocket();
    const socket = tls ? connectSecurely(to, tls) : connect({ ...to, noDelay: true, onread });
    socket.once('close', () => {
      closed?.abort();
      refillReserve();
    });
    const connection: SocketConnection = new SocketConnection(socket, bufferTraffic, host);
    return connection.reportTo(events);
  },

  resolve: resolveHost,
  lookUp: addressesOf,
  queryDns,
  checkTls: refuseTlsOnBun,
  bind: bindDatagrams,
  holdLabel,
  findLabel,
  interfaces,
  sourceFor,
  hostName: hostname,
  namespaceId,
};
