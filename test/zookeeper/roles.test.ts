import { expect } from 'chai';
import { CreateMode, Status } from '../../lib/zookeeper/protocol/codes.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated } from '../support/sim.js';
import {
  all,
  create,
  ensemble,
  eventsOf,
  exists,
  get,
  remove,
  serverLine,
  serverLines,
  set,
  settled,
  standalone,
  SYNC,
  zkServer,
} from '../support/zk-sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const READ_ONLY = {
  'readonlymode.enabled': true,
  localSessionsEnabled: true,
  localSessionsUpgradingEnabled: true,
};
const RECONFIG = { reconfigEnabled: true, skipACL: 'yes' };
const votersAt = (server) => server.status.voters.toSorted();

describeOnBoth('A ZooKeeper ensemble', () => {
  it(
    'runs each pipelined read after its earlier writes and before its later ones, in every role',
    simulated(async (sim) => {
      const servers = await ensemble(sim, { globalOutstandingLimit: 50 }, { observers: 1 });
      expect(servers.map(({ role }) => role)).to.eql(['leader', 'follower', 'follower', 'observer']);
      await Promise.all(
        servers.map(async (server) => {
          const [client, path] = [await server.connect(), `/${server.id}`];
          const requests = Array.from(
            { length: 400 },
            () =>
              [set(path, ''), get(path), get(path), SYNC, { op: 'ping' }][
                Math.floor(5 * sim.random.fraction())
              ],
          );
          const [, ...replies] = await all(client, [create(path), ...requests]);
          let writes = 0;
          for (const { op, status, stat } of replies) {
            if (op === 'setData') writes++;
            expect([status, stat?.version ?? writes]).to.eql([Status.ok, writes]);
          }
          const zxids = client.arrivals.map(({ zxid }) => zxid);
          expect(zxids.every((zxid, place) => zxid >= (zxids[place - 1] ?? 0n))).to.equal(true);
        }),
      );
    }),
  );

  it(
    'shows a write from elsewhere to a read that follows a sync',
    once(async (sim) => {
      const [leader, behind] = await ensemble(sim);
      const [writer, reader] = [await leader.connect(), await behind.connect()];
      sim.cut(leader, behind);
      await writer.ok(create('/x'));
      expect((await reader.send(exists('/x'))).status).to.equal(Status.noNode);
      const reading = all(reader, [SYNC, exists('/x')]);
      await sim.sleep(100);
      sim.heal();
      expect((await reading)[1].status).to.equal(Status.ok);
    }),
  );

  it(
    'serves only reads without a quorum, to clients that accept that, and goes back',
    once(async (sim) => {
      const [gone, lost, last] = await ensemble(sim, READ_ONLY);
      const owner = await last.connect({ timeoutMs: 40_000 });
      await owner.ok(create('/x', { flags: CreateMode.ephemeral }));
      for (const server of [gone, lost]) sim.crash(server);
      await owner.closed;
      expect([last.role, await last.word('isro')]).to.eql(['read-only', 'ro']);
      expect((await last.connect()).session).to.equal(undefined);
      expect((await last.resume(owner, { readOnly: true })).session).to.equal(undefined);

      const reader = await last.connect({ readOnly: true, pings: true });
      expect(reader.session.readOnly).to.equal(true);
      const replies = await all(reader, [get('/x'), set('/x', ''), { op: 'multi', ops: [] }, SYNC]);
      expect(replies.map(({ status }) => status)).to.eql([Status.ok, ...Array(3).fill(Status.notReadOnly)]);

      await lost.start();
      await reader.closed;
      await settled(sim, [lost, last]);
      await (await last.resume(owner)).ok(set('/x', 'writable'));
    }),
  );

  it(
    'serves what it had committed after a restart into read-only mode',
    once(async (sim) => {
      const servers = await ensemble(sim, READ_ONLY);
      await (await servers[0].connect()).ok(create('/x', { data: 'kept' }));
      await sim.sleep(1500);
      for (const server of servers) sim.crash(server);
      const alone = await servers[1].start();
      await sim.until(() => alone.role === 'read-only');
      expect((await (await alone.connect({ readOnly: true })).ok(get('/x'))).data).to.equal('kept');
    }),
  );

  it(
    'hangs up without a quorum, and still says that it runs',
    once(async (sim) => {
      const server = await zkServer(sim, 1, serverLines(3)).start();
      await sim.sleep(5000);
      expect((await server.connect({ readOnly: true })).session).to.equal(undefined);
      expect([await server.word('ruok'), await server.word('isro')]).to.eql(['imok', 'null']);
      expect(await server.word('srvr')).to.include('not currently serving');
    }),
  );

  it(
    'moves to other servers by reconfig, which is answered once the old ones may be stopped',
    once(async (sim) => {
      const old = await ensemble(sim, RECONFIG);
      const fresh = await Promise.all(
        [4, 5].map((id) => zkServer(sim, id, { ...RECONFIG, ...serverLines(5) }).start()),
      );
      const members = (...ids) => ids.map((id) => `server.${id}=${serverLine(id)}`).join();
      await settled(sim, [...old, ...fresh]);
      const client = await fresh[0].connect({ pings: true });
      const [, before] = await all(client, [create('/x'), get('/zookeeper/config', { watch: true })]);
      const reconfig = async (fields) => (await client.send({ op: 'reconfig', ...fields })).status;
      expect(await reconfig({ members: members(4, 6, 7) })).to.equal(Status.newConfigNoQuorum);
      expect(await reconfig({ members: members(4) })).to.equal(Status.badArguments);
      expect(await reconfig({ leaving: '1', fromConfig: 1n })).to.equal(Status.badVersion);

      const fromConfig = BigInt(`0x${/version=(\w+)/.exec(before.data)[1]}`);
      const { data, zxid } = await client.ok({
        op: 'reconfig',
        joining: members(4, 5),
        leaving: '1,2,3',
        fromConfig,
      });
      for (const server of old) sim.crash(server);
      expect(data.split('\n')).to.eql([
        'server.4=127.0.0.1:2884:3884:participant;0.0.0.0:2184',
        'server.5=127.0.0.1:2885:3885:participant;0.0.0.0:2185',
        `version=${zxid.toString(16)}`,
      ]);
      expect(eventsOf(client)).to.eql(['dataChanged /zookeeper/config']);
      await client.ok(set('/x', 'moved'));

      // Their zoo.cfg still lists all five.
      await Promise.all(fresh.map((server) => server.start()));
      await settled(sim, fresh);
      expect((await fresh[1].read(get('/zookeeper/config'))).data).to.equal(data);
      expect((await fresh[1].read(get('/x'))).data).to.equal('moved');
    }),
  );

  it(
    'turns an observer into a voter and back by reconfig',
    once(async (sim) => {
      const [leader, , , observer] = await ensemble(sim, RECONFIG, { observers: 1 });
      const client = await leader.connect({ pings: true });
      for (const [role, mode] of [
        ['participant', 'follower'],
        ['observer', 'observer'],
      ]) {
        await client.ok({ op: 'reconfig', joining: `server.4=${serverLine(4, role)}` });
        await sim.until(() => observer.role === mode, { timeout: 1000 });
      }
    }),
  );

  it(
    'grows by a rolling restart with a longer zoo.cfg',
    once(async (sim) => {
      const old = await ensemble(sim);
      await (await old[0].connect()).ok(create('/x'));
      const servers = [
        ...old,
        ...(await Promise.all([4, 5].map((id) => zkServer(sim, id, serverLines(5)).start()))),
      ];
      for (const server of old) {
        await server.process.close();
        await server.start(serverLines(5));
        await settled(sim, servers);
      }
      await sim.until(() => servers.every((server) => votersAt(server).length === 5));
      expect((await servers[4].read(get('/zookeeper/config'))).data).to.include('server.5=');
      expect((await servers[4].read(exists('/x'))).status).to.equal(Status.ok);
    }),
  );

  it(
    'removes used containers and idle TTL nodes, and no others',
    once(async (sim) => {
      const [, server] = await ensemble(sim, {
        extendedTypesEnabled: true,
        'znode.container.checkIntervalMs': 500,
      });
      const client = await server.connect({ pings: true });
      await all(client, [
        ...['/unused', '/emptied', '/full'].map((path) => ({ op: 'createContainer', path })),
        ...['/idle', '/busy', '/parent'].map((path) => ({ op: 'createTtl', path, ttl: 3000 })),
        ...[create('/emptied/c'), remove('/emptied/c'), create('/full/c'), create('/parent/c')],
      ]);
      const left = async () => (await client.ok({ op: 'getChildren', path: '/' })).children.sort().join();
      await sim.sleep(2900);
      expect(await left()).to.equal('busy,full,idle,parent,unused,zookeeper');
      await client.ok(set('/busy', ''));
      await sim.sleep(1500);
      expect(await left()).to.equal('busy,full,parent,unused,zookeeper');
    }),
  );

  it(
    'leaves no timer or socket behind when it closes',
    once(async (sim) => {
      const servers = await ensemble(sim);
      const clients = await Promise.all(servers.map((server) => server.connect()));
      for (const server of servers) await server.process.close();
      await Promise.all(clients.map(({ closed }) => closed));
      expect(servers.map((server) => sim.handles(server))).to.eql([0, 0, 0]);
    }),
  );
});

