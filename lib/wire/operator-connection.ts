import { isIP } from 'node:net';
import type { Address } from '../core/address.js';
import type { Connection, ConnectionEvents, Network, TlsOptions } from '../core/env.js';
import { FrameReader, MAX_FRAME_BODY_BYTES } from './frame.js';
import { controlFrame, decodeControl, VERSIONS, type Hello } from './handshake.js';
import { whyCertificateIsBad } from './certificate-check.js';
import {
  asSentences,
  whyFailed,
  whyHungUp,
  whyRefused,
  whySilent,
  whyUntrusted,
  type DialPhase,
} from './connection-failure.js';

/** The first byte of a TLS server's answer to a plain request. */
const TLS_ALERT = 0x15;

/** Events may still follow a `close()`, for the frames that arrived in the same chunk. */
export interface OperatorEvents extends Pick<ConnectionEvents, 'closed'> {
  /** Bytes have arrived, so the other end is not silent. */
  heard?(): void;
  /** The member has said who it is. Its wire versions have not been checked. */
  hello(hello: Hello): void;
  /** The connection can take writes again. */
  drain?(): void;
  /** A frame that follows the hello. */
  frame?(body: Buffer): void;
  /** The other end does not answer as a member does. `wantsTls` if it sent a TLS alert in place of a hello. */
  garbled(wantsTls: boolean): void;
}

export interface OperatorConnection extends Connection {
  /** Why no hello has come yet, in whole sentences. */
  whySilent(): string;
}

/** Why an address does not serve, in whole sentences. `isDefinite` if waiting a few seconds is unlikely to help. */
export interface Failure {
  readonly reason: string;
  readonly isDefinite: boolean;
}

const OWN_CERTIFICATE = {
  subject: "This end's own certificate",
  purposes: ['client'],
  authorities: 'the CA file',
} as const;

/** Why a member did not greet a tool or a client. `now` is the time of day. */
export function whyNotGreeted(
  address: Address,
  tls: TlsOptions | undefined,
  now: number,
  ...[cause, error]: Parameters<ConnectionEvents['closed']>
): Failure {
  const definite = (reason: string): Failure => ({ reason, isDefinite: true });
  if (cause === 'refused') return definite(asSentences(whyRefused(address)));
  if (cause === 'failed') return definite(asSentences(whyFailed(error)));
  const own = tls && whyCertificateIsBad(tls, now, OWN_CERTIFICATE);
  if (cause === 'untrusted')
    return definite(`${asSentences(whyUntrusted(error, tls, true))} ${own ?? ''}`.trimEnd());
  return own ? definite(own) : { reason: asSentences(whyHungUp(tls)), isDefinite: false };
}

/**
 * Dials a member as an operator's tool does, with an `operator` frame in place of a hello. The member answers with its
 * hello, and does not take the connection for a peer's. The caller keeps the time, and closes the connection.
 */
export function connectAsOperator(
  network: Pick<Network, 'connect'>,
  address: Address,
  { tls, maxFrameBytes }: { readonly tls: TlsOptions | undefined; readonly maxFrameBytes: number },
  events: OperatorEvents,
): OperatorConnection {
  const frames = new FrameReader(Math.min(maxFrameBytes, MAX_FRAME_BODY_BYTES));
  let hasHello = false;
  let phase: DialPhase = isIP(address.host) ? 'dialling' : 'resolving';

  function onFrame(body: Buffer): void {
    if (hasHello) return events.frame?.(body);
    const control = decodeControl(body);
    if (control?.type !== 'hello') return events.garbled(false);
    hasHello = true;
    frames.maxBodyBytes = maxFrameBytes;
    events.hello(control);
  }

  const connection = network.connect(
    address,
    {
      resolved: () => void (phase = 'dialling'),
      connected: () => void (phase = 'connected'),
      data(chunk) {
        events.heard?.();
        if (frames.push(chunk, onFrame)) events.garbled(!hasHello && chunk[0] === TLS_ALERT);
      },
      drain: () => events.drain?.(),
      closed: (cause, error) => events.closed(cause, error),
    },
    tls,
  );
  connection.write(controlFrame({ type: 'operator', ...VERSIONS }));
  return Object.assign(connection, { whySilent: () => asSentences(whySilent(phase, address)) });
}
