import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { examine } from '../../../lib/cli/log/examine.js';
import { truncate } from '../../../lib/cli/log/truncate.js';
import { ReplicatedMap } from '../../../lib/index.js';
import { MARK_BYTES } from '../../../lib/storage/log/segment-format.js';
import { consensusStack, describeOnBoth, quietCluster } from '../../support/consensus.js';
import { copyOf, removeFile, rollBack } from '../../support/disks.js';
import { join, leaderFirst, logged, recorded, rejection, simulated } from '../../support/sim.js';
import { diskOf } from '../../upgrades/world.js';

const NAMES = [...'ABC'];
const WRITES = 30;
const once = (scenario, options = {}) => simulated(scenario, { runs: 1, ...options });

const smallSegments = () => consensusStack({ segment_size: 1500 });
/** A snapshot is taken only when asked for, and little log is kept behind it. */
const compacting = () => consensusStack({ segment_size: 600, max_log_size: 16_000 });

const mapAt = (channel) => new ReplicatedMap(channel, 'map');
const entries = (from, to) =>
  Array.from({ length: to - from }, (_, n) => [`key ${from + n}`, `value ${from + n}`]);
const start = (sim, stack, names = NAMES) => Promise.all([...names].map((name) => join(sim, stack, name)));
const folderOf = (sim, name) =>
  sim
    .disk(name)
    .files()[0]
    .path.replace(/\/[^/]+$/, '');
const filesOf = (sim, name, pattern) =>
  sim
    .disk(name)
    .files()
    .filter(({ path }) => pattern.test(path));

async function write(channel, from, to) {
  for (const [key, value] of entries(from, to)) await mapAt(channel).set(key, value);
}

async function stop(sim, channels, how = 'close') {
  await sim.sleep(1200);
  if (how === 'close') await Promise.all(channels.map((channel) => channel.close({ graceful: false })));
  else for (const channel of channels) sim.crash(channel);
}

async function filledCluster(sim, stack, how = 'close') {
  const channels = await quietCluster(sim, stack);
  await write(channels[0], 0, WRITES);
  await stop(sim, channels, how);
}

/** Where each record lies on the disk of a member that is down. */
async function recordsAt(sim, name) {
  const folder = folderOf(sim, name);
  const report = await examine(await diskOf(sim, name), folder, { records: { from: 0, to: Infinity } });
  sim.crash(name);
  return report.records.map((record) => ({ ...record, path: `${folder}/${record.file}` }));
}

const flip = (sim, name, { path, offset }, within = MARK_BYTES + 2) =>
  sim.disk(name).flipBit(path, offset + within);

async function rewriteFile(sim, name, path, change) {
  const files = copyOf(sim, name).map(([each, bytes]) => [each, each === path ? change(bytes) : bytes]);
  await rollBack(sim, name, files);
}

async function expectWhole(sim, channels, count = WRITES) {
  await leaderFirst(sim, channels);
  for (const channel of channels)
    expect(await mapAt(channel).entries()).to.have.deep.members(entries(0, count));
  await stop(sim, channels);
  for (const { name } of channels) {
    const { damage } = await examine(await diskOf(sim, name), folderOf(sim, name), { chunks: true });
    sim.crash(name);
    expect(damage).to.eql([]);
  }
}

