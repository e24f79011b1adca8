import { expect } from 'chai';
import { Rpc } from '../../../lib/index.js';
import { oneView, rejection, simulated, tracked } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

/** An application whose state is every multicast so far. It hands that out slowly, one entry per chunk. */
async function diarist(sim, stack, name, { pauseMs = 1, iterate = false, ...overrides } = {}) {
  const app = { entries: [], sets: 0, events: [] };
  const state = {
    async *get() {
      for (const entry of app.entries) yield await sim.sleep(pauseMs).then(() => entry);
    },
    async set(chunks) {
      app.sets++;
      app.entries = [];
      for await (const chunk of chunks) app.entries.push(String(chunk));
      app.events.push('state');
    },
    ...overrides,
  };
  app.channel = await sim.open(stack, { name, state });
  app.channel.on('view', () => app.events.push('view'));
  if (!iterate) app.channel.on('message', ({ payload }) => app.entries.push(String(payload)));
  else {
    void (async () => {
      for await (const { payload } of app.channel.messages())
        await sim.sleep(8).then(() => app.entries.push(String(payload)));
    })();
  }
  await app.channel.connect();
  return app;
}

async function write(sim, { channel }, count, pauseMs = 0.1) {
  for (let entry = 0; entry < count; entry++)
    await Promise.all([channel.send(`${channel.name}${entry}`), sim.sleep(pauseMs)]);
}

const sorted = ({ entries }) => entries.toSorted();

