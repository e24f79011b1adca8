import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, tracingChannel, unsubscribe } from 'node:diagnostics_channel';
import { inspect } from 'node:util';
import { expect } from 'chai';
import { Client, Counter, Lock, ReplicatedMap, Rpc } from '../../lib/index.js';
import { sandbox } from '../support/processes.js';
import { memberOf, rejection, simulated } from '../support/sim.js';

const EVENTS = ['start', 'end', 'asyncStart', 'asyncEnd', 'error'];
const once = (scenario) => simulated(scenario, { runs: 1 });

describe('diagnostics_channel', () => {
  const cleanUps = [];
  afterEach(() => cleanUps.splice(0).forEach((cleanUp) => cleanUp()));
  const { node } = sandbox();

  function listen(name, listener) {
    subscribe(name, listener);
    cleanUps.push(() => unsubscribe(name, listener));
  }

  function record(name) {
    const events = [];
    for (const event of EVENTS)
      listen(`tracing:${name}:${event}`, (message) => events.push({ event, message }));
    const of = (wanted) => events.filter(({ event }) => event === wanted).map(({ message }) => message);
    return { events, of };
  }

  it(
    'has the calls of members and clients, with none of their data',
    once(async (sim) => {
      const [a] = await sim.cluster('raft');
      const client = await sim.start('job', (env) =>
        Client.connect(`127.0.0.1:${memberOf(a).address.port}`, { env, name: 'job' }),
      );
      const { events, of } = record('quorate:call');
      await new ReplicatedMap(a, 'm').set('private key', 'private value', { idempotencyKey: 'private id' });
      expect(events.map(({ event }) => event)).to.eql(EVENTS.slice(0, 4));
      expect(new Set(events.map(({ message }) => message)).size).to.equal(1);
      expect(await new ReplicatedMap(client, 'm').get('private key')).to.equal('private value');
      await new ReplicatedMap(a, 'm').get('private key', { local: true });
      expect(await new Lock(client, 'private lock').run(() => 7)).to.equal(7);
      expect(
        of('asyncEnd').map(({ caller, isClient, block, kind, local }) => [
          caller,
          isClient,
          block,
          kind,
          local,
        ]),
      ).to.eql([
        ['A', false, 'quorate.maps', 'command', false],
        ['job', true, 'quorate.maps', 'query', false],
        ['A', false, 'quorate.maps', 'query', true],
        ['job', true, 'quorate.locks', 'acquire', false],
        ['job', true, 'quorate.locks', 'command', false],
      ]);
      expect(inspect(events, { depth: null, showHidden: true })).not.to.include('private');
      await client.close();
    }),
  );

  it(
    'ends every call that fails: by a bad argument, a timeout or a close',
    once(async (sim) => {
      const [a] = await sim.cluster('raft');
      const { of } = record('quorate:call');
      const counter = new Counter(a, 'n');
      sim.isolate(a);
      const errors = [await rejection(counter.add('x')), await rejection(counter.add(1, { timeout: 100 }))];
      const waiting = rejection(counter.get());
      await a.close({ graceful: false });
      errors.push(await waiting);
      expect(of('error').map(({ error }) => error)).to.have.ordered.members(errors);
      expect(of('asyncEnd')).to.have.ordered.members(of('start'));
    }),
  );

  it(
    'changes no order among results, errors and events, whenever a subscriber comes or goes',
    once(async (sim) => {
      const [a] = await sim.cluster('local', ['A']);
      const rpc = new Rpc(a, 'tools', { echo: (text) => text, fail: () => Promise.reject(new Error('No.')) });
      let maps = 0;
      async function order(midway) {
        const seen = [];
        const note = (label) => () => seen.push(label);
        const noted = (promise, label) => promise.then(note(label), note(`${label} failed`));
        const map = new ReplicatedMap(a, `m${maps++}`);
        await map.set('text', 'x');
        map.on('change', note('change'));
        const calls = [
          noted(map.get('k'), 'get'),
          noted(map.increment('text', 1), 'increment'),
          noted(new Lock(a, 'l').run(note('work')), 'lock'),
          noted(rpc.call(memberOf(a), 'fail'), 'call'),
          noted(rpc.callMany('echo', ['x']), 'callMany'),
        ];
        midway?.();
        calls.push(noted(map.set('k', 1), 'set'), noted(rpc.call(memberOf(a), 'echo', ['x']), 'echo'));
        await Promise.all(calls);
        return seen;
      }
      const untraced = await order();
      expect(untraced).to.include.members(['change', 'increment failed', 'call failed']);
      const records = [];
      expect(await order(() => records.push(record('quorate:call'), record('quorate:rpc')))).to.eql(untraced);
      expect(await order()).to.eql(untraced);
      for (const { of } of records) expect(of('asyncEnd')).to.have.members(of('start'));
      expect(await order(() => cleanUps.splice(0).forEach((cleanUp) => cleanUp()))).to.eql(untraced);
    }),
  );

  it(
    "carries each caller's async context, although the calls share a batch",
    once(async (sim) => {
      const [a] = await sim.cluster('raft');
      const storage = new AsyncLocalStorage();
      const { start } = tracingChannel('quorate:call');
      start.bindStore(storage, () => `span in ${storage.getStore()}`);
      cleanUps.push(() => (start.unbindStore(storage), storage.disable()));
      const ended = [];
      listen('tracing:quorate:call:asyncEnd', () => ended.push(storage.getStore()));
      const request = async () => (await new Counter(a, 'n').add(1), storage.getStore());
      expect(await Promise.all(['x', 'y'].map((id) => storage.run(id, request)))).to.eql(['x', 'y']);
      expect(ended).to.eql(['span in x', 'span in y']);
    }),
  );

  it(
    'has remote calls, and those that fail at the other member',
    once(async (sim) => {
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      const methods = { echo: (text) => text, fail: () => Promise.reject(new Error('No.')) };
      const [rpc] = [a, b].map((channel) => new Rpc(channel, 'tools', methods));
      const { events, of } = record('quorate:rpc');
      expect(await rpc.call(memberOf(b), 'echo', ['private'])).to.equal('private');
      expect(await rpc.callMany('echo', ['private'])).to.have.length(2);
      const error = await rejection(rpc.call(memberOf(b), 'fail'));
      expect(
        of('asyncEnd').map(({ caller, service, method, to, error }) => [caller, service, method, to, error]),
      ).to.eql([
        ['A', 'tools', 'echo', ['B'], undefined],
        ['A', 'tools', 'echo', undefined, undefined],
        ['A', 'tools', 'fail', ['B'], error],
      ]);
      expect(inspect(events, { depth: null })).not.to.include('private');
    }),
  );

  it(
    'has each view, in a copy that a subscriber may change',
    once(async (sim) => {
      const seen = [];
      listen('quorate:view', ({ member, cluster, view }) => {
        if (member === 'A') seen.push([cluster, view.members.length, view.left.map(({ name }) => name)]);
        view.members.length = 0;
      });
      const [a, b] = await sim.cluster('tcp', ['A', 'B']);
      await b.close();
      await sim.until(() => a.view.members.length === 1);
      expect(seen.slice(-2)).to.eql([
        ['quorate', 2, []],
        ['quorate', 1, ['B']],
      ]);
    }),
  );

  it('leaves the member unharmed by subscribers that throw, and a forgotten rejection unhandled', async () => {
    const script = `
      import { subscribe } from 'node:diagnostics_channel';
      import { Channel, Counter, Rpc } from 'quorate';
      const seen = new Set();
      process.on('uncaughtException', ({ message }) => seen.add(message));
      process.on('unhandledRejection', ({ code }) => seen.add(code));
      for (const name of ['quorate:view', ...${JSON.stringify(EVENTS)}.map((one) => 'tracing:quorate:call:' + one)])
        subscribe(name, () => { throw new Error(name.split(':').at(-1)); });
      const channel = await Channel.open('local');
      await channel.connect();
      const counter = new Counter(channel, 'n');
      counter.add('x');
      const values = [await counter.add(1), await counter.add(1)];
      subscribe('tracing:quorate:rpc:start', () => {});
      await new Promise((resolve) => {
        process.once('unhandledRejection', resolve);
        new Rpc(channel, 'tools', { fail: () => Promise.reject(new Error('No.')) }).call(channel.view.members[0], 'fail');
      });
      await channel.close();
      console.log(JSON.stringify({ values, seen: [...seen] }));`;
    const { stdout, stderr, code } = await node(['--input-type=module', '-e', script]).ended;
    expect(code, stderr).to.equal(0);
    expect(JSON.parse(stdout).values).to.eql([1, 2]);
    expect(JSON.parse(stdout).seen).to.have.members([...EVENTS, 'view', 'BAD_ARGUMENT', 'REJECTED']);
  });
});