describeOnBoth('members with damaged data', () => {
  for (const how of ['close', 'crash']) {
    it(
      `repair each other after a ${how}, wherever bits have flipped, if each record is intact somewhere`,
      simulated(
        async (sim) => {
          const below = (limit) => Math.floor(sim.random.fraction() * limit);
          const stack = smallSegments();
          await filledCluster(sim, stack, how);
          const spared = Array.from({ length: 2 * WRITES }, () => NAMES[below(3)]);
          for (const name of NAMES)
            for (const record of await recordsAt(sim, name))
              if (spared[record.index] !== name && below(2) === 0)
                flip(sim, name, record, below(MARK_BYTES + (below(2) && record.bytes)));
          await expectWhole(sim, await start(sim, stack));
        },
        { runs: 1 },
      ),
    );
  }

  it(
    'need no third member, if one has lost its first segment and the other its last records',
    once(async (sim) => {
      const stack = smallSegments();
      await filledCluster(sim, stack);
      const { path, offset } = (await recordsAt(sim, 'B')).at(-1);
      await rewriteFile(sim, 'B', path, (bytes) => bytes.fill(0, Math.max(0, offset - 200)));
      await removeFile(sim, 'A', /log-/);
      await expectWhole(sim, await start(sim, stack, 'AB'));
    }),
  );

  it(
    'wait for the member that has the record, say so, and change nothing meanwhile',
    once(async (sim) => {
      const stack = smallSegments();
      await filledCluster(sim, stack);
      const lost = (await recordsAt(sim, 'A'))[10];
      flip(sim, 'A', lost);
      flip(sim, 'B', (await recordsAt(sim, 'B'))[10]);
      const before = copyOf(sim, 'A');
      const pair = await start(sim, stack, 'AB');
      await sim.sleep(9000);
      expect(pair[0].status().whyNotReady).to.match(
        new RegExp(`checksum.*index ${lost.index} .*Not found: C`),
      );
      await pair[0].close();
      expect(copyOf(sim, 'A')).to.eql(before);
      await expectWhole(sim, [pair[1], ...(await start(sim, stack, 'AC'))]);
    }),
  );

  it(
    'stop if a record is lost everywhere, and go on without it once the logs are truncated',
    once(
      async (sim) => {
        const stack = smallSegments();
        await filledCluster(sim, stack);
        const lost = (await recordsAt(sim, 'A')).at(-5);
        for (const name of NAMES)
          flip(
            sim,
            name,
            (await recordsAt(sim, name)).find(({ index }) => index === lost.index),
          );
        const errors = (await start(sim, stack)).map((channel) => recorded(channel, 'error'));
        await sim.until(() => errors.every((list) => list.length > 0));
        for (const [{ code, message }] of errors) {
          expect(code).to.equal('DATA_DAMAGED');
          expect(message).to.match(new RegExp(`log-\\d+ fails.*index ${lost.index},.*quorate log truncate`));
        }

        await sim.sleep(100);
        for (const name of NAMES) {
          const { env } = await sim.start(name, (env) => ({ env, close() {} }));
          expect((await truncate(env, folderOf(sim, name), false)).isDone).to.be.false;
          expect(filesOf(sim, name, /damaged-/)).to.eql([]);
          await truncate(env, folderOf(sim, name), true);
          expect(filesOf(sim, name, /damaged-log/)).not.to.eql([]);
          sim.crash(name);
        }
        const [first] = await start(sim, stack);
        await sim.sleep(2000);
        await first.forceQuorum({ acceptDataLoss: true });
        expect(await mapAt(first).size()).to.be.within(WRITES - 5, WRITES - 1);
      },
      { errors: /has an intact copy/ },
    ),
  );

  it(
    "take no other record of the same index, and leave one that was never committed to the leader's log",
    once(async (sim) => {
      const stack = smallSegments();
      const [leader, ...others] = await quietCluster(sim, stack);
      await write(leader, 0, 5);
      sim.isolate(leader);
      for (const key of ['never 1', 'never 2', 'never 3'])
        await rejection(mapAt(leader).set(key, 0, { timeout: 20 }));
      await stop(sim, [leader], 'crash');
      await write((await leaderFirst(sim, others))[0], 5, WRITES);
      sim.heal();
      flip(sim, leader.name, (await recordsAt(sim, leader.name)).at(-2));
      await expectWhole(sim, [...others, ...(await start(sim, stack, [leader.name]))]);
      expect(logged(sim)).to.include('the leader will send the log again');
      expect(filesOf(sim, leader.name, /damaged-log/)).not.to.eql([]);
    }),
  );

  it(
    'take nothing from another cluster of the same name',
    once(
      async (sim) => {
        const stack = smallSegments();
        await filledCluster(sim, stack);
        flip(sim, 'A', (await recordsAt(sim, 'A'))[10]);
        const damaged = copyOf(sim, 'A');
        for (const name of NAMES) sim.disk(name).wipe();
        await filledCluster(sim, stack);
        await rollBack(sim, 'A', damaged);
        const [stranger] = await start(sim, stack);
        const errors = recorded(stranger, 'error');
        expect((await sim.until(() => errors[0])).code).to.equal('DATA_DAMAGED');
        expect(copyOf(sim, 'A')).to.eql(damaged);
      },
      { errors: /has an intact copy/ },
    ),
  );

  /** Each member takes its snapshot after this many writes. */
  async function withSnapshots(sim, stack, after) {
    const channels = await sim.cluster(stack);
    for (let done = 1; done <= WRITES; done++) {
      await write(channels[0], done - 1, done);
      for (const channel of channels.filter(({ name }) => after[name] === done)) {
        await mapAt(channel).size();
        await buffer(channel.backup({ local: true }));
      }
    }
    await stop(sim, channels);
  }

  const flipSnapshot = (sim, name, share) => {
    const [{ path, size }] = filesOf(sim, name, /\/snapshot-/);
    sim.disk(name).flipBit(path, Math.floor(size * share));
  };

  for (const [what, after, share] of [
    ['a later snapshot', { A: 22, B: 26 }, 0.9],
    ['an earlier snapshot and the log after it', { A: 28, B: 20 }, 0.9],
    ['a whole log', { A: 28 }, 0.9],
  ]) {
    it(
      `replace a damaged snapshot by ${what}, from a member whose own log is damaged`,
      once(async (sim) => {
        const stack = compacting();
        await withSnapshots(sim, stack, after);
        flip(sim, 'B', (await recordsAt(sim, 'B')).at(-2));
        flipSnapshot(sim, 'A', share);
        await expectWhole(sim, await start(sim, stack, 'AB'));
        expect(logged(sim).match(/repaired from other members/g)).to.have.length(2);
      }),
    );
  }

  it(
    "are known by their disks, if the cluster's id is lost with a snapshot's heading and format 1 has kept no other",
    once(async (sim) => {
      const stack = compacting();
      await withSnapshots(sim, stack, { A: 28, B: 28, C: 28 });
      flipSnapshot(sim, 'A', 0.01);
      await removeFile(sim, 'A', /committed$/);
      await expectWhole(sim, await start(sim, stack));
      expect(logged(sim)).to.include('repaired from other members');
    }),
  );

  it(
    'take a snapshot in place of records that the others have compacted',
    once(async (sim) => {
      const stack = compacting();
      await withSnapshots(sim, stack, { B: 28, C: 28 });
      flip(sim, 'A', (await recordsAt(sim, 'A'))[4]);
      const pair = await start(sim, stack, 'AB');
      await leaderFirst(sim, pair);
      expect(pair[0].status().snapshotIndex).to.be.above(0);
      await expectWhole(sim, pair);
    }),
  );

  it(
    'finish a repair that power cuts interrupt at any step',
    once(async (sim) => {
      const stack = compacting();
      await withSnapshots(sim, stack, { A: 22, B: 26 });
      flip(sim, 'A', (await recordsAt(sim, 'A')).at(-2));
      flipSnapshot(sim, 'A', 0.9);
      const [helper] = await start(sim, stack, 'B');
      for (let allowed = 0; ; allowed++) {
        let changes = 0;
        sim.disk('A').beforeChange = () => changes++ === allowed && sim.crash('A');
        const opened = [];
        start(sim, stack, 'A').then(
          (channels) => opened.push(...channels),
          () => {},
        );
        await sim.until(() => changes > allowed || opened[0]?.status().ready);
        if (changes > allowed) continue;
        sim.disk('A').beforeChange = undefined;
        expect(allowed).to.be.above(15);
        return expectWhole(sim, [...opened, helper]);
      }
    }),
  );
});
