import { expect } from 'chai';
import { ZooKeeperClient } from '../../lib/zookeeper/client/index.js';
import { Xid } from '../../lib/zookeeper/protocol/codes.js';
import { simulated } from '../support/sim.js';
import { cuttableEnv, failure, recorder } from '../support/zk-client.js';
import { ensemble, settled, standalone } from '../support/zk-sim.js';

const TIMEOUT_MS = 6000;
const hostsOf = (servers) => servers.map(({ address }) => `${address.host}:${address.port}`).join(',');

/** The client has its `writes`, its `env`, and its `states` with their times. */
async function connect(sim, servers, { name = 'c1', ...options } = {}) {
  const hosts = typeof servers === 'string' ? servers : hostsOf(servers);
  return sim.start(name, async (world) => {
    const { env, writes } = cuttableEnv(world);
    const client = await ZooKeeperClient.connect(hosts, { env, sessionTimeout: TIMEOUT_MS, ...options });
    const states = [];
    client.on('state', (state) => states.push({ state, time: sim.now }));
    return Object.assign(client, { env, writes, states });
  });
}

const serverOf = (client, servers) => servers.find((server) => hostsOf([server]) === client.server);
const gapsOf = (writes) => writes.slice(1).map(({ time }, place) => time - writes[place].time);
const pingsOf = ({ writes }) => writes.filter(({ bytes }) => bytes.readInt32BE(4) === Xid.ping);

