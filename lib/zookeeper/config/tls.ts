import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import type { TlsOptions } from '../../core/env.js';
import { messageOf, type QuorateError } from '../../core/errors.js';
import type { Entries } from './entries.js';
import type { Entry } from './entry.js';
import { readConfigFile } from './files.js';
import { PEM_CERTIFICATE } from '../../wire/certificate-check.js';

type Store = 'keyStore' | 'trustStore';

const VERSIONS = ['TLSv1.2', 'TLSv1.3'] as const;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----/;

/** Everything is tried here, so that a bad file stops the start and not the first client. */
export function readTls(entries: Entries): TlsOptions {
  const clientAuth = entries.filled('ssl.clientAuth')?.oneOf(['none', 'want', 'need']) ?? 'need';
  const tls = { ...readIdentity(entries), ca: readTrust(entries), clientAuth, ...readProtocols(entries) };
  if (clientAuth !== 'none' && tls.ca === undefined) {
    const cure =
      "Give a PEM file of the authorities that sign clients' certificates, or set ssl.clientAuth=none.";
    throw entries.missing('ssl.trustStore.location', cure);
  }
  try {
    process.getBuiltinModule('node:tls').createSecureContext(tls);
  } catch (cause) {
    throw entries.error(
      `OpenSSL refuses the ssl.* settings (${messageOf(cause)}). Check the key and suites.`,
    );
  }
  return tls;
}

function readIdentity(entries: Entries): Pick<TlsOptions, 'key' | 'cert' | 'passphrase'> {
  const store = readStore(entries, 'keyStore');
  if (!store) {
    const cure = "secureClientPort needs a PEM file with this server's private key and certificate.";
    throw entries.missing('ssl.keyStore.location', cure);
  }
  const { location, pem, certificates } = store;
  if (!PRIVATE_KEY.test(pem)) throw location.error('holds no private key. Append the key to the file.');

  const passwordFile = entries.filled('ssl.keyStore.passwordPath');
  const password = entries.filled('ssl.keyStore.password')?.verbatim;
  const passphrase = passwordFile ? readNamedFile(passwordFile).replace(/\n$/, '') : password;
  let key: KeyObject;
  try {
    // Without a passphrase, OpenSSL might ask for one at the terminal.
    key = createPrivateKey({ key: pem, passphrase: passphrase ?? '' });
  } catch (cause) {
    const cure = 'If it is encrypted, check ssl.keyStore.password.';
    throw location.error(`holds a private key that cannot be read. ${cure}`, { cause });
  }
  if (!certificates[0]?.checkPrivateKey(key)) {
    throw location.error("holds a key that its first certificate is not for. Put the server's own first.");
  }
  return { key: pem, cert: certificates.join(''), passphrase };
}

const readTrust = (entries: Entries): string | undefined =>
  readStore(entries, 'trustStore')?.certificates.join('');

const readNamedFile = (entry: Entry, ifNotText?: QuorateError): string =>
  readConfigFile(entry.path(), `Correct ${entry.key} at ${entry.place}.`, ifNotText);

function readStore(
  entries: Entries,
  store: Store,
): { location: Entry; pem: string; certificates: X509Certificate[] } | undefined {
  const location = entries.filled(`ssl.${store}.location`);
  const declared = entries.filled(`ssl.${store}.type`)?.oneOf(['PEM', 'JKS', 'PKCS12', 'BCFKS']);
  if (!location) return undefined;
  const file = location.path();
  const type = declared ?? typeByName(file);
  if (type !== 'PEM') {
    throw location.error(`is a ${type} store, and only PEM is read. ${conversion(store, type, file)}`);
  }

  const notPem = location.error(`is not PEM text. It may be a Java store. ${conversion(store, 'JKS', file)}`);
  const pem = readNamedFile(location, notPem);
  const blocks = pem.match(PEM_CERTIFICATE);
  if (!blocks) throw location.error('holds no PEM certificate. Add one, from its BEGIN to its END line.');
  try {
    return { location, pem, certificates: blocks.map((block) => new X509Certificate(block)) };
  } catch (cause) {
    throw location.error('holds a damaged certificate. Export it again.', { cause });
  }
}

function typeByName(file: string): string {
  if (/(\.jks|keystore|truststore|cacerts)$/i.test(file)) return 'JKS';
  if (/\.bcfks$/i.test(file)) return 'BCFKS';
  return /\.(p12|pfx|pkcs12)$/i.test(file) ? 'PKCS12' : 'PEM';
}

function conversion(store: Store, type: string, file: string): string {
  const isPkcs12 = type === 'PKCS12';
  const toPkcs12 = `keytool -importkeystore -srckeystore "${file}" -destkeystore ${store}.p12 -deststoretype PKCS12 && `;
  const input = isPkcs12 ? `"${file}"` : `${store}.p12`;
  const toPem = `openssl pkcs12 -in ${input} -out ${store}.pem${store === 'trustStore' ? ' -nokeys' : ''}`;
  return `Convert it, name the new file, and set ssl.${store}.type=PEM: ${isPkcs12 ? '' : toPkcs12}${toPem}`;
}

function readProtocols(entries: Entries): Pick<TlsOptions, 'minVersion' | 'maxVersion' | 'ciphers'> {
  const protocol = entries.filled('ssl.protocol');
  const listed =
    entries.filled('ssl.enabledProtocols') ?? (protocol?.text() === 'TLS' ? undefined : protocol);
  const allowed = listed
    ? keepSupported(entries, listed, (name) => VERSIONS.find((v) => v === name))
    : VERSIONS;

  const suites = entries.filled('ssl.ciphersuites');
  const ciphers = suites && keepSupported(entries, suites, openSslName);
  // OpenSSL keeps a list for each version, and would use its default for one that was given none.
  const versionOf = (cipher: string) => (cipher.startsWith('TLS_') ? 'TLSv1.3' : 'TLSv1.2');
  const versions = VERSIONS.filter(
    (version) => allowed.includes(version) && (ciphers?.map(versionOf).includes(version) ?? true),
  );
  if (suites && versions.length === 0) {
    throw suites.error(`has no suite for ${allowed.join(', ')}. Add one, or change ssl.enabledProtocols.`);
  }
  return { minVersion: versions[0], maxVersion: versions.at(-1), ciphers: ciphers?.join(':') };
}

/** Leaving a name out only narrows what is allowed, so a note is enough while any remains. */
function keepSupported<Name>(
  entries: Entries,
  entry: Entry,
  translate: (name: string) => Name | undefined,
): Name[] {
  const kept = entry.list().flatMap((name) => translate(name) ?? []);
  const dropped = entry.list().filter((name) => translate(name) === undefined);
  if (kept.length === 0) {
    throw entry.error(
      `allows only ${dropped.join(', ')}, which this server does not offer. ` +
        'Remove the key, or use the Java names for TLSv1.2 and TLSv1.3 and their suites.',
    );
  }
  if (dropped.length > 0)
    entries.note(entry, `lists ${dropped.join(', ')}, which this server does not offer.`);
  return kept;
}

/** Java names a suite as IANA does. OpenSSL does so only for TLS 1.3. */
function openSslName(suite: string): string | undefined {
  const name = suite.includes('_WITH_')
    ? suite
        .replace(/^TLS_(RSA_WITH_)?|WITH_|CBC_/g, '')
        .replace('AES_', 'AES')
        .replace('POLY1305_SHA256', 'POLY1305')
        .replaceAll('_', '-')
    : suite;
  return process.getBuiltinModule('node:tls').getCiphers().includes(name.toLowerCase())
    ? name.toUpperCase()
    : undefined;
}
