import { expect } from 'chai';
import { majorityOf } from '../../lib/consensus/index.js';
import { inspector } from '../../lib/admin/member/inspector.js';
import { overviewOf } from '../../lib/admin/client/overview.js';
import { Status } from '../../lib/zookeeper/protocol/codes.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated, tracked } from '../support/sim.js';
import { all, create, ensemble, get, serverLine, settled, zkServer } from '../support/zk-sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const RECONFIG = { reconfigEnabled: true, skipACL: 'yes' };
const CONFIG = get('/zookeeper/config');
const IDS = [1, 2, 3, 4, 5, 6];

/** Replaces all server lines. */
const listing = (participants, observers = []) => ({
  standaloneEnabled: false,
  ...Object.fromEntries(IDS.map((id) => [`server.${id}`, undefined])),
  ...Object.fromEntries(participants.map((id) => [`server.${id}`, serverLine(id)])),
  ...Object.fromEntries(observers.map((id) => [`server.${id}`, serverLine(id, 'observer')])),
});
const joining = (...ids) => ids.map((id) => `server.${id}=${serverLine(id)}`).join();
const idsOf = (names) => names.map((name) => Number(name.split('.')[1])).sort();
const votersAt = ({ status }) => ({ voters: idsOf(status.voters), vacant: idsOf(status.vacantSeats) });
const participantsIn = ({ data }) => idsOf(data.match(/server\.\d+(?==.*:participant)/g));
const inIdOrder = (servers) => servers.toSorted((a, b) => a.id - b.id);
const startAll = (sim, ids, config) => Promise.all(ids.map((id) => zkServer(sim, id, config).start()));
const warningsOf = (sim) => sim.logs.filter(({ level }) => level === 'warn').map(({ message }) => message);

async function edit(sim, server, config) {
  await server.process.close();
  await server.start(config);
  // A lone voter first listens for 3 s, in case its disk is an older copy.
  await sim.until(() => server.status.leader);
  await sim.sleep(3000);
}

async function lead(sim, server) {
  await server.process.channel.transferLeadership(server.name);
  await sim.sleep(3000);
}

async function takesWrites(sim, server) {
  const wire = await server.connect();
  if (!wire.session) return false;
  const { status } = await wire.send(create(`/at-${sim.now}`));
  return status === Status.ok;
}

/** Writes until it is stopped, and gives the writes that were on too few disks when they were acknowledged. */
function watchDisks(sim, servers) {
  for (const server of servers) sim.disk(server).latencyMs = server.id * 4;
  const holds = (text) => (server) => {
    const disk = sim.disk(server);
    return disk.files().some(({ path }) => disk.durable(path)?.includes(text));
  };
  const short = [];
  let [isStopped, sent, acknowledged] = [false, 0, 0];
  const writeAt = async (server) => {
    for (let wire; !isStopped; await sim.sleep(40)) {
      if (!wire?.session || wire.isClosed) wire = await server.connect();
      if (!wire.session) continue;
      const path = `/written-${++sent}-`;
      const [config, { status }] = await all(wire, [CONFIG, create(path)]);
      if (status !== Status.ok) continue;
      acknowledged++;
      const disks = servers.filter(holds(path)).length;
      if (disks < majorityOf(participantsIn(config).length)) short.push(`${path} on ${disks}`);
    }
  };
  const writers = Promise.all(servers.map(writeAt));
  return async () => {
    isStopped = true;
    await writers;
    expect(acknowledged).to.be.above(20);
    return short;
  };
}

