import type { Disk } from '../core/disk.js';
import type { TlsOptions } from '../core/env.js';
import type { Secret } from '../core/secret.js';
import { tlsWithCertificates, tlsWithKeys, type CertificateFiles } from './credentials.js';
import { keysOf } from './keys.js';

/** The secrets or certificate files, under the names of the transport's options. */
export interface CredentialOptions extends Partial<CertificateFiles> {
  readonly secret?: readonly Secret[] | undefined;
}

/** A cache, because deriving keys is slow on purpose. */
const derived = new WeakMap<Secret, TlsOptions>();

function tlsWithSecret(secret: Secret): TlsOptions {
  const tls = derived.get(secret) ?? tlsWithKeys([keysOf(secret)]);
  derived.set(secret, tls);
  return tls;
}

/** The TLS settings to try, in order. As between members, certificates take the place of a secret. */
export const credentialsOf = async (disk: Disk, options: CredentialOptions): Promise<TlsOptions[]> =>
  options.tls_cert
    ? [await tlsWithCertificates(disk, options as CertificateFiles)]
    : (options.secret ?? []).map(tlsWithSecret);
