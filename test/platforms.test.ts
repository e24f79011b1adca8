import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { Counter } from '../lib/index.js';
import { ROOT } from './support/processes.js';
import { leaderFirst, logged, rejection, simulated } from './support/sim.js';
import { create, settled, zkServer } from './support/zk-sim.js';
import { appendSome, recordsOf, rejection as rejectedWith, SimulatedBench } from './storage/harness.js';

const NAMES = ['A', 'B', 'C'];
const add = (channel) => new Counter(channel, 'hits').add(1);

describe('under the rules of Windows', () => {
  function windows(seed = 1) {
    const bench = new SimulatedBench(seed);
    bench.disk.isWindows = true;
    return bench;
  }
  const vote = ({ hardState }, text) => new Promise((durable) => hardState.write(Buffer.from(text), durable));

  it('a power cut undoes no vote', async () => {
    for (let seed = 1; seed <= 20; seed++) {
      const bench = windows(seed);
      await bench.run(vote(await bench.open(), 'for B'));
      bench.disk.powerCut();
      expect(String((await bench.open()).hardState.read()), `seed ${seed}`).to.equal('for B');
    }
  });

  it('a vote that a start has found survives a power cut, although its writer was killed before the sync', async () => {
    for (let seed = 1; seed <= 20; seed++) {
      const bench = windows(seed);
      void vote(await bench.open(), 'for B');
      bench.disk.beforeChange = ({ type, path }) =>
        type === 'sync' && path.endsWith('ballot') && bench.disk.kill();
      await bench.settle();
      bench.disk.beforeChange = undefined;
      expect(String((await bench.open()).hardState.read())).to.equal('for B');
      bench.disk.powerCut();
      expect(String((await bench.open()).hardState.read()), `seed ${seed}`).to.equal('for B');
    }
  });

  it('a vote waits for a scanner, and for a reader such as "quorate log"', async () => {
    const bench = windows();
    const storage = await bench.open();
    const reader = await bench.run(bench.mount().open(bench.path('ballot'), 'read'));
    bench.clock.after(2000, bench.disk.holdFiles(/ballot$/));
    bench.clock.after(4000, () => reader.close());
    await bench.run(vote(storage, 'for B'));
    expect(bench.clock.now()).to.be.above(4000);
    expect(bench.failures).to.eql([]);
    expect(bench.warnings).to.have.length(1);
    expect(bench.warnings[0]).to.include(bench.path('ballot')).and.include('virus scanner');
  });

  it('a file that stays held stops the member, with its name and the cure', async () => {
    const bench = windows();
    const storage = await bench.open();
    bench.disk.holdFiles(/ballot$/);
    void vote(storage, 'for B');
    await bench.until(() => bench.failures.length > 0);
    expect(bench.failures[0].code).to.equal('DISK_FAILED');
    expect(bench.failures[0].message).to.include(bench.path('ballot')).and.include('virus scanner');
  });

  it('a segment that cannot be removed stays until the next start', async () => {
    const bench = windows();
    const storage = await bench.open();
    appendSome(storage.log, 1);
    await bench.durable(storage.log);
    const release = bench.disk.holdFiles(/log-0+1$/);
    storage.log.truncateAfter(0);
    const kept = appendSome(storage.log, 1, { term: 2 });
    await bench.durable(storage.log);
    expect([bench.failures, (await bench.names('log')).length]).to.eql([[], 2]);
    release();
    expect(recordsOf((await bench.reopen(storage)).log)).to.eql(kept);
    expect(await bench.names('log')).to.have.length(1);
  });

  it('a snapshot is replaced while a reader has it open', async () => {
    const bench = windows();
    const storage = await bench.open();
    await bench.snapshot(storage, { term: 1, index: 1 });
    const reader = storage.snapshots.read();
    for (const index of [2, 3]) await bench.snapshot(storage, { term: 1, index });
    expect(String(await bench.readChunks(reader))).to.equal('state at 1');
    expect([await bench.names('snapshot'), bench.warnings]).to.eql([['snapshot-0000000003'], []]);
  });

  it('a scanner on the lock file is not taken for another member', async () => {
    const bench = windows();
    bench.clock.after(500, bench.disk.holdFiles(/quorate\.lock/));
    await bench.open();
    await rejectedWith(bench.open(), 'DATA_DIR_LOCKED');
  });

  for (const stack of ['raft', 'zab']) {
    it(
      `${stack} keeps every write through scans, closes and power cuts at all members`,
      simulated(async (sim) => {
        for (const name of NAMES) sim.disk(name).isWindows = true;
        let channels = await sim.cluster(stack, NAMES);
        for (let count = 1; count <= 4; count++) {
          expect(await add(channels[0])).to.equal(count);
          const releases = NAMES.map((name) => sim.disk(name).holdFiles(/manifest$|ballot$/));
          void sim.sleep(800).then(() => releases.forEach((release) => release()));
          if (count % 2) sim.powerCut();
          else await Promise.all(channels.map((channel) => channel.close()));
          channels = await leaderFirst(sim, await Promise.all(NAMES.map((name) => sim.restart(name))));
        }
      }),
    );
  }
});

describe('under the rules of macOS', () => {
  const onMacOs = (scenario) =>
    simulated(
      (sim) => {
        sim.network.isMacOs = true;
        return scenario(sim);
      },
      { runs: 1 },
    );

  for (const properties of [{}, { datagram_size: 60_000 }]) {
    it(
      `UDP carries a large message, with ${JSON.stringify(properties)}`,
      onMacOs(async (sim) => {
        const [sender, receiver] = await sim.cluster('udp', ['A', 'B'], { properties });
        const sizes = [];
        receiver.on('message', ({ payload }) => sizes.push(payload.length));
        await sender.send('x'.repeat(100_000));
        await sim.until(() => sizes.length > 0);
        expect(sizes).to.eql([100_000]);
        expect(logged(sim)).not.to.include('EMSGSIZE');
      }),
    );
  }

  it(
    "the manual's sample ensemble serves",
    onMacOs(async (sim) => {
      const page = readFileSync(join(ROOT, 'docs/reference/zookeeper-configuration.md'), 'utf8');
      const lines = /```properties\n(.*?)\n```/s.exec(page)[1].split('\n');
      const config = { clientPort: undefined, ...Object.fromEntries(lines.map((line) => line.split('='))) };
      const servers = await Promise.all([1, 2, 3].map((id) => zkServer(sim, id, config).start()));
      await settled(sim, servers);
      await (await servers[2].connect()).ok(create('/served'));
    }),
  );

  it(
    'another loopback address is refused, with the cure',
    onMacOs(async (sim) => {
      const opening = sim.open('tcp', { name: 'A', properties: { bind_addr: '127.0.0.2' } });
      const error = await rejection(opening.then((channel) => channel.connect()));
      expect(error.message).to.include('macOS has only 127.0.0.1');
    }),
  );
});
