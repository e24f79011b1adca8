import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { truncate } from '../../../lib/cli/log/truncate.js';
import { Counter, Lock, ReplicatedMap } from '../../../lib/index.js';
import { RaftChecker } from '../../../lib/simulation/index.js';
import { start, tokenAt } from '../../support/elastic.js';
import { join, leaderFirst, logged, recorded, rejection, simulated, tracked } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';
import { putFiles } from '../../upgrades/world.js';

const properties = { data_dir: 'data' };
const once = { runs: 1 };

/** The holder of the directory comes first. */
const workers = async (sim, names) => leaderFirst(sim, await start(sim, names, properties));
const add = (channel, amount = 1, timeout = 1000) => new Counter(channel, 'hits').add(amount, { timeout });
const hits = (channel, options) => new Counter(channel, 'hits').get(options);
const closeAll = (channels) => Promise.all(channels.map((channel) => channel.close()));
const paths = (sim) => sim.sharedDisk.files().map(({ path }) => path);

/** The environment of an operator's shell on the workers' host. */
async function shell(sim) {
  const { env } = await sim.start('shell', (env) => ({ env, close() {} }));
  return { ...env, disk: env.sharedDisk };
}

const copyOf = (sim) =>
  Object.fromEntries(
    paths(sim)
      .filter((path) => !path.endsWith('.lock'))
      .map((path) => [path.slice('data/'.length), sim.sharedDisk.durable(path)]),
  );

async function replaceFiles(sim, files) {
  const { disk } = await shell(sim);
  for (const path of paths(sim)) if (!path.endsWith('.lock')) await disk.remove(path);
  await putFiles(disk, 'data', files);
}

/** The error with which a worker fails to get ready. */
const failureOf = (sim, name, given = properties) =>
  rejection(
    sim.open('elastic', { name, properties: given }).then(async (channel) => {
      const failed = new Promise((_, reject) => channel.on('error', reject));
      await Promise.race([failed, channel.connect().then(() => channel.ready({ timeout: 5000 }))]);
    }),
  );

