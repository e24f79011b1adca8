import { promisify } from 'node:util';
import fastifyRateLimit from '@fastify/rate-limit';
import { expect } from 'chai';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import Fastify from 'fastify';
import { fastifyStore, RateLimitStore } from '../../lib/adapters/rate-limit.js';
import { clientOf } from '../support/clients.js';
import { eventually } from '../support/processes.js';
import { rejection, simulated } from '../support/sim.js';
import { alone, failsWithoutMajority, ODD_KEYS, realMember, warningsOf } from '../support/stores.js';

const HOUR_MS = 3_600_000;
/** The most real time that a test may take, so a time that is read from the real clock is right to within this. */
const SLACK_MS = 60_000;

function storeAt(channel, options = {}, windowMs = HOUR_MS) {
  const store = new RateLimitStore(channel, options);
  rateLimit({ store, windowMs });
  return store;
}

const hit = async (store, key = 'k') => (await store.increment(key)).totalHits;

describe('RateLimitStore', () => {
  const world = realMember();

  it(
    'gives each count once, over members and clients, while a member crashes',
    simulated(async (sim) => {
      const channels = await sim.cluster('raft', ['A', 'B', 'C']);
      const [victim, ...survivors] = channels;
      const stores = [...survivors, await clientOf(sim, channels)].map((host) => storeAt(host));
      const counts = stores.map(async (store) => {
        const mine = [];
        while (mine.length < 30) mine.push(await hit(store));
        return mine;
      });
      await hit(stores[0], 'other');
      sim.crash(victim);
      expect((await Promise.all(counts)).flat()).to.have.members(Array.from({ length: 90 }, (_, n) => n + 1));
    }),
  );

  it(
    'tells when the window ends, and then counts anew',
    alone(async (channel, sim) => {
      const store = storeAt(channel, {}, 300_000);
      await store.increment('k');
      await sim.sleep(200_000);
      const before = Date.now();
      const { totalHits, resetTime } = await store.increment('k');
      expect(totalHits).to.equal(2);
      expect(resetTime.getTime()).to.be.within(before + 99_900, Date.now() + 100_000);
      await sim.sleep(100_000);
      await store.decrement('k');
      expect([await store.get('k'), await hit(store)]).to.eql([undefined, 1]);
    }),
  );

  it(
    'gives back, reads and resets within one limiter',
    alone(async (channel) => {
      const stores = [undefined, '', 'a', 'a:', 'a"]:'].map((prefix) => storeAt(channel, { prefix }));
      for (const store of stores) for (const key of ['k', ':k']) expect(await hit(store, key)).to.equal(1);
      for (const store of stores) {
        await Promise.all([store.decrement('k'), store.decrement('k')]);
        expect([(await store.get('k')).totalHits, await hit(store)]).to.eql([0, 1]);
        await store.resetKey('k');
        expect([await store.get('k'), await hit(store, ':k')]).to.eql([undefined, 2]);
        await store.resetAll();
        expect(await store.get(':k')).to.equal(undefined);
      }
    }),
  );

  it(
    'shares counts on purpose, or with a warning',
    alone(async (channel) => {
      const apart = await warningsOf(async () => {
        for (const windowMs of [HOUR_MS, 2 * HOUR_MS])
          expect(await hit(storeAt(channel, {}, windowMs))).to.equal(1);
      });
      const alike = await warningsOf(async () => {
        for (const count of [2, 3]) expect(await hit(storeAt(channel))).to.equal(count);
      });
      expect([apart.length, alike.length]).to.eql([0, 1]);
      expect(alike[0]).to.include("RateLimitStore(channel, { prefix: 'login' })");
      for (const count of [1, 2]) expect(await hit(storeAt(channel, { prefix: 'a' }))).to.equal(count);
      const otherProgram = { block: (definition) => channel.block(definition) };
      expect(await hit(storeAt(otherProgram, {}, 1000))).to.equal(1);
      expect((await rejection(hit(new RateLimitStore(channel, { prefix: 'b' })))).message).to.include(
        'rateLimit({ store })',
      );
    }),
  );

  it(
    'resets a key that makes a request meanwhile',
    alone(async (channel) => {
      const store = storeAt(channel);
      const keys = Array.from({ length: 2500 }, (_, n) => `${10_000 + n}`);
      await Promise.all(keys.map((key) => hit(store, key)));
      await Promise.all([store.resetAll(), hit(store, keys.at(-1))]);
      expect(await hit(store, keys.at(-1))).to.be.at.most(2);
      expect(await store.get(keys.at(-2))).to.equal(undefined);
    }),
  );

  it('warns of a failure that nobody waits for, and does not end the process', async () => {
    const store = storeAt(world.channel);
    await world.channel.close();
    const warnings = await warningsOf(async () => {
      // express-rate-limit 7 awaits this in a listener, where nothing catches.
      await store.decrement('k');
      await rejection(store.resetKey('k'));
    });
    expect(warnings).to.have.length(2);
    for (const warning of warnings) expect(warning).to.include('rate-limit store failed');
  });

  it(
    'takes any key, and keeps a flood of them to a tenth of the state',
    alone(
      async (channel) => {
        const store = storeAt(channel);
        const keys = [...ODD_KEYS, `${ODD_KEYS.at(-1)}2`, 7, null];
        for (const count of [1, 2]) for (const key of keys) expect(await hit(store, key)).to.equal(count);
        for (let round = 1; round <= 20; round++) {
          await Promise.all(Array.from({ length: 100 }, (_, n) => hit(store, `${round} ${n}`)));
          expect(await hit(store, 'persistent')).to.equal(round);
        }
        expect(channel.status().stateBytes).to.be.within(95_000, 105_000);
      },
      { max_state_size: 1e6 },
    ),
  );

  it(
    'fails in bounded time with no majority, as does the store for Fastify',
    failsWithoutMajority((channel) => {
      const store = storeAt(channel);
      const other = new (fastifyStore(channel))({});
      return [
        ...['increment', 'get'].map((method) => () => store[method]('k')),
        ...['incr', 'decr', 'read'].map((method) => promisify((done) => other[method]('k', done, 1000, 5))),
      ];
    }),
  );

  it('limits an Express application, with two limiters on one request', async () => {
    const errors = [];
    const logger = { error: (error) => errors.push(error), warn: (error) => errors.push(error) };
    const limiter = (prefix, options) =>
      rateLimit({
        store: new RateLimitStore(world.channel, { prefix }),
        windowMs: HOUR_MS,
        logger,
        ...options,
      });
    const login = limiter(undefined, { limit: 2, skipSuccessfulRequests: true });
    const app = express().use(limiter(undefined, { limit: 100 }));
    app.get('/:status', login, (request, response) => response.sendStatus(Number(request.params.status)));
    const url = await world.serve(app);

    expect((await fetch(`${url}/200`)).status).to.equal(200);
    await eventually(async () => expect((await login.getKey('127.0.0.1')).totalHits).to.equal(0));
    for (const status of [401, 401]) expect((await fetch(`${url}/401`)).status).to.equal(status);
    const refused = await fetch(`${url}/200`);
    expect([refused.status, errors]).to.eql([429, []]);
    expect(refused.headers.get('retry-after') * 1000).to.be.within(HOUR_MS - SLACK_MS, HOUR_MS);
    await world.channel.close();
    expect((await fetch(`${url}/200`)).status).to.equal(500);
  });
});

