import { expect } from 'chai';
import { Channel, Counter } from '../../../lib/index.js';
import { survey } from '../../../lib/admin/client/survey.js';
import { controlFrame, helloFrom } from '../../../lib/wire/handshake.js';
import { memberOf, namesIn, oneView, simulated } from '../../support/sim.js';

const [SECRET, OTHER] = ['the secret of the shop', 'the secret of the blog'];
const once = (scenario) => simulated(scenario, { runs: 1 });
const warnings = (sim) => sim.logs.filter(({ level }) => level === 'warn').map(({ message }) => message);
const allReady = (sim, channels) => sim.until(() => channels.every((channel) => channel.status().ready));

async function member(sim, stack, project, name, { cluster = undefined, ...properties } = {}) {
  const channel = await sim.start(`${project}-${name}`, (env) =>
    Channel.open(stack, { name, properties, env: { ...env, project: () => project } }),
  );
  await channel.connect(cluster);
  return channel;
}

async function group(sim, stack, project, properties = {}) {
  const channels = [];
  for (const name of 'ABC') channels.push(await member(sim, stack, project, name, properties));
  return channels;
}

/** Another program on port 7800, which does `react` with whatever it is sent. */
const program = (sim, react) =>
  sim.start('program', (env) =>
    env.network.serve({ host: '127.0.0.1', port: 7800 }, (socket) => ({
      data: () => react(socket),
      drain() {},
      closed() {},
    })),
  );

const greetsInVersion1 = (cluster) => (socket) => {
  const old = { id: 'old', name: 'old', address: { host: '127.0.0.1', port: 7800 } };
  socket.write(controlFrame({ ...helloFrom(old, { cluster }), oldest: 1, newest: 1 }));
};

async function expectNoFounding(sim, channel, why) {
  await sim.sleep(30_000);
  expect(channel.status().ready).to.equal(false);
  expect(channel.status().whyNotReady).to.match(why);
}

