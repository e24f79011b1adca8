import { expect } from 'chai';
import { createCache } from 'cache-manager';
import { Keyv } from 'keyv';
import { Keyv as Keyv6 } from 'keyv6';
import { KeyvStore } from '../../lib/adapters/keyv.js';
import { QuorateError, ReplicatedMap } from '../../lib/index.js';
import { clientOf } from '../support/clients.js';
import { recorded, rejection, simulated } from '../support/sim.js';
import { alone, failsWithoutMajority, ODD_KEYS } from '../support/stores.js';

async function entriesOf(keyv) {
  const entries = [];
  for await (const entry of keyv.iterator()) entries.push(entry);
  return entries;
}

// Keyv 6 throws an error that has no listener, and has no such option.
for (const [version, Host, strict] of [
  [5, Keyv, { throwOnErrors: true }],
  [6, Keyv6, {}],
]) {
  const keyvAt = (channel, options = {}, storeOptions = {}) =>
    new Host({ store: new KeyvStore(channel, storeOptions), ...strict, ...options });

  describe(`KeyvStore, with Keyv ${version}`, () => {
    it(
      'shares entries between members and clients',
      simulated(async (sim) => {
        const channels = await sim.cluster('raft', ['A', 'B', 'C']);
        const all = [...channels, await clientOf(sim, channels)].map((host) => keyvAt(host));
        for (const [place, keyv] of all.entries()) {
          const value = { place, bytes: Buffer.of(255), text: '\ud800🍰' };
          await keyv.set('k', value);
          for (const other of all) expect(await other.get('k')).to.eql(value);
        }
        expect([await all[0].delete('k'), await all[1].delete('k'), await all[3].has('k')]).to.eql([
          true,
          false,
          false,
        ]);
      }),
    );

    it(
      'frees an entry when its ttl ends, and takes any number as one',
      alone(async (channel, sim) => {
        const keyv = keyvAt(channel);
        const ttls = {
          none: undefined,
          zero: 0,
          endless: Infinity,
          huge: 1e18,
          tiny: 0.1,
          hour: 3_600_000 / 7,
        };
        for (const [key, ttl] of Object.entries(ttls)) await keyv.set(key, 1, ttl);
        const size = () => new ReplicatedMap(channel, 'quorate.keyv').size();
        await sim.sleep(400_000);
        expect(await keyv.has('hour')).to.equal(true);
        await sim.sleep(120_000);
        expect((await entriesOf(keyv)).map(([key]) => key)).to.eql(['endless', 'huge', 'none', 'zero']);
        const before = await size();
        await keyv.set('none', 2, -1);
        // Keyv 6 takes a negative ttl for none.
        expect([await keyv.get('none'), await size()]).to.eql(
          version === 5 ? [undefined, before - 1] : [2, before],
        );
      }),
    );

    it(
      'keeps namespaces apart, also where one begins another',
      alone(async (channel) => {
        const all = ['a', 'ab', 'a:b', 'a"', '\ud800', ''].map((namespace) => keyvAt(channel, { namespace }));
        for (const [place, keyv] of all.entries()) for (const key of ['b:c', 'c']) await keyv.set(key, place);
        for (const [place, keyv] of all.entries()) {
          expect((await entriesOf(keyv)).map(([, value]) => value)).to.eql([place, place]);
          await keyv.clear();
          expect(await entriesOf(keyv)).to.eql([]);
        }
      }),
    );

    it(
      "follows a change of namespace, and does not take the user's listener for a second Keyv",
      alone(async (channel) => {
        const store = new KeyvStore(channel).on('error', () => undefined);
        const keyv = new Host({ store, namespace: 'old', ...strict });
        await keyv.set('k', 1);
        keyv.namespace = 'new';
        await keyv.set('k', 2);
        expect(await entriesOf(keyv)).to.eql([['k', 2]]);
        await keyv.clear();
        expect(await keyvAt(channel, { namespace: 'old' }).get('k')).to.equal(1);
      }),
    );

    it(
      'makes bulk calls, and iterates over several pages',
      alone(async (channel) => {
        const keyv = keyvAt(channel);
        const keys = Array.from({ length: 2100 }, (_, n) => `${10_000 + n}`);
        expect(await keyv.setMany(keys.map((key) => ({ key, value: key })))).to.eql(keys.map(() => true));
        expect(await keyv.getMany([...keys, 'none'])).to.eql([...keys, undefined]);
        expect(await entriesOf(keyv)).to.eql(keys.map((key) => [key, key]));
        expect(await keyv.deleteMany([keys[0], 'none'])).to.eql(version === 5 ? true : [true, false]);
        expect(await keyv.hasMany(keys.slice(0, 2))).to.eql([false, true]);
      }),
    );

    it(
      'takes any string as a key',
      alone(async (channel) => {
        const keyv = keyvAt(channel, { useKeyPrefix: false });
        for (const [place, key] of ODD_KEYS.entries()) await keyv.set(key, place, 60_000);
        expect(await entriesOf(keyv)).to.have.deep.members(ODD_KEYS.map((key, place) => [key, place]));
      }),
    );

    it(
      'leaves three quarters of a small state to others, over all namespaces',
      alone(
        async (channel) => {
          const all = [...'abcde'].map((namespace) => keyvAt(channel, { namespace }));
          const entries = Array.from({ length: 100 }, (_, n) => ({ key: `${n}`, value: 'v'.repeat(5000) }));
          for (const keyv of all) await keyv.setMany(entries);
          expect(channel.status().stateBytes).to.be.within(240_000, 255_000);
          expect(await all[4].hasMany(['0', '99'])).to.eql([false, true]);
          expect((await rejection(all[0].set('huge', 'v'.repeat(300_000)))).code).to.equal('TOO_LARGE');
        },
        { max_state_size: 1e6 },
      ),
    );

    it(
      'does not go on giving the old value when the new one does not fit',
      alone(
        async (channel) => {
          const keyv = keyvAt(channel);
          await new ReplicatedMap(channel, 'other').set('k', 'v'.repeat(900_000));
          for (const [bytes, code] of [
            [9e6, 'TOO_LARGE'],
            [300_000, 'TOO_LARGE'],
            [200_000, 'STATE_FULL'],
          ]) {
            await keyv.set('k', 'old');
            expect((await rejection(keyv.set('k', 'v'.repeat(bytes)))).code).to.equal(code);
            expect(await keyv.get('k')).to.equal(undefined);
          }
        },
        { max_state_size: 1e6 },
      ),
    );

    it(
      'fails in bounded time with no majority',
      failsWithoutMajority((channel) => {
        const keyv = keyvAt(channel);
        return [
          () => keyv.get('k'),
          () => keyv.set('k', 1),
          () => keyv.has('k'),
          () => keyv.getMany(['k']),
          () => keyv.delete('k'),
          () => keyv.clear(),
          () => entriesOf(keyv),
        ];
      }),
    );
  });
}