describeOnBoth('A ZooKeeper snapshot', () => {
  const hashOf = async (server) => (await server.word('hash')).trim();

  it(
    'holds each multi and session close once, whichever disk write a crash interrupts',
    once(async (sim) => {
      const server = zkServer(sim, 1, { snapCount: 4 });
      const disk = sim.disk(server);
      let snapshotsInterrupted = 0;
      for (let step = 1, isOver = false; !isOver; step++) {
        disk.wipe();
        await server.start();
        const client = await server.connect();
        await client.ok(create('/p'));
        let changes = 0;
        disk.beforeChange = ({ path }) => {
          if (++changes !== step) return;
          if (path.includes('snapshot')) snapshotsInterrupted++;
          sim.crash(server);
        };
        let acknowledged = 0;
        for (let round = 0; round < 3 && changes < step; round++) {
          const visitor = await server.connect();
          const ops = [
            create('/p/kept-', { flags: CreateMode.sequential }),
            create('/p/owned-', { flags: CreateMode.ephemeralSequential }),
            set('/p', ''),
          ];
          const [, closed] = await all(visitor, [{ op: 'multi', ops }, { op: 'closeSession' }]);
          if (closed.status === Status.ok) acknowledged++;
        }
        await sim.sleep(100);
        disk.beforeChange = undefined;
        isOver = changes < step;
        await server.start();

        const { children, stat } = await server.read({ op: 'getChildren2', path: '/p' });
        const [kept, owned] = ['kept', 'owned'].map((kind) =>
          children.filter((name) => name.startsWith(kind)).sort(),
        );
        expect(stat.version).to.be.within(acknowledged, acknowledged + 1);
        expect(kept).to.eql(
          Array.from({ length: stat.version }, (_, round) => `kept-${String(2 * round).padStart(10, '0')}`),
        );
        expect(owned.length).to.be.at.most(stat.version - acknowledged);
        expect(stat.cversion).to.equal(3 * stat.version - owned.length);
        // The close that removes a round's ephemeral node is the transaction right after its multi.
        expect(stat.pzxid - stat.mzxid).to.equal(stat.version > 0 && owned.length === 0 ? 1n : 0n);
      }
      expect(snapshotsInterrupted).to.be.above(5);
    }),
  );

  it(
    'brings back every field of every kind of node, and the old files go',
    once(async (sim) => {
      const server = await standalone(sim, { snapCount: 10, extendedTypesEnabled: true });
      const client = await server.connect({ timeoutMs: 40_000 });
      const acl = [{ perms: 31, scheme: 'auth', id: '' }];
      await all(client, [
        { op: 'auth', scheme: 'digest', credential: 'user:secret' },
        ...[
          create('/null', { data: null }),
          create('/é', { data: Buffer.of(0, 255), acl }),
          create('/e', { flags: CreateMode.ephemeral }),
        ],
        ...[
          { op: 'createContainer', path: '/c' },
          { op: 'createTtl', path: '/t', ttl: 2 ** 39 },
          { op: 'setAcl', path: '/t', acl },
        ],
      ]);
      for (let count = 0; count < 50; count++)
        await client.ok(create('/c/', { flags: CreateMode.sequential }));
      await sim.sleep(100);
      expect(server.status.appliedIndex - server.status.snapshotIndex).to.be.at.most(10);
      expect(
        sim
          .disk(server)
          .files()
          .filter(({ path }) => path.includes('snapshot')),
      ).to.have.length(1);
      const before = await hashOf(server);
      await server.start();
      expect(await hashOf(server)).to.equal(before);
      await (await server.resume(client)).ok({ op: 'closeSession' });
      expect((await server.read(exists('/e'))).status).to.equal(Status.noNode);
      expect((await server.read(get('/é'))).status).to.equal(Status.noAuth);
      expect((await hashOf(server)).split(' ')[1]).not.to.equal(before.split(' ')[1]);
    }),
  );
});
