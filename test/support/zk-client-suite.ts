import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { digestAclEntry, OPEN_ACL, Permission } from '../../lib/zookeeper/client/index.js';
import { Op } from '../../lib/zookeeper/protocol/codes.js';
import { FrameCutter } from '../../lib/zookeeper/protocol/frames.js';
import { makeCertificates } from './certificates.js';
import { cuttableEnv, clientSandbox, failure, reaches, recorder } from './zk-client.js';
import { APACHE_CLASSPATH, zkSandbox } from './zk-servers.js';

const JAAS = 'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_bob="secret"; };';

/** TLS needs Netty, of which Debian's manifest leaves out a part. */
const NETTY_CLASSPATH = ['-cp', `${APACHE_CLASSPATH}:/usr/share/java/netty-codec.jar`];

/** What the client must do against a standalone server of either kind. */
export function clientSuite(kind) {
  const start = zkSandbox(after);
  const open = clientSandbox();
  let folder, certificates, server, top, zk, root;
  let tests = 0;
  /** Each test has a chroot of its own, so all of them test that too. */
  const connect = (options) => open(server.connectString + root, options);

  before(async () => {
    folder = mkdtempSync(join(tmpdir(), 'quorate-test-'));
    certificates = makeCertificates(folder);
    writeFileSync(join(folder, 'jaas.conf'), JAAS);
    const cluster = await start(kind, {
      config: ({ sparePort }) => [
        'authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
        'serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory',
        `secureClientPort=${sparePort}`,
        'secureClientPortAddress=127.0.0.1',
        `ssl.keyStore.location=${certificates.server.storeFile}`,
        `ssl.trustStore.location=${certificates.ca.certFile}`,
        'ssl.trustStore.type=PEM',
      ],
      flags: [
        ...(kind === 'apache' ? NETTY_CLASSPATH : []),
        '-Dzookeeper.extendedTypesEnabled=true',
        `-Djava.security.auth.login.config=${join(folder, 'jaas.conf')}`,
      ],
    });
    [server] = cluster.servers;
  });
  after(() => rmSync(folder, { recursive: true, force: true }));

  beforeEach(async () => {
    top = await open(server.connectString);
    root = await top.create(`/test${++tests}`);
    zk = await connect();
  });

  describe('nodes', () => {
    it('are created, read, changed and deleted, under the chroot', async () => {
      const { path, stat } = await zk.createWithStat('/a', 'é');
      expect(await top.getData(root + path)).to.eql({ data: Buffer.from('é'), stat });
      expect(await zk.setData('/a', Uint8Array.of(0, 255), { version: 0 })).to.include({ version: 1 });
      expect(await zk.create('/a/b')).to.equal('/a/b');
      expect(await zk.getChildren('/')).to.eql(['a']);
      expect(await zk.getChildrenWithStat('/a')).to.eql({ children: ['b'], stat: await zk.exists('/a') });
      expect(await zk.getAllChildrenNumber('/')).to.equal(2);
      await zk.delete('/a/b', { version: 0 });
      await zk.sync();
      expect(await zk.exists('/a/b')).to.equal(undefined);
    });

    it('keep null data apart from empty data', async () => {
      await Promise.all([zk.create('/null', null), zk.create('/empty')]);
      expect((await zk.getData('/null')).data).to.equal(null);
      expect((await zk.getData('/empty')).data).to.eql(Buffer.alloc(0));
    });

    it('come in every kind', async () => {
      expect(await zk.create('/', '', { sequential: true })).to.equal('/0000000000');
      expect(await zk.create('/e', '', { sequential: true, ephemeral: true })).to.equal('/e0000000001');
      expect(await zk.create('/t', '', { sequential: true, ttl: 2 ** 35 })).to.equal('/t0000000002');
      expect(await zk.create('/ttl', '', { ttl: 600_000 })).to.equal('/ttl');
      expect((await zk.createWithStat('/c', 'x', { container: true })).stat.dataLength).to.equal(1);
      const { stat } = await zk.createWithStat('/mine', '', { ephemeral: true });
      expect(stat.ephemeralOwner).to.equal(zk.session.id);
      expect(await zk.getEphemerals()).to.have.members(['/e0000000001', '/mine']);
      expect(await zk.getEphemerals('/m')).to.eql(['/mine']);
    });

    it('refuse with a code, the path and a cure', async () => {
      await Promise.all([zk.create('/a'), zk.create('/a/e', '', { ephemeral: true })]);
      const error = await failure(zk.getData('/b'), 'NO_NODE');
      expect(error.path).to.equal('/b');
      expect(error.message).to.match(/^Node does not exist: \/b\. Create/);
      await failure(zk.create('/a'), 'NODE_EXISTS');
      await failure(zk.delete('/a'), 'NOT_EMPTY');
      await failure(zk.setData('/a', '', { version: 7 }), 'BAD_VERSION');
      await failure(zk.create('/a/e/f'), 'NO_CHILDREN_FOR_EPHEMERALS');
      await failure(zk.create('/b', '', { acl: [] }), 'INVALID_ACL');
    });

    it('take the largest request that fits, and refuse one byte more without sending it', async () => {
      await zk.create('/a');
      const room = 0xfffff - 20 - `${root}/a`.length;
      await failure(zk.setData('/a', Buffer.alloc(room + 1)), 'TOO_LARGE');
      expect(await zk.setData('/a', Buffer.alloc(room))).to.include({ version: 1 });
      expect((await zk.getData('/a')).data.length).to.equal(room);
    });

    it('see pipelined calls in order, which leave in one write', async () => {
      const { env, writes } = cuttableEnv();
      const client = await connect({ env });
      const calls = Array.from({ length: 200 }, (_, step) => [
        client.setData('/', `${step}`),
        client.getData('/'),
      ]);
      const reads = (await Promise.all(calls.flat())).filter((result) => 'data' in result);
      expect(reads.map(({ data }) => Number(data))).to.eql([...calls.keys()]);
      expect(writes.slice(1).filter(({ bytes }) => bytes.readInt32BE(8) !== Op.ping)).to.have.length(1);
    });
  });

  describe('multi', () => {
    it('gives each operation its result', async () => {
      const [first, second, third, stat, ...rest] = await zk.multi([
        { op: 'create', path: '/a', container: true },
        { op: 'create', path: '/a/', sequential: true, data: null },
        { op: 'create', path: '/t', ttl: 600_000 },
        { op: 'setData', path: '/a', data: 'xy', version: 0 },
        { op: 'check', path: '/a', version: 1 },
        { op: 'delete', path: '/t' },
      ]);
      expect([first, second, third]).to.eql(['/a', '/a/0000000000', '/t']);
      expect([stat.dataLength, ...rest]).to.eql([2, undefined, undefined]);
      expect(await zk.multi([])).to.eql([]);
    });

    it('names the operation that failed, changes nothing, and leaves a watch armed', async () => {
      const watch = recorder();
      await zk.create('/a', 'old');
      await zk.getData('/a', { watch });
      const set = { op: 'setData', path: '/a', data: 'new' };
      const error = await failure(
        zk.multi([set, { op: 'check', path: '/', version: 9 }, set]),
        'BAD_VERSION',
      );
      expect(error).to.include({ index: 1, path: '/' });
      expect([String((await zk.getData('/a')).data), watch.seen]).to.eql(['old', []]);
      await zk.multi([set]);
      expect(watch.seen).to.eql(['dataChanged /a']);
    });

    it('lets each read fail alone', async () => {
      await zk.create('/a', 'x');
      const [node, missing, children] = await zk.multiRead([
        { op: 'getData', path: '/a' },
        { op: 'getData', path: '/b' },
        { op: 'getChildren', path: '/' },
      ]);
      expect([String(node.data), missing.code, missing.path, children]).to.eql(['x', 'NO_NODE', '/b', ['a']]);
    });
  });

  describe('watches', () => {
    it('fire once, before the reply that shows the change', async () => {
      const watch = recorder();
      await zk.exists('/a', { watch });
      await zk.getChildren('/', { watch });
      await failure(zk.getData('/b', { watch }), 'NO_NODE');
      await zk.create('/a');
      expect(watch.seen.splice(0)).to.eql(['created /a', 'childrenChanged /']);
      await Promise.all([
        zk.create('/b'),
        zk.getData('/a', { watch }),
        zk.getChildrenWithStat('/a', { watch }),
      ]);
      await zk.delete('/a');
      await zk.create('/a');
      expect(watch.seen).to.eql(['deleted /a']);
    });

    it('do not overtake the code that awaits the read which set them', async () => {
      const order = [];
      const read = async () => await zk.getData('/', { watch: () => order.push('event') });
      await Promise.all([read().then(() => order.push('read')), zk.setData('/', 'x')]);
      expect(order).to.eql(['read', 'event']);
    });

    it('stay when persistent, and cover the subtree when recursive', async () => {
      const [persistent, recursive] = [recorder(), recorder()];
      await zk.addWatch('/a', persistent);
      await zk.addWatch('/', recursive, { recursive: true });
      await Promise.all([zk.create('/a'), zk.create('/a/b'), zk.setData('/a', 'x'), zk.delete('/a/b')]);
      expect(persistent.seen).to.eql([
        'created /a',
        'childrenChanged /a',
        'dataChanged /a',
        'childrenChanged /a',
      ]);
      expect(recursive.seen).to.eql(['created /a', 'created /a/b', 'dataChanged /a', 'deleted /a/b']);
    });

    it('are removed by type', async () => {
      const watch = recorder();
      await Promise.all([zk.getData('/', { watch }), zk.getChildren('/', { watch })]);
      await zk.removeWatches('/', { type: 'data' });
      expect([await zk.checkWatches('/', { type: 'data' }), await zk.checkWatches('/')]).to.eql([
        false,
        true,
      ]);
      await failure(zk.removeWatches('/', { type: 'data' }), 'NO_WATCHER');
      await Promise.all([zk.setData('/', 'x'), zk.create('/a')]);
      expect(watch.seen).to.eql(['removed /', 'childrenChanged /']);
    });

    it("are removed by watcher, and the server's watch goes with the last", async () => {
      const [first, second] = [recorder(), recorder()];
      await zk.addWatch('/', first);
      const [, wasWatching] = await Promise.all([zk.addWatch('/', second), zk.removeWatcher('/', first)]);
      await zk.setData('/', 'x');
      expect([wasWatching, first.seen, second.seen]).to.eql([true, [], ['dataChanged /']]);
      await zk.removeWatcher('/', second);
      expect([await zk.checkWatches('/'), await zk.removeWatcher('/', second)]).to.eql([false, false]);
    });

    it('may throw, reject, never end, or await the client', async () => {
      const errors = [];
      zk.on('listenerError', (error) => errors.push(error.message));
      await zk.addWatch('/', () => expect.fail('thrown'));
      await zk.addWatch('/', async () => expect.fail('rejected'));
      await zk.addWatch('/', () => new Promise(() => undefined));
      const read = new Promise((resolve) => zk.addWatch('/', async () => resolve(await zk.getData('/'))));
      await zk.setData('/', 'x');
      expect([String((await read).data), errors]).to.eql(['x', ['thrown', 'rejected']]);
      zk.removeAllListeners().on('listenerError', () => undefined);
    });

    it('are restored in batches, and exactly the affected ones fire', async () => {
      const { env, cut, heal, writes } = cuttableEnv();
      const client = await connect({ env });
      const [watch, lasting] = [recorder(), recorder()];
      await zk.multi(['/set', '/same', '/parent', '/parent/child'].map((path) => ({ op: 'create', path })));
      await Promise.all([
        ...Array.from({ length: 10_000 }, (_, number) => client.exists(`/absent-node-${number}`, { watch })),
        ...['/set', '/same'].map((path) => client.getData(path, { watch })),
        ...['/parent', '/same'].map((path) => client.getChildren(path, { watch })),
        client.addWatch('/lasting', lasting, { recursive: true }),
      ]);
      cut();
      await Promise.all([
        zk.setData('/set', 'x'),
        zk.delete('/parent/child'),
        zk.create('/absent-node-9999'),
      ]);
      const frames = new FrameCutter(128 * 1024);
      writes.length = 0;
      heal();
      await client.getData('/set');
      const missed = ['dataChanged /set', 'created /absent-node-9999', 'childrenChanged /parent'];
      expect(watch.seen.splice(0)).to.have.members(missed);
      for (const { bytes } of writes) frames.push(bytes);
      let batches = 0;
      for (let frame; (frame = frames.next());) if (frame.int() === -8) batches++;
      expect(batches).to.equal(3);
      await Promise.all([
        client.setData('/same', 'x'),
        client.create('/lasting'),
        client.setData('/set', 'y'),
      ]);
      expect(watch.seen).to.eql(['dataChanged /same']);
      expect(lasting.seen).to.eql(['eventsMissed /lasting', 'created /lasting']);
    });
  });

  describe('access', () => {
    it('follows ACLs, and credentials are presented again after a reconnect', async () => {
      const { env, cut, heal } = cuttableEnv();
      const client = await connect({ env });
      const acl = [digestAclEntry('ann', 'pw')];
      await zk.create('/a', 'secret', { acl });
      await failure(client.getData('/a'), 'NO_AUTH');
      await client.addAuth('digest', 'ann:pw');
      cut();
      heal();
      expect((await client.getAcl('/a')).acl).to.eql(acl);
      expect(await client.whoAmI()).to.deep.include({ scheme: 'digest', id: 'ann' });
      await failure(client.setAcl('/a', OPEN_ACL, { version: 1 }), 'BAD_VERSION');
      expect(await client.setAcl('/a', OPEN_ACL, { version: 0 })).to.include({ aversion: 1 });
    });

    it('by an unknown scheme fails, and costs no session', async () => {
      await zk.create('/mine', '', { ephemeral: true });
      await failure(zk.addAuth('nonsense', 'x'), 'AUTH_FAILED');
      expect(await zk.getEphemerals()).to.eql(['/mine']);
      await failure(connect({ auth: [{ scheme: 'nonsense', auth: 'x' }] }), 'AUTH_FAILED');
    });

    it('by SASL holds on each connection, and a wrong password is told', async () => {
      const { env, cut, heal } = cuttableEnv();
      const client = await connect({ env, sasl: { user: 'bob', password: 'secret' } });
      await zk.create('/a', 'x', { acl: [{ scheme: 'sasl', id: 'bob', perms: Permission.read }] });
      cut();
      heal();
      expect(String((await client.getData('/a')).data)).to.equal('x');
      await failure(connect({ sasl: { user: 'bob', password: 'wrong' } }), 'AUTH_FAILED');
    });

    it('over TLS makes the certificate an identity', async () => {
      const { key, cert } = certificates.client;
      const client = await open(`127.0.0.1:${server.sparePort}`, {
        tls: { key, cert, ca: certificates.ca.cert },
      });
      expect(await client.whoAmI()).to.deep.include({ scheme: 'x509', id: 'CN=client' });
    });
  });

  describe('a session', () => {
    it('survives a reconnect, with a write in doubt and later calls held', async () => {
      const { env, cut, heal } = cuttableEnv();
      const client = await connect({ env });
      const states = [];
      client.on('state', (state) => states.push(state));
      await client.create('/mine', '', { ephemeral: true });
      const lost = [
        failure(client.setData('/', 'x'), 'OUTCOME_UNKNOWN'),
        failure(client.exists('/'), 'CONNECTION_LOSS'),
      ];
      cut();
      const held = client.exists('/mine');
      await Promise.all(lost);
      heal();
      expect((await held).ephemeralOwner).to.equal(client.session.id);
      expect(states).to.eql(['disconnected', 'connected']);
    });

    it('that has expired is told, and not replaced', async () => {
      const { env, cut, heal } = cuttableEnv();
      const client = await connect({ env, sessionTimeout: 3000 });
      const [watch, own] = [recorder(), recorder()];
      await client.create('/mine', '', { ephemeral: true });
      await Promise.all([zk.exists('/mine', { watch }), client.getData('/', { watch: own })]);
      cut();
      const held = failure(client.create('/late'), 'SESSION_EXPIRED');
      await watch.after(1);
      heal();
      await Promise.all([held, reaches(client, 'expired')]);
      await failure(client.exists('/'), 'SESSION_EXPIRED');
      expect(await own.after(1)).to.eql(['sessionEnded /']);
    });

    it('ends at close, after the calls made before it', async () => {
      const calls = [zk.create('/mine', '', { ephemeral: true }), zk.create('/kept')];
      await zk[Symbol.asyncDispose]();
      expect([await Promise.all(calls), zk.state]).to.eql([['/mine', '/kept'], 'closed']);
      expect(await top.getChildren(root)).to.eql(['kept']);
      await failure(zk.exists('/'), 'CLOSED');
    });

    it('outlives an abrupt close, and can be taken over', async () => {
      await zk.create('/mine', '', { ephemeral: true });
      await zk.close({ graceful: false });
      const successor = await connect({ session: zk.session });
      expect(await successor.getEphemerals()).to.eql(['/mine']);
    });
  });
}
