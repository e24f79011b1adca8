import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { hostname } from 'node:os';
import type { Connection, ConnectionEvents, Network } from '../core/env.js';
import { bindDatagrams } from './datagrams.js';
import { addressesOf, recordsOf } from './dns.js';
import { interfaces } from './interfaces.js';

/** With less, a single batch would make every writer wait for `drain`. */
const WRITE_BUFFER_BYTES = 256 * 1024;

/** How long a closed connection may take to hand its last bytes to the system. */
const LINGER_MS = 1000;

type CloseCause = Parameters<ConnectionEvents['closed']>[0];

const CLOSE_CAUSES: Readonly<Record<string, CloseCause>> = {
  ECONNREFUSED: 'refused',
  ECONNRESET: 'ended',
  EPIPE: 'ended',
};

class SocketConnection implements Connection {
  #events: ConnectionEvents | undefined;

  constructor(private readonly socket: Socket) {}

  reportTo(events: ConnectionEvents): this {
    this.#events = events;
    const closed = (cause: CloseCause): void => {
      const listener = this.#events;
      this.#events = undefined;
      this.socket.destroy();
      listener?.closed(cause);
    };
    this.socket
      .on('data', (chunk: Buffer) => this.#events?.data(chunk))
      .on('drain', () => this.#events?.drain())
      .on('end', () => closed('ended'))
      .on('error', ({ code = '' }: NodeJS.ErrnoException) => closed(CLOSE_CAUSES[code] ?? 'failed'));
    return this;
  }

  write(parts: readonly Buffer[]): boolean {
    const { socket } = this;
    // What one handler writes leaves in one system call.
    if (socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    for (const part of parts) socket.write(part);
    return socket.writableLength < Math.max(WRITE_BUFFER_BYTES, socket.writableHighWaterMark);
  }

  close(): void {
    this.#events = undefined;
    const { socket } = this;
    if (socket.connecting) return void socket.destroy();
    // Unread input at close would reset the connection, and the peer could lose our last frames.
    socket.end().unref();
    const linger = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    socket.once('close', () => clearTimeout(linger));
  }
}

export const realNetwork: Network = {
  async listen({ host, port }, accept) {
    const server = createServer({ noDelay: true }, (socket) => {
      const connection = new SocketConnection(socket);
      connection.reportTo(accept(connection));
    });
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
  },

  connect: ({ host, port }, events) =>
    new SocketConnection(connect({ host, port, noDelay: true })).reportTo(events),

  resolve: (host, done) => void addressesOf(host).then(done),
  queryDns: (query, done) => void recordsOf(query).then(done),
  bind: bindDatagrams,
  interfaces,
  hostName: hostname,
};
