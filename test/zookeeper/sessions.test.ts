import { expect } from 'chai';
import { CreateMode, Status } from '../../lib/zookeeper/protocol/codes.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated, tracked } from '../support/sim.js';
import {
  all,
  create,
  ensemble,
  exists,
  get,
  set,
  settled,
  standalone,
  SYNC,
  TIMEOUT_MS,
} from '../support/zk-sim.js';

const once = (scenario, options) => simulated(scenario, { runs: 1, ...options });
const ephemeral = (path) => create(path, { flags: CreateMode.ephemeral });
const isThere = async (server, path) => (await server.read(exists(path))).status === Status.ok;

describeOnBoth('ZooKeeper sessions', () => {
  it(
    'resume at another server within their timeout, and are told that they expired after it',
    once(async (sim) => {
      const [leader, first, second] = await ensemble(sim);
      const owner = await first.connect();
      await owner.ok(ephemeral('/mine'));
      owner.close();
      await sim.sleep(TIMEOUT_MS - 100);
      const resumed = await second.resume(owner);
      expect(resumed.session).to.eql(owner.session);
      expect((await resumed.ok(exists('/mine'))).stat.ephemeralOwner).to.equal(owner.session.sessionId);

      resumed.close();
      await sim.sleep(TIMEOUT_MS + 2000);
      const late = await first.resume(resumed);
      expect(late.session).to.eql({
        timeoutMs: 0,
        sessionId: 0n,
        password: Buffer.alloc(16),
        readOnly: false,
      });
      await late.closed;
      expect(await isThere(leader, '/mine')).to.equal(false);
    }),
  );

  it(
    'expire no sooner than their timeout, and less than a tick later',
    simulated(async (sim) => {
      for (const server of await ensemble(sim)) {
        await sim.sleep(250 * sim.random.fraction());
        const silent = await server.connect();
        await sim.sleep(TIMEOUT_MS - 1);
        const heardAt = sim.now;
        await silent.ok({ op: 'ping' });
        await silent.closed;
        expect(sim.now - heardAt).to.be.within(TIMEOUT_MS, TIMEOUT_MS + 2000);
      }
    }),
  );

  it(
    'are refused, and not expired, by a server that is behind what they have seen',
    once(async (sim) => {
      const [leader, behind] = await ensemble(sim);
      const client = await leader.connect();
      sim.partition([behind], [leader]);
      await client.ok(create('/x', { data: 'new' }));
      expect((await behind.resume(client)).session).to.equal(undefined);
      sim.heal();
      await sim.until(() => behind.status.appliedIndex >= leader.status.commitIndex);
      expect((await (await behind.resume(client)).ok(get('/x'))).data).to.equal('new');
    }),
  );

  it(
    'refuse a wrong password, and leave the rightful connection alone',
    once(async (sim) => {
      const [leader, follower] = await ensemble(sim);
      const [owner, other] = [await leader.connect(), await leader.connect()];
      expect(other.session.password).not.to.eql(owner.session.password);
      for (const server of [leader, follower])
        expect((await server.resume(owner, { password: other.session.password })).session.timeoutMs).to.equal(
          0,
        );
      await owner.ok(create('/still-mine'));
    }),
  );

  it(
    'answer SESSIONMOVED to an older attachment, even to a write that was already on its way',
    once(async (sim) => {
      const [leader, slow, other] = await ensemble(sim);
      const [old, idle] = [await slow.connect(), await other.connect()];
      sim.cut(slow, leader);
      const late = old.send(create('/late'));
      await sim.sleep(20);
      const current = await other.resume(old);
      sim.heal();
      expect((await late).status).to.equal(Status.sessionMoved);
      await old.closed;
      expect((await current.send(exists('/late'))).status).to.equal(Status.noNode);

      await leader.resume(idle);
      await sim.sleep(50);
      expect((await idle.send(exists('/'))).status).to.equal(Status.sessionMoved);
    }),
  );

  it(
    'keep their connections and lose no write through a quick change of leader',
    simulated(async (sim) => {
      for (const silently of [false, true]) {
        const [leader, ...followers] = await ensemble(sim);
        const clients = await Promise.all(followers.map((server) => server.connect({ pings: true })));
        const creates = clients.map((client) =>
          all(client, Array(50).fill(create(`/${silently}-`, { flags: CreateMode.sequential }))),
        );
        await sim.sleep(sim.random.fraction());
        sim.crash(leader, { silently });
        for (const replies of await Promise.all(creates)) {
          expect(replies.map(({ status }) => status)).to.eql(Array(50).fill(Status.ok));
          expect(replies.map(({ path }) => path)).to.eql(replies.map(({ path }) => path).sort());
        }
        await sim.sleep(2 * TIMEOUT_MS);
        const { children } = await clients[0].ok({ op: 'getChildren', path: '/' });
        expect(children.filter((name) => name.startsWith(String(silently)))).to.have.length(100);
      }
    }),
  );

  it(
    'each reach their own client when the opening of one is lost with the leader',
    simulated(async (sim) => {
      const [leader, first, second] = await ensemble(sim);
      sim.intercept(
        (packet) => packet.from === second.name && packet.to === leader.name && packet.lane === 'link',
      );
      const delayed = tracked(second.connect());
      const prompt = await first.connect();
      await sim.sleep(10);
      expect(delayed.settled).to.be.false;
      sim.crash(leader);
      await sim.until(() => delayed.settled, { timeout: 500 });

      const clients = [prompt, delayed.value];
      const owners = [];
      for (const [place, client] of clients.entries()) {
        await client.ok(ephemeral(`/${place}`));
        owners.push((await client.ok(exists(`/${place}`))).stat.ephemeralOwner);
      }
      expect(owners).to.eql(clients.map(({ session }) => session.sessionId));
      expect(owners[0]).not.to.equal(owners[1]);
    }),
  );

  for (const [fault, inflict] of Object.entries({
    'whose disk hangs': (sim, leader) => sim.disk(leader).holdSyncs(),
    'that is frozen': (sim, leader) => (sim.stall(leader, 3 * TIMEOUT_MS), () => undefined),
    'that is cut off': (sim, leader, others) => (sim.partition([leader], others), () => sim.heal()),
  })) {
    it(
      `are not expired by an old leader ${fault}`,
      simulated(async (sim) => {
        const [leader, ...others] = await ensemble(sim);
        const client = await others[0].connect({ pings: true });
        await client.ok(ephemeral('/alive'));
        const release = inflict(sim, leader, others);
        await client.ok(set('/alive', 'so that the disk has work'));
        await sim.sleep(3 * TIMEOUT_MS);
        expect(others.map(({ role }) => role)).to.include('leader');
        release();
        await settled(sim, [leader, ...others]);
        await sim.sleep(TIMEOUT_MS);
        expect([client.isClosed, await isThere(leader, '/alive')]).to.eql([false, true]);
      }),
    );
  }

  it(
    'get a full timeout from a new leader, after a time with none',
    once(async (sim) => {
      const servers = await ensemble(sim);
      const client = await servers[1].connect();
      await client.ok(ephemeral('/alive'));
      await sim.sleep(TIMEOUT_MS - 500);
      sim.partition(...servers.map((server) => [server]));
      await sim.sleep(3 * TIMEOUT_MS);
      expect(servers.map(({ role }) => role)).to.eql([undefined, undefined, undefined]);
      sim.heal();
      await sim.until(() => servers.some(({ status }) => status.role === 'leader'));
      await sim.sleep(TIMEOUT_MS - 100);
      expect(await isThere(servers[0], '/alive')).to.equal(true);
      await sim.sleep(2000);
      expect(await isThere(servers[0], '/alive')).to.equal(false);
    }),
  );

  it(
    'lose their connection before they can expire, when the leader cannot hear their server',
    simulated(
      async (sim) => {
        const [leader, unheard, other] = await ensemble(sim, { tickTime: 5000, minSessionTimeout: 1000 });
        const holder = await unheard.connect({ pings: true, timeoutMs: 1000 });
        await holder.ok(ephemeral('/lock'));
        const rival = await leader.connect({ pings: true });
        await rival.ok(exists('/lock', { watch: true }));
        await sim.sleep(1000 * sim.random.fraction());
        for (const peer of [leader, other]) sim.cut(unheard, peer);
        await holder.closed;
        await sim.sleep(10);
        expect(rival.events).to.eql([]);
        await sim.until(() => rival.events.length === 1);
      },
      { runs: 5 },
    ),
  );

  it(
    'cannot sync on the side of a minority',
    once(async (sim) => {
      const [leader, follower, ...majority] = await ensemble(sim, {}, { participants: 5 });
      const stranded = [
        await leader.connect({ timeoutMs: 30_000 }),
        await follower.connect({ timeoutMs: 30_000 }),
      ];
      await stranded[0].ok(create('/x', { data: '1' }));
      const writer = await majority[0].connect();
      sim.partition([leader, follower], majority);
      const early = stranded.map((client) => tracked(all(client, [SYNC, get('/x')])));
      await writer.ok(set('/x', '2'));
      await sim.until(() => early.every(({ settled: ended }) => ended));
      expect(early.flatMap(({ value }) => value.map(({ status }) => status))).to.eql(
        Array(4).fill(Status.connectionLoss),
      );
    }),
  );

  it(
    'are local until their first ephemeral node, if that is enabled',
    once(async (sim) => {
      const [leader, first, second] = await ensemble(sim, {
        localSessionsEnabled: true,
        localSessionsUpgradingEnabled: true,
      });
      const logged = leader.status.commitIndex;
      const client = await first.connect();
      await client.ok(get('/'));
      expect(leader.status.commitIndex).to.equal(logged);
      expect((await second.resume(client)).session.timeoutMs).to.equal(0);

      const again = await first.resume(client);
      const replies = await all(again, [
        create('/plain'),
        { op: 'multi', ops: [ephemeral('/owned')] },
        get('/owned'),
      ]);
      expect(replies[2].stat.ephemeralOwner).to.equal(client.session.sessionId);
      again.close();
      await sim.sleep(50);
      await (await second.resume(again)).ok({ op: 'closeSession' });
      expect([await isThere(leader, '/plain'), await isThere(leader, '/owned')]).to.eql([true, false]);
    }),
  );
});