describeOnBoth('An edited zoo.cfg', () => {
  for (const [change, config] of Object.entries({
    'lists two servers that do not run': listing([3, 4, 5]),
    'lists only itself': listing([3]),
    'makes observers of the others': listing([3], [1, 2]),
  })) {
    it(
      `at one server, which ${change}, is held back with a warning`,
      once(async (sim) => {
        const [first, second, edited] = inIdOrder(await ensemble(sim));
        await edit(sim, edited, config);
        await lead(sim, edited);
        expect(votersAt(edited)).to.eql({ voters: [1, 2, 3], vacant: [] });
        expect(participantsIn(await edited.read(CONFIG))).to.eql([1, 2, 3]);
        expect(warningsOf(sim).join()).to.match(/held back.*the zoo.cfg of server.3 lists server.3/);
        const reports = [first, second, edited].map(({ process }) => process.channel[inspector].report());
        const { problems } = overviewOf({ reports, unreachable: [] });
        expect(problems).to.have.length(1);
        expect(problems[0]).to.match(/held back.*the zoo.cfg of server.3 lists/);
        for (const server of [first, second]) sim.crash(server);
        expect(await takesWrites(sim, edited)).to.equal(false);
      }),
    );
  }

  it(
    'does not move the configuration with the leader while the files disagree',
    once(async (sim) => {
      const old = inIdOrder(await ensemble(sim));
      const file = listing([1, 2, 3], [4]);
      await edit(sim, old[0], file);
      await edit(sim, old[1], listing([1, 2, 4]));
      await startAll(sim, [4], listing([1, 2, 4]));
      const before = (await old[0].read(CONFIG)).data;
      for (const server of old) {
        await lead(sim, server);
        expect((await server.read(CONFIG)).data).to.equal(before);
      }
    }),
  );

  it(
    'is not undone by a wiped server that leads with the old file',
    once(async (sim) => {
      const old = inIdOrder(await ensemble(sim));
      const five = listing([1, 2, 3, 4, 5]);
      await startAll(sim, [4, 5], five);
      for (const server of old) await edit(sim, server, five);
      sim.crash(old[2]);
      sim.disk(old[2]).wipe();
      await old[2].start(listing([1, 2, 3]));
      await sim.sleep(5000);
      await lead(sim, old[2]);
      expect(votersAt(old[2])).to.eql({ voters: [1, 2, 3, 4, 5], vacant: [] });
      expect(participantsIn(await old[2].read(CONFIG))).to.eql([1, 2, 3, 4, 5]);
    }),
  );

  for (const [change, { size, added = [], edited, next, observers }] of Object.entries({
    'grows one server to three': { size: 1, added: [2, 3], edited: [1], next: [1, 2, 3] },
    'grows three to five': { size: 3, added: [4, 5], edited: [1, 2, 3], next: [1, 2, 3, 4, 5] },
    'shrinks five to three': { size: 5, edited: [1, 2, 3], next: [1, 2, 3] },
    'shrinks three to one with two observers': { size: 3, edited: [1, 2, 3], next: [1], observers: [2, 3] },
    'replaces one of three': { size: 3, added: [4], edited: [1, 2], next: [1, 2, 4] },
    'replaces two of three': { size: 3, added: [4, 5], edited: [3], next: [3, 4, 5] },
  })) {
    it(
      `${change}, with each write on a majority of the participants' disks`,
      once(async (sim) => {
        const old = await ensemble(sim, { standaloneEnabled: false }, { participants: size });
        const file = listing(next, observers);
        const servers = inIdOrder([...old, ...(await startAll(sim, added, file))]);
        const stop = watchDisks(sim, servers);
        for (const id of edited) await edit(sim, servers[id - 1], file);
        expect(await stop()).to.eql([]);
        expect(votersAt(servers[next[0] - 1])).to.eql({ voters: next, vacant: [] });
        for (const server of servers) if (!next.includes(server.id)) sim.crash(server);
        expect(await takesWrites(sim, servers[next[0] - 1])).to.equal(true);
      }),
    );
  }

  it(
    'promotes as many observers as there are voters, once only',
    once(async (sim) => {
      const servers = inIdOrder(await ensemble(sim, {}, { observers: 3 }));
      const versions = new Set();
      for (const server of servers) {
        await edit(sim, server, listing(IDS));
        versions.add((await server.read(CONFIG)).data);
      }
      expect([versions.size, votersAt(servers[0]).voters]).to.eql([2, IDS]);
    }),
  );

  it(
    'counts the participants that have not started, until it is put back',
    once(async (sim) => {
      const servers = inIdOrder(await ensemble(sim));
      for (const server of servers) await edit(sim, server, listing([1, 2, 3, 4, 5]));
      expect(votersAt(servers[0])).to.eql({ voters: [1, 2, 3], vacant: [4, 5] });
      expect(await takesWrites(sim, servers[0])).to.equal(true);
      sim.crash(servers[2]);
      expect(await takesWrites(sim, servers[0])).to.equal(false);

      await servers[2].start();
      for (const server of servers) await edit(sim, server, listing([1, 2, 3]));
      expect(votersAt(servers[0])).to.eql({ voters: [1, 2, 3], vacant: [] });
    }),
  );

  it(
    'stops a lone server that now lists three, which says why, and keeps its sessions until a second runs',
    once(async (sim) => {
      const [lone] = await ensemble(sim, { standaloneEnabled: false }, { participants: 1 });
      const client = await lone.connect();
      await lone.process.close();
      await lone.start(listing([1, 2, 3]));
      const ready = tracked(lone.process.ready());
      await sim.sleep(20_000);
      expect([ready.settled, await takesWrites(sim, lone)]).to.eql([false, false]);
      const cause = /each must be on 2 disks.*Start server.2, server.3/;
      expect(lone.process.channel[inspector].report().whyNotReady).to.match(cause);
      expect(warningsOf(sim).join()).to.match(cause);

      await startAll(sim, [2], listing([1, 2, 3]));
      await sim.until(() => ready.settled);
      await (await lone.resume(client)).ok(create('/x'));
      await sim.sleep(2000);
      expect(votersAt(lone)).to.eql({ voters: [1, 2], vacant: [3] });
    }),
  );
});

