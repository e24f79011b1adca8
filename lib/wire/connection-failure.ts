import { isIP } from 'node:net';
import { isLoopback, type Address } from '../core/address.js';
import type { TlsOptions } from '../core/env.js';
import { messageOf } from '../core/errors.js';
import { nameServerSilent } from '../core/name-failures.js';
import { codeOf, describeHostLimit } from '../core/system-errors.js';

/*
 * Why a connection failed before the other end had greeted. "It" is the other end. Each text begins in lower case, and
 * has no final full stop, so that it fits into brackets.
 */

export const asSentences = (text: string): string => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
export const asClause = (text: string): string =>
  text.charAt(0).toLowerCase() + text.slice(1).replace(/\.$/, '');

/** How far a dial has come. */
export type DialPhase = 'resolving' | 'dialling' | 'connected';

export function whySilent(phase: DialPhase, { host }: Address): string {
  if (phase === 'resolving') return asClause(nameServerSilent(host));
  return phase === 'dialling'
    ? 'no answer. The address may be wrong, its host may be down, or a firewall may drop the port'
    : 'no answer, although it accepts connections. Its process may be frozen or overloaded, or be another program';
}

export const whyRefused = ({ host }: Address): string =>
  isIP(host) && isLoopback(host)
    ? 'nothing listens there'
    : 'nothing listens there, or a firewall rejects the port. Check that it runs, and on which address and port';

const BLOCKED_HERE = "this machine's firewall or security policy forbids the connection. Allow it";

const NETWORK_CAUSES: Readonly<Record<string, string>> = {
  EHOSTUNREACH: 'its host is down, or a firewall rejects the port. Check the address and the firewall',
  ENETUNREACH: "this machine has no route to it. Check the address, and this machine's network",
  ETIMEDOUT: 'no answer. Its host may be down, or a firewall may drop the port',
  EADDRNOTAVAIL:
    'this machine has no local port left, or no address of that IP version. Check the address, and the number of connections',
  EACCES: BLOCKED_HERE,
  EPERM: BLOCKED_HERE,
};

/** For a connection that closed as `failed`. */
export function whyFailed(error: NodeJS.ErrnoException | undefined): string {
  if (error?.syscall === 'lookup') return asClause(messageOf(error));
  const [code, limit] = [codeOf(error), describeHostLimit(error)];
  if (limit) return asClause(limit);
  return `${code ? `${code}: ` : ''}${NETWORK_CAUSES[code] ?? `the network fails with "${error?.message ?? ''}"`}`;
}

const UNKNOWN_AUTHORITY =
  'its certificate is not signed by an authority that is trusted here. Use certificates from the same authority';

/** By OpenSSL's code for the outcome of a verification. */
const CERTIFICATE_CAUSES: Readonly<Record<string, string>> = {
  CERT_HAS_EXPIRED:
    "its certificate, or the authority that signed it, has expired. Renew it there, or correct this machine's clock",
  CERT_NOT_YET_VALID: "its certificate is not valid yet. Compare this machine's clock with the authority's",
  INVALID_PURPOSE: 'its certificate is not valid for this use. Check its extendedKeyUsage',
  ERR_TLS_CERT_ALTNAME_INVALID:
    'its certificate is for another name. Dial a name that it has, or issue one for this name',
  CERT_SIGNATURE_FAILURE: UNKNOWN_AUTHORITY,
  DEPTH_ZERO_SELF_SIGNED_CERT: UNKNOWN_AUTHORITY,
  SELF_SIGNED_CERT_IN_CHAIN: UNKNOWN_AUTHORITY,
  UNABLE_TO_GET_ISSUER_CERT: UNKNOWN_AUTHORITY,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: UNKNOWN_AUTHORITY,
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: UNKNOWN_AUTHORITY,
};

/** OpenSSL's own message runs over several lines, and names its source files. */
const reasonOf = (error: (Error & { reason?: string }) | undefined): string =>
  /:SSL routines:[^:]*:([^:]+)/.exec(error?.message ?? '')?.[1] ?? error?.reason ?? error?.message ?? '';

const isNotTls = (reason: string): boolean =>
  /wrong version number|http request|packet length too long/.test(reason);

/** For a connection that closed as `untrusted`, whatever protocol it was to carry. */
export function whyTlsFailed(error: Error | undefined): string {
  const reason = reasonOf(error);
  if (isNotTls(reason)) return 'it does not use TLS. Check the port, and whether TLS is on at both ends';
  if (/did not return a certificate/.test(reason)) return 'it has no certificate. Give it one';
  if (/certificate required/.test(reason)) return 'it demands a certificate. Give one';
  return (
    CERTIFICATE_CAUSES[codeOf(error)] ??
    `the TLS handshake fails with "${reason}". Compare the TLS settings of both ends`
  );
}

const ONE_KIND = 'Use certificates everywhere, or the same secret everywhere';

/** As `whyTlsFailed`, where the other end should be a member, or has dialled one. */
export function whyUntrusted(
  error: Error | undefined,
  tls: TlsOptions | undefined,
  hasDialled: boolean,
): string {
  const reason = reasonOf(error);
  const ours = tls?.sharedKeys ? 'the same secret' : 'a certificate from the same authority';
  if (!tls) return whyHungUp(tls);
  if (isNotTls(reason))
    return `it does not use TLS. If it belongs to this cluster, give it ${ours}. Otherwise check the port`;
  // The simulator runs no TLS, and so has no error. A listener with a secret has no certificate to fall back on.
  const isUnknownKey = !error || /handshake failure|no suitable signature algorithm/.test(reason);
  if (!tls.sharedKeys)
    return !error
      ? UNKNOWN_AUTHORITY
      : isUnknownKey && hasDialled
        ? `it has a secret, and this end has certificates. ${ONE_KIND}`
        : whyTlsFailed(error);
  if (codeOf(error) in CERTIFICATE_CAUSES)
    return `it has certificates, and this end has a secret. ${ONE_KIND}`;
  if (!isUnknownKey) return whyTlsFailed(error);
  return hasDialled
    ? 'its secret differs. Use the same secret everywhere'
    : `its secret differs, or it has certificates. ${ONE_KIND}`;
}

/** For a member's port that closed as `ended`. A member answers a wrong secret with an alert, so that is no cause. */
export function whyHungUp(tls: TlsOptions | undefined): string {
  const stranger = 'a proxy with no member behind it, another program, or out of file descriptors';
  const why = !tls
    ? `If it has a secret or certificates, use the same secret or authority here. Otherwise it is ${stranger}`
    : tls.sharedKeys
      ? `It may be ${stranger}`
      : `If it refuses this end's certificate, its log says why. Otherwise it is ${stranger}`;
  return `it hangs up without a greeting. ${why}`;
}
