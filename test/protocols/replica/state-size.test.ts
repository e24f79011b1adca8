import { expect } from 'chai';
import { parsedBytesOf } from '../../../lib/channel/json-size.js';
import { Channel } from '../../../lib/index.js';
import {
  consensusStack,
  counterAt,
  describeOnBoth,
  joinAsLearner,
  quietCluster,
} from '../../support/consensus.js';
import { join, logged, rejection, simulated } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const MiB = 2 ** 20;
const VALUE = 'x'.repeat(2000);

class Store {
  items = [];
  apply({ add, repeat = 1, drop = 0 }) {
    if (add) this.items.push(add.repeat(repeat));
    this.items.length -= drop;
    return this.items.length;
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

const machines = { store: () => new Store() };
const storeAt = (channel) => channel.machine('store');
const limited = (bytes) => consensusStack({}, { REPLICA: { max_state_size: bytes } });
const once = (scenario) => simulated(scenario, { runs: 1 });

/** Calls until one fails. */
async function fill(call) {
  for (let count = 0; count < 2000; count++) {
    const error = await call(count).then(
      () => undefined,
      (error) => error,
    );
    if (error) return { count, error };
  }
  return expect.fail('Nothing was refused.');
}

async function openLocal(sim, REPLICA, memory = undefined, storage = 'memory') {
  const stack = stackWith('local', { REPLICA, RAFT: { storage } });
  const channel = await sim.start('A', (env) =>
    Channel.open(stack, { name: 'A', machines, env: { ...env, memory } }),
  );
  await channel.connect();
  await channel.ready();
  return channel;
}

describeOnBoth("the state's limit", () => {
  it(
    'refuses growth alike at all members and in a replay, after a warning, while reads and deletes go on',
    once(async (sim) => {
      const [leader, follower] = await quietCluster(sim, limited(100_000), undefined, { machines });
      const { count, error } = await fill(() => storeAt(follower).submit({ add: VALUE }));
      expect(error.code).to.equal('STATE_FULL');
      expect(error.message).to.match(
        /of the 0.1 MB that member \w has room for.*max_state_size.*freesMemory/,
      );
      expect(count).to.be.within(40, 56);
      await sim.sleep(1000);
      expect(logged(sim)).to.include('growth is refused with STATE_FULL');

      const retried = { idempotencyKey: 'retried' };
      const restarted = [await sim.restart(leader), await sim.restart(follower)];
      for (const channel of restarted) {
        expect((await rejection(storeAt(channel).submit({ add: VALUE }, retried))).code).to.equal(
          'STATE_FULL',
        );
        expect(await storeAt(channel).query()).to.equal(count);
        expect(channel.status().stateBytes).to.be.within(count * 2000, count * 2200);
      }
      const store = storeAt(restarted[0]);
      expect(await store.submit({ drop: 10 })).to.equal(count - 10);
      expect(await store.submit({ drop: 10, padding: VALUE }, { freesMemory: true })).to.equal(count - 20);
      await sim.sleep(2000);
      expect(await store.submit({ add: VALUE }, retried)).to.equal(count - 19);
    }),
  );

  it(
    'is the least of the members, even one that is down, and rises when that one leaves or has more room',
    once(async (sim) => {
      const [a, b, c] = await sim.cluster(limited(1e6));
      const limit = () =>
        counterAt(sim.channel('A'))
          .get()
          .then(() => sim.channel('A').status().stateLimitBytes);
      const learner = await joinAsLearner(sim, 'D', limited(5e5));
      expect(await limit()).to.equal(5e5);
      await learner.close();
      await c.close();
      for (const { name } of [a, b]) await join(sim, limited(2e6), name);
      await sim.channel('A').ready();
      await sim.channel('B').ready();
      expect(await limit()).to.equal(1e6);
      await (await join(sim, limited(3e6), 'C')).ready();
      expect(await limit()).to.equal(2e6);
    }),
  );
});

describe("the state's limit", () => {
  it(
    'follows from the heap or from all memory, whichever is tighter, with more room for storage in memory',
    once(async (sim) => {
      async function limitWith(heap, total, storage) {
        const memory = { heapLimit: () => heap * MiB, totalLimit: () => total * MiB, heapUsed: () => 0 };
        return Math.round((await openLocal(sim, {}, memory, storage)).status().stateLimitBytes / MiB);
      }
      expect([
        await limitWith(96, 16_384, 'memory'),
        await limitWith(4096, 1028, 'memory'),
        await limitWith(4096, 1028, 'disk'),
      ]).to.eql([32, 100, 180]);
    }),
  );

  it(
    'is shared by the members on one host',
    once(async (sim) => {
      const memory = { heapLimit: () => 4096 * MiB, totalLimit: () => 1028 * MiB, heapUsed: () => 0 };
      const [channels, limits] = [[], []];
      for (const name of 'ABCD') {
        channels.push(
          await sim.start(name, (env) => Channel.open('elastic', { name, env: { ...env, memory } })),
        );
        await channels.at(-1).connect();
        await channels.at(-1).ready();
        limits.push(Math.round(channels.at(-1).status().stateLimitBytes / MiB));
      }
      expect(limits).to.eql([100, 50, 33, 25]);
    }),
  );

  it(
    'holds against a burst that no measurement can keep up with',
    once(async (sim) => {
      const store = storeAt(await openLocal(sim, { max_state_size: 100_000 }));
      await Promise.allSettled(Array.from({ length: 200 }, () => store.submit({ add: VALUE })));
      expect(await store.query()).to.be.within(20, 62);
    }),
  );

  it(
    'holds when short commands make a large state, and then lets only those through that free memory',
    once(async (sim) => {
      let stored = 0;
      const memory = { heapUsed: () => stored * 2000 };
      const store = storeAt(await openLocal(sim, { max_state_size: 100_000 }, memory));
      const { count } = await fill(async () => {
        stored = await store.submit({ add: 'x', repeat: 2000 });
        await sim.sleep(2);
      });
      expect(count).to.be.within(50, 70);
      expect(await store.submit({ drop: count }, { freesMemory: true })).to.equal(0);
    }),
  );

  it(
    'gives back the room that one short delete has freed, although the state never reached the limit',
    once(async (sim) => {
      const store = storeAt(await openLocal(sim, { max_state_size: 100_000 }));
      const add = () => sim.sleep(100).then(() => store.submit({ add: VALUE.repeat(5) }));
      const { count } = await fill(add);
      await sim.sleep(2000);
      await store.submit({ drop: count });
      await add().catch(() => undefined);
      await sim.sleep(1000);
      expect(await add()).to.be.within(1, 2);
    }),
  );

  it(
    'never refuses a steady load that does not grow',
    once(async (sim) => {
      const channel = await openLocal(sim, { max_state_size: 100_000 });
      for (let left = 300; left > 0; left--) await storeAt(channel).submit({ add: VALUE, drop: 1 });
      expect(channel.status().stateBytes).to.be.below(1000);
    }),
  );

  it(
    'counts idempotency keys, until they expire',
    once(async (sim) => {
      const counter = counterAt(
        await openLocal(sim, { max_state_size: 20_000, idempotency_retention: '10s' }),
      );
      const add = (key) => counter.add(1, { idempotencyKey: `key-${key}` });
      const { count, error } = await fill(add);
      expect([error.code, await add(0), await counter.add(1)]).to.eql(['STATE_FULL', 1, count + 1]);
      expect(count).to.be.within(60, 100);
      await sim.sleep(11_000);
      expect(await add(count)).to.equal(count + 2);
    }),
  );

  it('counts the structure of JSON, but not what only looks like it inside a string', () => {
    const overheadOf = (value) =>
      parsedBytesOf(Buffer.from(JSON.stringify(value))) - JSON.stringify(value).length;
    expect([overheadOf('\\"{[,:'), overheadOf(['\\', { a: 1 }])]).to.eql([0, 96]);
  });
});

describe('skip_entries', () => {
  it('must name entries as the messages do', async () => {
    const error = await rejection(Channel.open(stackWith('local', { REPLICA: { skip_entries: '12' } })));
    expect(error.message).to.include('"12" names no entry');
  });
});
