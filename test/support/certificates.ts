import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Makes an authority with the openssl command, in a new folder inside `parent`, and has it sign a server
 * certificate for loopback and a client certificate. Each has `key` and `cert` as PEM texts, `keyFile` and
 * `certFile`, and a `storeFile` with both. `issue` signs further ones, and `intermediate` further authorities.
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
  const signer = ['-CA', ca.certFile, '-CAkey', ca.keyFile];
  const signed = [...signer, '-addext', 'basicConstraints=CA:FALSE'];
  const intermediate = (name, ...options) =>
    make(name, `/CN=${name}`, ...signer, '-addext', 'basicConstraints=CA:TRUE', ...options);
  const issue = (name, subject = `/CN=${name}`, ...options) => make(name, subject, ...signed, ...options);
  const loopback = ['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1'];
  /** The same key with a certificate that has run out. Only `openssl ca` takes past dates in every release. */
  function expire({ keyFile }) {
    const openssl = (command, ...more) =>
      execFileSync('openssl', [...command.split(' '), ...more], { cwd: folder, stdio: 'pipe' });
    writeFileSync(join(folder, 'issued'), '');
    writeFileSync(
      join(folder, 'ca.cnf'),
      '[own]\ndatabase = issued\nserial = serial\n[names]\ncommonName = supplied\n',
    );
    openssl('req -new -subj /CN=expired -out expired.csr -key', keyFile);
    openssl(
      'ca -batch -notext -config ca.cnf -name own -policy names -create_serial -md sha256 -outdir . -cert ca.crt ' +
        '-keyfile ca.key -startdate 200101000000Z -enddate 200102000000Z -in expired.csr -out expired.crt',
    );
    return { keyFile, certFile: join(folder, 'expired.crt') };
  }

  return {
    expire,
    ca,
    server: issue('server', '/CN=localhost', ...loopback),
    client: issue('client'),
    issue,
    intermediate,
  };
}
