import { getEventListeners } from 'node:events';
import { expect } from 'chai';
import { maps } from '../../lib/blocks/map/map-machine.js';
import { cbor, ReplicatedMap } from '../../lib/index.js';
import { clientOf } from '../support/clients.js';
import { describeOnBoth, increment, quietCluster, snapshotting } from '../support/consensus.js';
import { start } from '../support/elastic.js';
import { rejection, simulated } from '../support/sim.js';

/** Reads a watch in the background. `ended` gives what it threw, if anything. */
function follow(watch) {
  const events = [];
  const read = async () => {
    for await (const event of watch) events.push(event);
  };
  return { events, ended: read().catch((error) => error) };
}

const alone = (scenario) =>
  simulated(
    async (sim) => {
      const [channel] = await sim.cluster('local', ['A']);
      await scenario(new ReplicatedMap(channel, 'm'), sim, channel);
    },
    { runs: 1 },
  );

describeOnBoth('A watch of a map', () => {
  it(
    'has no gap or repeat across a change of leader, a snapshot and a restart',
    simulated(async (sim) => {
      const [leader, writer, reader] = await quietCluster(sim, snapshotting());
      const map = new ReplicatedMap(writer, 'm');
      const count = async (times) => {
        for (let done = 0; done < times; done++) await map.increment('n');
      };
      const before = follow(new ReplicatedMap(reader, 'm').watch({ from: 0 }));
      await count(5);
      await sim.restart(leader);
      await count(5);
      sim.isolate(reader);
      await count(50);
      await increment(writer, 100);
      sim.heal();
      await sim.until(() => before.events.length === 60);
      await sim.restart(reader);
      await count(5);
      const from = before.events.at(-1).revision;
      const after = follow(new ReplicatedMap(sim.channel(reader), 'm').watch({ from }));
      await count(5);
      await sim.sleep(500);
      expect([...before.events, ...after.events].map(({ value }) => value)).to.eql(
        Array.from({ length: 70 }, (_, place) => place + 1),
      );
    }),
  );
});

