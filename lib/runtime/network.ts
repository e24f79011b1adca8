import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import type { Connection, ConnectionEvents, Network } from '../core/env.js';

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

/** Lookups share Node's small thread pool with the disk, so a slow name gets one at a time. */
const lookups = new Map<string, Promise<string[]>>();

function addressesOf(host: string): Promise<string[]> {
  const addresses =
    lookups.get(host) ??
    lookup(host, { all: true })
      .then(
        (entries) => entries.map(({ address }) => address),
        () => [],
      )
      .finally(() => lookups.delete(host));
  lookups.set(host, addresses);
  return addresses;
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
};
