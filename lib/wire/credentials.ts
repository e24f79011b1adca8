import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { Disk } from '../core/disk.js';
import type { TlsOptions } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import type { Keys } from './keys.js';
import { explain, explainFileError } from '../core/system-errors.js';
import { certificatesIn } from './certificate-check.js';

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
  const refuse = (name: keyof CertificateFiles, why: string, cause?: unknown): never => {
    throw new QuorateError('BAD_OPTION', `Cannot use ${name}="${files[name]}". ${why}`, { cause });
  };

  async function load<T>(
    name: keyof CertificateFiles,
    kind: string,
    parse: (pem: string) => T,
  ): Promise<[string, T]> {
    const pem = await readText(disk, files[name]).catch((cause: unknown) =>
      refuse(name, explainFileError(cause), cause),
    );
    try {
      return [pem, parse(pem)];
    } catch (cause) {
      return refuse(name, `It must be PEM text with ${kind}.`, cause);
    }
  }

  // This throws for what is no certificate, as a file is while it is being replaced. An empty `ca` would trust the public ones.
  const firstOf = (pem: string): X509Certificate => certificatesIn(pem)[0] ?? new X509Certificate(pem);
  const [cert, certificate] = await load('tls_cert', 'a certificate', firstOf);
  // Without a passphrase, OpenSSL might ask for one at the terminal.
  const [key, privateKey] = await load('tls_key', 'a private key that has no passphrase', (pem) =>
    createPrivateKey({ key: pem, passphrase: '' }),
  );
  const [ca] = await load('tls_ca', "the authorities' certificates", firstOf);
  if (!certificate.checkPrivateKey(privateKey))
    refuse(
      'tls_key',
      `The key does not match the first certificate in ${files.tls_cert}, and must belong to it. Replace both together.`,
    );
  try {
    process.getBuiltinModule('node:tls').createSecureContext({ cert, key, ca });
  } catch (cause) {
    refuse('tls_cert', `OpenSSL refuses it: ${explain(cause, 'Issue another.')}`, cause);
  }
  return { ...BETWEEN_MEMBERS, cert, key, ca, clientAuth: 'need', anyName: true };
}