describe('A watch of a map', () => {
  it(
    'begins when it is called, and gives each write with its prefix, even of the same value',
    alone(async (map) => {
      await map.set('a/old', 0);
      const watch = map.watch({ prefix: 'a/' });
      await Promise.all([
        map.set('a/1', 1),
        map.set('b/1', 1),
        map.set('a/1', 1),
        map.delete('a/none'),
        map.delete('a/old'),
      ]);
      const { revision } = await map.getEntry('a/1');
      const events = [];
      for await (const event of watch) if (events.push(event) === 3) break;
      expect(events).to.eql([
        { key: 'a/1', value: 1, previous: undefined, revision: revision - 2 },
        { key: 'a/1', value: 1, previous: 1, revision },
        { key: 'a/old', value: undefined, previous: 0, revision: revision + 1 },
      ]);
    }),
  );

  it(
    'ends with no error on abort, return and close, and leaves no listener',
    alone(async (map, sim, channel) => {
      const [stop, kept] = [new AbortController(), new AbortController()];
      const returned = map.watch({ signal: kept.signal });
      const [one, two, three] = [
        map.watch({ signal: stop.signal }),
        returned,
        map.watch({ signal: kept.signal }),
      ].map(follow);
      await sim.sleep(10);
      stop.abort();
      await returned.return();
      expect([await one.ended, await two.ended]).to.eql([undefined, undefined]);
      expect(await follow(map.watch({ from: 0, signal: stop.signal })).ended).to.equal(undefined);
      await map.set('k', 1);
      await sim.sleep(10);
      await channel.close();
      expect(await three.ended).to.equal(undefined);
      expect([one, two, three].map(({ events }) => events.length)).to.eql([0, 0, 1]);
      expect(getEventListeners(kept.signal, 'abort')).to.eql([]);
    }),
  );

  it(
    'throws COMPACTED when its reader falls too far behind',
    alone(async (map) => {
      const watch = map.watch();
      await map.set('k', 0);
      await watch.next();
      for (let round = 0; round < 6; round++) await map.set('k', 'x'.repeat(2 ** 20));
      const error = await follow(watch).ended;
      expect(error.code).to.equal('COMPACTED');
      expect(error.message).to.include('List the map again');
    }),
  );

  it(
    "starts before a later write, although the client's member dies before it answers",
    simulated(async (sim) => {
      const [leader, member] = await quietCluster(sim);
      const map = new ReplicatedMap(await clientOf(sim, [member]), 'm');
      const { events } = follow(map.watch());
      const set = map.set('first', 1);
      sim.cut(member, 'X');
      await sim.until(() => new ReplicatedMap(leader, 'm').peek('first') === 1);
      sim.crash(member);
      await set;
      await sim.until(() => events[0]?.key === 'first', { timeout: 3000 });
    }),
  );

  it(
    'gives each of many watches, slow and quick, just the changes of its prefix',
    simulated(async (sim) => {
      const [leader, member] = await quietCluster(sim);
      const hosts = [member, await clientOf(sim, [member])];
      const writer = new ReplicatedMap(leader, 'm');
      const text = (length) => Array.from({ length }, () => sim.random.pick(['a', '😀', '😁'])).join('');
      const [keys, watchers] = [[], []];
      for (let step = 0; step < 300; step++) {
        if (step % 10 === 0) {
          const [prefix, pauseMs] = [text(sim.random.integer(0, 3)), sim.random.pick([0, 0, 3, 30])];
          const watch = new ReplicatedMap(sim.random.pick(hosts), 'm').watch({ prefix, from: 0 });
          const seen = [];
          watchers.push({ prefix, seen });
          void (async () => {
            for await (const { key } of watch) if (seen.push(key) && pauseMs) await sim.sleep(pauseMs);
          })();
        }
        keys.push(text(sim.random.integer(1, 3)));
        void writer.set(keys.at(-1), step);
        await sim.sleep(sim.random.pick([0, 1, 5]));
      }
      await sim.sleep(10_000);
      for (const { prefix, seen } of watchers)
        expect(seen).to.eql(keys.filter((key) => key.startsWith(prefix)));
    }),
  );

  it(
    'makes no query of its own for a write that it does not match, and tells how far it has come',
    alone(async (map, sim, channel) => {
      const watches = Array.from({ length: 50 }, (_, id) => map.watch({ prefix: `job/${id}/` }));
      watches.forEach(follow);
      await sim.sleep(10);
      const machine = channel.block(maps).local();
      let queries = 0;
      machine.query = (query) => (queries++, Object.getPrototypeOf(machine).query.call(machine, query));
      await map.set('other', 1);
      await sim.sleep(10);
      expect(queries).to.equal(1);
      expect(watches[7].revision).to.equal((await map.getEntry('other')).revision);
    }),
  );

  it(
    'keeps up at a client whose link is too slow for the values of the keys that nobody watches',
    simulated(
      async (sim) => {
        const [leader] = await quietCluster(sim, 'raft', ['A']);
        const [writer, map] = [leader, await clientOf(sim, [leader])].map(
          (host) => new ReplicatedMap(host, 'm'),
        );
        const firsts = ['a/', 'b/'].map((prefix) => map.watch({ prefix }).next());
        await sim.sleep(100);
        sim.network.bytesPerMs = 1250;
        for (let step = 0; step < 1000; step++) await writer.set('busy', 'x'.repeat(10_000));
        await writer.update({
          set: [
            ['a/1', 1],
            ['b/1', 2],
          ],
        });
        expect((await Promise.all(firsts)).map(({ value }) => value.value)).to.eql([1, 2]);
      },
      { runs: 1 },
    ),
  );

  it(
    'keeps up with the expiry of more than the history holds',
    alone(async (map, sim) => {
      const { events } = follow(map.watch());
      const entries = (batch) => Array.from({ length: 10 }, (_, id) => [`${batch}/${id}`, 'x'.repeat(1e5)]);
      for (let batch = 0; batch < 10; batch++) await map.update({ set: entries(batch) }, { ttl: 5000 });
      await sim.sleep(10_000);
      expect(events).to.have.length(200);
    }),
  );

  it(
    'outlasts writes to more maps than the history remembers',
    alone(async (map, sim, channel) => {
      const { events } = follow(map.watch());
      const write = (name) => new ReplicatedMap(channel, name).set('k', 'x'.repeat(1000));
      for (let batch = 0; batch < 22; batch++)
        await Promise.all(Array.from({ length: 1000 }, (_, id) => write(`cart ${batch} ${id}`)));
      await map.set('k', 1);
      await sim.sleep(10);
      expect(events).to.have.length(1);
    }),
  );

  it(
    'throws COMPACTED when a reset has lost its revision',
    simulated(
      async (sim) => {
        const properties = { on_quorum_loss: 'reset' };
        const [survivor, ...others] = await start(sim, 'ABC', properties);
        await sim.until(() => survivor.status().voters.length === 3);
        const map = new ReplicatedMap(survivor, 'm');
        const { events, ended } = follow(map.watch());
        await map.set('k', 1);
        await sim.sleep(100);
        for (const channel of others) sim.crash(channel);
        expect((await ended).code).to.equal('COMPACTED');
        await map.set('k', 1);
        expect((await map.getEntry('k')).revision).to.be.above(events[0].revision);
      },
      { runs: 1 },
    ),
  );
});

