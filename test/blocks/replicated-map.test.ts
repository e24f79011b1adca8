import { expect } from 'chai';
import { limits } from '../../lib/core/limits.js';
import fc from 'fast-check';
import { avro, Channel, ReplicatedMap } from '../../lib/index.js';
import { realMemory } from '../../lib/runtime/memory.js';
import {
  describeOnBoth,
  increment,
  isolatedStack,
  quietCluster,
  snapshotting,
} from '../support/consensus.js';
import { recorded, rejection, simulated } from '../support/sim.js';

function liveBytes() {
  realMemory.collectGarbage();
  return realMemory.heapUsed();
}

describeOnBoth('ReplicatedMap', () => {
  let channel, map;

  beforeEach(async () => {
    channel = await Channel.open(isolatedStack());
    await channel.connect();
    map = new ReplicatedMap(channel, 'prices');
  });

  afterEach(() => channel.close());

  it('sets, gets and deletes', async () => {
    await Promise.all([map.set('tea', { cents: 300 }), map.set('__proto__', null), map.set('', 0)]);
    expect(await map.entries()).to.eql([
      ['tea', { cents: 300 }],
      ['__proto__', null],
      ['', 0],
    ]);
    expect([await map.get('tea'), map.peek('tea'), await map.size()]).to.eql([
      { cents: 300 },
      { cents: 300 },
      3,
    ]);
    expect([
      await map.delete('tea'),
      await map.delete('tea'),
      await map.has('tea'),
      await map.has(''),
    ]).to.eql([true, false, false, true]);
    expect([await map.get('tea'), await new ReplicatedMap(channel, 'other').size()]).to.eql([undefined, 0]);
  });

  it('gives back any JSON value as it went in', () =>
    fc.assert(
      fc.asyncProperty(
        fc.string({ unit: 'grapheme' }),
        fc.json({ stringUnit: 'binary' }),
        async (key, text) => {
          await map.set(key, JSON.parse(text));
          expect(JSON.stringify(await map.get(key))).to.equal(JSON.stringify(JSON.parse(text)));
        },
      ),
      { seed: 1, numRuns: 200 },
    ));

  it('refuses what JSON would change, and says where it is', async () => {
    const cyclic = {};
    cyclic.self = cyclic;
    for (const [value, message] of [
      [{ at: [new Date()] }, 'at .at[0] is an instance of Date'],
      [NaN, 'is NaN'],
      [new Map(), 'instance of Map'],
      [Buffer.of(1), 'instance of Buffer'],
      [undefined, 'is undefined'],
      [[undefined], 'at [0] is undefined'],
      [{ big: 1n }, 'at .big is 1n'],
      [cyclic, 'cyclic'],
    ]) {
      expect((await rejection(map.set('key', value))).message).to.include(message);
    }
    for (const key of [1, undefined, '\ud800'])
      expect((await rejection(map.set(key, 1))).code).to.equal('BAD_ARGUMENT');
    expect(await map.size()).to.equal(0);
  });

  it('looks at no inherited field, as JSON does not', async () => {
    let reads = 0;
    const defaults = Object.create(null, { when: { enumerable: true, get: () => new Date(++reads) } });
    await map.set('key', Object.assign(Object.create(defaults), { own: 1 }));
    expect([await map.get('key'), reads]).to.eql([{ own: 1 }, 0]);
  });

  it('holds no more for a waiting write than is counted, whatever it was made of', async () => {
    const count = 2000;
    // V8 keeps the whole of a string alive for a slice of it.
    const sliceOfLongText = (n) => Buffer.alloc(20_000, `${n}.`).toString().slice(0, 20);
    for (const write of [
      (n) => map.set(sliceOfLongText(n), n),
      () => map.update({ delete: [...'abcdefghijklmnopqrstuvwxyz0123456789'] }),
    ]) {
      const before = liveBytes();
      const writes = Array.from({ length: count }, (_, n) => write(n));
      const held = liveBytes() - before;
      await Promise.all(writes);
      expect(held / count).to.be.below(2 * limits.callOverheadBytes);
    }
  });

  it('compares by value, with undefined for no entry', async () => {
    expect(await map.compareAndSet('k', undefined, { a: 1, b: 2 })).to.be.true;
    expect(await map.compareAndSet('k', undefined, 0)).to.be.false;
    expect(await map.compareAndSet('k', { a: 1 }, 0)).to.be.false;
    expect(await map.compareAndSet('k', { b: 2, a: 1 }, undefined)).to.be.true;
    expect(await map.has('k')).to.be.false;
  });

  it('emits each real change of its own entries, before the call resolves', async () => {
    const changes = recorded(map, 'change');
    await Promise.all([
      map.set('k', 1),
      map.set('k', 1),
      map.set('k', 2),
      new ReplicatedMap(channel, 'other').set('k', 9),
    ]);
    await map.delete('k');
    expect(changes).to.eql([
      { key: 'k', value: 1, previous: undefined },
      { key: 'k', value: 2, previous: 1 },
      { key: 'k', value: undefined, previous: 2 },
    ]);
  });

  it('emits again after all listeners were removed', async () => {
    const before = recorded(map, 'change');
    const after = recorded(map.removeAllListeners(), 'change');
    await map.set('k', 1);
    expect([before.length, after.length]).to.eql([0, 1]);
  });

  it('copies a value when the call is made, and gives a codec bytes of its own', async () => {
    const codec = { encode: (bytes) => bytes, decode: (bytes) => [`${bytes}`, bytes.fill(0)][0] };
    const raw = new ReplicatedMap(channel, 'raw', { codec });
    const changes = [raw, new ReplicatedMap(channel, 'raw', { codec })].map((one) => recorded(one, 'change'));
    for (const length of [3, 5000]) {
      const [bytes, record, text] = [Buffer.alloc(length, 'a'), { count: 1 }, 'a'.repeat(length)];
      const writes = [raw.set('k', bytes), map.set('k', record)];
      bytes.fill('b');
      record.count++;
      await Promise.all(writes);
      expect([await raw.get('k'), raw.peek('k'), await raw.entries()]).to.eql([text, text, [['k', text]]]);
      expect([await raw.get('k'), await map.get('k')]).to.eql([text, { count: 1 }]);
      expect(changes.map((heard) => heard.at(-1).value)).to.eql([text, text]);
    }
  });

  it('takes an Avro codec, which checks each value', async () => {
    const codec = avro({ type: 'record', name: 'Price', fields: [{ name: 'cents', type: 'int' }] });
    const typed = new ReplicatedMap(channel, 'typed', { codec });
    await typed.set('tea', { cents: 300 });
    expect({ ...(await typed.get('tea')) }).to.eql({ cents: 300 });
    expect((await rejection(typed.set('tea', { cents: '3' }))).message).to.include('at .cents');
  });

  it(
    'tells a member that catches up by snapshot what has changed',
    simulated(async (sim) => {
      const [leader, away] = await quietCluster(sim, snapshotting());
      const [near, far] = [leader, away].map((member) => new ReplicatedMap(member, 'm'));
      for (const key of ['kept', 'changed', 'deleted']) await far.set(key, 1);
      const changes = recorded(far, 'change');
      sim.isolate(away);
      await sim.sleep(11_000);
      await Promise.all([
        near.set('changed', 2),
        near.set('changed', 3),
        near.delete('deleted'),
        near.set('new', 4),
      ]);
      await increment(leader, 100);
      sim.heal();
      expect(await far.size()).to.equal(3);
      expect(changes).to.eql([
        { key: 'deleted', value: undefined, previous: 1 },
        { key: 'changed', value: 3, previous: 1 },
        { key: 'new', value: 4, previous: undefined },
      ]);
    }),
  );

  it('updates several keys at one moment, or none', async () => {
    await map.update({
      set: new Map([
        ['a', 1],
        ['__proto__', 2],
      ]),
    });
    const sizes = [];
    map.on('change', () => sizes.push([map.peek('a'), map.peek('b')]));
    const move = (expected) =>
      map.update({
        expect: [
          ['a', expected],
          ['b', undefined],
        ],
        delete: ['a'],
        set: [['b', 1]],
      });
    expect([await move(9), await move(1), await move(1)]).to.eql([false, true, false]);
    expect([await map.entries(), sizes]).to.eql([
      [
        ['__proto__', 2],
        ['b', 1],
      ],
      [
        [undefined, 1],
        [undefined, 1],
      ],
    ]);
    for (const bad of [{ set: { a: 1 } }, { delete: 'a' }, { put: [] }])
      expect((await rejection(map.update(bad))).code).to.equal('BAD_ARGUMENT');
    for (const ttl of [0, -1, NaN, '5'])
      expect((await rejection(map.set('a', 1, { ttl }))).code).to.equal('BAD_ARGUMENT');
  });

  it(
    'expires entries on time at every member, through a snapshot and a change of leader',
    simulated(async (sim) => {
      const [leader, writer, reader] = await quietCluster(sim, snapshotting());
      const entries = new ReplicatedMap(writer, 'm');
      const start = sim.now;
      await entries.update(
        {
          set: [
            ['short', 1],
            ['kept', 1],
            ['renewed', 1],
          ],
        },
        { ttl: 100 },
      );
      await Promise.all([entries.set('kept', 1), entries.set('renewed', 1, { ttl: 5000 })]);
      const ends = [];
      entries.on('change', ({ key }) => ends.push([key, Math.floor((sim.now - start) / 50) * 50]));
      await increment(leader, 100);
      await sim.restart(reader);
      await sim.restart(leader);
      await sim.sleep(6000);
      expect(ends).to.eql([
        ['short', 100],
        ['renewed', 5000],
      ]);
      expect(await new ReplicatedMap(sim.channel(reader), 'm').entries()).to.eql([['kept', 1]]);
    }),
  );

  it(
    'expires more entries at once than fit one step',
    simulated(
      async (sim) => {
        const [only] = await sim.cluster('local', ['A']);
        const entries = new ReplicatedMap(only, 'm');
        await entries.update({ set: Array.from({ length: 7000 }, (_, key) => [`${key}`, 0]) }, { ttl: 10 });
        await sim.sleep(100);
        expect(await entries.size()).to.equal(0);
      },
      { runs: 1 },
    ),
  );

  it(
    "ends ephemeral entries with their member: at once on close, and by its session's timeout on a silent crash",
    simulated(async (sim) => {
      const channels = await quietCluster(sim, snapshotting(), [...'ABCDE']);
      for (const member of channels)
        await new ReplicatedMap(member, 'm').set(member.name, 1, { ephemeral: true });
      await increment(channels[0], 100);
      const [closing, crashing, watching] = channels;
      const keys = async () => (await new ReplicatedMap(watching, 'm').entries()).map(([key]) => key);
      await closing.close();
      expect(await keys())
        .to.have.length(4)
        .and.not.include(closing.name);
      sim.crash(crashing, { silently: true });
      await sim.sleep(8000);
      expect(await keys()).to.include(crashing.name);
      // If it led, its timeout counts from the next election.
      await sim.sleep(3600);
      expect(await keys()).to.eql(channels.slice(2).map(({ name }) => name));
    }),
  );
});

