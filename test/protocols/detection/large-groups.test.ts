import { expect } from 'chai';
import { TO_OUTSIDERS } from '../../../protocols/discovery/base-discovery.js';
import { busiestRate, namesUpTo } from '../../support/large-groups.js';
import { byAge, inbox, memberOf, oneView, recorded, simulated } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const SIZE = 20;

/** The scenario gets the members in the order of the view, once the group is idle. */
const inLargeGroup = (scenario, { stack = 'tcp', properties = {}, runs = 1 } = {}) =>
  simulated(
    async (sim) => {
      const channels = byAge(await sim.cluster(stack, namesUpTo(SIZE), { properties }));
      await sim.sleep(2500 + sim.random.fraction() * 1000);
      await scenario(sim, channels);
    },
    { runs },
  );

const without = (channels, gone) => channels.filter((channel) => !gone.includes(channel));
const viewsAt = (channels) => channels.map((channel) => recorded(channel, 'view'));

const STACKS = {
  tcp: {},
  udp: { stack: 'udp' },
  'udp with IP multicast': { stack: 'udp', properties: { hosts: undefined, mcast_addr: '239.1.1.1' } },
  'tcp with announcements': {
    stack: stackWith('tcp', {
      TCPPING: { protocol: 'PING', initial_hosts: undefined, mcast_addr: '239.1.1.2' },
    }),
  },
};

/** Each picks the members that fail. */
const FAILURES = {
  'the coordinator': (channels) => channels.slice(0, 1),
  'a member that the coordinator does not watch': (channels) => channels.slice(9, 10),
  'a member and all of its watchers': (channels) => channels.slice(7, 12),
  'the older half': (channels) => channels.slice(0, SIZE / 2),
  'all but two': (channels) => without(channels, [channels[5], channels[14]]),
  'a random half': (channels, random) => channels.filter(() => random.chance(0.5)),
};

describe('a large group', () => {
  for (const [title, options] of Object.entries(STACKS))
    it(
      `sends little while idle on ${title}, and yet splits and merges in the usual time`,
      inLargeGroup(async (sim, channels) => {
        // An interceptor sees an IP multicast once for each member that it reaches.
        const isUnicast = (packet) => packet.header('PING')?.requestId !== TO_OUTSIDERS;
        expect(await busiestRate(sim, isUnicast)).to.be.below(12);
        const sides = [channels.slice(0, 9), channels.slice(9)];
        sim.partition(...sides);
        await Promise.all(sides.map((side) => oneView(sim, side, 7000)));
        sim.heal();
        await oneView(sim, channels, 5000);
      }, options),
    );

  for (const [who, pick] of Object.entries(FAILURES))
    it(
      `drops ${who} within 7 s of their hanging, and takes them back`,
      inLargeGroup(async (sim, channels) => {
        const victims = pick(channels, sim.random);
        for (const victim of victims) sim.stall(victim, 8000);
        const others = without(channels, victims);
        const views = recorded(others[0], 'view');
        await oneView(sim, others, 7000);
        await oneView(sim, channels, 6000);
        expect(views.flatMap(({ left }) => left)).to.have.length(victims.length);
      }),
    );

  it(
    'drops members within 0.2 s of their death',
    inLargeGroup(async (sim, channels) => {
      for (const victim of channels.slice(0, 6)) sim.crash(victim);
      await oneView(sim, channels.slice(6), 200);
    }),
  );

  it(
    'keeps members through stalls of 4.9 s, however they overlap',
    inLargeGroup(async (sim, channels) => {
      const views = viewsAt(channels);
      for (const stalled of [channels.slice(3, 9), channels.slice(12, 13), channels.slice(15, 18)]) {
        for (const channel of stalled) sim.stall(channel, 4900);
        await sim.sleep(sim.random.fraction() * 2500);
      }
      await sim.sleep(8000);
      expect(views.flat()).to.eql([]);
    }),
  );

  for (const [what, cut] of Object.entries({
    'hears nobody': (sim, victim, other) => sim.cut(other, victim),
    'nobody hears': (sim, victim, other) => sim.cut(victim, other),
  }))
    it(
      `drops only a member that ${what}`,
      inLargeGroup(
        async (sim, channels) => {
          const others = without(channels, [channels[9]]);
          const views = recorded(others[0], 'view');
          for (const other of others) cut(sim, channels[9], other);
          await oneView(sim, others, 13_500);
          expect(views).to.have.length(1);
        },
        { stack: 'udp' },
      ),
    );

  it(
    'suspects nobody on the word of a member that is cut from its neighbours',
    inLargeGroup(
      async (sim, channels) => {
        const views = viewsAt(channels);
        sim.partition([channels[9]], channels.slice(10, 12));
        await sim.sleep(8000);
        sim.stall(channels[10], 3000);
        await sim.sleep(5000);
        expect(views.flat()).to.eql([]);
      },
      { stack: stackWith('udp', { UDP: { relay: false } }) },
    ),
  );

  it(
    'drops a member that hangs after IP multicast has stopped working',
    inLargeGroup(async (sim, channels) => {
      sim.network.multicast = false;
      await sim.sleep(3000);
      sim.stall(channels[9], 60_000);
      await oneView(sim, without(channels, [channels[9]]), 7000);
    }, STACKS['udp with IP multicast']),
  );

  it(
    'drops a member that only the coordinator cannot reach, if there are no relays',
    inLargeGroup(
      async (sim, channels) => {
        sim.partition([channels[0]], [channels[9]]);
        await oneView(sim, without(channels, [channels[9]]), SIZE * 1000 + 7000);
      },
      { stack: stackWith('udp', { UDP: { relay: false } }) },
    ),
  );

  it(
    'changes no view while a tenth of the datagrams is lost',
    inLargeGroup(
      async (sim, channels) => {
        const views = viewsAt(channels);
        sim.intercept(() => sim.random.chance(0.1));
        await sim.sleep(20_000);
        expect(views.flat()).to.eql([]);
      },
      { stack: 'udp' },
    ),
  );

  for (const title of ['tcp', 'udp with IP multicast'])
    it(
      `finds relays on ${title} for routes that were cut while unused`,
      inLargeGroup(async (sim, channels) => {
        const views = recorded(channels[0], 'view');
        sim.partition([channels[0]], [channels[7], channels[1]]);
        sim.cut(channels[12], channels[0]);
        sim.cut(channels[4], channels[14]);
        sim.cut(channels[5], channels[15]);
        await sim.sleep(1000);
        const [unicasts, multicasts] = [inbox(channels[14]), inbox(channels[15])];
        await channels[4].send('to one', { to: memberOf(channels[14]) });
        await channels[5].send('to all');
        await sim.until(() => unicasts.includes('to one') && multicasts.includes('to all'), {
          timeout: 3500,
        });

        sim.crash(channels[17]);
        await oneView(sim, without(channels, [channels[17]]), 3000);
        expect(views).to.have.length(1);
      }, STACKS[title]),
    );
});