describe('The calls of a map', () => {
  it(
    'list in pages, and compare revisions',
    alone(async (map) => {
      await map.update({ set: ['b/2', 'a', 'b/1', 'c', 'b/3'].map((key) => [key, key]) });
      const first = await map.list({ prefix: 'b/', limit: 2 });
      const second = await map.list({ prefix: 'b/', after: 'b/2' });
      expect(first).to.deep.include({
        more: true,
        entries: [await map.getEntry('b/1'), await map.getEntry('b/2')],
      });
      const { revision } = second;
      expect(second).to.eql({ more: false, revision, entries: [{ key: 'b/3', value: 'b/3', revision }] });
      const swap = (key, expected) => map.update({ expectRevision: [[key, expected]], set: [[key, key]] });
      expect([await swap('b/3', 0), await swap('b/3', revision), await swap('b/3', revision)]).to.eql([
        false,
        true,
        false,
      ]);
      expect([await map.getEntry('d'), await swap('d', revision), await swap('d', 0)]).to.eql([
        undefined,
        false,
        true,
      ]);
    }),
  );

  it(
    'increment with a ttl that counts from creation',
    alone(async (map, sim) => {
      const hit = () => map.increment('user', 1, { ttl: 1000 });
      expect(await Promise.all([hit(), hit(), hit()])).to.eql([1, 2, 3]);
      await sim.sleep(900);
      expect([await hit(), await map.increment('user', -0.5), await map.get('user')]).to.eql([4, 3.5, 3.5]);
      await sim.sleep(200);
      expect(await hit()).to.equal(1);
      expect((await rejection(map.increment('user', Number.MAX_SAFE_INTEGER))).code).to.equal('OUT_OF_RANGE');
    }),
  );

  it(
    'count in a window, which only a positive delta begins',
    alone(async (map, sim) => {
      const add = (delta) => map.incrementWindow('user', delta, { ttl: 1000 });
      const none = { count: 0, ttl: 0 };
      expect([await add(0), await add(-1), await map.size()]).to.eql([none, none, 0]);
      expect(await add(2)).to.eql({ count: 2, ttl: 1000 });
      await sim.sleep(400);
      const { revision } = await map.getEntry('user');
      expect((await add(0)).ttl).to.be.closeTo(600, 20);
      expect((await map.getEntry('user')).revision).to.equal(revision);
      const windows = await Promise.all([1, -5, 1].map(add));
      expect(windows.map(({ count }) => count)).to.eql([3, 0, 1]);
      for (const { ttl } of windows) expect(ttl).to.be.closeTo(600, 20);
      await sim.sleep(700);
      expect([await map.size(), await add(1)]).to.eql([0, { count: 1, ttl: 1000 }]);
      await map.set('user', 7);
      expect(await add(1)).to.eql({ count: 8, ttl: 1000 });
    }),
  );

  it(
    'restart or double a window above its limit, up to the longest ttl',
    alone(async (map, sim) => {
      const add = async (penalty, delta = 1) =>
        (await map.incrementWindow(penalty, delta, { ttl: 1000, limit: 2, penalty })).ttl;
      for (const [penalty, ttls] of [
        ['restart', [1000, 900, 1000, 1000, 1000]],
        ['double', [1000, 900, 1000, 2000, 4000]],
      ]) {
        for (const ttl of ttls) {
          expect(await add(penalty)).to.be.closeTo(ttl, 20);
          await sim.sleep(100);
        }
        expect(await add(penalty, -1)).to.be.closeTo(ttls.at(-1) - 100, 20);
      }
      expect(await add('double', 5000)).to.equal(2 ** 42);
    }),
  );

  it(
    'renew a ttl, with no event and no new revision',
    alone(async (map, sim) => {
      await map.set('k', 'v'.repeat(5000), { ttl: 100, ephemeral: true });
      const [entry, { events }] = [await map.getEntry('k'), follow(map.watch())];
      expect([await map.touch('k', { ttl: 1000 }), await map.touch('none', { ttl: 1 })]).to.eql([
        true,
        false,
      ]);
      await sim.sleep(900);
      expect([await map.getEntry('k'), events]).to.eql([entry, []]);
      await sim.sleep(200);
      expect([await map.size(), events.length]).to.eql([0, 1]);
    }),
  );

  it(
    'clear in steps, and spare what is written meanwhile, also in a retry',
    alone(async (map) => {
      await map.update({ set: [['b', 0], ...Array.from({ length: 4500 }, (_, n) => [`a/${n}`, n])] });
      const clear = () => map.clear({ prefix: 'a/', idempotencyKey: 'once' });
      expect((await Promise.all([clear(), map.set('a/999', 'new')]))[0]).to.equal(4499);
      await clear();
      expect((await map.list()).entries.map(({ key }) => key)).to.eql(['a/999', 'b']);
      expect([await map.clear(), await map.size()]).to.eql([2, 0]);
    }),
  );

  it(
    'evict, and take a codec',
    alone(async (_map, _sim, channel) => {
      const cache = new ReplicatedMap(channel, 'cache', { maxBytes: 3000, codec: cbor() });
      const value = { at: new Date(5), bytes: Buffer.alloc(1000) };
      for (const key of 'abc') await cache.set(key, value);
      expect((await cache.list()).entries.map((entry) => [entry.key, entry.value])).to.eql(
        [...'bc'].map((key) => [key, value]),
      );
    }),
  );

  it(
    "keep to a share of the state's limit, also from a client",
    simulated(
      async (sim) => {
        const channels = await start(sim, 'AB', { max_state_size: 1e6 });
        const client = await clientOf(sim, channels);
        for (const percent of [80, 64, 10]) {
          const cache = new ReplicatedMap(client, 'cache', { maxBytes: `${percent}%` });
          await Promise.all(Array.from({ length: 100 }, (_, n) => cache.set(`${n}`, 'v'.repeat(10_000))));
          for (const channel of channels) {
            expect(await new ReplicatedMap(channel, 'cache').has('99')).to.equal(true);
            expect(channel.status().stateBytes).to.be.closeTo(percent * 1e4, 12_000);
          }
        }
      },
      { runs: 1 },
    ),
  );

  it(
    'never evict a pinned entry, and refuse growth once only those are left',
    alone(async (_map, sim, channel) => {
      const map = new ReplicatedMap(channel, 'm', { maxBytes: 4000 });
      const set = (key, options) => map.set(key, 'v'.repeat(1000), options);
      const keys = async () => (await map.list()).entries.map(({ key }) => key).join('');
      await set('a', { pinned: true });
      await map.touch('a', { ttl: 1000 });
      for (const key of 'bcde') await set(key);
      expect(await keys()).to.equal('ade');
      for (const key of 'fgg') await set(key, { pinned: true });
      expect(await rejection(set('h'))).to.include({ code: 'STATE_FULL' });
      expect(await keys()).to.equal('afg');
      await sim.sleep(1100);
      for (const key of 'fhi') await set(key);
      expect(await keys()).to.equal('ghi');
    }),
  );

  it(
    'refuse bad arguments, and name the cure',
    alone(async (map, _sim, channel) => {
      await map.set('text', '1');
      for (const [call, message] of [
        [() => map.incrementWindow('n', 1), 'needs a ttl'],
        [() => map.incrementWindow('n', 0.5, { ttl: 5 }), 'a whole number'],
        [() => map.incrementWindow('n', 1, { ttl: 5, penalty: 'ban' }), "'restart' or 'double'"],
        [() => map.incrementWindow('n', 1, { ttl: 5, penalty: 'double' }), '"limit"'],
        [() => map.set('n', 1, { pinned: 1 }), '"pinned"'],
        [async () => new ReplicatedMap(channel, 'm', { maxBytes: '0.5%' }), 'whole percentage'],
        [() => map.increment('text'), 'is not a number'],
        [() => map.increment('n', { ttl: 5 }), 'increment(key, 1, { ttl })'],
        [() => new ReplicatedMap(channel, 'm', { codec: cbor() }).increment('n'), 'has a codec'],
        [() => map.touch('text'), 'needs a ttl'],
        [() => map.list({ limit: 0 }), '"limit"'],
        [() => map.list({ prefx: 'a' }), 'Did you mean "prefix"'],
        [() => map.list({ after: 1 }), '"after"'],
        [() => map.clear('a/'), 'must be an object'],
        [() => map.clear({ prefix: null }), '"prefix"'],
        [() => map.watch({ from: '5' }), '"from"'],
        [() => map.watch({ signal: {} }), 'AbortSignal'],
        [() => map.update({ expectRevision: [['k', undefined]] }), '"expectRevision"'],
        [() => new ReplicatedMap(channel, 'm', { maxBytes: '64MB' }), '"maxBytes"'],
      ]) {
        const error = await rejection((async () => call())());
        expect(error.code, message).to.equal('BAD_ARGUMENT');
        expect(error.message).to.include(message);
      }
      expect(await map.entries()).to.eql([['text', '1']]);
    }),
  );
});