describe('ZooKeeper sessions at a lone server', () => {
  it(
    'get a timeout of 2 to 20 ticks',
    once(async (sim) => {
      const server = await standalone(sim, { tickTime: 500 });
      const granted = [];
      for (const timeoutMs of [-1, 1, 5000, 1e9])
        granted.push((await server.connect({ timeoutMs })).session.timeoutMs);
      expect(granted).to.eql([1000, 1000, 5000, 10_000]);
    }),
  );

  it(
    'outlive a restart',
    once(async (sim) => {
      const server = await standalone(sim);
      const client = await server.connect();
      await client.ok(ephemeral('/mine'));
      sim.crash(server);
      await sim.sleep(10 * TIMEOUT_MS);
      await server.start();
      await (await server.resume(client)).ok(get('/mine'));
    }),
  );

  it(
    'can own no node while they must stay local, and expire there',
    once(async (sim) => {
      const [, server] = await ensemble(sim, { localSessionsEnabled: true });
      const client = await server.connect();
      expect((await client.send(ephemeral('/e'))).status).to.equal(Status.ephemeralOnLocalSession);
      const heardAt = sim.now;
      await client.closed;
      expect(sim.now - heardAt).to.be.within(TIMEOUT_MS, TIMEOUT_MS + 2000);
      expect((await server.resume(client)).session.timeoutMs).to.equal(0);
    }),
  );
});

