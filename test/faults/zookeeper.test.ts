import { expect } from 'chai';
import { CreateMode, Status } from '../../lib/zookeeper/protocol/codes.js';
import { chaos } from '../support/chaos.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated } from '../support/sim.js';
import { all, create, ensemble, get, set, settled, SYNC } from '../support/zk-sim.js';

/** Numbers its writes, pipelines them among reads, and takes its session to another server when it must. */
async function keepWorking(sim, servers, path, shared) {
  const { random } = sim;
  const acknowledged = [];
  let [wire, sent, seenVersion] = [undefined, 0, 0];
  while (shared.isRunning) {
    await sim.sleep(random.fraction() * random.pick([5, 300]));
    if (!wire || wire.isClosed) {
      const next = await (wire
        ? random.pick(servers).resume(wire)
        : random.pick(servers).connect({ timeoutMs: 20_000 }));
      if (next.session) wire = next.session.timeoutMs > 0 ? next : undefined;
      if (!wire || wire.isClosed) continue;
    }
    const floor = shared.version;
    const writes = Array.from({ length: random.integer(1, 5) }, () =>
      create(`${path}/${++sent}-`, {
        flags: CreateMode.sequential,
        data: 'x'.repeat(random.pick([0, 0, 300_000])),
      }),
    );
    const [read, , synced, ...replies] = await all(wire, [
      get('/shared', { watch: true }),
      SYNC,
      get('/shared'),
      ...writes,
      set('/shared', ''),
    ]);
    if (read.stat) expect(read.stat.version, 'A read went backwards').to.be.at.least(seenVersion);
    if (synced.stat) expect(synced.stat.version, 'A read after a sync was stale').to.be.at.least(floor);
    const written = replies.pop().stat?.version;
    if (written && synced.stat) expect(synced.stat.version, 'A read saw a later write').to.be.below(written);
    seenVersion = written ?? synced.stat?.version ?? read.stat?.version ?? seenVersion;
    shared.version = Math.max(shared.version, seenVersion);
    acknowledged.push({
      first: sent - writes.length + 1,
      count: writes.length,
      paths: replies.filter(({ status }) => status === Status.ok).map((reply) => reply.path),
    });
  }
  return acknowledged;
}

describeOnBoth('The ZooKeeper service under random faults', () => {
  it(
    "keeps each client's writes once, in order and without gaps, and its replicas alike",
    simulated(
      async (sim) => {
        const servers = await ensemble(
          sim,
          { snapCount: sim.random.pick([20, 100_000]) },
          { observers: sim.random.pick([0, 1]) },
        );
        const paths = ['/a', '/b', '/c'];
        await all(
          await servers[0].connect(),
          ['/shared', ...paths].map((path) => create(path)),
        );
        await sim.sleep(100);
        const shared = { isRunning: true, version: 0 };
        const working = Promise.all(paths.map((path) => keepWorking(sim, servers, path, shared)));
        const restarts = new Map();
        const crash = (name) => {
          if (restarts.has(name)) return;
          sim.crash(name, { keepUnsynced: sim.random.chance(0.3) });
          const server = servers.find((one) => one.name === name);
          restarts.set(
            name,
            sim
              .sleep(3000 * sim.random.fraction())
              .then(() => server.start())
              .then(() => restarts.delete(name)),
          );
        };
        await Promise.race([
          working,
          chaos(
            sim,
            servers.map(({ name }) => name),
            10_000,
            [crash],
          ),
        ]);
        await Promise.all(restarts.values());
        shared.isRunning = false;
        const bursts = await working;
        const [leader] = await settled(sim, servers);

        for (const [place, path] of paths.entries()) {
          const { children } = await leader.read({ op: 'getChildren', path });
          const numbers = children
            .toSorted((a, b) => a.slice(-10) - b.slice(-10))
            .map((name) => parseInt(name));
          expect(numbers).to.eql([...new Set(numbers)].sort((a, b) => a - b));
          for (const { first, count, paths: answered } of bursts[place]) {
            expect(children.map((name) => `${path}/${name}`)).to.include.members(answered);
            const applied = numbers.filter((number) => number >= first && number < first + count);
            expect(applied).to.eql(applied.map((_, offset) => first + offset));
          }
        }
        expect(shared.version).to.be.above(0);
        await sim.sleep(25_000);
        expect(new Set(await Promise.all(servers.map((server) => server.word('hash')))).size).to.equal(1);
      },
      { runs: 2 },
    ),
  );
});
