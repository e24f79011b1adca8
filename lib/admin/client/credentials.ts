import type { Disk } from '../../core/disk.js';
import type { TlsOptions } from '../../core/env.js';
import type { Secret } from '../../core/secret.js';
import { tlsWithCertificates, tlsWithKeys, type CertificateFiles } from '../../wire/credentials.js';
import { keysOf } from '../../wire/keys.js';

/** As a transport's options have them. */
export interface Proofs extends Partial<CertificateFiles> {
  readonly secret?: readonly Secret[] | undefined;
}

/** Deriving keys is slow on purpose. */
const derived = new WeakMap<Secret, TlsOptions>();

function tlsWithSecret(secret: Secret): TlsOptions {
  const tls = derived.get(secret) ?? tlsWithKeys([keysOf(secret)]);
  derived.set(secret, tls);
  return tls;
}

/** What to dial with. As between members, certificates take the place of a secret. */
export const credentialsOf = async (disk: Disk, proofs: Proofs): Promise<TlsOptions[]> =>
  proofs.tls_cert
    ? [await tlsWithCertificates(disk, proofs as CertificateFiles)]
    : (proofs.secret ?? []).map(tlsWithSecret);