describe('STATE_TRANSFER', () => {
  for (const [stack, iterate] of [
    ['tcp', false],
    ['udp', false],
    ['sequencer', false],
    ['tcp', true],
  ]) {
    it(
      `gives joiners each multicast once, in the state or after it (${stack}${iterate ? ', read by iterator' : ''})`,
      simulated(
        async (sim) => {
          const old = [
            await diarist(sim, stack, 'A', { iterate }),
            await diarist(sim, stack, 'B', { iterate }),
          ];
          Object.assign(sim.network, { loss: 0.05, delayMs: [0.1, 5] });
          const writing = Promise.all(old.map((app) => write(sim, app, 200, 5)));
          await sim.sleep(200);
          const joiners = await Promise.all([...'CD'].map((name) => diarist(sim, stack, name, { iterate })));
          await writing;
          await sim.sleep(5000);
          expect(old[0].entries).to.have.length(400);
          for (const joiner of joiners) {
            expect(stack === 'sequencer' ? joiner.entries : sorted(joiner)).to.eql(
              stack === 'sequencer' ? old[0].entries : sorted(old[0]),
            );
            expect(joiner.events.slice(0, 2)).to.eql(['state', 'view']);
          }
          expect(old[0].sets).to.equal(0);
        },
        { runs: 6 },
      ),
    );
  }

  it(
    'starts again from another member when the provider dies',
    simulated(async (sim) => {
      const [a, b] = [await diarist(sim, 'tcp', 'A'), await diarist(sim, 'tcp', 'B')];
      await write(sim, a, 300);
      const writing = write(sim, b, 100, 5);
      const joining = diarist(sim, 'tcp', 'C');
      await sim.sleep(150);
      sim.crash(a.channel);
      const [c] = await Promise.all([joining, writing]);
      await sim.sleep(100);
      expect([c.sets, c.entries.length]).to.eql([2, 400]);
      expect(sorted(c)).to.eql(sorted(b));
    }),
  );

  it(
    'fails rather than start empty when the only provider dies',
    simulated(
      async (sim) => {
        await write(sim, await diarist(sim, 'tcp', 'A'), 300);
        const joining = rejection(diarist(sim, 'tcp', 'B'));
        await sim.sleep(150);
        sim.crash('A');
        expect((await joining).code).to.equal('STATE_FAILED');
      },
      { errors: /could provide it/ },
    ),
  );

  it(
    'lets the provider go on when the joiner dies, and ends its generator',
    simulated(async (sim) => {
      let finished = false;
      const a = await diarist(sim, 'tcp', 'A', {
        *get() {
          try {
            for (;;) yield Buffer.alloc(100_000);
          } finally {
            finished = true;
          }
        },
      });
      tracked(diarist(sim, 'tcp', 'B', { set: () => sim.sleep(60_000) }));
      await sim.sleep(100);
      await Promise.all([a.channel.send('held'), sim.sleep(100)]);
      expect(a.entries).to.eql([]);
      sim.crash('B');
      await sim.sleep(300);
      expect([a.entries, finished]).to.eql([['held'], true]);
    }),
  );

  it(
    'takes from the provider only as fast as the joiner takes it in',
    simulated(
      async (sim) => {
        let [given, taken, mostAhead] = [0, 0, 0];
        await diarist(sim, 'tcp', 'A', {
          *get() {
            for (; given < 300; given++) yield Buffer.alloc(100_000);
          },
        });
        await diarist(sim, 'tcp', 'B', {
          async set(chunks) {
            for await (const chunk of chunks) {
              mostAhead = Math.max(mostAhead, given - (taken += chunk.length / 100_000));
              await sim.sleep(10);
            }
          },
        });
        expect(taken).to.equal(300);
        expect(mostAhead).to.be.within(30, 41);
      },
      { runs: 1 },
    ),
  );

  const broken = () => {
    throw new Error('broken');
  };
  for (const [what, provider, joiner, message] of [
    ['get throws', { get: broken }, {}, /at A, "get" failed: broken/],
    ['get gives no bytes', { get: () => [{}] }, {}, /"get" failed: Cannot send/],
    ['get hangs', { get: () => new Promise(() => {}) }, {}, /"get" gave no chunk for 2000 ms/],
    ['set reads nothing', {}, { set() {} }, /returned before the last chunk/],
    ['set hangs', {}, { set: () => new Promise(() => {}) }, /"set" did not go on for 2000 ms/],
    ['set throws', {}, { set: broken }, /"set" of the state failed: broken/],
  ]) {
    it(
      `fails the joiner, and not the provider, when ${what}`,
      simulated(
        async (sim) => {
          const stack = stackWith('tcp', { STATE_TRANSFER: { timeout: 2000 } });
          const a = await diarist(sim, stack, 'A', provider);
          expect((await rejection(diarist(sim, stack, 'B', joiner))).message).to.match(message);
          await Promise.all([a.channel.send('still here'), sim.sleep(500)]);
          expect(a.entries).to.eql(['still here']);
        },
        { runs: 1, errors: message },
      ),
    );
  }

  it(
    'passes over members that keep no state',
    simulated(async (sim) => {
      await (await sim.open('tcp', { name: 'plain' })).connect();
      const a = await diarist(sim, 'tcp', 'A');
      await write(sim, a, 3);
      const b = await diarist(sim, 'tcp', 'B');
      expect([a.sets, b.entries]).to.eql([0, ['A0', 'A1', 'A2']]);
    }),
  );

  it(
    'brings a member back into line after a gap, losing nothing that is under way',
    simulated(async (sim) => {
      const apps = [
        await diarist(sim, 'tcp', 'A'),
        await diarist(sim, 'tcp', 'B'),
        await diarist(sim, 'tcp', 'C'),
      ];
      const [a, b, c] = apps;
      sim.isolate('C');
      await oneView(sim, [a.channel, b.channel]);
      await write(sim, a, 20);
      sim.heal();
      await oneView(
        sim,
        apps.map(({ channel }) => channel),
      );

      // C has delivered something that the provider has not.
      const stop = sim.intercept((packet) => packet.from === 'B' && packet.to === 'A' && packet.count > 0);
      await write(sim, b, 5, 2);
      const fetched = c.channel.fetchState();
      await sim.sleep(200);
      stop();
      expect([await fetched, await a.channel.fetchState()]).to.eql([true, false]);
      await sim.sleep(100);
      expect(sorted(c)).to.have.length(25).and.eql(sorted(a));
    }),
  );

  it(
    'answers a call to all that the state already reflects, without running it again',
    simulated(async (sim) => {
      const runs = [];
      const open = async (name) => {
        const channel = await sim.open('tcp', {
          name,
          state: { get: () => [], set: (chunks) => chunks.next() },
        });
        return [channel, new Rpc(channel, 'r', { note: () => void runs.push(name) })];
      };
      const [[a, rpc], [b]] = [await open('A'), await open('B')];
      await a.connect();
      const replies = new Promise((resolve) =>
        a.once('view', () => resolve(rpc.callMany('note', [], { timeout: 1000 }))),
      );
      await b.connect();
      expect([(await replies).map(({ reason }) => reason?.code), runs]).to.eql([
        [undefined, 'JOINING'],
        ['A'],
      ]);
    }),
  );

  it(
    "does not deadlock a provider whose loop awaits a call's reply",
    simulated(async (sim) => {
      const a = await diarist(sim, 'tcp', 'A');
      const other = await sim.open('tcp', { name: 'plain' });
      new Rpc(other, 'r', { slow: () => sim.sleep(100) });
      await other.connect();
      const loop = tracked(
        (async () => {
          for await (const { sender } of a.channel.messages())
            await new Rpc(a.channel, 'r').call(sender, 'slow', [], { timeout: 2000 });
        })(),
      );
      await Promise.all([other.send('one'), other.send('two')]);
      const start = sim.now;
      const b = await diarist(sim, 'tcp', 'B');
      expect([b.entries, loop.error, sim.now - start < 1000]).to.eql([['one', 'two'], undefined, true]);
    }),
  );

  it(
    'takes no state that holds a multicast which died with its provider',
    simulated(async (sim) => {
      const [a, b] = [await diarist(sim, 'udp', 'A'), await diarist(sim, 'udp', 'B')];
      await sim.sleep(5);
      sim.intercept((packet) => packet.from === 'A' && packet.count > 0);
      a.channel.once('view', () => a.channel.send('phantom'));
      const joining = diarist(sim, 'udp', 'C');
      await sim.until(() => a.entries.length > 0);
      await sim.sleep(100);
      sim.crash('A');
      expect([(await joining).entries, b.entries]).to.eql([[], []]);
    }),
  );

  it(
    'finishes a transfer before the provider closes',
    simulated(async (sim) => {
      const a = await diarist(sim, 'tcp', 'A');
      await write(sim, a, 300);
      const joining = diarist(sim, 'tcp', 'B');
      await sim.sleep(100);
      await a.channel.close();
      expect((await joining).entries).to.have.length(300);
    }),
  );

  it(
    'stops a member that a failed fetch has left with half a state',
    simulated(
      async (sim) => {
        const [a, b] = [await diarist(sim, 'tcp', 'A'), await diarist(sim, 'tcp', 'B')];
        await write(sim, a, 300);
        const fetching = rejection(b.channel.fetchState());
        await sim.sleep(50);
        sim.crash('A');
        expect([(await fetching).code, b.channel.status().ready]).to.eql(['STATE_FAILED', false]);
      },
      { errors: /could provide it/ },
    ),
  );

  it(
    'has a member that started alone join the older one, and not the reverse',
    simulated(
      async (sim) => {
        const a = await diarist(sim, 'tcp', 'A');
        await write(sim, a, 3);
        sim.stall('A', 800);
        const b = await diarist(sim, 'tcp', 'B');
        await oneView(sim, [a.channel, b.channel]);
        await Promise.all([a.channel.fetchState(), b.channel.fetchState()]);
        expect([a.entries.length, b.entries.length]).to.eql([3, 3]);
      },
      { runs: 10 },
    ),
  );

  it(
    'leaves all with the same state, however members crash and join under loss',
    simulated(
      async (sim) => {
        const apps = [await diarist(sim, 'sequencer', 'm0'), await diarist(sim, 'sequencer', 'm1')];
        Object.assign(sim.network, { loss: 0.1, delayMs: [0.1, 5] });
        const writers = [];
        for (let number = 2; number < 10; number++) {
          for (const app of apps)
            writers.push(write(sim, app, 20, 10).catch((error) => expect(error.code).to.equal('CLOSED')));
          const joining = diarist(sim, 'sequencer', `m${number}`, { pauseMs: 0.2 });
          await sim.until(() =>
            apps.every(({ channel }) => channel.view.members.some(({ name }) => name === `m${number}`)),
          );
          await sim.sleep(sim.random.fraction() * 60);
          sim.crash(apps.splice(sim.random.integer(0, 1), 1)[0].channel);
          apps.push(await joining);
        }
        await Promise.all([...writers, sim.sleep(3000)]);
        expect(apps[0].entries).to.have.length.above(100).and.eql(apps[1].entries);
      },
      { runs: 10 },
    ),
  );
});
