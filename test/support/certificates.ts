import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Makes an authority with the openssl command, in a new folder inside `parent`, and has it sign a server
 * certificate for loopback and a client certificate. Each has `key` and `cert` as PEM texts, `keyFile` and
 * `certFile`, and a `storeFile` with both. `issue` signs further ones.
 */
export function makeCertificates(parent) {
  const folder = mkdtempSync(join(parent, 'certificates-'));

  function make(name, subject, ...options) {
    const [keyFile, certFile, storeFile] = ['key', 'crt', 'pem'].map((end) => join(folder, `${name}.${end}`));
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'.split(' ');
    const output = ['-subj', subject, '-keyout', keyFile, '-out', certFile];
    execFileSync('openssl', [...request, ...output, ...options], { stdio: 'pipe' });
    const [key, cert] = [keyFile, certFile].map((file) => readFileSync(file, 'utf8'));
    writeFileSync(storeFile, key + cert);
    return { key, cert, keyFile, certFile, storeFile };
  }

  const ca = make('ca', '/CN=Test authority');
  const signed = ['-CA', ca.certFile, '-CAkey', ca.keyFile, '-addext', 'basicConstraints=CA:FALSE'];
  const issue = (name, subject = `/CN=${name}`, ...options) => make(name, subject, ...signed, ...options);
  const loopback = ['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1'];
  /** The same key with a certificate that has run out. */
  function expire({ keyFile }) {
    const expired = join(folder, 'expired.crt');
    const input = execFileSync('openssl', ['req', '-new', '-key', keyFile, '-subj', '/CN=expired']);
    const signer = ['-CA', ca.certFile, '-CAkey', ca.keyFile];
    execFileSync('openssl', ['x509', '-req', ...signer, '-days', '-1', '-out', expired], {
      input,
      stdio: 'pipe',
    });
    return { keyFile, certFile: expired };
  }

  return {
    expire,
    ca,
    server: issue('server', '/CN=localhost', ...loopback),
    client: issue('client'),
    issue,
  };
}