describe('KeyvStore', () => {
  it(
    'serves two of Keyv 5, and refuses each call that could reach the entries of the other',
    alone(async (channel) => {
      const store = new KeyvStore(channel);
      const [first, second] = ['a', 'b'].map(
        (namespace) => new Keyv({ store, namespace, throwOnErrors: true }),
      );
      await Promise.all([first.set('k', 1), second.set('k', 2)]);
      for (const call of [first.clear(), second.clear(), entriesOf(first)].map(rejection))
        expect((await call).message).to.include('Give each Keyv a new KeyvStore');
      expect([await first.get('k'), await entriesOf(second)]).to.eql([1, [['k', 2]]]);
      expect(await entriesOf(new Keyv(new KeyvStore(channel), { namespace: 'a' }))).to.eql([['k', 1]]);
    }),
  );

  it(
    'refuses a second Keyv 6 with another namespace, since its keys tell nothing',
    alone(async (channel) => {
      for (const namespace of [undefined, 'a']) {
        const store = new KeyvStore(channel);
        new Keyv6({ store, namespace });
        expect(() => new Keyv6({ store, namespace: 'b' })).to.throw('Give each Keyv a new KeyvStore');
      }
    }),
  );

  it(
    'keeps what a replaced serializer gives',
    alone(async (channel) => {
      const store = new KeyvStore(channel);
      for (const value of ['', '\ufeffa', '\ud800', Buffer.of(0xff), { at: new Date(5) }]) {
        await store.set('k', value);
        expect(await store.get('k')).to.eql(value);
      }
    }),
  );

  it(
    'is a store of cache-manager',
    alone(async (channel) => {
      const [one, other] = [0, 1].map(() =>
        createCache({ stores: [new Keyv({ store: new KeyvStore(channel) })] }),
      );
      expect([await one.wrap('k', () => 1, 60_000), await other.wrap('k', () => 2, 60_000)]).to.eql([1, 1]);
      await one.mset([{ key: 'l', value: 3 }]);
      expect(await other.mget(['k', 'l'])).to.eql([1, 3]);
      await other.clear();
      expect(await one.get('k')).to.equal(undefined);
    }),
  );

  it(
    'gives Keyv 5 a miss and an error with no majority, and an old value only with localReads',
    simulated(async (sim) => {
      const [lost, ...others] = await sim.cluster('raft', ['A', 'B', 'C']);
      const [keyv, local] = [{ timeout: 100 }, { localReads: true }].map(
        (options) => new Keyv(new KeyvStore(lost, options)),
      );
      const errors = recorded(keyv, 'error');
      await local.set('k', 'old');
      sim.partition([lost], others);
      await new Keyv(new KeyvStore(others[0], { timeout: 30_000 })).set('k', 'new');
      expect([await keyv.get('k'), await local.get('k')]).to.eql([undefined, 'old']);
      expect(errors.map(({ code }) => code)).to.eql(['TIMEOUT']);
    }),
  );

  it(
    'reads again if a write has overtaken its read',
    alone(async (channel) => {
      await new KeyvStore(channel).set('k', 'v');
      const failures = [new QuorateError('READ_OVERTAKEN', 'Read again.')];
      const block = (definition) => ({
        call: (...args) =>
          failures.length > 0 ? Promise.reject(failures.pop()) : channel.block(definition).call(...args),
      });
      expect([await new KeyvStore({ block }).get('k'), failures]).to.eql(['v', []]);
    }),
  );

  it(
    'refuses bad arguments at once',
    alone(async (channel) => {
      expect(() => new KeyvStore(Promise.resolve(channel))).to.throw(/KeyvStore takes a channel.*Await/);
      expect(() => new KeyvStore(channel, { maxbytes: 5 })).to.throw('Did you mean "maxBytes"');
      expect(() => new KeyvStore(channel, { timeout: '5s' })).to.throw('timeout must be milliseconds');
    }),
  );
});