describeOnBoth('A reconfig', () => {
  it(
    'keeps each write on a majority of the disks of the participants, while it grows and moves the ensemble',
    simulated(
      async (sim) => {
        const old = await ensemble(sim, { ...RECONFIG, standaloneEnabled: false }, { participants: 1 });
        const servers = [
          ...old,
          ...(await startAll(sim, [2, 3, 4, 5], { ...RECONFIG, ...listing([1], [2, 3, 4, 5]) })),
        ];
        await settled(sim, servers);
        const stop = watchDisks(sim, servers);
        const client = await servers[4].connect({ pings: true });
        for (const ids of [
          [1, 2, 3],
          [1, 2, 3, 4, 5],
          [3, 4, 5],
        ]) {
          await sim.sleep(300);
          await client.ok({ op: 'reconfig', members: joining(...ids) });
          expect(votersAt(servers[4])).to.eql({ voters: ids, vacant: [] });
        }
        expect(await stop()).to.eql([]);
      },
      { runs: 3 },
    ),
  );

  it(
    'holds back a write that was already on its way behind it',
    once(async (sim) => {
      const config = { ...RECONFIG, standaloneEnabled: false };
      const [lone, ...joiners] = await ensemble(sim, config, { participants: 1, observers: 2 });
      const [operator, writer] = [await lone.connect(), await lone.connect()];
      const releases = joiners.map((server) => sim.disk(server).holdSyncs());
      sim.disk(lone).latencyMs = 50;
      void operator.send({ op: 'reconfig', members: joining(1, 2, 3) });
      await sim.sleep(5);
      const write = tracked(writer.send(create('/x')));
      await sim.sleep(800);
      expect(write.settled).to.equal(false);
      for (const release of releases) release();
      await sim.until(() => write.settled);
      expect(write.value.status).to.equal(Status.ok);
    }),
  );

  it(
    'gives a participant that is down a vacant seat, and has removed it when it answers for its replacement',
    once(async (sim) => {
      const [first, second, third] = inIdOrder(await ensemble(sim, RECONFIG));
      const client = await first.connect({ pings: true });
      await client.ok({ op: 'reconfig', joining: joining(4), leaving: '3' });
      expect(votersAt(first)).to.eql({ voters: [1, 2], vacant: [4] });
      sim.crash(third);

      const [fifth] = await startAll(sim, [5], { ...RECONFIG, ...listing([1, 2, 5]) });
      await settled(sim, [first, second, fifth]);
      await client.ok({ op: 'reconfig', joining: joining(5), leaving: '4' });
      expect(votersAt(first)).to.eql({ voters: [1, 2, 5], vacant: [] });
      sim.crash(fifth);
      await client.ok(create('/x'));
    }),
  );

  it(
    'is not answered before its last change of the voters has committed',
    once(async (sim) => {
      const [leader, staying, leaving] = await ensemble(sim, RECONFIG);
      const client = await leader.connect({ pings: true });
      const release = sim.disk(staying).holdSyncs();
      const reply = tracked(client.send({ op: 'reconfig', leaving: String(leaving.id) }));
      await sim.sleep(800);
      expect([votersAt(leader).voters.length, reply.settled]).to.eql([2, false]);
      release();
      await sim.until(() => reply.settled);
      expect(reply.value.status).to.equal(Status.ok);
    }),
  );
});

describeOnBoth('The survivor of a forced recovery', () => {
  it(
    'serves alone, also from its snapshot, and gives the lost servers their votes back',
    once(async (sim) => {
      const [survivor, ...lost] = await ensemble(sim, { snapCount: 4 });
      for (const server of lost) sim.crash(server);
      await sim.sleep(5000);
      await survivor.process.channel.forceQuorum({ acceptDataLoss: true });
      await settled(sim, [survivor]);
      for (let count = 0; count < 5; count++) expect(await takesWrites(sim, survivor)).to.equal(true);
      await edit(sim, survivor, {});
      expect(await takesWrites(sim, survivor)).to.equal(true);

      for (const server of lost) sim.disk(server).wipe();
      await Promise.all(lost.map((server) => server.start()));
      await sim.until(() => votersAt(survivor).voters.length === 3);
    }),
  );
});