describe('the entries of a large map', () => {
  it(
    'are refused when they fill the heap, but not because of garbage',
    simulated(
      async (sim) => {
        const heap = { live: 0, garbage: 0 };
        const memory = {
          heapLimit: () => 2 ** 27,
          totalLimit: () => 2 ** 32,
          heapUsed: () => heap.live + heap.garbage,
          collectGarbage: () => void (heap.garbage = 0),
        };
        const channel = await sim.start('A', (env) =>
          Channel.open('local', { name: 'A', env: { ...env, memory } }),
        );
        await channel.connect();
        const pairs = Array.from({ length: 2000 }, (_, n) => [`é${(n * 7919) % 2000}`, 'x'.repeat(n % 500)]);
        const [large, small] = ['large', 'small'].map((name) => new ReplicatedMap(channel, name));
        await large.update({ set: pairs });
        await small.set('k', 1);
        heap.garbage = 2 ** 27;
        expect(await large.entries()).to.eql(pairs);

        const codec = { encode: () => Buffer.of(), decode: () => (heap.live += 2 ** 17) };
        const error = await rejection(new ReplicatedMap(channel, 'large', { codec }).entries());
        expect(error.code).to.equal('TOO_LARGE');
        expect(error.message).to.include('2000 entries').and.include('--max-old-space-size');
        expect(await small.entries()).to.eql([['k', 1]]);
      },
      { runs: 1 },
    ),
  );
});
