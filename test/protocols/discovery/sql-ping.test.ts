import { expect } from 'chai';
import { Channel, Counter } from '../../../lib/index.js';
import { join, leaderFirst, logged, namesIn, oneView, recorded, simulated } from '../../support/sim.js';

const DISCOVERY = { discovery: 'postgres://ann:hunter2@db/shop' };
const LAN = { ...DISCOVERY, bind_addr: 'site_local', allow_insecure: true, min_members: 1 };
const MAX_AGE_MS = 30_000;

const start = (sim, stack, names, properties = LAN) =>
  Promise.all([...names].map((name) => join(sim, stack, name, { properties })));
const listed = (sim) => sim.database.rows.map(({ name }) => name).sort();
const add = (channel) => new Counter(channel, 'c').add(1);

/** An elastic group whose counter stands at 1. */
async function serving(sim, names, properties = LAN) {
  const channels = await start(sim, 'elastic', names, properties);
  await leaderFirst(sim, channels);
  await add(channels[0]);
  return channels;
}

/** A member whose loopback interface is its host's alone. */
async function apart(sim, name, properties) {
  const channel = await sim.start(name, (env) => {
    const network = { ...env.network, namespaceId: () => name };
    return Channel.open('elastic', { name, properties, env: { ...env, network } });
  });
  const errors = recorded(channel, 'error');
  await channel.connect().catch((error) => errors.push(error));
  return { channel, errors };
}

