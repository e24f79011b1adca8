import { expect } from 'chai';
import { GroupChecker } from '../../../lib/simulation/index.js';
import {
  inbox,
  join,
  memberOf,
  namesIn,
  oneView,
  recorded,
  rejection,
  simulated,
} from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const onTheLan = (sim, name, properties = {}, stack = 'udp') =>
  join(sim, stack, name, { properties: { bind_addr: 'site_local', allow_insecure: true, ...properties } });
const threeOnTheLan = async (sim, properties) => {
  const channels = await Promise.all([...'ABC'].map((name) => onTheLan(sim, name, properties)));
  await oneView(sim, channels);
  return channels;
};

describe('UDP', () => {
  for (const [how, properties] of [
    ['IP multicast', { mcast_addr: '239.1.1.1' }],
    ['fan-out', {}],
  ]) {
    it(
      `carries large messages by ${how} over a lossy 1500-byte link, with no IP fragments`,
      simulated(async (sim) => {
        const channels = await threeOnTheLan(sim, properties);
        const checker = new GroupChecker();
        for (const channel of channels) checker.watch(channel);
        let largest = 0;
        sim.intercept((packet) => void (largest = Math.max(largest, packet.bytes)));
        sim.network.loss = 0.1;
        await Promise.all(channels.map((channel) => checker.send(channel, { bytes: 1_000_000 })));
        await sim.until(() => checker.isSettled(channels), { timeout: 2000 });
        checker.verify();
        expect(largest).to.be.within(1300, 1400);
      }),
    );
  }

  it(
    'multicasts to the group only if it has one',
    simulated(async (sim) => {
      for (const [properties, arrives] of [
        [{}, ['hello']],
        [{ mcast_addr: '239.1.1.1' }, []],
      ]) {
        sim.network.multicast = true;
        const channels = await threeOnTheLan(sim, properties);
        const texts = inbox(channels[1]);
        sim.network.multicast = false;
        await Promise.all([channels[0].send('hello'), sim.sleep(2)]);
        expect(texts).to.eql(arrives);
        await Promise.all(channels.map((channel) => channel.close()));
      }
    }),
  );

  it(
    'sends no more than a stalled receiver has room for',
    simulated(async (sim) => {
      const [a, b] = await sim.cluster('udp');
      let repairs = 0;
      sim.intercept((packet) => packet.header('NAKACK')?.type === 'repair' && void repairs++);
      const received = recorded(b, 'message');
      sim.stall(b, 500);
      await a.send(Buffer.alloc(5_000_000));
      await sim.until(() => received.length === 1);
      expect(repairs).to.equal(0);
    }),
  );

  it(
    'drops a killed member within 0.2 s',
    simulated(async (sim) => {
      const [victim, ...others] = await sim.cluster('udp');
      await sim.sleep(50);
      sim.crash(victim);
      await oneView(sim, others, 200);
    }),
  );

  it(
    "keeps a dead member's messages from the next process at its address",
    simulated(async (sim) => {
      const [a, b] = await sim.cluster('udp', ['A', 'B']);
      const old = memberOf(b);
      sim.crash(b, { silently: true });
      await a.send('for the old B', { to: old });
      const next = await sim.open('udp', { name: 'B', properties: { bind_port: old.address.port } });
      const texts = inbox(next);
      await next.connect();
      await sim.sleep(1000);
      expect([texts, namesIn(a)]).to.eql([[], ['A', 'B']]);
    }),
  );

  it(
    'keeps clusters apart that share a group',
    simulated(async (sim) => {
      const channels = await Promise.all(
        [...'ABX'].map((name) => sim.open('udp', { name, properties: { mcast_addr: '239.1.1.1' } })),
      );
      await Promise.all(channels.map((channel) => channel.connect(channel.name === 'X' ? 'other' : 'ours')));
      await sim.sleep(5000);
      expect(channels.map(namesIn)).to.eql([['A', 'B'], ['A', 'B'], ['X']]);
    }),
  );

  it(
    'refuses a group address that is none, or of the other family',
    simulated(
      async (sim) => {
        expect((await rejection(onTheLan(sim, 'A', { mcast_addr: '10.1.1.1' }))).message).to.include(
          'not a multicast address',
        );
        expect((await rejection(onTheLan(sim, 'A', { mcast_addr: 'ff15::1' }))).message).to.include(
          'addresses of one kind',
        );
      },
      { runs: 1 },
    ),
  );
});

describe("a member's own address", () => {
  for (const [choice, expected] of [
    ['LOOPBACK', '127.0.0.1'],
    ['site-local', '10.0.0.1'],
    ['NON_LOOPBACK', '10.0.0.1'],
    ['match-interface:eth.*', '10.0.0.1'],
    ['match-address:10\\.\\d{1,3}\\..*', '10.0.0.1'],
    ['match-host:local.*', '127.0.0.1'],
    ['GLOBAL, match-interface:eth, nowhere, loopback', '127.0.0.1'],
    ['[::1]', '::1'],
  ]) {
    it(
      `is ${expected} for ${choice}`,
      simulated(
        async (sim) => {
          expect(memberOf(await onTheLan(sim, 'A', { bind_addr: choice })).address.host).to.equal(expected);
        },
        { runs: 1 },
      ),
    );
  }

  it(
    'lists what the machine has when no choice fits',
    simulated(
      async (sim) => {
        expect((await rejection(onTheLan(sim, 'A', { bind_addr: 'GLOBAL' }))).message).to.include(
          '10.0.0.1 (eth0)',
        );
      },
      { runs: 1 },
    ),
  );

  it(
    'is not taken at all by a stack that demands security',
    simulated(
      async (sim) => {
        const error = await rejection(
          onTheLan(sim, 'A', {}, stackWith('udp', { UDP: { require_secret: true } })),
        );
        expect([error.code, sim.handles('A')]).to.eql(['INSECURE_BIND', 0]);
      },
      { runs: 1 },
    ),
  );

  for (const stack of ['tcp', 'udp']) {
    it(
      `is the mapped one behind a port mapping on ${stack}, through a restart`,
      simulated(async (sim) => {
        sim.mapPort('192.0.2.1:9000', `${sim.ipOf('B')}:7800`);
        const hosts = [`${sim.ipOf('A')}:7800`, '192.0.2.1:9000'];
        const a = await onTheLan(sim, 'A', { hosts }, stack);
        const b = await onTheLan(
          sim,
          'B',
          { hosts, bind_addr: '0.0.0.0', external_addr: '192.0.2.1', external_port: 9000 },
          stack,
        );
        await oneView(sim, [a, b]);
        sim.crash(b);
        const back = await sim.restart(b);
        await oneView(sim, [a, back], 2000);
        expect(a.view.members[1].address).to.eql({ host: '192.0.2.1', port: 9000 });
        const texts = inbox(back);
        await Promise.all([a.send('through', { to: a.view.members[1] }), sim.sleep(5)]);
        expect(texts).to.eql(['through']);
      }),
    );
  }
});
