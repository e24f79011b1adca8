import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { realEnv, stderrLogger } from '../../lib/runtime/env.js';
import { ZooKeeperServer } from '../../lib/zookeeper/index.js';
import { Permission, Status } from '../../lib/zookeeper/protocol/codes.js';
import { DigestMd5Client } from '../../lib/zookeeper/protocol/digest-md5.js';
import { makeCertificates } from '../support/certificates.js';
import { rejection } from '../support/sim.js';
import { zkSandbox } from '../support/zk-servers.js';
import { all, create, get, set } from '../support/zk-sim.js';
import { ZkWire } from '../support/zk-wire.js';

const only = (scheme, id) => [{ perms: Permission.all, scheme, id }];
const at = (port) => ({ host: '127.0.0.1', port });

describe('A ZooKeeper server on real sockets', () => {
  const startZk = zkSandbox();
  const servers = [];
  let directory;

  beforeEach(() => (directory = mkdtempSync(join(tmpdir(), 'quorate-zk-'))));
  afterEach(async () => {
    await Promise.all(servers.splice(0).map((server) => server.close()));
    rmSync(directory, { recursive: true });
  });

  async function start(config = {}, properties = {}) {
    const options = { properties, logger: stderrLogger('silent') };
    servers.push(await ZooKeeperServer.start({ dataDir: directory, clientPort: 0, ...config }, options));
    return servers.at(-1);
  }

  it("refuses a directory with Apache ZooKeeper's files, and leaves it alone", async () => {
    mkdirSync(join(directory, 'logs/version-2'), { recursive: true });
    writeFileSync(join(directory, 'logs/version-2/log.1'), '');
    for (const config of [{ dataDir: join(directory, 'logs') }, { dataLogDir: join(directory, 'logs') }]) {
      const error = await rejection(start(config));
      expect([error.code, error.message.includes('quorate zk copy')]).to.eql(['DATA_DIR_MISMATCH', true]);
    }
    expect(readdirSync(directory, { recursive: true })).to.have.length(3);
  });

  it('names a client port that is taken, and frees its directory', async () => {
    const { clientPort } = await start();
    const dataDir = join(directory, 'second');
    const error = await rejection(start({ dataDir, clientPort }));
    expect([error.code, error.message.includes(`127.0.0.1:${clientPort}`)]).to.eql(['BIND_FAILED', true]);
    expect((await start({ dataDir })).role).to.equal('standalone');
  });

  it('lets superDigest past every ACL, and matches ip ACLs by subnet', async () => {
    const properties = {
      'zookeeper.DigestAuthenticationProvider.superDigest': 'super:D/InIHSb7yEEbrWz8b9l71RjZJU=',
    };
    const wire = await ZkWire.open(at((await start({}, properties)).clientPort));
    await all(wire, [
      create('/near', { acl: only('ip', '127.0.0.0/8') }),
      create('/far', { acl: only('ip', '10.0.0.0/8') }),
    ]);
    const statuses = async () =>
      (await all(wire, [get('/near'), get('/far'), set('/far', '')])).map(({ status }) => status);
    await wire.ok({ op: 'auth', scheme: 'digest', credential: 'super:wrong' });
    expect(await statuses()).to.eql([Status.ok, Status.noAuth, Status.noAuth]);
    await wire.ok({ op: 'auth', scheme: 'digest', credential: 'super:test' });
    expect(await statuses()).to.eql([Status.ok, Status.ok, Status.ok]);
  });

  it('takes TLS clients by their certificates, and no others', async () => {
    const { ca, server, issue } = makeCertificates(directory);
    const subject = 'CN=app,O=Shop\\, Inc.,C=NL';
    const [app, stranger] = [issue('app', '/C=NL/O=Shop, Inc./CN=app'), makeCertificates(directory).client];
    const stores = { 'ssl.keyStore.location': server.storeFile, 'ssl.trustStore.location': ca.certFile };
    for (const clientAuth of ['need', 'want']) {
      const started = await start({ ...stores, secureClientPort: 0, 'ssl.clientAuth': clientAuth });
      const connect = ({ key, cert } = {}) =>
        ZkWire.open(at(started.secureClientPort), { tls: { ca: ca.cert, key, cert } });
      const wire = await connect(app);
      await wire.ok(create(`/${clientAuth}`, { acl: only('auth', '') }));
      expect((await wire.ok({ op: 'getAcl', path: `/${clientAuth}` })).acl).to.eql(only('x509', subject));
      expect((await connect(stranger)).session).to.equal(undefined);
      expect((await ZkWire.open(at(started.secureClientPort))).session).to.equal(undefined);
      const anonymous = await (await connect()).send(get(`/${clientAuth}`));
      expect(anonymous.status).to.equal(clientAuth === 'need' ? Status.connectionLoss : Status.noAuth);
      await started.close();
    }
  });

  describe('with SASL', () => {
    async function startWithSasl(config) {
      const jaas = join(directory, 'jaas.conf');
      writeFileSync(
        jaas,
        'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="right"; };',
      );
      const server = await start(config, { 'java.security.auth.login.config': jaas });
      return () => ZkWire.open(at(server.clientPort));
    }

    async function logIn(wire, password) {
      const client = new DigestMd5Client('ann', password, realEnv().random);
      const { token } = await wire.ok({ op: 'sasl', token: '' });
      return (await wire.send({ op: 'sasl', token: client.step(Buffer.from(token)).response })).status;
    }

    it('gives the identity for the right password, and hangs up on a wrong one', async () => {
      const connect = await startWithSasl({});
      const [ann, guesser, anonymous] = [await connect(), await connect(), await connect()];
      expect([await logIn(ann, 'right'), await logIn(guesser, 'wrong')]).to.eql([
        Status.ok,
        Status.authFailed,
      ]);
      await guesser.closed;
      await ann.ok(create('/hers', { acl: only('auth', '') }));
      expect((await ann.ok({ op: 'getAcl', path: '/hers' })).acl).to.eql(only('sasl', 'ann'));
      expect((await anonymous.send(get('/hers'))).status).to.equal(Status.noAuth);
    });

    it('lets a failed client stay, with no identity, if that is allowed', async () => {
      const wire = await (await startWithSasl({ allowSaslFailedClients: true }))();
      await logIn(wire, 'wrong');
      expect((await wire.ok({ op: 'whoAmI' })).identities).to.eql([{ scheme: 'ip', id: '127.0.0.1' }]);
    });

    it('serves nobody else if it is required', async () => {
      const connect = await startWithSasl({
        sessionRequireClientSASLAuth: true,
        allowSaslFailedClients: true,
      });
      const [ann, guesser, anonymous] = [await connect(), await connect(), await connect()];
      expect([await logIn(ann, 'right'), await logIn(guesser, 'wrong')]).to.eql([
        Status.ok,
        Status.saslRequired,
      ]);
      expect((await anonymous.send(create('/x'))).status).to.equal(Status.saslRequired);
      await Promise.all([guesser.closed, anonymous.closed]);
      await ann.ok(create('/x'));
    });
  });

  it('keeps its data through SIGTERM, which ends it with code 0, and through SIGKILL', async () => {
    const [server] = (await startZk('quorate', { flags: ['-Xmx1g', '-Dlog4j.debug'] })).servers;
    for (const signal of ['SIGTERM', 'SIGKILL']) {
      const wire = await ZkWire.open(server.address);
      await wire.ok(create(`/${signal}`));
      expect(await server.stop(signal)).to.equal(signal === 'SIGTERM' ? 0 : null);
      await server.restart();
      await (await ZkWire.open(server.address, wire.session)).ok(get(`/${signal}`));
    }
  });
});
