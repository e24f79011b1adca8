import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import fastifyCookie from '@fastify/cookie';
import fastifySession from '@fastify/session';
import { expect } from 'chai';
import { build } from 'esbuild';
import express from 'express';
import session from 'express-session';
import Fastify from 'fastify';
import { SessionStore } from '../../lib/adapters/express-session.js';
import { ReplicatedMap } from '../../lib/index.js';
import { clientOf } from '../support/clients.js';
import { ROOT, sandbox } from '../support/processes.js';
import { rejection, simulated } from '../support/sim.js';
import { alone, failsWithoutMajority, ODD_KEYS, realMember } from '../support/stores.js';

const HOUR_MS = 3_600_000;
const secret = 'a secret of at least thirty-two characters';
const lasting = (maxAge, data = { user: 'ada' }) => ({ cookie: new session.Cookie({ maxAge }), ...data });
const ofFastify = (generation, data = {}) =>
  lasting(HOUR_MS, { __fastifySessionMetadata: { generation }, ...data });

describe('SessionStore', () => {
  it(
    'shows a write or a destroy at once at every member and client',
    simulated(async (sim) => {
      const channels = await sim.cluster('raft', ['A', 'B', 'C']);
      const stores = [...channels, await clientOf(sim, channels)].map((host) => new SessionStore(host));
      for (const [user, store] of stores.entries()) {
        await store.set('id', lasting(HOUR_MS, { user }));
        for (const other of stores) expect(await other.get('id')).to.include({ user });
        await store.destroy('id');
        for (const other of stores) expect(await other.get('id')).to.equal(null);
      }
    }),
  );

  it(
    'ends a session with its cookie, or after its ttl if the cookie has no expiry',
    alone(async (channel, sim) => {
      const store = new SessionStore(channel, { ttl: 200_000 });
      await store.set('past', lasting(HOUR_MS));
      for (const [id, maxAge] of Object.entries({ past: -1, short: 100_000, browser: null, endless: 1e15 }))
        await store.set(id, lasting(maxAge));
      expect(await store.ids()).to.eql(['browser', 'endless', 'short']);
      await sim.sleep(101_000);
      expect(await store.ids()).to.eql(['browser', 'endless']);
      await sim.sleep(100_000);
      expect(await store.ids()).to.eql(['endless']);
    }),
  );

  it(
    'touches a session without writing it or bringing it back',
    alone(async (channel, sim) => {
      const store = new SessionStore(channel);
      await store.set('id', lasting(100_000));
      const saved = await new ReplicatedMap(channel, 'quorate.sessions').list();
      for (const id of ['id', 'none']) await store.touch(id, lasting(HOUR_MS, { user: 'stale' }));
      await sim.sleep(101_000);
      expect(await new ReplicatedMap(channel, 'quorate.sessions').list()).to.eql(saved);
      await store.touch('id', lasting(-1));
      expect(await store.length()).to.equal(0);
    }),
  );

  it(
    'lists, counts and clears by callback, with any string as an id',
    alone(async (channel) => {
      const store = new SessionStore(channel);
      const call = (method, ...args) =>
        new Promise((resolve, reject) =>
          store[method](...args, (error, result) => (error ? reject(error) : resolve(result))),
        );
      for (const [place, id] of ODD_KEYS.entries()) await call('set', id, ofFastify('g', { place }));
      expect((await call('all')).map(({ id, place }) => [id, place])).to.have.deep.members(
        ODD_KEYS.map((id, place) => [id, place]),
      );
      expect(await call('length')).to.equal(ODD_KEYS.length);
      expect((await call('load', '🍰')).cookie.expires).to.be.a('date');
      await call('clear');
      expect(await new ReplicatedMap(channel, 'quorate.sessions').size()).to.equal(0);
      expect((await rejection(call('set', 'id', { big: 1n }))).message).to.include('only what JSON can');
      expect((await rejection(call('set', 'id', { huge: 'v'.repeat(9e6) }))).code).to.equal('TOO_LARGE');
    }),
  );

  it(
    'saves by compareAndSet only over the expected generation',
    alone(async (channel) => {
      const store = new SessionStore(channel);
      const save = (expected, generation, n) =>
        store
          .compareAndSet('id', expected, ofFastify(generation, { n }), () => undefined)
          .then(
            () => 'saved',
            ({ code }) => code,
          );
      expect(await save('id', 'id')).to.equal('ENOENT');
      // A session with no generation has its id for one.
      await store.set('id', lasting(HOUR_MS));
      expect(await Promise.all([save('other', 'x'), save('id', 'id', 1), save('id', 'id', 2)])).to.eql([
        'ENOENT',
        'saved',
        'saved',
      ]);
      expect(await Promise.all([save('id', 'new', 3), save('id', 'id', 4)])).to.eql(['saved', 'ENOENT']);
      expect(await store.get('id')).to.include({ n: 3 });
      await store.set('id', lasting(HOUR_MS));
      expect(await save('new', 'new')).to.equal('ENOENT');
      await store.set('id', ofFastify('new'));
      await store.destroy('id');
      expect([await save('new', 'new'), await store.get('id')]).to.eql(['ENOENT', null]);
    }),
  );

  it(
    'clears a session that a request saves meanwhile',
    alone(async (channel) => {
      const store = new SessionStore(channel);
      const ids = Array.from({ length: 2500 }, (_, n) => `${10_000 + n}`);
      await Promise.all(ids.map((id) => store.set(id, ofFastify('g'))));
      const roll = (id) => store.compareAndSet(id, 'g', ofFastify('g'), () => undefined);
      const busy = [ids[0], ids.at(-1)];
      await Promise.all([store.clear(), Promise.allSettled(busy.map(roll))]);
      expect(await new ReplicatedMap(channel, 'quorate.sessions').size()).to.equal(0);
      for (const id of busy) expect((await rejection(roll(id))).code).to.equal('ENOENT');
    }),
  );

  it(
    'logs nobody out in a flood of new sessions, and leaves room for the rest of the state',
    alone(
      async (channel) => {
        const store = new SessionStore(channel);
        const flood = (make) =>
          Promise.allSettled(
            Array.from({ length: 2000 }, (_, n) => store.set(`${n}`, make(), () => undefined)),
          );
        await store.set('ada', lasting(HOUR_MS));
        for (const make of [() => lasting(HOUR_MS, {}), () => ofFastify('g')]) {
          expect((await flood(make)).filter(({ reason }) => reason)).to.eql([]);
          expect([await store.get('0'), (await store.get('1999')).cookie.path]).to.eql([null, '/']);
        }
        expect((await flood(() => lasting(HOUR_MS))).at(-1).reason.code).to.equal('STATE_FULL');
        await store.set('ada', lasting(HOUR_MS, { user: 'Ada' }));
        await store.touch('ada', lasting(HOUR_MS));
        expect(await store.get('ada')).to.include({ user: 'Ada' });
        expect(channel.status().stateBytes).to.be.below(305_000);
      },
      { max_state_size: 1e6 },
    ),
  );

  it(
    'fails in bounded time with no majority',
    failsWithoutMajority((channel) => {
      const store = new SessionStore(channel);
      const calls = [
        ['get', 'id'],
        ['set', 'id', lasting(HOUR_MS)],
        ['touch', 'id', lasting(HOUR_MS)],
        ['destroy', 'id'],
        ['all'],
      ];
      return calls.map(
        ([method, ...args]) =>
          () =>
            store[method](...args, () => undefined),
      );
    }),
  );
});