describe('the ZooKeeper client in virtual time', () => {
  it(
    'pings after a third of the granted timeout, and only when idle',
    simulated(async (sim) => {
      const zk = await connect(sim, [await standalone(sim, { maxSessionTimeout: TIMEOUT_MS })], {
        sessionTimeout: 60_000,
      });
      for (let count = 0; count < 10; count++) await Promise.all([zk.exists('/'), sim.sleep(1000)]);
      expect([zk.session.timeout, pingsOf(zk)]).to.eql([TIMEOUT_MS, []]);
      await sim.sleep(20_000);
      expect(pingsOf(zk)).to.have.length(10);
      for (const gap of gapsOf(pingsOf(zk))) expect(gap).to.be.closeTo(TIMEOUT_MS / 3, 2);
      expect(zk.states).to.eql([]);
    }),
  );

  it(
    'gives a server two thirds to answer, and each next one its share to connect',
    simulated(async (sim) => {
      const servers = await ensemble(sim);
      const zk = await connect(sim, servers);
      await zk.create('/mine', '', { ephemeral: true });
      const [cutAt, { id }] = [sim.now, zk.session];
      sim.isolate('c1');
      await failure(zk.setData('/mine', 'x'), 'OUTCOME_UNKNOWN');
      expect(sim.now - cutAt).to.be.closeTo((TIMEOUT_MS * 2) / 3, 2);

      zk.writes.length = 0;
      await sim.until(() => zk.writes.length === 3);
      expect(new Set(zk.writes.map(({ port }) => port)).size).to.equal(3);
      for (const gap of gapsOf(zk.writes)) expect(gap - TIMEOUT_MS / 3).to.be.within(0, 101);

      await sim.sleep(3 * TIMEOUT_MS);
      expect(zk.state).to.equal('disconnected');
      sim.heal();
      await failure(zk.exists('/'), 'SESSION_EXPIRED');
      await sim.sleep(100);
      expect([zk.states.map(({ state }) => state), zk.session.id]).to.eql([['disconnected', 'expired'], id]);
      expect(sim.handles('c1')).to.equal(0);
    }),
  );

  it(
    'leaves a silent server in time to keep its session and watches',
    simulated(async (sim) => {
      const servers = await ensemble(sim);
      const zk = await connect(sim, servers);
      const watch = recorder();
      await zk.create('/mine', '', { ephemeral: true });
      await zk.getData('/mine', { watch });
      const own = serverOf(zk, servers);
      sim.partition(['c1'], [own.name]);
      await (await connect(sim, servers, { name: 'c2' })).setData('/mine', 'x');
      await sim.sleep(3 * TIMEOUT_MS);
      expect(serverOf(zk, servers)).to.exist.and.not.equal(own);
      expect([await zk.getEphemerals(), watch.seen]).to.eql([['/mine'], ['dataChanged /mine']]);
    }),
  );

  it(
    'never reads from a server that is behind what it has seen',
    simulated(async (sim) => {
      const [leader, , behind] = await ensemble(sim);
      sim.dns.set('zk', ['127.0.0.1']);
      sim.mapPort('127.0.0.1:9000', hostsOf([leader]));
      const zk = await connect(sim, 'zk:9000', { sessionTimeout: 20_000 });
      sim.cut(leader.name, behind.name);
      await zk.create('/new');
      sim.mapPort('127.0.0.1:9000', hostsOf([behind]));
      await failure(zk.addAuth('nonsense', ''), 'AUTH_FAILED');
      const read = zk.exists('/new');
      await sim.sleep(500);
      sim.heal();
      expect(await read).to.exist;
    }),
  );

  it(
    'pings beside a watcher that blocks, and beside one that waits',
    simulated(async (sim) => {
      const server = await standalone(sim);
      const [zk, writer] = [await connect(sim, [server]), await connect(sim, [server], { name: 'c2' })];
      const seen = [];
      await zk.addWatch('/', ({ path }) => (seen.push(path), sim.sleep(60_000)), { recursive: true });
      // Virtual time stands still inside a function, so the clock is moved by hand and the process held as long.
      const { clock } = zk.env;
      const now = clock.now.bind(clock);
      let busyUntil = 0;
      clock.now = () => Math.max(now(), busyUntil);
      const block = () => sim.stall('c1', (busyUntil = clock.now() + 200) - sim.now);
      await zk.addWatch('/', block, { recursive: true });
      const paths = await writer.multi(
        Array.from({ length: 100 }, (_, name) => ({ op: 'create', path: `/${name}` })),
      );
      await sim.sleep(25_000);
      expect([seen, zk.states]).to.eql([paths, []]);
      expect(pingsOf(zk).length).to.be.at.least(10);
      expect(Math.max(...gapsOf(zk.writes))).to.be.below(TIMEOUT_MS / 3 + 500);
    }),
  );

  it(
    'counts a reply that came while its own process was stalled',
    simulated(async (sim) => {
      const zk = await connect(sim, [await standalone(sim)]);
      const read = zk.exists('/');
      await new Promise((resolve) => zk.env.clock.atTurnEnd(resolve));
      sim.stall('c1', TIMEOUT_MS * 0.75);
      await Promise.all([read, sim.sleep(2 * TIMEOUT_MS)]);
      expect(zk.states).to.eql([]);
    }),
  );

  it(
    'looks a name up again on each try',
    simulated(async (sim) => {
      const server = await standalone(sim, { clientPortAddress: sim.ipOf('server.1') });
      const connecting = connect(sim, 'zk.example:2181', { sessionTimeout: 20_000 });
      await sim.sleep(3000);
      sim.dns.set('zk.example', ['10.9.9.9', sim.ipOf(server.name)]);
      const zk = await connecting;
      await zk.create('/mine', '', { ephemeral: true });
      sim.crash(server.name);
      await server.start({ clientPortAddress: sim.moveToNewIp(server.name) });
      await sim.sleep(3000);
      sim.dns.set('zk.example', [sim.ipOf(server.name)]);
      expect(await zk.getEphemerals()).to.eql(['/mine']);
    }),
  );

  it(
    'leaves a read-only server for a writable one, with its watches',
    simulated(async (sim) => {
      const servers = await ensemble(sim, { 'readonlymode.enabled': true, localSessionsEnabled: true });
      const [leader, follower, alone] = servers;
      sim.isolate(alone.name);
      await settled(sim, [leader, follower]);
      await sim.until(() => alone.role === 'read-only');
      sim.partition(['c1'], [leader.name, follower.name]);
      const zk = await connect(sim, servers, { allowReadOnly: true });
      const watch = recorder();
      await zk.exists('/a', { watch });
      await failure(zk.create('/a'), 'READ_ONLY');
      await sim.sleep(10_000);
      expect([zk.state, zk.states]).to.eql(['readOnly', []]);
      sim.heal();
      sim.partition([alone.name], [leader.name, follower.name]);
      await sim.until(() => zk.state === 'connected');
      await zk.create('/a');
      expect([watch.seen, alone.role]).to.eql([['created /a'], 'read-only']);
    }),
  );

  it(
    'ends every call, and says whether it may have had an effect',
    simulated(async (sim) => {
      const zk = await connect(sim, [await standalone(sim)], {
        sessionTimeout: 30_000,
        maxPendingBytes: 4096,
      });
      const [watch, stop] = [recorder(), new AbortController()];
      sim.isolate('c1');
      await failure(zk.getData('/', { watch, timeout: 100 }), 'TIMEOUT');
      await failure(zk.create('/sent', '', { timeout: 100 }), 'OUTCOME_UNKNOWN');
      sim.heal();
      await zk.setData('/', 'x');
      expect(watch.seen).to.eql([]);

      sim.isolate('c1');
      await sim.until(() => zk.state === 'disconnected');
      const aborted = failure(zk.create('/aborted', Buffer.alloc(4096), { signal: stop.signal }), 'ABORTED');
      await failure(zk.exists('/'), 'OVERLOADED');
      stop.abort();
      await aborted;
      expect((await failure(zk.create('/unsent', '', { timeout: 100 }), 'TIMEOUT')).message).to.include(
        '127.0.0.1:2181 was silent',
      );
      sim.heal();
      expect(await zk.getChildren('/')).to.have.members(['sent', 'zookeeper']);

      sim.isolate('c1');
      await Promise.all([failure(zk.exists('/'), 'CONNECTION_LOSS'), zk.close()]);
      await sim.sleep(100);
      expect(sim.handles('c1')).to.equal(0);
    }),
  );

  it(
    'gives up connecting in time, and says what it met at each server',
    simulated(async (sim) => {
      const { message } = await failure(connect(sim, '127.0.0.1:1,nowhere', { timeout: 5000 }), 'TIMEOUT');
      expect(message)
        .to.include('127.0.0.1:1 refused')
        .and.include('nowhere:2181 has no address (the name nowhere does not resolve');
      // A timeout counts from the end of its turn.
      expect(sim.now).to.be.within(5000, 5000.01);
      expect(sim.handles('c1')).to.equal(0);
    }),
  );

  it(
    'leaves its session to expire when it crashes',
    simulated(async (sim) => {
      const server = await standalone(sim);
      const [zk, other] = [await connect(sim, [server]), await connect(sim, [server], { name: 'c2' })];
      await zk.create('/mine', '', { ephemeral: true });
      const pending = failure(zk.setData('/mine', 'x'), 'OUTCOME_UNKNOWN');
      sim.crash('c1');
      await Promise.all([pending, sim.sleep(TIMEOUT_MS / 2)]);
      expect(await other.exists('/mine')).to.exist;
      await sim.sleep(2 * TIMEOUT_MS);
      expect(await other.exists('/mine')).to.equal(undefined);
    }),
  );

  it(
    'refuses bad arguments, and sends nothing for them',
    simulated(
      async (sim) => {
        const zk = await connect(sim, [await standalone(sim)]);
        const calls = [
          [zk.getData('a'), 'must start with "/"'],
          [zk.getData('/', { watch: true }), 'must be a function'],
          [zk.setData('/', { a: 1 }), 'JSON.stringify'],
          [zk.delete('/a', { version: '1' }), 'whole number'],
          [zk.create('/a', '', { ephemral: true }), 'Did you mean "ephemeral"?'],
          [zk.create('/a', '', { ephemeral: true, ttl: 5 }), 'cannot have a TTL'],
          [zk.setAcl('/a', [{ scheme: 'world', id: 'anyone' }]), 'perms'],
          [zk.multi([{ op: 'getData', path: '/' }]), 'needs an op of create'],
          [zk.removeWatches('/', { type: 'all' }), 'must be one of'],
          [ZooKeeperClient.connect('a:b', { env: zk.env }), 'host:port'],
          [ZooKeeperClient.connect('a:1/app/', { env: zk.env }), 'chroot'],
        ];
        await Promise.all(
          calls.map(async ([call, text]) =>
            expect((await failure(call, 'BAD_ARGUMENT')).message).to.include(text),
          ),
        );
        await sim.sleep(100);
        expect(zk.writes).to.have.length(1);
        expect(await zk.create('/a')).to.equal('/a');
      },
      { runs: 1 },
    ),
  );
});
