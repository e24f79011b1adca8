import { chmodSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect } from 'chai';
import { seedDirectory } from '../../lib/consensus/index.js';
import { Channel } from '../../lib/index.js';
import { realDisk } from '../../lib/runtime/disk.js';
import { Directory } from '../../lib/storage/directory.js';
import { FORMAT } from '../../lib/storage/open/identity.js';
import { loadSettings } from '../../lib/zookeeper/config/load.js';
import { builtIns } from '../../lib/built-in.js';
import { setUp } from '../../lib/channel/setup.js';
import { CLUSTER, memberOf } from '../../lib/zookeeper/server/member.js';
import { sandbox } from '../support/processes.js';
import { rejection, simulated } from '../support/sim.js';
import { stackWith } from '../support/stacks.js';
import { create, get, serverLines, settled, standalone, zkServer } from '../support/zk-sim.js';
import {
  DATA_DIR,
  diskOf,
  fixtureOf,
  openMember,
  PHASES,
  putFiles,
  readFolder,
  writeFolder,
  ZOOKEEPER_DIR,
} from './world.js';

const once = (scenario) => simulated(scenario, { runs: 1 });

async function expectContents({ counter, map, diary, lock, call }, { tokens }) {
  for (const phase of PHASES) expect(await lock(phase).tryRun(() => {}), phase).to.eql({ acquired: false });
  expect(await map.entries()).to.eql(PHASES.map((phase, place) => [phase, { price: place + 1 }]));
  expect(await diary.query(null)).to.eql(PHASES);
  for (const [place, phase] of PHASES.entries()) {
    expect(await counter.add(10, { idempotencyKey: phase })).to.equal(10 * (place + 1));
    const deposit = { clientId: 'till', handle: 0, params: [100 + place] };
    expect(await call(`${phase}/deposit`, deposit)).to.include({ status: 'OK', result: 100 + place });
    expect(await call(`${phase}/balance`, { clientId: 'till', handle: 1 })).to.include({
      result: 100 + place,
    });
    expect((await lock(phase).run(({ token }) => token)) > BigInt(tokens[phase])).to.be.true;
  }
  expect(await counter.add(1)).to.equal(21);
}

/** As `quorate restore` does. */
const restoreServer = (sim, server, backup) =>
  sim.start(server.name, async (env) => {
    const own = memberOf(loadSettings(server.config).settings);
    const { name, layers } = setUp(own.stack, { ...own.options, env }, builtIns);
    const { definition, options } = layers.find((layer) => layer.definition.provides?.includes('consensus'));
    const member = { name, cluster: CLUSTER, env, log: env.log };
    await seedDirectory(definition.name, member, options, Readable.from([backup]));
    return { close() {} };
  });

for (let format = 1; format <= FORMAT; format++) {
  describe(`data of format ${format}`, () => {
    const facts = () => JSON.parse(readFileSync(fixtureOf(format, 'facts.json'), 'utf8'));

    it(
      'opens on RAFT, with all of its snapshot and log',
      once(async (sim) => {
        await putFiles(await diskOf(sim, 'A'), DATA_DIR, readFolder(fixtureOf(format, 'raft')));
        const member = await openMember(sim);
        expect(member.channel.status().snapshotIndex).to.be.above(0);
        await expectContents(member, facts());
      }),
    );

    for (const protocol of ['RAFT', 'ZAB']) {
      it(
        `is restored from a backup on ${protocol}`,
        once(async (sim) => {
          const restore = Readable.from([readFileSync(fixtureOf(format, 'backup'))]);
          await expectContents(await openMember(sim, { protocol, name: 'X', restore }), facts());
        }),
      );
    }

    it(
      'opens in a ZooKeeper server on ZAB, with its nodes and its session',
      once(async (sim) => {
        await putFiles(
          await diskOf(sim, 'server.1'),
          ZOOKEEPER_DIR,
          readFolder(fixtureOf(format, 'zookeeper', 'quorate')),
        );
        const server = await standalone(sim, { 'quorate.consensus': 'zab' });
        const { id, password } = facts().session;
        const wire = await server.connect({ sessionId: BigInt(id), password: Buffer.from(password, 'hex') });
        expect(server.status.snapshotIndex).to.be.above(0);
        for (const phase of PHASES) {
          const { data, stat } = await wire.ok(get(`/${phase}`));
          expect([data, stat.version]).to.eql([phase, 1]);
          const { children } = await wire.ok({ op: 'getChildren', path: `/${phase}` });
          expect(children).to.have.members(['turn-0000000000', 'mine']);
          const mine = await wire.ok({ op: 'getAcl', path: `/${phase}/mine` });
          expect([mine.acl[0].perms, mine.stat.ephemeralOwner]).to.eql([1, BigInt(id)]);
        }
      }),
    );

    it(
      'is restored to one ZooKeeper server from a backup of three, and takes writes',
      once(async (sim) => {
        const server = zkServer(sim, 1, { ...serverLines(1), standaloneEnabled: false });
        await restoreServer(sim, server, readFileSync(fixtureOf(format, 'zookeeper-backup')));
        await settled(sim, [await server.start()]);
        const wire = await server.connect();
        expect((await wire.ok(get('/kept'))).data).to.equal('whole');
        expect((await wire.ok(get('/zookeeper/config'))).data).to.include('server.4=');
        await wire.ok(create('/new'));
      }),
    );
  });
}

describe('data of a newer format', () => {
  const { directory } = sandbox();
  const logger = { child: () => logger, info() {}, debug() {}, warn() {}, error() {} };
  const connect = async (data_dir, options) => {
    const stack = stackWith('local', { RAFT: { storage: 'disk', data_dir } });
    return (await Channel.open(stack, { name: 'A', logger })).connect('shop', options);
  };

  for (const hasLock of [true, false]) {
    it(`is refused untouched in a directory ${hasLock ? 'with' : 'without'} a lock file`, async () => {
      const folder = directory();
      const files = { ...readFolder(fixtureOf(FORMAT, 'raft')), 'snapshot-draft-0000000001': 'left over' };
      if (!hasLock) delete files['quorate.lock'];
      writeFolder(folder, files);
      chmodSync(folder, 0o755);
      await new Directory(realDisk, folder).writeChecked(
        'quorate.identity',
        Buffer.from(JSON.stringify({ format: FORMAT + 1 })),
      );
      const before = readFolder(folder);
      expect(await rejection(connect(folder))).to.include({ code: 'FORMAT_TOO_NEW' });
      expect(readFolder(folder)).to.eql(before);
      expect(statSync(folder).mode & 0o777).to.equal(0o755);
    });
  }

  for (const format of [FORMAT + 1, 10]) {
    it(`is refused untouched in a backup of format ${format}, and leaves no snapshot`, async () => {
      const [folder, dataDir] = [directory(), directory()];
      const old = readFileSync(fixtureOf(FORMAT, 'backup'));
      const backup = Buffer.concat([
        Buffer.from(`quorate backup ${format}`),
        old.subarray(old.indexOf('\n')),
      ]);
      writeFolder(folder, { backup });
      expect(await rejection(connect(dataDir, { restore: join(folder, 'backup') }))).to.include({
        code: 'FORMAT_TOO_NEW',
      });
      expect(readFolder(folder)).to.eql({ backup });
      expect(Object.keys(readFolder(dataDir)).join()).not.to.match(/snapshot|log/);
    });
  }
});