describe('SessionStore in an application', () => {
  const world = realMember();
  const { directory } = sandbox();

  function expressWorker() {
    const store = new SessionStore(world.channel);
    const app = express().use(
      session({ store, secret, resave: false, saveUninitialized: true, cookie: { maxAge: HOUR_MS } }),
    );
    app.get('/user', (request, response) => response.send(request.session.user ?? 'nobody'));
    app.get('/login', async (request, response) => {
      await promisify((done) => request.session.regenerate(done))();
      response.send((request.session.user = 'ada'));
    });
    app.get('/logout', (request, response) => request.session.destroy(() => response.send('out')));
    return world.serve(app);
  }

  async function fastifyWorker() {
    const app = Fastify().register(fastifyCookie);
    app.register(fastifySession, {
      store: new SessionStore(world.channel),
      secret,
      cookie: { secure: false, maxAge: HOUR_MS },
    });
    app.get('/user', async (request) => request.session.user ?? 'nobody');
    app.get('/login', async (request) => {
      await request.session.regenerate();
      return (request.session.user = 'ada');
    });
    app.get('/logout', (request) => request.session.destroy().then(() => 'out'));
    await app.ready();
    return world.serve(express().use(app.routing));
  }

  async function visit(url, cookie = '') {
    const response = await fetch(url, { headers: { cookie } });
    const [text, given] = [await response.text(), response.headers.getSetCookie()[0]];
    return { status: response.status, text, cookie: given?.split(';')[0] ?? cookie };
  }

  for (const [host, start] of [
    ['express-session', expressWorker],
    ['@fastify/session', fastifyWorker],
  ]) {
    it(`logs in and out across two workers of ${host}`, async () => {
      const [one, other] = [await start(), await start()];
      const anonymous = await visit(`${one}/user`);
      const { cookie } = await visit(`${other}/login`, anonymous.cookie);
      const visits = await Promise.all(Array.from({ length: 20 }, () => visit(`${one}/user`, cookie)));
      for (const each of visits) expect(each).to.eql({ status: 200, text: 'ada', cookie });
      expect((await visit(`${one}/user`, anonymous.cookie)).text).to.equal('nobody');
      await visit(`${one}/logout`, cookie);
      expect((await visit(`${other}/user`, cookie)).text).to.equal('nobody');
    });

    it(`makes ${host} answer with an error, not as to a stranger, when the store fails`, async () => {
      const url = await start();
      const { cookie } = await visit(`${url}/login`);
      await world.channel.close();
      expect((await visit(`${url}/user`, cookie)).status).to.equal(500);
    });
  }

  it('sends no redirect before the session is saved, since a browser follows it at once', async () => {
    let isSaved = false;
    const slowly = (handle) => ({
      call: (...args) =>
        sleep(50)
          .then(() => handle.call(...args))
          .finally(() => (isSaved = true)),
    });
    const store = new SessionStore({ block: (definition) => slowly(world.channel.block(definition)) });
    const app = express().use(session({ store, secret, resave: false, saveUninitialized: true }));
    app.get('/', (_request, response) => response.redirect('/next'));
    const response = await fetch(await world.serve(app), { redirect: 'manual' });
    expect([isSaved, await response.text()]).to.eql([true, 'Found. Redirecting to /next']);
  });

  it('warns of a failure that has no callback, and does not end the process', async () => {
    const store = new SessionStore(world.channel);
    await world.channel.close();
    const { emitWarning } = process;
    const warning = new Promise((resolve) => (process.emitWarning = resolve));
    void store.destroy('id');
    expect(await warning.finally(() => (process.emitWarning = emitWarning))).to.include(
      'session store failed',
    );
  });

  it('works where express-session is not installed', async () => {
    const outfile = join(directory(), 'main.cjs');
    const contents = `
      import { Channel } from './lib/index.js';
      import { SessionStore } from './lib/adapters/express-session.js';
      Channel.open('local').then(async (channel) => {
        await channel.connect();
        const store = new SessionStore(channel);
        await store.set('id', { user: 'ada' });
        console.log(typeof store.load, (await store.get('id')).user);
        await channel.close();
      });
    `;
    await build({
      stdin: { contents, resolveDir: ROOT },
      outfile,
      bundle: true,
      platform: 'node',
      external: ['express-session'],
    });
    const { stdout } = await promisify(execFile)(process.execPath, [outfile], { env: {} });
    expect(stdout).to.equal('undefined ada\n');
  });
});
