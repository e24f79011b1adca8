import { X509Certificate } from 'node:crypto';
import type { Disk } from '../core/disk.js';
import type { TlsOptions } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import type { Keys } from './keys.js';

export interface CertificateFiles {
  readonly tls_cert: string;
  readonly tls_key: string;
  readonly tls_ca: string;
}

const BETWEEN_MEMBERS = { minVersion: 'TLSv1.3' } as const;

/** TLS between members that share a secret. */
export const tlsWithKeys = (keys: readonly Keys[]): TlsOptions => ({
  ...BETWEEN_MEMBERS,
  sharedKeys: keys.map(({ id, forTls }) => ({ id: id.toString('hex'), key: forTls })),
});

async function readText(disk: Disk, path: string): Promise<string> {
  const file = await disk.open(path, 'read');
  try {
    return (await file.read(0, await file.size())).toString();
  } finally {
    await file.close();
  }
}

/** Members are dialled at whatever address they have today, so the authority's signature is all that counts. */
export async function tlsWithCertificates(disk: Disk, files: CertificateFiles): Promise<TlsOptions> {
  try {
    const [cert, key, ca = ''] = await Promise.all(
      [files.tls_cert, files.tls_key, files.tls_ca].map((path) => readText(disk, path)),
    );
    // Each throws for what is no certificate, as a file is while it is being replaced. An empty `ca` would trust the public ones.
    for (const text of [cert ?? '', ca]) new X509Certificate(text);
    process.getBuiltinModule('node:tls').createSecureContext({ cert, key: [key ?? ''], ca });
    return { ...BETWEEN_MEMBERS, cert, key, ca, clientAuth: 'need', anyName: true };
  } catch (cause) {
    throw new QuorateError(
      'BAD_OPTION',
      `Cannot use the certificate ${files.tls_cert} with the key ${files.tls_key} and the authority ${files.tls_ca}: ${messageOf(cause)}. ` +
        'All three must be PEM files, and the key must belong to the certificate and have no passphrase.',
      { cause },
    );
  }
}