describe('fastifyStore', () => {
  const world = realMember();

  /** Two workers with the same code. `get` goes to each in turn. */
  async function workers(settings, addRoutes) {
    const apps = [Fastify(), Fastify()];
    for (const app of apps) {
      const store = fastifyStore(world.channel, { prefix: 'shop' });
      await app.register(fastifyRateLimit, { store, max: 1, timeWindow: HOUR_MS, ...settings });
      const route = (url, options) => app.get(url, options, async () => 'ok');
      addRoutes(route, app);
    }
    let turn = 0;
    const get = (url) => apps[turn++ % 2].inject(url);
    async function statuses(...urls) {
      const all = [];
      for (const url of urls) all.push((await get(url)).statusCode);
      return all;
    }
    return { apps, get, statuses };
  }

  const own = (rateLimit) => ({ config: { rateLimit } });

  it('counts over all plain routes, for each route with options, and for each group', async () => {
    const { statuses } = await workers({}, (route) => {
      for (const url of ['/a', '/b']) route(url, {});
      for (const url of ['/c', '/d']) route(url, own({ max: 1 }));
      for (const url of ['/e', '/f']) route(url, own({ groupId: 'otp' }));
    });
    expect(await statuses('/a', '/b', '/c', '/c', '/d', '/e', '/f')).to.eql([
      200, 429, 200, 429, 200, 200, 429,
    ]);
  });

  it("does not let a group's short window end the count of its long one", async () => {
    const { get } = await workers({}, (route) => {
      route('/short', own({ groupId: 'otp', timeWindow: HOUR_MS / 2 }));
      route('/long', own({ groupId: 'otp' }));
    });
    await get('/short');
    expect((await get('/long')).headers['x-ratelimit-reset']).to.equal('3600');
  });

  it('tells limiters with no route apart by their settings or group', async () => {
    const { statuses } = await workers({ global: false }, (route, app) => {
      for (const url of ['/a', '/b']) route(url, { preHandler: app.rateLimit({ max: 1, groupId: url }) });
      route('/c', { preHandler: app.rateLimit({ max: 1 }) });
      route('/d', { preHandler: (request, reply) => app.rateLimit({ max: 2 })(request, reply) });
    });
    expect(await statuses('/a', '/a', '/b', '/b', '/c', '/c', '/d', '/d', '/d')).to.eql([
      200, 429, 200, 429, 200, 429, 200, 200, 429,
    ]);
  });

  it("counts a worker's first requests together, if each has made its own limiter", async () => {
    const { apps } = await workers({ keyGenerator: () => 'k' }, () => undefined);
    const checks = [1, 2, 3].map(() => apps[0].createRateLimit({ max: 1 }));
    const results = await Promise.all(checks.map((check) => check({ routeOptions: {} })));
    expect(results.map(({ isExceeded }) => isExceeded)).to.eql([false, true, true]);
  });

  it('bans, backs off and restarts the window, as each route says', async () => {
    const { get, statuses } = await workers({ exponentialBackoff: true }, (route) => {
      route('/backoff', {});
      route('/continue', own({ continueExceeding: true }));
      route('/ban', own({ ban: 1, exponentialBackoff: false }));
    });
    expect(await statuses('/ban', '/ban', '/ban')).to.eql([200, 429, 403]);
    for (const [url, hours] of [
      ['/backoff', [1, 1, 2, 4]],
      ['/continue', [1, 1, 1, 1]],
    ])
      for (const each of hours)
        expect((await get(url)).headers['x-ratelimit-reset']).to.equal(`${each * 3600}`);
  });

  it(
    'restarts a window only with continueExceeding',
    alone(async (channel, sim) => {
      const root = new (fastifyStore(channel))({});
      for (const continueExceeding of [false, true]) {
        const store = root.child({ continueExceeding, groupId: `${continueExceeding}` });
        const incr = promisify((done) => store.incr('k', done, 1000, 1));
        await incr();
        await sim.sleep(400);
        expect((await incr()).ttl).to.be.closeTo(continueExceeding ? 1000 : 600, 20);
      }
    }),
  );

  it('reads and refunds, with a key that is a number', async () => {
    const { apps } = await workers({ max: 5, keyGenerator: () => 7 }, () => undefined);
    const [one, other] = apps.map((app) => app.createRateLimit());
    const remaining = [];
    for (const [check, options] of [[one], [other], [one, { increment: false }], [other, { refund: true }]])
      remaining.push((await check({ routeOptions: {} }, options)).remaining);
    expect(remaining).to.eql([4, 3, 3, 4]);
  });

  it('fails a request when the store fails, unless skipOnError is set', async () => {
    const { statuses } = await workers({}, (route) => {
      route('/strict', {});
      route('/lax', own({ skipOnError: true }));
    });
    await world.channel.close();
    expect(await statuses('/strict', '/lax')).to.eql([500, 200]);
  });

  it('warns if two registrations share counts by accident', async () => {
    const Store = fastifyStore(world.channel);
    expect(await warningsOf(() => [new Store({ max: 1 }), new Store({ max: 2 })])).to.eql([]);
    const [warning] = await warningsOf(() => new (fastifyStore(world.channel))({ max: 1 }));
    expect(warning).to.include("fastifyStore(channel, { prefix: 'login' })");
  });
});