describe('SQL_PING', () => {
  for (const stack of ['tcp', 'udp', 'sequencer']) {
    it(
      `finds the members of ${stack} with no multicast, and a member that leaves takes its row`,
      simulated(async (sim) => {
        sim.network.multicast = false;
        const channels = await start(sim, stack, 'ABC');
        await oneView(sim, channels, 3000);
        await channels[1].close();
        expect([listed(sim), sim.handles('B')]).to.eql([['A', 'C'], 0]);
      }),
    );
  }

  it(
    'gives members that start together one state, however slow the database is',
    simulated(
      async (sim) => {
        sim.network.delayMs = [0.1, 1 + 150 * sim.random.fraction()];
        const counts = await Promise.all(
          [...'ABCD'].map(async (name) => {
            await sim.sleep(4000 * sim.random.fraction() ** 3);
            const channel = await join(sim, 'elastic', name, { properties: LAN });
            await channel.ready();
            return add(channel);
          }),
        );
        expect(counts).to.have.members([1, 2, 3, 4]);
      },
      { runs: 6 },
    ),
  );

  for (const state of ['down', 'hung']) {
    it(
      `founds nothing while the database is ${state}, says why, and then founds one group`,
      simulated(async (sim) => {
        sim.database.state = state;
        const channels = await start(sim, 'elastic', 'AB');
        await sim.sleep(40_000);
        for (const channel of channels)
          expect(channel.status().whyNotReady).to.include('in postgres://ann:(hidden)@db:5432/shop');
        expect(sim.database.statements).to.be.at.most(2 * 55);
        sim.database.state = 'up';
        await leaderFirst(sim, channels, 10_000);
        expect(logged(sim)).not.to.include('hunter2');
      }),
    );
  }

  it(
    'changes views, serves and closes while the database hangs',
    simulated(async (sim) => {
      const [a, b, c] = await serving(sim, 'ABC');
      sim.database.state = 'hung';
      await sim.sleep(3000);
      const hungAt = sim.now;
      await c.close();
      await oneView(sim, [a, b]);
      expect(await add(b)).to.equal(2);
      expect(sim.now - hungAt).to.be.below(1000);
    }),
  );

  it(
    "renews rows whatever the members' clocks say, and deletes only those of the dead",
    simulated(async (sim) => {
      const channels = await start(sim, 'tcp', 'ABC');
      await oneView(sim, channels);
      sim.stepWallClock('A', 86_400_000);
      sim.stepWallClock('B', -86_400_000);
      sim.crash('C', { silently: true });
      await sim.until(() => listed(sim).length < 3, { timeout: MAX_AGE_MS + 10_000 });
      expect(sim.now).to.be.above(MAX_AGE_MS);
      expect(listed(sim)).to.eql(['A', 'B']);
    }),
  );

  it(
    'waits for the rows of killed members with silent addresses to expire, and then founds',
    simulated(async (sim) => {
      await serving(sim, 'AB');
      for (const name of 'AB') {
        sim.crash(name, { silently: true });
        sim.partition([name], ['C', 'D']);
      }
      const channels = await start(sim, 'elastic', 'CD');
      await sim.sleep(20_000);
      expect(channels[0].view.coordinator.name).to.be.oneOf(['C', 'D']);
      expect(sim.channel(channels[0].view.coordinator).status().whyNotReady).to.include(sim.ipOf('A'));
      await leaderFirst(sim, channels, 15_000);
      await sim.until(() => listed(sim).join() === 'C,D');
    }),
  );

  it(
    'does not wait for a row whose address refuses',
    simulated(async (sim) => {
      await serving(sim, 'AB');
      for (const name of 'AB') sim.crash(name);
      await leaderFirst(sim, await start(sim, 'elastic', 'C'), 5000);
    }),
  );

  it(
    'recovers a majority that was killed',
    simulated(async (sim) => {
      const [a] = await serving(sim, 'ABC', DISCOVERY);
      await sim.sleep(3000);
      for (const name of 'BC') sim.crash(name);
      await sim.until(() => namesIn(a).length === 1 && a.status().ready && a.status().leader === 'A');
      expect(await add(a)).to.equal(2);
    }),
  );

  for (const rows of ['expired', 'lost']) {
    it(
      `founds no rival when the database returns with the group's rows ${rows}`,
      simulated(async (sim) => {
        await serving(sim, 'A');
        sim.database.state = 'down';
        const [b] = await start(sim, 'elastic', 'B');
        await sim.sleep(MAX_AGE_MS + 1000 * sim.random.fraction());
        // The newcomer is the first to get through, and can at first reach nobody else.
        if (rows === 'lost') sim.database.rows = [];
        sim.partition(['A'], rows === 'lost' ? ['B'] : ['B', 'database']);
        sim.database.state = 'up';
        await sim.sleep(6000);
        expect(b.status().ready).to.equal(false);
        sim.heal();
        await b.ready();
        expect(await add(b)).to.equal(2);
      }),
    );
  }

  it(
    'does not take a frozen member on its own loopback for dead',
    simulated(async (sim) => {
      await serving(sim, 'A', DISCOVERY);
      sim.stall('A', 2 * MAX_AGE_MS);
      const [b] = await start(sim, 'elastic', 'B', DISCOVERY);
      await b.ready();
      expect(await add(b)).to.equal(2);
    }),
  );

  it(
    'founds no rival to a group that is frozen on other machines for longer than its rows last',
    simulated(async (sim) => {
      await serving(sim, 'AB');
      for (const name of 'AB') sim.stall(name, 3 * MAX_AGE_MS);
      const [c] = await start(sim, 'elastic', 'CD');
      await c.ready({ timeout: 4 * MAX_AGE_MS });
      expect(await add(c)).to.equal(2);
    }),
  );

  for (const silently of [false, true]) {
    it(
      `founds once a frozen member has been killed${silently ? ' with its machine' : ''}`,
      simulated(
        async (sim) => {
          const properties = { ...LAN, max_age: 2000 };
          await serving(sim, 'A', properties);
          sim.stall('A', 100_000);
          const [b] = await start(sim, 'elastic', 'B', properties);
          await sim.sleep(25_000);
          expect(b.status().ready).to.equal(false);
          sim.crash('A', { silently });
          await b.ready({ timeout: silently ? 25_000 : 5000 });
          await sim.until(() => listed(sim).join() === 'B', { timeout: MAX_AGE_MS });
        },
        { runs: 1 },
      ),
    );
  }

  it(
    'deletes the row of a killed member whose address another has taken',
    simulated(async (sim) => {
      const [a] = await start(sim, 'tcp', 'AB');
      sim.crash(a);
      await sim.restart(a);
      expect(listed(sim)).to.eql(['A', 'A', 'B']);
      await sim.until(() => listed(sim).join() === 'A,B', { timeout: MAX_AGE_MS + 5000 });
    }),
  );

  it(
    'founds no rival if members start just after the table was emptied',
    simulated(
      async (sim) => {
        await serving(sim, 'A');
        await sim.sleep(10_000 + 2000 * sim.random.fraction());
        sim.database.rows = [];
        const [b] = await start(sim, 'elastic', 'BC');
        await b.ready();
        expect(await add(b)).to.equal(2);
      },
      { runs: 6 },
    ),
  );

  it(
    'deletes the expired row of a member that was killed on its own loopback',
    simulated(async (sim) => {
      await oneView(sim, await start(sim, 'tcp', 'ABC', DISCOVERY));
      for (const name of 'BC') sim.crash(name);
      await start(sim, 'tcp', 'D', DISCOVERY);
      await sim.until(() => listed(sim).join() === 'A,D', { timeout: MAX_AGE_MS + 10_000 });
    }),
  );

  for (const [where, first] of [
    ['loopback', { ...DISCOVERY, bind_port: 7900 }],
    ['the network', LAN],
  ]) {
    it(
      `stops a newcomer on loopback, if the group is on ${where} of another machine`,
      simulated(
        async (sim) => {
          const a = await apart(sim, 'A', first);
          await a.channel.ready();
          sim.partition(['A'], ['B']);
          const b = await apart(sim, 'B', DISCOVERY);
          await sim.until(() => b.errors.length > 0 || b.channel.status().ready, { timeout: 8000 });
          expect(b.errors[0]).to.include({ code: 'BAD_OPTION' });
          expect(b.errors[0].message).to.match(/A has published .* Give every member a bind_addr/);
          await sim.sleep(5000);
          expect([await add(a.channel), a.errors, listed(sim)]).to.eql([1, [], ['A']]);
        },
        { errors: /bind_addr|stopped/ },
      ),
    );
  }

  it(
    'lets a lone member on loopback start again in a new container',
    simulated(async (sim) => {
      await (await apart(sim, 'A', DISCOVERY)).channel.ready();
      sim.crash('A');
      const { channel, errors } = await apart(sim, 'B', DISCOVERY);
      await leaderFirst(sim, [channel], MAX_AGE_MS + 3000);
      expect(errors).to.eql([]);
    }),
  );

  it(
    'passes over a row that holds no address',
    simulated(async (sim) => {
      const address = { host: 'no address', port: 70_000 };
      const row = { table: 'shop.quorate_members', cluster: 'quorate', id: '0', name: 'X', site: '' };
      sim.database.rows.push({ ...row, address, expiresAt: Infinity });
      await leaderFirst(sim, await start(sim, 'elastic', 'A'), 5000);
    }),
  );
});
