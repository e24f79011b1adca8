import { expect } from 'chai';
import { Channel, Counter, Lock } from '../../../lib/index.js';
import { GroupChecker } from '../../../lib/simulation/index.js';
import { CONSENSUS_STACKS, exchange, setRoundTrip, writeAndRead } from '../../support/networks.js';
import { byAge, leaderFirst, memberOf, oneView, recorded, simulated } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const FOUR = [...'ABCD'];
const once = (scenario) => simulated(scenario, { runs: 1 });

/** Each takes the members by age. */
const CUTS = {
  'two members are cut from each other': (sim, [, x, y]) => sim.partition([x], [y]),
  'one direction between two members is cut': (sim, [, x, y]) => sim.cut(x, y),
  'the coordinator is cut from a member': (sim, [first, , y]) => sim.partition([first], [y]),
  'the coordinator does not hear a member': (sim, [first, , y]) => sim.cut(y, first),
  'the members form a line': (sim, [a, b, c, d]) => {
    sim.partition([a], [c, d]);
    sim.partition([b], [d]);
  },
};

const GROUPS = {
  tcp: ['tcp'],
  'udp with a secret': ['udp', { secret: 'the secret of this cluster' }],
  'sequencer with IP multicast': ['sequencer', { mcast_addr: '239.1.1.1' }],
};

function countRelayed(sim) {
  const relayed = { count: 0 };
  sim.intercept((packet) => void (relayed.count += Number(packet.recipient !== packet.to)));
  return relayed;
}

/** Starts members whose connections it can reset, and refuse from then on. */
class Firewall {
  #dials = [];
  #rejected = new Set();

  async start(sim, stack, name, names) {
    const hosts = names.map((_, place) => `127.0.0.1:${7800 + place}`);
    const properties = { hosts, bind_port: 7800 + names.indexOf(name) };
    const channel = await sim.start(name, (env) => {
      const connect = (address, events) => {
        const route = `${name} ${address.port}`;
        const connection = env.network.connect(
          this.#rejected.has(route) ? { ...address, port: 1 } : address,
          events,
        );
        this.#dials.push({ route, reset: () => (connection.close(), events.closed('ended')) });
        return connection;
      };
      return Channel.open(stack, { name, properties, env: { ...env, network: { ...env.network, connect } } });
    });
    await channel.connect();
    return channel;
  }

  reject(a, b) {
    this.#rejected = new Set([
      `${a.name} ${memberOf(b).address.port}`,
      `${b.name} ${memberOf(a).address.port}`,
    ]);
    for (const { route, reset } of this.#dials.splice(0)) if (this.#rejected.has(route)) reset();
  }
}

