import { expect } from 'chai';
import { bufferOf } from '../../../lib/core/services/replication.js';
import { Channel, ReplicatedMap } from '../../../lib/index.js';
import { IdempotencyKeys, withKey } from '../../../protocols/replica/state/idempotency-keys.js';
import {
  consensusStack,
  counterAt,
  describeOnBoth,
  increment,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { simulated, tracked } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const range = (length) => Array.from({ length }, (_, number) => number);

/** For so long that the link keeps nothing for it. Gives a function that ends this. */
async function cutOff(sim, { name }, leader) {
  const stop = sim.intercept((packet) => packet.to === name);
  await counterAt(leader).add(0);
  await sim.sleep(6000);
  return stop;
}

class List {
  items = [];
  apply(item) {
    return this.items.push(item);
  }
  query() {
    return this.items.length;
  }
  *snapshot() {
    yield* this.items;
  }
  restore(item) {
    this.items.push(item);
  }
}

describe('slow machines', () => {
  /** Each takes 4 ms on the member's clock. `turns` counts the calls of the machine in each turn of its event loop. */
  async function openSlow(sim) {
    const turns = [];
    const channel = await sim.start('A', ({ clock, ...env }) => {
      let busyMs = 0;
      let inTurn = 0;
      function work() {
        busyMs += 4;
        if (inTurn++ === 0) clock.atTurnEnd(() => (turns.push(inTurn), (inTurn = 0)));
      }
      class Slow extends List {
        apply = (item) => (work(), super.apply(item));
        query = () => (work(), super.query());
        restore = (item) => (work(), super.restore(item));
      }
      const slowed = new Proxy(clock, {
        get: (_, method) => (method === 'now' ? () => clock.now() + busyMs : clock[method].bind(clock)),
      });
      const stack = stackWith('local', { RAFT: { storage: 'disk', max_log_size: 2000 } });
      const machines = { list: () => new Slow() };
      return Channel.open(stack, { name: 'A', machines, env: { ...env, clock: slowed } });
    });
    await channel.connect();
    await channel.ready();
    return { channel, list: channel.machine('list'), turns };
  }

  it(
    'yield inside a batch, while reads keep their places and snapshots fall between batches',
    simulated(
      async (sim) => {
        const { channel, list, turns } = await openSlow(sim);
        const calls = range(600).flatMap((number) => [list.submit(number), list.query()]);
        expect(await Promise.all(calls)).to.eql(range(600).flatMap((number) => [number + 1, number + 1]));
        const reads = () => range(50).map(() => list.query());
        expect(await Promise.all([...reads(), list.submit(600), ...reads()])).to.eql([
          ...Array(50).fill(600),
          ...Array(51).fill(601),
        ]);
        await sim.sleep(100);
        expect(channel.status().snapshotIndex).to.be.above(0);
        const restarted = await openSlow(sim);
        expect(await restarted.list.query()).to.equal(601);
        expect(Math.max(...turns, ...restarted.turns)).to.be.at.most(12);
      },
      { runs: 1 },
    ),
  );
});

describeOnBoth('a snapshot that is being written', () => {
  const addOnce = (channel, key) => counterAt(channel).add(1, { idempotencyKey: `key-${key}` });
  const holdDrafts = (sim, channel) => sim.disk(channel).holdSyncs(/snapshot-draft/);

  it(
    'holds up no command, and has the state of its own index',
    simulated(
      async (sim) => {
        const [leader] = await quietCluster(sim, snapshotting(), undefined, {
          machines: { list: () => new List() },
        });
        const release = holdDrafts(sim, leader);
        for (const key of range(40))
          await Promise.all([addOnce(leader, key), leader.machine('list').submit(key)]);
        expect(leader.status().snapshotIndex).to.equal(0);
        release();
        await sim.until(() => leader.status().snapshotIndex > 0);
        expect(leader.status().snapshotIndex).to.be.below(leader.status().appliedIndex - 20);

        const restarted = await sim.restart(leader);
        expect(await Promise.all(range(40).map((key) => addOnce(restarted, key)))).to.eql(
          range(40).map((key) => key + 1),
        );
        expect([await counterAt(restarted).get(), await restarted.machine('list').query()]).to.eql([40, 40]);
      },
      { runs: 1 },
    ),
  );

  it(
    "gives way to the leader's",
    simulated(
      async (sim) => {
        const [leader, follower] = await quietCluster(sim, snapshotting());
        const release = sim.disk(follower).holdSyncs(/snapshot-draft-0*1\b/);
        await increment(leader, 30);
        const stop = await cutOff(sim, follower, leader);
        await increment(leader, 100);
        stop();
        expect(await counterAt(follower).get()).to.equal(130);
        const { snapshotIndex } = follower.status();
        expect(snapshotIndex).to.be.above(100);
        release();
        await increment(follower, 60);
        expect(follower.status().snapshotIndex).to.be.above(snapshotIndex);
        expect(await counterAt(await sim.restart(follower)).get()).to.equal(190);
      },
      { runs: 1 },
    ),
  );
});

describe('a snapshot that is stuck', () => {
  it(
    'stops applying before the log takes all memory',
    simulated(
      async (sim) => {
        const [only] = await sim.cluster(stackWith('local', { RAFT: { storage: 'disk' } }), ['A']);
        const release = sim.disk(only).holdSyncs(/snapshot/);
        const map = new ReplicatedMap(only, 'm', {
          codec: { encode: (bytes) => bytes, decode: (bytes) => bytes },
        });
        const value = Buffer.alloc(4 * 2 ** 20);
        let written = 0;
        const writing = (async () => {
          for (; written < 26; written++) await map.set('k', value);
        })();
        await sim.sleep(5000);
        expect(written).to.be.within(20, 24);
        release();
        await writing;
      },
      { runs: 1 },
    ),
  );
});

describe('the log that a snapshot replaces', () => {
  it(
    'is removed while writes go on',
    simulated(
      async (sim) => {
        const RAFT = { storage: 'disk', max_log_size: 200_000, segment_size: 2000 };
        const [only] = await sim.cluster(stackWith('local', { RAFT }), ['A']);
        const changes = [];
        sim.disk(only).beforeChange = ({ type, path }) => /log-\d+$/.test(path) && changes.push(type);
        for (let left = 130; left > 0; left--) await new ReplicatedMap(only, 'm').set('k', 'x'.repeat(2000));
        const meanwhile = changes.slice(changes.indexOf('remove'), changes.lastIndexOf('remove'));
        expect(meanwhile).to.include.members(['remove', 'write', 'sync']);
      },
      { runs: 1 },
    ),
  );
});

describe('a capture of the idempotency keys', () => {
  it('gives those that it began with, whatever expires or is added while it is read', () => {
    for (const readFirst of range(7)) {
      for (const expiring of range(9)) {
        const table = new IdempotencyKeys();
        const add = (key) => table.once('m', bufferOf(withKey(`${key}`, Buffer.of())), key, false, () => key);
        range(6).forEach(add);
        const captured = table.capture().outcomes[Symbol.iterator]();
        const first = range(readFirst).map(() => captured.next().value);
        [6, 7].forEach(add);
        table.expire(expiring);
        expect([...first, ...captured].map(({ outcome }) => outcome)).to.eql(range(6));
      }
    }
  });
});

describeOnBoth('catching up by snapshot', () => {
  it(
    'makes reads wait, and serves none from a state that is dropped or half built',
    simulated(
      async (sim) => {
        let onRestore = () => undefined;
        class Watched extends List {
          restore(item) {
            onRestore();
            super.restore(item);
          }
        }
        const [leader, follower] = await quietCluster(
          sim,
          consensusStack({ max_log_size: 20_000 }),
          undefined,
          {
            machines: { list: () => new Watched() },
          },
        );
        await follower.machine('list').submit('first');
        const stop = await cutOff(sim, follower, leader);
        for (const number of range(30)) await leader.machine('list').submit(`${number}`.padEnd(3000));
        const reads = [];
        onRestore = () =>
          reads.push(
            tracked(follower.machine('list').query(undefined, { local: true })),
            tracked(follower.machine('list').query()),
          );
        stop();
        await sim.until(() => reads.length > 0 && reads.every(({ settled }) => settled));
        expect(reads.filter(({ value }) => !(value >= reads.length / 2))).to.eql([]);
      },
      { runs: 1 },
    ),
  );
});
