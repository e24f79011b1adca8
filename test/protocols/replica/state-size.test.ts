import { expect } from 'chai';
import { heapBytesOf } from '../../../lib/machines/json-size.js';
import { Channel, ReplicatedMap } from '../../../lib/index.js';
import { Snapshot } from '../../../protocols/replica/state/snapshot.js';
import { CHUNK_BYTES, commandRefusal } from '../../../protocols/replica/state/state-size.js';
import { emptyState } from '../../../protocols/replica/state/state.js';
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
const once = (scenario, errors = undefined) => simulated(scenario, { runs: 1, errors });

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

async function openLocal(sim, REPLICA, memory = undefined, storage = 'memory', own = machines) {
  const stack = stackWith('local', { REPLICA, RAFT: { storage } });
  const channel = await sim.start('A', (env) =>
    Channel.open(stack, { name: 'A', machines: own, env: { ...env, memory } }),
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

  it(
    'admits the key of a delete when keyed writes have filled the state, and always that of a command that frees memory',
    once(async (sim) => {
      const channel = await openLocal(sim, { max_state_size: 40_000 });
      const map = new ReplicatedMap(channel, 'm');
      await fill((n) => map.set(`k${n}`, 'x'.repeat(200), { idempotencyKey: `set-${n}` }));
      for (const n of [0, 1, 2]) await map.set('k9', 'y'.repeat(200), { idempotencyKey: `again-${n}` });
      expect(await map.delete('k0', { idempotencyKey: 'delete' })).to.equal(true);
      await fill((n) => map.delete('none', { idempotencyKey: `none-${n}` }));
      expect(await storeAt(channel).submit({}, { freesMemory: true, idempotencyKey: 'purge' })).to.equal(0);
    }),
  );

  it(
    'refuses only the machine whose snapshot fails, says why, and takes it back once it is repaired',
    once(async (sim) => {
      const ratio = () => ({
        value: 0,
        apply({ a, b }) {
          this.value = a / b;
        },
        snapshot() {
          return this.value;
        },
        restore() {},
      });
      const channel = await openLocal(sim, { max_state_size: 100_000 }, undefined, 'memory', {
        ...machines,
        ratio,
      });
      const broken = channel.machine('ratio');
      const { error } = await fill(() => broken.submit({ a: 0, b: 0, padding: VALUE }));
      expect(error.message).to.match(/"ratio".*snapshot fails.*repair.*NaN.*freesMemory/);
      for (let left = 100; left > 0; left--) await storeAt(channel).submit({ add: VALUE, drop: 1 });
      await broken.submit({ a: 1, b: 1 }, { freesMemory: true });
      await broken.submit({ a: 1, b: 1 }).catch(() => undefined);
      await sim.sleep(1000);
      await broken.submit({ a: 1, b: 1, padding: VALUE });
    }, /snapshot/),
  );

  it(
    'gives back the room that an upgrade has freed',
    once(async (sim) => {
      const REPLICA = { max_state_size: 100_000 };
      const before = await openLocal(sim, REPLICA, undefined, 'disk');
      await fill(() => sim.sleep(100).then(() => storeAt(before).submit({ add: VALUE })));
      await sim.sleep(2000);
      await before.close();
      class Emptied extends Store {
        version = 2;
        upgrade() {
          this.items = [];
        }
      }
      const store = storeAt(await openLocal(sim, REPLICA, undefined, 'disk', { store: () => new Emptied() }));
      await store.submit({ add: VALUE }).catch(() => undefined);
      await sim.sleep(2000);
      expect(await store.submit({ add: VALUE })).to.be.within(1, 2);
    }),
  );

  it(
    'falls while the heap stays full after collections, but not for garbage or a small state',
    once(async (sim) => {
      const heap = { used: 20 * MiB, kept: 20 * MiB };
      const channel = await openLocal(
        sim,
        {},
        {
          heapLimit: () => 21 * MiB,
          totalLimit: () => Infinity,
          heapUsed: () => heap.used,
          collectSoon: (done) => done(heap.kept),
        },
      );
      const add = () => storeAt(channel).submit({ add: VALUE.repeat(25) });
      const limitSoon = () => sim.sleep(7000).then(() => channel.status().stateLimitBytes);
      await add();
      expect(await limitSoon()).to.equal(2 * MiB);
      heap.kept = MiB;
      for (let left = 10; left > 0; left--) await add();
      expect(await limitSoon()).to.equal(2 * MiB);
      heap.kept = 16 * MiB;
      expect(await limitSoon()).to.be.below(channel.status().stateBytes);
      expect((await rejection(add())).code).to.equal('STATE_FULL');
      expect(logged(sim)).to.include('76% full after garbage collection');
      heap.kept = MiB;
      expect(await limitSoon()).to.equal(2 * MiB);
      await add();
    }),
  );

  function stateWith(machine) {
    const state = emptyState(new Map([['m', () => machine]]));
    return { state, hosted: state.machines.use('m', 1) };
  }

  it('stops one chunk short of the longest string, however much room there is', () => {
    const { state, hosted } = stateWith({});
    const refusalAt = (longest, length) => {
      hosted.measured = { ...hosted.measured, longest };
      return commandRefusal(state, hosted, Buffer.alloc(length))?.message;
    };
    expect([refusalAt(CHUNK_BYTES, 1000), refusalAt(CHUNK_BYTES + 1, 10)]).to.eql([undefined, undefined]);
    expect(refusalAt(CHUNK_BYTES + 1, 1000)).to.include('generator');
    expect(refusalAt(410 * MiB, 10)).to.include('generator');
  });

  it("closes a machine's generator when its snapshot is given up", () => {
    const steps = [];
    const { state } = stateWith({
      *snapshot() {
        try {
          for (;;) yield Buffer.of(steps.push('chunk'));
        } finally {
          steps.push('closed');
        }
      },
    });
    const snapshot = new Snapshot(state);
    while (steps.length === 0) snapshot.chunks.next();
    snapshot.release();
    expect(steps).to.eql(['chunk', 'closed']);
  });

  const heapOf = (value) => heapBytesOf(Buffer.from(JSON.stringify(value)));

  it('counts the structure of JSON, but not what only looks like it inside a string', () => {
    const overheadOf = (value) => heapOf(value).parsed - JSON.stringify(value).length;
    expect([overheadOf('\\"{[,:'), overheadOf(['\\', { a: 1 }])]).to.eql([24, 240]);
  });

  it('counts two bytes for each character of a string that goes beyond Latin-1', () => {
    const x = 'x'.repeat(98);
    expect([`${x}éé`, `${x}€€`, `${x}😀`].map((text) => heapOf(text).parsed)).to.eql([126, 226, 226]);
    expect([heapOf([x, 'é']).text, heapOf([x, '€']).text]).to.eql([106, 212]);
  });

  it('counts the holes before small integer keys', () => {
    const beyondNames = (value, named) => heapOf(value).parsed - heapOf(named).parsed;
    expect(beyondNames({ 500: { 100: 1 }, 600: 1 }, { abc: { abc: 1 }, def: 1 })).to.equal(700 * 12);
    expect(beyondNames({ 123456: 1 }, { abcdef: 1 })).to.equal(0);
  });
});

describe('skip_entries', () => {
  it('must name entries as the messages do', async () => {
    const error = await rejection(Channel.open(stackWith('local', { REPLICA: { skip_entries: '12' } })));
    expect(error.message).to.include('"12" names no entry');
  });
});
