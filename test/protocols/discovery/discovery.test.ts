import { expect } from 'chai';
import { Counter } from '../../../lib/index.js';
import { join, leaderFirst, namesIn, oneView, recorded, rejection, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

const LAN = { bind_addr: 'site_local', allow_insecure: true };
const finding = (layer, ready = 'tcp') => withLayer(stackWith(ready, { TCPPING: null }), 'TCP', layer);
const start = (sim, stack, names, properties = {}) =>
  Promise.all([...names].map((name) => join(sim, stack, name, { properties: { ...LAN, ...properties } })));

describe('TCPPING', () => {
  it(
    'resolves a name again each time, and follows a member to a new address',
    simulated(async (sim) => {
      const properties = { ...LAN, members: 'A,B', hosts: 'b.test:7800' };
      const [a, b] = await start(sim, 'raft', 'AB', properties);
      await sim.sleep(3000);
      expect([namesIn(a), a.status().ready]).to.eql([['A'], false]);
      sim.dns.set('b.test', [sim.ipOf('B')]);
      await oneView(sim, [a, b], 3000);
      await new Counter(b, 'c').add(1);

      // Only A can find the other, so it is A that must resolve anew.
      sim.crash(b, { silently: true });
      sim.dns.set('b.test', [sim.moveToNewIp('B')]);
      const moved = await sim.restart(b);
      await oneView(sim, [a, moved], 12_000);
      expect(await new Counter(moved, 'c').add(1)).to.equal(2);
      expect(sim.logs.filter(({ message }) => message.includes('already named'))).to.eql([]);
    }),
  );

  it(
    'takes a name for all its addresses, and for a range of ports',
    simulated(async (sim) => {
      sim.dns.set(
        'all.test',
        [...'ABC'].map((name) => sim.ipOf(name)),
      );
      const stack = stackWith('tcp', { TCPPING: { port_range: 2 } });
      const members = [...'ABC'].map((name, place) =>
        start(sim, stack, name, { hosts: 'all.test:7800', bind_port: 7800 + place }),
      );
      await oneView(sim, (await Promise.all(members)).flat(), 1000);
    }),
  );

  it(
    'lets parts that have split find each other after the only listed host has gone',
    simulated(async (sim) => {
      const [seed] = await start(sim, 'tcp', 'A', { hosts: `${sim.ipOf('A')}:7800` });
      const others = await start(sim, 'tcp', 'BC', { hosts: `${sim.ipOf('A')}:7800` });
      await seed.close();
      sim.isolate('B');
      await sim.sleep(60_000);
      sim.heal();
      await oneView(sim, others, 5000);
    }),
  );
});

describe('PING', () => {
  it(
    'finds members by multicast beside TCP, with no merge',
    simulated(async (sim) => {
      const channels = await start(sim, finding({ protocol: 'PING' }), 'ABCD');
      await oneView(sim, channels, 1000);
      expect(channels.filter(({ view }) => view.merged)).to.eql([]);
      await Promise.all(channels.map((channel) => channel.close()));
      expect(sim.handles('A')).to.equal(0);
    }),
  );

  it(
    'needs no multicast when it is given hosts, or is on loopback',
    simulated(async (sim) => {
      sim.network.multicast = false;
      await oneView(
        sim,
        await start(sim, 'udp', 'AB', { hosts: `${sim.ipOf('A')}:7800,${sim.ipOf('B')}:7800` }),
        1000,
      );
      await oneView(sim, await Promise.all([...'XY'].map((name) => join(sim, 'udp', name))), 1000);
    }),
  );

  it(
    'works together with another kind of discovery',
    simulated(async (sim) => {
      const stack = withLayer(stackWith('tcp', {}), 'TCPPING', { protocol: 'PING' });
      const [listed] = await start(sim, 'tcp', 'A');
      const [calling] = await start(sim, finding({ protocol: 'PING' }), 'B');
      const [both] = await start(sim, stack, 'C', { hosts: `${sim.ipOf('A')}:7800` });
      await oneView(sim, [listed, calling, both], 10_000);
    }),
  );
});

describe('DNS_PING', () => {
  it(
    'unites members that DNS hid at first, and founds no cluster until then',
    simulated(async (sim) => {
      const stack = finding({ protocol: 'DNS_PING', dns_query: 'pods.test' }, 'raft');
      const channels = await start(sim, stack, 'AB', { members: 'A,B' });
      await sim.sleep(10_000);
      expect(
        channels.map((channel) => [namesIn(channel).length, channel.status().ready, channel.status().term]),
      ).to.eql([
        [1, false, 0],
        [1, false, 0],
      ]);
      sim.dns.set('pods.test', [sim.ipOf('A'), sim.ipOf('B')]);
      await oneView(sim, channels, 2500);
      await leaderFirst(sim, channels, 2000);
    }),
  );

  it(
    'takes ports from SRV records',
    simulated(async (sim) => {
      sim.dns
        .set('_q._tcp.test', ['a.test:7001', 'b.test:7002'])
        .set('a.test', [sim.ipOf('A')])
        .set('b.test', [sim.ipOf('B')]);
      const stack = finding({ protocol: 'DNS_PING', dns_query: '_q._tcp.test', dns_record_type: 'srv' });
      const [[a], [b]] = [
        await start(sim, stack, 'A', { bind_port: 7001 }),
        await start(sim, stack, 'B', { bind_port: 7002 }),
      ];
      expect(namesIn(b)).to.eql(['A', 'B']);
      await oneView(sim, [a, b], 10);
    }),
  );
});

describe('FILE_PING', () => {
  const stack = finding({ protocol: 'FILE_PING', location: '/shared' });
  const records = (sim) => sim.sharedDisk.files().map(({ path }) => path.split('/').at(-1).split('_')[0]);

  it(
    'lets the records of the dead cost one bounded delay, and then age out',
    simulated(async (sim) => {
      await oneView(sim, await start(sim, stack, 'ABC'), 1000);
      for (const name of 'ABC') sim.crash(name, { silently: true });
      sim.stepWallClock('A', 1e9);
      const before = sim.now;
      await start(sim, stack, 'D');
      expect(sim.now - before).to.be.below(600);
      expect(records(sim)).to.have.length(4);
      await sim.sleep(62_000);
      expect(records(sim)).to.eql([sim.ipOf('D')]);
    }),
  );

  it(
    "never loses a live member's record, to a leaver's clean-up or to age",
    simulated(async (sim) => {
      const [old] = await start(sim, stack, 'A');
      const [successor] = await start(sim, stack, 'B');
      await old.close();
      for (let check = 0; check < 100; check++) {
        expect([...new Set(records(sim))]).to.eql([sim.ipOf('B')]);
        await sim.sleep(3000);
      }
      const views = recorded(successor, 'view');
      await start(sim, stack, 'C');
      await sim.sleep(5);
      expect(views.map(({ merged }) => merged)).to.eql([false]);
    }),
  );

  it(
    'refuses to start on a folder that it cannot write to',
    simulated(
      async (sim) => {
        sim.sharedDisk.beforeChange = () => {
          throw new Error('EACCES');
        };
        expect((await rejection(start(sim, stack, 'A'))).message).to.match(/\/shared.*location.*EACCES/);
      },
      { runs: 1, errors: /EACCES/ },
    ),
  );
});