describe('projects that share the default ports', () => {
  for (const stack of ['elastic', 'raft', 'zab', 'tcp', 'udp', 'sequencer']) {
    it(
      `each have a group of their own on ${stack}, with any secrets, and log nothing`,
      once(async (sim) => {
        const secrets = { blog: undefined, shop: undefined, wiki: SECRET, mail: OTHER };
        const groups = [];
        for (const [project, secret] of Object.entries(secrets)) {
          groups.push(await group(sim, stack, project, { secret }));
          // A discovery request that is on its way to a port when another project takes that port does reach that
          // project.
          await sim.sleep(50);
        }
        await sim.sleep(30_000);
        for (const channels of groups) {
          expect(channels.map(namesIn)).to.eql(Array(3).fill([...'ABC']));
          for (const channel of channels)
            expect(channel.status()).to.include({ ready: true, cluster: 'quorate', dropped: 0 });
        }
        expect(new Set(groups.flat().map(({ view }) => view.id)).size).to.equal(4);
        expect(warnings(sim)).to.eql([]);
      }),
    );
  }

  it(
    'are one group if they give one name or list their hosts, and one project is whatever each member gives',
    once(async (sim) => {
      const pair = async (first, second) => {
        const channels = [await member(sim, 'tcp', ...first), await member(sim, 'tcp', ...second)];
        await oneView(sim, channels);
        for (const channel of channels) await channel.close();
      };
      const hosts = '127.0.0.1:7800';
      await pair(['blog', 'A', { cluster: 'quorate' }], ['shop', 'B', { cluster: 'quorate' }]);
      await pair(['blog', 'A', { hosts }], ['shop', 'B', { hosts }]);
      await pair(['shop', 'A'], ['shop', 'B', { hosts }]);
      await pair(['shop', 'A'], ['shop', 'B', { cluster: 'quorate' }]);
    }),
  );

  for (const stack of ['tcp', 'udp']) {
    it(
      `keep out another project that lists their port, on ${stack}`,
      once(async (sim) => {
        const shop = await member(sim, stack, 'shop', 'A');
        const blog = await member(sim, stack, 'blog', 'B', { hosts: '127.0.0.1:7800' });
        await sim.sleep(30_000);
        expect([shop, blog].map(namesIn)).to.eql([['A'], ['B']]);
        expect(shop.status().dropped).to.equal(0);
        expect(warnings(sim).join()).to.include('another project');
      }),
    );
  }

  it(
    'are named by a member that lacks its peers',
    once(async (sim) => {
      await member(sim, 'raft', 'blog', 'B');
      await expectNoFounding(
        sim,
        await member(sim, 'raft', 'shop', 'A'),
        /7800 \(a member of another project/,
      );
    }),
  );

  it(
    'leave raft its ports beside a full elastic group, and let it restart after its own were taken',
    once(async (sim) => {
      const before = await group(sim, 'raft', 'shop');
      await new Counter(before[0], 'orders').add(7);
      for (const channel of before) await channel.close();
      for (let worker = 0; worker < 64; worker++) await member(sim, 'elastic', 'blog', `W${worker}`);
      const after = await group(sim, 'raft', 'shop');
      expect(await new Counter(after[2], 'orders').get()).to.equal(7);
    }),
  );

  it(
    "are not mixed up by a survey, when one has taken the port of the other's dead member",
    once(async (sim) => {
      const shop = await group(sim, 'raft', 'shop');
      await allReady(sim, shop);
      sim.crash('shop-C');
      const blog = await member(sim, 'raft', 'blog', 'C');
      const { env } = await sim.start('tool', (env) => ({ env, close() {} }));
      const caller = { env, credentials: [], timeoutMs: 1000 };
      const [own] = (await survey(caller, [memberOf(shop[0]).address])).reports;
      const { reports } = await survey(caller, [], { ...own, hints: [memberOf(blog).address] });
      expect(reports.map(({ name }) => name).sort()).to.eql(['A', 'B']);
    }),
  );
});

describe('founding beside what else listens on the default ports', () => {
  const programs = {
    'answers in its own protocol': (socket) =>
      socket.write([Buffer.from('HTTP/1.1 400 Bad Request\r\n\r\n')]),
    'hangs up': (socket) => socket.close(),
    'stays silent': () => {},
    'is another cluster in wire version 1': greetsInVersion1('blog'),
  };
  for (const [behaviour, react] of Object.entries(programs)) {
    it(
      `goes ahead beside a program that ${behaviour}`,
      simulated(async (sim) => {
        await program(sim, react);
        await (await member(sim, 'elastic', 'shop', 'A')).ready({ timeout: 5000 });
        await allReady(sim, await group(sim, 'raft', 'wiki'));
        expect(warnings(sim)).to.eql([]);
      }),
    );
  }

  it(
    'goes ahead beside a frozen member of another project',
    once(async (sim) => {
      await member(sim, 'elastic', 'blog', 'A');
      sim.stall('blog-A', 60_000);
      await (await member(sim, 'elastic', 'shop', 'A')).ready({ timeout: 5000 });
    }),
  );

  it(
    'goes ahead beside wire version 1 with the default name, and waits for it under a name that was given',
    once(async (sim) => {
      await program(sim, greetsInVersion1('quorate'));
      await (await member(sim, 'elastic', 'shop', 'A')).ready({ timeout: 5000 });
      await program(sim, greetsInVersion1('blog'));
      await expectNoFounding(sim, await member(sim, 'elastic', 'blog', 'A', { cluster: 'blog' }), /versions/);
    }),
  );

  for (const [theirs, ours] of [
    [SECRET, OTHER],
    [SECRET, undefined],
    [undefined, SECRET],
  ]) {
    it(
      `waits for a member of its own that has ${theirs ?? 'no secret'}, when it has ${ours ?? 'none'}`,
      once(async (sim) => {
        await (await member(sim, 'elastic', 'shop', 'A', { secret: theirs })).ready();
        await expectNoFounding(sim, await member(sim, 'elastic', 'shop', 'B', { secret: ours }), /secret/);
      }),
    );
  }

  it(
    'waits for a frozen member of its own',
    once(async (sim) => {
      await (await member(sim, 'elastic', 'shop', 'A')).ready();
      sim.stall('shop-A', 60_000);
      await expectNoFounding(sim, await member(sim, 'elastic', 'shop', 'B'), /127\.0\.0\.1:7800/);
    }),
  );

  it(
    'waits for a listed address at which a proxy hangs up',
    once(async (sim) => {
      await program(sim, programs['hangs up']);
      const channel = await member(sim, 'elastic', 'shop', 'A', { hosts: '127.0.0.1:7800' });
      await expectNoFounding(sim, channel, /hangs up/);
    }),
  );
});
