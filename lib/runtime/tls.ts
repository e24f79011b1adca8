import type { X509Certificate } from 'node:crypto';
import type { LookupFunction, Server, Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import type { Address } from '../core/address.js';
import type { TlsOptions } from '../core/env.js';
import { IS_BUN } from './bun.js';

/** node:tls is loaded on first use, since it takes memory and most members use no TLS. This call does no IO. */
const nodeTls = () => process.getBuiltinModule('node:tls');

const HANDSHAKE_TIMEOUT_MS = 10_000;

/**
 * OpenSSL ties a pre-shared key from a callback to SHA-256. `ca` is empty, so that no certificate can stand in for the
 * key.
 */
const WITH_SHARED_KEY = { ciphers: 'TLS_AES_128_GCM_SHA256', ca: [] };

/** Node gives one escaped part of the subject on each line, the most general first. RFC 2253 has the reverse order. */
const subjectOf = ({ subject = '' }: Partial<X509Certificate>): string =>
  subject.split('\n').reverse().join(',').replaceAll(' + ', '+');

export function createSecureServer(
  { clientAuth = 'none', sharedKeys, ...options }: TlsOptions,
  accept: (socket: Socket, subject?: string) => void,
): Server {
  const settings = {
    ...options,
    ...(sharedKeys && {
      ...WITH_SHARED_KEY,
      pskCallback: (_socket: Socket, id: string) => sharedKeys.find((one) => one.id === id)?.key ?? null,
    }),
    noDelay: true,
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    requestCert: clientAuth !== 'none',
    rejectUnauthorized: clientAuth === 'need',
  };
  return (
    nodeTls()
      .createServer(settings, (socket) => {
        const certificate = socket.getPeerX509Certificate();
        if (certificate && !socket.authorized) socket.destroy();
        else accept(socket, certificate && subjectOf(certificate));
      })
      // A handshake that has not finished must not keep a closed server's process alive.
      .on('connection', (socket: Socket) => socket.unref())
      .on('tlsClientError', (_error, socket) => socket.destroy())
  );
}

/** Making a context costs more than a refused dial does, and a search for peers may dial a hundred ports. */
const clientContexts = new WeakMap<TlsOptions, SecureContext>();

export function connectSecurely(
  to: Address & { readonly lookup?: LookupFunction | undefined },
  tls: TlsOptions,
): Socket {
  const { sharedKeys, anyName, ...given } = tls;
  const [shared] = sharedKeys ?? [];
  const options = { ...given, ...(shared && WITH_SHARED_KEY) };
  const secureContext = clientContexts.get(tls) ?? nodeTls().createSecureContext(options);
  clientContexts.set(tls, secureContext);
  return nodeTls()
    .connect({
      ...options,
      // Bun checks no name unless it is given one, and overlooks it beside a context.
      ...(IS_BUN && !anyName ? { servername: options.servername ?? to.host } : { secureContext }),
      ...(anyName && { checkServerIdentity: () => undefined }),
      ...(shared && { pskCallback: () => ({ identity: shared.id, psk: shared.key }) }),
      // Set explicitly, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn the check off.
      rejectUnauthorized: true,
      ...to,
    })
    .setNoDelay();
}
