import { expect } from 'chai';
import { Status } from '../../lib/zookeeper/protocol/codes.js';
import { describeOnBoth } from '../support/consensus.js';
import { rejection, simulated } from '../support/sim.js';
import { create, exists, serverLines, settled, zkServer } from '../support/zk-sim.js';
import { diskOf, putFiles } from '../upgrades/world.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const NO_AUTOCREATE = { 'db.autocreate': false };

const mark = async (sim, { name }, folder = '/data') =>
  putFiles(await diskOf(sim, name), folder, { initialize: Buffer.alloc(0) });
const filesAt = (sim, server) =>
  sim
    .disk(server)
    .files()
    .map(({ path }) => path);
const threeWith = (sim, config) => [1, 2, 3].map((id) => zkServer(sim, id, { ...serverLines(3), ...config }));
const startAll = (servers) => Promise.all(servers.map((server) => server.start()));
const rolesOf = (servers) => servers.flatMap(({ role }) => role ?? []);

function wipe(sim, server) {
  sim.crash(server);
  sim.disk(server).wipe();
}

describeOnBoth('A new ZooKeeper ensemble', () => {
  it(
    'waits for every participant, unless the operator founds it, and then counts the absent one',
    once(async (sim) => {
      const present = await startAll(threeWith(sim).slice(0, 2));
      await sim.sleep(10_000);
      expect(rolesOf(present)).to.eql([]);
      await present[0].process.channel.foundCluster();
      await settled(sim, present);
      await sim.sleep(5000);
      expect(present[0].status.vacantSeats).to.eql(['server.3']);
    }),
  );

  it(
    'with db.autocreate=false is founded once, by the initialize files, and a wiped server only joins',
    once(async (sim) => {
      const servers = threeWith(sim, NO_AUTOCREATE);
      for (const server of servers) await mark(sim, server);
      await servers[0].start();
      await sim.sleep(5000);
      await settled(sim, await startAll(servers));
      await Promise.all(servers.map(({ process }) => process.ready()));
      expect(servers.flatMap((server) => filesAt(sim, server))).not.to.include('/data/initialize');
      await (await servers[0].connect()).ok(create('/x'));

      wipe(sim, servers[2]);
      await servers[2].start();
      await settled(sim, servers);
      expect((await servers[2].read(exists('/x'))).status).to.equal(Status.ok);

      for (const server of servers) wipe(sim, server);
      await startAll(servers);
      await sim.sleep(20_000);
      expect(rolesOf(servers)).to.eql([]);
      await servers[0].process.channel.foundCluster();
      await settled(sim, servers);
    }),
  );
});

describe('A standalone ZooKeeper server', () => {
  for (const folder of ['/data', '/log']) {
    it(
      `with db.autocreate=false starts only on its data, or once for an initialize file in ${folder}`,
      once(async (sim) => {
        const server = zkServer(sim, 1, { ...NO_AUTOCREATE, dataLogDir: '/log' });
        const refusal = await rejection(server.start());
        expect(refusal.code).to.equal('DATA_DIR_MISMATCH');
        expect(refusal.message).to.include('create the file /data/initialize');
        expect(filesAt(sim, server)).to.eql([]);

        await mark(sim, server, folder);
        await (await (await server.start()).connect()).ok(create('/x'));
        sim.crash(server);
        expect(filesAt(sim, server)).not.to.include(`${folder}/initialize`);
        expect((await (await server.start()).read(exists('/x'))).status).to.equal(Status.ok);
      }),
    );
  }

  it(
    'with datadir.autocreate=false needs its dataDir to exist',
    once(async (sim) => {
      const server = zkServer(sim, 1, { 'datadir.autocreate': false });
      expect((await rejection(server.start())).message).to.include('/data does not exist');
      await putFiles(await diskOf(sim, server.name), '/data', {});
      expect((await server.start()).role).to.equal('standalone');
    }),
  );
});
