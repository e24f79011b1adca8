import { expect } from 'chai';
import { quietCluster } from '../support/consensus.js';
import { Replicas } from '../support/objects.js';
import { rejection, simulated } from '../support/sim.js';

async function service(sim, options = {}) {
  const channels = await quietCluster(sim);
  const replicas = new Replicas(sim, options);
  for (const channel of channels) replicas.host(channel);
  await sim.sleep(100);
  return { channels, replicas };
}

const textsOf = async (object) => (await object.lines()).map(({ text }) => text);

describe('ObjectClient', () => {
  it(
    'keeps calls in order that nobody awaits, past one that fails',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      const object = (await replicas.client('client', channels)).object('a/b ü');
      const calls = [object.write('slow', 300), object.fail(), object.write('quick'), object.length()];
      const [, failure, , length] = await Promise.allSettled(calls);
      expect(failure.reason).to.include({ name: 'ObjectError', status: 'FAILED', code: 'NO_FUNDS' });
      expect(length.value).to.equal(2);
      expect(await textsOf(object)).to.eql(['slow', 'quick']);
    }),
  );

  it(
    'runs the same call again after it has failed',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      const object = (await replicas.client('client', channels)).object('x');
      const outcomes = await Promise.allSettled(Array.from({ length: 20 }, () => object.gamble('same')));
      const distinct = new Set(outcomes.map(({ value, reason }) => value ?? reason.message));
      expect(distinct.size).to.equal(20);
    }),
  );

  it(
    'follows the alternatives of the one replica that it knows',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      sim.isolate(channels[1]);
      await sim.sleep(3000);
      const object = (await replicas.client('client', [channels[1]])).object('x');
      await object.write('one');
      expect(await textsOf(object)).to.eql(['one']);
    }),
  );

  it(
    'backs off while nothing answers, and then says that nothing was done',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      let tries = 0;
      const carry = () =>
        Promise.reject(Object.assign(new Error(`refused ${++tries}`), { code: 'ECONNREFUSED' }));
      const error = await rejection(
        (await replicas.client('client', channels, { carry })).object('x').write(''),
      );
      expect(error.code).to.equal('TIMEOUT');
      expect(error.message).to.match(/Nothing was done.*refused/);
      expect(tries).to.be.within(30, 100);
    }),
  );

  it(
    'settles a call that timed out before it makes the next',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      let isLosing = true;
      const carry = (url, body) =>
        isLosing && url.endsWith('write') ? new Promise(() => {}) : replicas.deliver(url, body);
      const object = (await replicas.client('client', channels, { carry, timeout: 3000 })).object('x');
      expect(await rejection(object.write('one'))).to.include({ code: 'OUTCOME_UNKNOWN' });
      isLosing = false;
      await object.write('two');
      expect(await textsOf(object)).to.eql(['one', 'two']);
    }),
  );

  it(
    'goes on under a given id after a restart, until the id is retired',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      const start = () => replicas.client('client', channels, { clientId: 'till-1' });
      await (await start()).object('x').write('same');
      const client = await start();
      await client.object('x').write('same');
      expect(await textsOf(client.object('x'))).to.eql(['same', 'same']);
      await client.retire();
      expect(await rejection(client.object('x').write('late'))).to.include({ code: 'CLIENT_RETIRED' });
    }),
  );

  it(
    "does not take its own update for a copy of its predecessor's, which came late",
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      let late;
      const carry = (url, body) =>
        url.endsWith('write')
          ? new Promise(() => (late ??= () => replicas.deliver(url, body)))
          : replicas.deliver(url, body);
      const old = await replicas.client('old', channels, { clientId: 'till', carry, timeout: 1000 });
      await rejection(old.object('x').write('same'));
      const object = (await replicas.client('new', channels, { clientId: 'till' })).object('x');
      await object.length();
      await late();
      await object.write('same');
      expect(await textsOf(object)).to.eql(['same', 'same']);
    }),
  );

  it(
    'goes on after a request that was lost once and is refused for good',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim, { authorize: ({ method }) => method !== 'gamble' });
      let tries = 0;
      const carry = (url, body) =>
        !url.endsWith('gamble') || tries++ ? replicas.deliver(url, body) : Promise.reject(new Error('reset'));
      const object = (await replicas.client('client', channels, { carry })).object('x');
      expect(await rejection(object.gamble(''))).to.include({ code: 'OUTCOME_UNKNOWN' });
      await object.write('one');
      expect(await textsOf(object)).to.eql(['one']);
    }),
  );

  it(
    'keeps an update apart from an equal one that a full table refused and a late copy then made',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim, { maxTableBytes: 100 });
      await replicas.post(channels[0], 'y/write', { handle: 0, params: [''] });
      let copy;
      function carry(url, body) {
        if (url.endsWith('write')) copy ??= () => replicas.deliver(url, body);
        return replicas.deliver(url, body);
      }
      const object = (await replicas.client('client', channels, { carry })).object('x');
      expect(await rejection(object.write('same'))).to.include({ code: 'TABLE_FULL' });
      await replicas.at(channels[0]).retire('ada');
      await sim.sleep(100);
      await copy();
      expect(await rejection(object.write('same'))).to.include({ code: 'TABLE_FULL' });
    }),
  );

  it(
    "works with an authorize hook that allows only the service's own methods",
    simulated(
      async (sim) => {
        const { channels, replicas } = await service(sim, {
          authorize: ({ method }) => ['write', 'lines'].includes(method),
        });
        const object = (await replicas.client('client', channels)).object('x');
        await object.write('one');
        await sim.sleep(20_000);
        await object.write('two');
        expect(await textsOf(object)).to.eql(['one', 'two']);
      },
      { runs: 1 },
    ),
  );

  it(
    'says that the outcome is unknown if the service has forgotten the reply that it waits for',
    simulated(
      async (sim) => {
        const { channels, replicas } = await service(sim, { maxClients: 1 });
        let isLosing = true;
        async function carry(url, body) {
          const reply = await replicas.deliver(url, body);
          if (isLosing && url.endsWith('write')) throw new Error('reset');
          return reply;
        }
        const object = (await replicas.client('slow', channels, { carry, timeout: 100_000 })).object('x');
        const error = rejection(object.write('one'));
        await sim.sleep(62_000);
        const other = await replicas.client('other', channels);
        await other.object('x').write('two');
        await other.retire();
        isLosing = false;
        expect(await error).to.nested.include({ code: 'OUTCOME_UNKNOWN', 'cause.code': 'FORGOTTEN' });
        await object.write('three');
        expect(await textsOf(object)).to.eql(['one', 'two', 'three']);
      },
      { runs: 1 },
    ),
  );

  it(
    'runs each update once while the service forgets, and copies come minutes late',
    simulated(async (sim) => {
      const { random } = sim;
      const channels = await sim.cluster('local', ['A']);
      const replicas = new Replicas(sim, random.pick([{ maxClients: 2 }, { maxTableBytes: 500 }]));
      replicas.host(channels[0]);
      const [sent, done] = [[], []];
      const carry = (url, body) => (sent.push([url, body]), replicas.deliver(url, body));
      const clients = [];
      for (const name of 'abcd') clients.push(await replicas.client(name, channels, { carry }));
      let forgotten = 0;
      for (let number = 0; number < 18; number++) {
        await random
          .pick(clients)
          .object(random.pick(['x', 'y']))
          .write(`${number}`);
        done.push(`${number}`);
        for (const [url, body] of sent)
          forgotten += (await replicas.deliver(url, body)).body.includes('FORGOTTEN');
        if (number % 2) await sim.sleep(61_000);
      }
      expect(replicas.runs).to.eql(done);
      expect(forgotten).to.be.above(0);
    }),
  );

  it(
    'gets the answer of a read that is slower than its patience with one replica',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim, {
        reads: { slow: () => sim.sleep(9000).then(() => 1) },
      });
      const object = (await replicas.client('client', channels, { timeout: 9500 })).object('x');
      expect(await object.slow()).to.equal(1);
    }),
  );
});