describe('partial partitions', () => {
  for (const [title, [stack, properties]] of Object.entries(GROUPS))
    for (const [when, cut] of Object.entries(CUTS))
      it(
        `lose no message and change no view on ${title} when ${when}`,
        once(async (sim) => {
          const checker = new GroupChecker();
          const channels = byAge(await sim.cluster(stack, FOUR, { properties }));
          for (const channel of channels) checker.watch(channel);
          const views = channels.map((channel) => recorded(channel, 'view'));
          cut(sim, channels);
          for (const end = sim.now + 12_000; sim.now < end; await sim.sleep(1500))
            for (const from of channels)
              for (const to of [undefined, memberOf(sim.random.pick(channels))])
                await checker.send(from, { to, bytes: 2000 });
          await sim.until(() => checker.isSettled(channels), { timeout: 100 });
          checker.verify({ totalOrder: stack === 'sequencer' });
          expect(views.flat()).to.eql([]);
        }),
      );

  it(
    'are relayed round only while they last',
    once(async (sim) => {
      const channels = byAge(await sim.cluster('tcp'));
      const relayed = countRelayed(sim);
      await sim.sleep(3000);
      expect(relayed.count).to.equal(0);
      sim.partition([channels[1]], [channels[2]]);
      await sim.sleep(25_000);
      expect(relayed.count).to.be.above(0);
      sim.heal();
      await sim.sleep(1000);
      relayed.count = 0;
      await exchange(sim, channels);
      await sim.sleep(3000);
      expect(relayed.count).to.equal(0);
    }),
  );

  it(
    'go through another member when the relay dies, and still show a death behind them',
    once(async (sim) => {
      const channels = await sim.cluster('tcp', FOUR);
      const [x, y] = byAge(channels);
      sim.partition([x], [y]);
      await sim.sleep(8000);
      const [, name] = sim.logs
        .findLast(({ message }) => /through/.test(message))
        .message.match(/through (.)/);
      sim.crash(name, { silently: true });
      const rest = channels.filter((channel) => channel.name !== name);
      await oneView(sim, rest);
      await exchange(sim, rest);
      sim.crash(y);
      await oneView(
        sim,
        rest.filter((channel) => channel !== y),
        7000,
      );
    }),
  );

  it(
    'let a member join that is two relays away from the coordinator',
    once(async (sim) => {
      const [a, b, c, d] = byAge(await sim.cluster('tcp', FOUR));
      sim.crash(d);
      await oneView(sim, [a, b, c]);
      CUTS['the members form a line'](sim, [a, b, c, d]);
      await sim.sleep(12_000);
      const channels = [a, b, c, await sim.restart(d)];
      await oneView(sim, channels, 10_000);
      await exchange(sim, channels);
    }),
  );

  for (const stack of ['tcp', 'udp'])
    it(
      `let two groups on ${stack} merge that touch only at members who do not coordinate`,
      once(async (sim) => {
        const channels = byAge(await sim.cluster(stack, [...'ABCDE']));
        const [a, b, c, d, e] = channels;
        sim.partition([a, b, c], [d, e]);
        await oneView(sim, [a, b, c]);
        await oneView(sim, [d, e]);
        // The routers forget the other side.
        await sim.sleep(12_000);
        sim.heal();
        sim.partition([a, b], [d, e]);
        sim.partition([c], [d]);
        await oneView(sim, channels, 30_000);
        await exchange(sim, channels);
      }),
    );

  it(
    'leave nobody looking for a dead member',
    once(async (sim) => {
      const [dead, ...rest] = await sim.cluster('tcp', FOUR);
      sim.crash(dead, { silently: true });
      await oneView(sim, rest);
      await sim.sleep(12_000);
      const relayed = countRelayed(sim);
      await sim.sleep(5000);
      expect(relayed.count).to.equal(0);
    }),
  );

  for (const stack of ['tcp', 'raft'])
    it(
      `settle on ${stack} when a firewall resets and refuses, as if the member had died`,
      once(async (sim) => {
        const names = [...'ABC'];
        const firewall = new Firewall();
        const channels = await Promise.all(names.map((name) => firewall.start(sim, stack, name, names)));
        await oneView(sim, channels);
        const [first, , third] = stack === 'raft' ? await leaderFirst(sim, channels) : byAge(channels);
        firewall.reject(first, third);
        await sim.sleep(8000);
        await oneView(sim, channels, 0);
        const changes = channels.flatMap((channel) => [
          recorded(channel, 'view'),
          recorded(channel, 'leader'),
        ]);
        await sim.sleep(15_000);
        await exchange(sim, channels);
        if (stack === 'raft') await writeAndRead(channels);
        expect(changes.flat()).to.eql([]);
      }),
    );

  it(
    'change no view on a slow link',
    once(async (sim) => {
      const channels = byAge(await sim.cluster('tcp'));
      const views = recorded(channels[0], 'view');
      setRoundTrip(sim, 2000, 0.2);
      await sim.sleep(5000);
      sim.partition([channels[0]], [channels[2]]);
      await exchange(sim, channels);
      await sim.sleep(20_000);
      expect(views).to.eql([]);
    }),
  );

  it(
    'are not relayed round with relay=false',
    once(async (sim) => {
      const [first, second, third] = byAge(await sim.cluster(stackWith('tcp', { TCP: { relay: false } })));
      sim.partition([first], [third]);
      await oneView(sim, [first, second]);
    }),
  );

  for (const stack of CONSENSUS_STACKS)
    it(
      `leave a follower on ${stack} its lock, its writes and its leader, when it is cut only from that`,
      once(async (sim) => {
        const channels = await leaderFirst(sim, await sim.cluster(stack));
        const [leader, follower] = channels;
        const { term } = leader.status();
        await new Lock(follower, 'lock').run(async ({ signal }) => {
          sim.partition([leader], [follower]);
          expect(await new Counter(follower, 'early').add(1, { timeout: 4000 })).to.equal(1);
          await sim.sleep(12_000);
          expect(signal.aborted).to.equal(false);
        });
        await writeAndRead(channels);
        expect(leader.status()).to.include({ role: 'leader', term, failuresTolerated: 1 });
      }),
    );
});
