import { expect } from 'chai';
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