describeOnBoth('What a client left at a server that was cut off', () => {
  it(
    'takes effect with no gap',
    simulated(
      async (sim) => {
        const [leader, lone, other] = await ensemble(sim, { tickTime: 3000 });
        const wire = await lone.connect({ timeoutMs: 60_000 });
        await wire.ok(create('/d'));
        sim.partition([lone], [leader, other]);
        const names = [...'abcdefghij'];
        wire.pipeline(names.map((name) => create(`/d/${name}`, { data: 'x'.repeat(900_000) })));
        await sim.sleep(1000);
        wire.close();
        await sim.sleep(40_000);
        sim.heal();
        await settled(sim, [leader, lone, other]);
        await sim.sleep(3000);
        const { children } = await leader.read({ op: 'getChildren', path: '/d' });
        expect(children.sort()).to.eql(names.slice(0, children.length));
      },
      { runs: 1 },
    ),
  );

  it(
    'does not take the session from the connection that it has by now',
    simulated(async (sim) => {
      const [leader, lone, other] = await ensemble(sim);
      const first = await leader.connect({ timeoutMs: 10_000 });
      await sim.sleep(100);
      first.close();
      sim.partition([lone], [leader, other]);
      await lone.resume(first);
      const second = await other.resume(first, { pings: true });
      sim.heal();
      await settled(sim, [leader, lone, other]);
      await sim.sleep(300);
      await second.ok(create('/still-mine'));
    }),
  );
});
