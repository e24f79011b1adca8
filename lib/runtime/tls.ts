import type { X509Certificate } from 'node:crypto';
import type { Server, Socket } from 'node:net';
import { connect, createServer } from 'node:tls';
import type { Address } from '../core/address.js';
import type { TlsOptions } from '../core/env.js';

const HANDSHAKE_TIMEOUT_MS = 10_000;

/** Node gives one escaped part a line, the most general first. RFC 2253 has them the other way round. */
const subjectOf = ({ subject = '' }: Partial<X509Certificate>): string =>
  subject.split('\n').reverse().join(',').replaceAll(' + ', '+');

export function createSecureServer(
  { clientAuth = 'none', ...options }: TlsOptions,
  accept: (socket: Socket, subject?: string) => void,
): Server {
  const settings = {
    ...options,
    noDelay: true,
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    requestCert: clientAuth !== 'none',
    rejectUnauthorized: clientAuth === 'need',
  };
  return (
    createServer(settings, (socket) => {
      const certificate = socket.getPeerX509Certificate();
      if (certificate && !socket.authorized) socket.destroy();
      else accept(socket, certificate && subjectOf(certificate));
    })
      // A handshake that has not finished must not keep a closed server's process alive.
      .on('connection', (socket: Socket) => socket.unref())
      .on('tlsClientError', (_error, socket) => socket.destroy())
  );
}

export const connectSecurely = ({ host, port }: Address, options: TlsOptions): Socket =>
  connect({ ...options, host, port }).setNoDelay();
