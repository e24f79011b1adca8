import { readFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import type { Address } from '../core/address.js';
import type { DatabaseUrl } from '../core/database-url.js';
import { makeRoomForSocket, refillReserve, withSpareDescriptor } from './descriptors.js';
import { lookupFor } from './dns.js';
import type { Dialect, Session, SslOptions } from './sql/dialect.js';

/** How long one of a name's addresses is tried before the next. Node's default is too short for another continent. */
const EACH_ADDRESS_MS = 1000;

/** The files are read for each connection, since certificates are renewed. */
function sslOptionsOf({ sslMode, sslFiles }: DatabaseUrl): SslOptions | false | undefined {
  if (sslMode === undefined || sslMode === 'disable') return sslMode && false;
  const files = Object.entries(sslFiles).flatMap(([option, path]) =>
    path === undefined ? [] : [[option, withSpareDescriptor(() => readFileSync(path, 'utf8'))] as const],
  );
  return {
    ...Object.fromEntries(files),
    rejectUnauthorized: sslMode.startsWith('verify'),
    checksName: sslMode === 'verify-full',
  };
}

/**
 * A connection to a database. The socket is ours and not the driver's, so that its name is resolved without libuv's
 * pool, and so that it can be ended whatever the driver is waiting for.
 */
export class DatabaseConnection {
  readonly session: Session;
  readonly #socket: Socket;
  readonly #lookup = new AbortController();

  constructor(dialect: Dialect, url: DatabaseUrl, server: Address, statementMs: number) {
    const ssl = sslOptionsOf(url);
    makeRoomForSocket();
    this.#socket = server.host.startsWith('/')
      ? connect(dialect.socketPathOf(server))
      : connect({
          ...server,
          noDelay: true,
          lookup: lookupFor(this.#lookup.signal),
          autoSelectFamilyAttemptTimeout: EACH_ADDRESS_MS,
        });
    // The driver reports errors to its callers.
    this.#socket.on('error', () => undefined).once('close', refillReserve);
    try {
      this.session = dialect.connect({ socket: this.#socket, server, ssl, statementMs });
    } catch (error) {
      this.destroy();
      throw error;
    }
  }

  get isClosed(): boolean {
    return this.#socket.destroyed;
  }

  destroy(): void {
    this.#lookup.abort();
    this.#socket.destroy();
  }
}
