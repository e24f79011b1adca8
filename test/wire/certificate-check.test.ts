import { expect } from 'chai';
import { execFileSync } from 'node:child_process';
import { whyCertificateIsBad } from '../../lib/wire/certificate-check.js';
import { watchTls } from '../../lib/zookeeper/server/main/tls-watch.js';
import { makeCertificates } from '../support/certificates.js';
import { sandbox } from '../support/processes.js';
import { logged, simulated } from '../support/sim.js';

const DAY_MS = 86_400_000;

describe("A check of one's own certificate", () => {
  const { directory } = sandbox();
  const use = { subject: 'It', purposes: ['server', 'client'], authorities: 'tls_ca' } as const;

  it('names each thing that a peer would object to', () => {
    const [{ ca, client, issue }, other] = [makeCertificates(directory()), makeCertificates(directory())];
    const outlasting = issue('long', '/CN=long', '-days', '9');
    const onlyServer = issue('server', '/CN=server', '-addext', 'extendedKeyUsage=serverAuth');
    const why = ({ cert }, days = 0, trusted = ca.cert) =>
      whyCertificateIsBad({ cert, ca: trusted }, Date.now() + days * DAY_MS, use);

    expect(why(client)).to.equal(undefined);
    expect(why(client, 0, other.ca.cert + ca.cert)).to.equal(undefined);
    expect(why(ca)).to.equal(undefined);
    expect(why(client, 3)).to.match(/^It expired at 20/);
    expect(why(client, -1)).to.match(/^It is not valid until 20/);
    expect(why(outlasting, 3)).to.include('authority "CN=Test authority", which expired');
    // The two authorities have the same name.
    expect(why(other.client)).to.include('not signed by an authority in tls_ca');
    expect(why(onlyServer)).to.include('not valid for client use');
  });

  it('follows a chain through an intermediate', () => {
    const { ca, issue, intermediate } = makeCertificates(directory());
    const why = (signer, days = 0) => {
      const leaf = issue('leaf', undefined, '-days', '9', '-CA', signer.certFile, '-CAkey', signer.keyFile);
      return whyCertificateIsBad(
        { cert: leaf.cert + signer.cert, ca: ca.cert },
        Date.now() + days * DAY_MS,
        use,
      );
    };
    const brief = intermediate('brief', '-days', '1');
    expect(why(brief)).to.equal(undefined);
    expect(why(brief, 1.5)).to.include('authority "CN=brief", which expired');
    expect(why(issue('plain'))).to.include('"CN=plain", which is not an authority');
  });

  it("finds an authority that is in OpenSSL's trusted form", () => {
    const { ca, client } = makeCertificates(directory());
    const trusted = execFileSync('openssl', [
      'x509',
      '-in',
      ca.certFile,
      '-addtrust',
      'clientAuth',
    ]).toString();
    expect(trusted).to.include('BEGIN TRUSTED CERTIFICATE');
    expect(whyCertificateIsBad({ cert: client.cert, ca: trusted }, Date.now(), use)).to.equal(undefined);
  });

  it('is logged once by a ZooKeeper server, beside the failed handshakes of its clients', () => {
    const { cert } = makeCertificates(directory()).server;
    return simulated(
      async (sim) => {
        let aheadMs = 0;
        const untrusted = await sim.start('zk', async (env) =>
          watchTls(
            { ...env, clock: Object.assign(env.clock, { wallTime: () => Date.now() + aheadMs }) },
            { cert },
          ),
        );
        expect(logged(sim)).to.equal('');
        aheadMs = 3 * DAY_MS;
        await sim.sleep(60_000);
        untrusted(Object.assign(new Error(), { code: 'CERT_HAS_EXPIRED' }));
        expect(logged(sim)).to.match(
          /^This server's own certificate .* expired at .*\nDropped a client .* has expired.*$/,
        );
      },
      { runs: 1 },
    )();
  });
});
