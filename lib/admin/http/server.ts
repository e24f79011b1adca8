import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { formatAddress, isLoopback, type Address } from '../../core/address.js';
import type { Listener } from '../../core/env.js';
import { QuorateError } from '../../core/errors.js';
import { adminHandler, send, text, type Inspected } from './handler.js';
import { explainListenError } from '../../core/system-errors.js';

export const MAX_CONNECTIONS = 256;
const IDLE_MS = 30_000;

/** Guards against DNS rebinding. A web page can point its own name at loopback, but the Host header then has that name. */
function isOwnHost(header: string, bound: string): boolean {
  const host = header
    .toLowerCase()
    .replace(/:\d*$/, '')
    .replace(/^\[(.*)\]$/, '$1');
  return host === 'localhost' || host === bound.toLowerCase() || isLoopback(host);
}

/** An HTTP server with nothing but `adminHandler`. */
export async function serveAdmin(channel: Inspected, address: Address): Promise<Listener> {
  const handler = adminHandler(channel);
  const server = createServer().setTimeout(IDLE_MS);
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen({ ...address, exclusive: true }), 'listening').catch((cause: unknown) => {
    const message = `Cannot serve the admin pages at ${formatAddress(address)}. ${explainListenError(cause, { host: 'the host', port: 'port' })}`;
    throw new QuorateError('BIND_FAILED', message, { cause });
  });
  const { address: ip, port } = server.address() as AddressInfo;
  server.on('request', (request, response) => {
    const { host = 'localhost' } = request.headers;
    if (!isLoopback(ip) || isOwnHost(host, address.host)) handler(request, response);
    else send(response, text(403, 'This server is on loopback. Ask for it as localhost or 127.0.0.1.'));
  });
  // A failed accept loses only that connection.
  server.on('error', () => undefined);
  return {
    port,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