describe('elastic workers that share a data directory', () => {
  it(
    'keep every write through a power cut, and restarts with more or fewer workers',
    simulated(async (sim) => {
      const checker = new RaftChecker(sim);
      const clusterIds = new Set();
      let [expected, lastToken] = [0, 0n];
      for (const names of ['ABC', 'DEFGH', 'I', 'AB']) {
        const channels = await workers(sim, names);
        const token = await tokenAt(channels.at(-1));
        expect(token > lastToken).to.equal(true);
        lastToken = token;
        expect(channels.at(-1).status().voters).to.eql([channels[0].name]);
        clusterIds.add(channels[0].status().clusterId);
        expect(await add(channels.at(-1))).to.equal(++expected);
        sim.powerCut();
      }
      expect(clusterIds.size).to.equal(1);
      checker.verify();
    }),
  );

  it(
    'acknowledge no write before its sync',
    simulated(async (sim) => {
      const [, other] = await workers(sim, 'ABC');
      const release = sim.sharedDisk.holdSyncs();
      const write = tracked(add(other, 1, 5000));
      await sim.sleep(1000);
      expect(write.settled).to.equal(false);
      release();
      await sim.until(() => write.value === 1);
    }, once),
  );

  for (const end of ['crash', 'close']) {
    it(
      `go on with their locks, listeners and calls after the holder's ${end}`,
      simulated(async (sim) => {
        const [holder, survivor] = await workers(sim, 'AB');
        const map = new ReplicatedMap(survivor, 'm');
        const [changes, recoveries] = [recorded(map, 'change'), recorded(survivor, 'recovered')];
        await map.set('before', 1);
        await new Lock(survivor, 'l').run(async ({ signal }) => {
          const inFlight = add(survivor, 1, 300);
          await (end === 'crash' ? sim.crash(holder) : holder.close());
          expect(await inFlight).to.equal(1);
          await map.set('after', 2, { timeout: 100 });
          await sim.sleep(12_000);
          expect(signal.aborted).to.equal(false);
        });
        expect([changes.map(({ key }) => key), recoveries]).to.eql([['before', 'after'], []]);
        expect(survivor.status()).to.include({ role: 'leader', ready: true });
      }),
    );
  }

  it(
    'restore the snapshot of the directory at a successor that is behind it',
    simulated(async (sim) => {
      const stack = stackWith('elastic', { RAFT: { max_log_size: 1500 } });
      const channels = [
        await join(sim, stack, 'A', { properties }),
        await join(sim, stack, 'B', { properties }),
      ];
      const [holder, lagger] = await leaderFirst(sim, channels);
      sim.isolate(lagger);
      for (let count = 0; count < 50; count++) await add(holder);
      expect(holder.status().snapshotIndex).to.be.above(lagger.status().appliedIndex);
      sim.crash(holder);
      expect(await add(lagger, 1, 2000)).to.equal(51);
    }),
  );

  it(
    'stop for a frozen holder, name it, and go on once it is killed',
    simulated(async (sim) => {
      const [holder, other] = await workers(sim, 'ABC');
      sim.stall(holder, 60_000);
      const newcomer = await join(sim, 'elastic', 'D', { properties });
      await sim.sleep(20_000);
      expect(other.status().whyNotReady)
        .to.match(/lock of data.*kill it/)
        .and.include(`was ${holder.name}.`);
      expect(newcomer.status().whyNotReady).to.match(/lock of data.*kill it/);
      sim.crash(holder);
      expect(await add(other, 1, 2000)).to.equal(1);
    }, once),
  );

  it(
    'are not held up by frozen workers that do not hold the directory',
    simulated(async (sim) => {
      const [, other, ...rest] = await workers(sim, 'ABCDE');
      for (const channel of rest) sim.stall(channel, 20_000);
      for (let count = 1; count <= 50; count++, await sim.sleep(200))
        expect(await add(other, 1, 20)).to.equal(count);
    }, once),
  );

  it(
    'leave no lock and no handle after a close at any point of a takeover',
    simulated(async (sim) => {
      for (let changes = 1; changes <= 12; changes++) {
        const [holder, successor] = await workers(sim, 'AB');
        expect(await add(successor)).to.equal(changes);
        let left = changes;
        sim.crash(holder);
        await new Promise((resolve) => {
          sim.sharedDisk.beforeChange = () => --left === 0 && resolve(successor.close({ graceful: false }));
        });
        expect(sim.handles(successor)).to.equal(0);
        const lock = await (await shell(sim)).disk.tryLock('data/quorate.lock');
        await lock.release();
      }
    }, once),
  );

  it(
    'keep their state while the disk fails during a takeover, and go on once it works',
    simulated(
      async (sim) => {
        const [holder, successor] = await workers(sim, 'AB');
        await add(successor);
        sim.crash(holder);
        sim.sharedDisk.failSyncs = true;
        await sim.sleep(5000);
        expect(successor.status().whyNotReady).to.match(/data directory data: .*I\/O error/);
        expect(await hits(successor, { local: true })).to.equal(1);
        sim.sharedDisk.failSyncs = false;
        expect(await add(successor, 1, 1500)).to.equal(2);
      },
      { ...once, errors: /keeps trying/ },
    ),
  );

  it(
    'finish a backup that is being read during a takeover',
    simulated(async (sim) => {
      const [holder, successor] = await workers(sim, 'AB');
      const map = new ReplicatedMap(successor, 'm');
      for (let key = 0; key < 8; key++) await map.set(`${key}`, 'x'.repeat(500_000));
      const backup = successor.backup();
      backup.read(0);
      await sim.until(() => backup.readableLength > 0);
      sim.crash(holder);
      await add(successor);
      expect((await buffer(backup)).length).to.be.above(4_000_000);
    }, once),
  );

  it(
    'use no more files or bytes after many restarts',
    simulated(async (sim) => {
      for (let count = 1; count <= 40; count++) {
        const [worker] = await workers(sim, [`worker-${count}`]);
        expect(await add(worker)).to.equal(count);
        await sim.sleep(20);
        await (count % 2 ? sim.crash(worker) : worker.close());
        expect(paths(sim).length).to.be.below(18);
      }
      expect(sim.sharedDisk.files().reduce((sum, { size }) => sum + size, 0)).to.be.below(15_000);
    }, once),
  );

  it(
    'never give the directory to a learner, or let a member without it recover, reset or force the group',
    simulated(async (sim) => {
      await workers(sim, 'A');
      const [script] = await start(sim, 'S', { on_quorum_loss: 'reset' });
      const [plain] = await start(sim, 'P');
      const [learner] = await start(sim, 'L', { ...properties, learner: true });
      await add(script, 7);
      for (const channel of [sim.channel('A'), script]) {
        for (const call of [async () => channel.transferLeadership(), () => channel.forceQuorum()])
          expect((await rejection(call())).message).to.include('the worker that holds the directory leads');
      }
      sim.crash('A');
      await sim.sleep(30_000);
      for (const channel of [script, plain, learner])
        expect(channel.status().whyNotReady).to.include('start one that has data_dir');
      await workers(sim, 'B');
      expect(await Promise.all([script, plain, learner].map((one) => hits(one)))).to.eql([7, 7, 7]);
    }, once),
  );

  it(
    'found the group in the directory when a member without one starts with them',
    simulated(async (sim) => {
      const group = { min_members: 2 };
      const [script, worker] = [
        await join(sim, 'elastic', 'S', { properties: group }),
        await join(sim, 'elastic', 'A', { properties: { ...properties, ...group } }),
      ];
      await add(script, 1, 5000);
      expect(script.status().voters).to.eql([worker.name]);
    }),
  );

  it(
    'go on with their own state if a member without the directory has founded a group while they were down',
    simulated(
      async (sim) => {
        const [first] = await workers(sim, 'A');
        await add(first, 7);
        await first.close();
        const [script] = await start(sim, 'S');
        await add(script, 100);
        const [, other] = await workers(sim, 'BC');
        await sim.sleep(5000);
        expect(await add(other)).to.equal(8);
        expect((await rejection(add(script))).code).to.equal('RIVAL_CLUSTER');
      },
      { errors: /^Two clusters/ },
    ),
  );

  it(
    'stop a holder whose directory is a copy of one that is in use',
    simulated(
      async (sim) => {
        await closeAll(await workers(sim, 'A'));
        await putFiles((await shell(sim)).disk, 'copy', copyOf(sim));
        const [first] = await workers(sim, 'A');
        const second = await sim.open('elastic', { name: 'B', properties: { data_dir: 'copy' } });
        const errors = [first, second].map((channel) => recorded(channel, 'error'));
        await second.connect().catch((error) => errors[1].push(error));
        await sim.until(() => errors.flat().length > 0, { timeout: 3000 });
        expect(errors.flat()[0].message).to.include('leads this cluster from a copy');
      },
      { ...once, errors: /./ },
    ),
  );

  for (const [kind, theirs] of [
    ['in memory', {}],
    ['in another directory', { data_dir: 'other' }],
  ]) {
    it(
      `refuse a group that lives ${kind}, and leave their directory empty`,
      simulated(
        async (sim) => {
          const [first] = await start(sim, 'A', theirs);
          await add(first);
          const error = await failureOf(sim, 'B');
          expect(error.code).to.equal('DATA_DIR_MISMATCH');
          expect(error.message).to.include(`A holds a cluster ${kind}`);
          await sim.channel('B').close();
          expect(paths(sim).filter((path) => path.startsWith('data/'))).to.eql(['data/quorate.lock']);
          expect(await add(first)).to.equal(2);
        },
        { ...once, errors: /./ },
      ),
    );
  }

  it(
    'refuse the directory of another cluster, even without its lock',
    simulated(async (sim) => {
      await workers(sim, 'A');
      const stranger = await sim.open('elastic', { name: 'B', properties });
      expect((await rejection(stranger.connect('other'))).code).to.equal('DATA_DIR_MISMATCH');
    }, once),
  );

  for (const [harm, code] of [
    ['emptied', 'DATA_DIR_MISMATCH'],
    ['put back from an older copy', 'COMMITS_LOST'],
  ]) {
    it(
      `stop, and keep their state for a backup, if the directory was ${harm}`,
      simulated(
        async (sim) => {
          await closeAll(await workers(sim, 'A'));
          const files = harm === 'emptied' ? {} : copyOf(sim);
          const [holder, survivor] = await workers(sim, 'AB');
          await add(survivor, 7);
          sim.stall(holder, 1000);
          await replaceFiles(sim, files);
          const before = paths(sim);
          sim.crash(holder);
          const newcomer = await sim.sleep(500).then(() => join(sim, 'elastic', 'C', { properties }));
          await sim.sleep(5000);
          expect(await rejection(add(survivor))).to.include({ code });
          expect([newcomer.status().ready, paths(sim)]).to.eql([false, before]);

          const restore = await buffer(survivor.backup({ local: true }));
          await closeAll([survivor, newcomer]);
          await replaceFiles(sim, {});
          const restored = await sim.open('elastic', { name: 'D', properties });
          await restored.connect(undefined, { restore });
          await restored.ready();
          sim.powerCut();
          expect(await hits((await workers(sim, 'EF'))[1])).to.equal(7);
        },
        { ...once, errors: /backup --local/ },
      ),
    );
  }

  it(
    'refuse a restore into a directory that is held',
    simulated(async (sim) => {
      const [holder] = await workers(sim, 'A');
      const restore = await buffer(holder.backup());
      const second = await sim.open('elastic', { name: 'B', properties });
      expect((await rejection(second.connect(undefined, { restore }))).code).to.equal('DATA_DIR_LOCKED');
    }, once),
  );

  it(
    'refuse a log that has lost its committed end, whatever the name of the worker',
    simulated(
      async (sim) => {
        await closeAll(await workers(sim, 'A'));
        const older = copyOf(sim);
        await closeAll(await workers(sim, 'A'));
        await replaceFiles(sim, { ...older, committed: copyOf(sim).committed });
        expect((await failureOf(sim, 'B')).message).to.include('but was committed up to');
      },
      { ...once, errors: /./ },
    ),
  );

  it(
    'refuse a damaged log, and go on as a new cluster once it has been cut',
    simulated(
      async (sim) => {
        let token, clusterId;
        for (const name of 'AB') {
          const [worker] = await workers(sim, name);
          await add(worker);
          [token, { clusterId }] = [await tokenAt(worker), worker.status()];
          await worker.close();
        }
        sim.sharedDisk.flipBit(
          paths(sim).findLast((path) => /log-\d+$/.test(path)),
          60,
        );
        const error = await failureOf(sim, 'C');
        expect(error.code).to.equal('DATA_DAMAGED');
        expect(error.message).to.include('quorate log truncate').and.not.include('majority');

        await truncate(await shell(sim), 'data', true);
        const [worker] = await workers(sim, 'DE');
        expect(await hits(worker)).to.equal(1);
        expect((await tokenAt(worker)) > token).to.equal(true);
        expect(worker.status().clusterId).not.to.equal(clusterId);
        expect(logged(sim)).to.include('committed entries');
      },
      { ...once, errors: /./ },
    ),
  );
});
