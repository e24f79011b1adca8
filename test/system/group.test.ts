import { expect } from 'chai';
import { sandbox } from '../support/processes.js';
import { stackWith, withLayer } from '../support/stacks.js';
import { lan } from './lan.js';

const ON_THE_LAN = { bind_addr: 'match-interface:eth0', allow_insecure: true };
const finding = (layer) => withLayer(stackWith('tcp', { TCPPING: null }), 'TCP', layer);
const upTo = (count) => Array.from({ length: count }, (_, number) => number);

/** Starts a member on each host at once, and waits until they share a view. */
async function group(hosts, stack, propertiesAt) {
  const members = hosts.map((host) => host.member());
  await Promise.all(
    members.map((member, place) =>
      member.call('start', stack, `m${place}`, propertiesAt(hosts[place], place)),
    ),
  );
  const views = await Promise.all(members.map((member) => member.call('viewOf', members.length)));
  expect(new Set(views).size).to.equal(1);
  return members;
}

async function expectDelivery(members, count = 8) {
  await Promise.all(members.map((member) => member.call('startSending', count)));
  const lasts = members.map((_, place) => `m${place}:${count - 1}`);
  for (const history of await Promise.all(members.map((member) => member.call('historyUpTo', lasts)))) {
    expect(history.filter((entry) => /:\d/.test(entry))).to.have.length(members.length * count);
  }
}

describe('real processes in network namespaces', () => {
  const { start, directory } = sandbox();
  const { host } = lan();
  const hostsOf = (count) => Array.from({ length: count }, host);

  for (const stack of ['udp', 'sequencer']) {
    for (const [how, properties] of [
      ['IP multicast', { mcast_addr: '239.1.2.3' }],
      ['fan-out', {}],
    ]) {
      it(`on ${stack} by ${how}, with 10% loss, agree on what a killed coordinator sent`, async () => {
        const COUNT = 400;
        const hosts = hostsOf(4);
        for (const { lose } of hosts) lose(10);
        const members = await group(hosts, stack, () => ({ ...ON_THE_LAN, ...properties }));
        const fullView = (await members[0].call('historyUpTo', [])).at(-1);
        const victim = Number(fullView.split(',')[0].slice(1));
        const survivors = upTo(4).filter((place) => place !== victim);

        await Promise.all(
          members.map((member, place) => member.call('startSending', place === victim ? 1e6 : COUNT)),
        );
        await members[survivors[0]].call('historyUpTo', [`m${victim}:50`]);
        await members[victim].kill();

        const lastView = fullView.split(',').slice(1).join();
        const ends = [lastView, ...survivors.map((place) => `m${place}:${COUNT - 1}`)];
        const histories = await Promise.all(
          survivors.map((place) => members[place].call('historyUpTo', ends)),
        );
        const byView = histories.map((history) => {
          const [from, to] = [history.indexOf(fullView), history.lastIndexOf(lastView)];
          const parts = [history.slice(from + 1, to), history.slice(to + 1)];
          return stack === 'sequencer' ? parts : parts.map((part) => part.toSorted());
        });
        expect(byView).to.eql(Array(3).fill(byView[0]));
        expect(byView[0][1], 'messages after the kill').not.to.be.empty;
        for (const history of histories) {
          for (const place of upTo(4)) {
            const numbers = history
              .filter((entry) => entry.startsWith(`m${place}:`))
              .map((entry) => Number(entry.slice(3)));
            expect(numbers).to.eql(upTo(place === victim ? numbers.length : COUNT));
          }
        }
        expect(hosts[survivors[0]].lost()).to.be.above(500);
      });
    }
  }

  for (const [what, stack, properties] of [
    ['UDP with multicast', 'udp', { mcast_addr: 'ff15::1234' }],
    ['TCP with PING', finding({ protocol: 'PING' }), {}],
  ]) {
    it(`work over IPv6 on ${what}`, async () => {
      await expectDelivery(
        await group(hostsOf(3), stack, ({ ipv6 }) => ({ ...ON_THE_LAN, bind_addr: ipv6, ...properties })),
      );
    });
  }

  it('multicast on loopback alone', async () => {
    await expectDelivery(await group(Array(3).fill(host()), 'udp', () => ({ mcast_addr: '239.1.2.3' })));
  });

  for (const stack of ['tcp', 'udp']) {
    it(`reach a member behind a port mapping on ${stack}`, async () => {
      const [plain, mapped] = hostsOf(2);
      mapped.nft(`table ip mapping {
        chain in { type nat hook prerouting priority -100; meta l4proto { tcp, udp } th dport 9000 redirect to :7800; }
        chain direct { type filter hook prerouting priority -150; meta l4proto { tcp, udp } th dport 7800 drop; }
      }`);
      const hosts = `${plain.ipv4}:7800,${mapped.ipv4}:9000`;
      const behind = { bind_addr: '0.0.0.0', external_addr: mapped.ipv4, external_port: 9000 };
      await expectDelivery(
        await group([plain, mapped], stack, (_, place) => ({
          ...ON_THE_LAN,
          hosts,
          ...(place ? behind : {}),
        })),
      );
    });
  }

  for (const [type, name, bindAddr] of [
    ['A', 'all.test', '127.0.0.1'],
    ['AAAA', 'all.test', '::1'],
    ['SRV', '_quorate._tcp.test', '127.0.0.1'],
  ]) {
    it(`find each other through ${type} records from a DNS server`, async () => {
      const machine = host();
      const ports = type === 'SRV' ? [7101, 7202, 7303] : [7800, 7801, 7802];
      const records = [
        '--host-record=all.test,127.0.0.1,::1',
        ...ports.map((port) => `--srv-host=_quorate._tcp.test,all.test,${port}`),
      ];
      const serverOnly = ['--no-daemon', '--conf-file=/dev/null', '--no-resolv', '--no-hosts'];
      const dnsmasq = start('sh', [
        '-c',
        'exec "$@" 2>&1',
        'sh',
        'ip',
        ...machine.inside,
        'dnsmasq',
        ...serverOnly,
        '--listen-address=127.0.0.1',
        '--bind-interfaces',
        '--port=5353',
        ...records,
      ]);
      await dnsmasq.printed(/started/);
      const range = type === 'SRV' ? {} : { port: 7800, port_range: 2 };
      const stack = finding({
        protocol: 'DNS_PING',
        dns_query: name,
        dns_record_type: type,
        dns_address: '127.0.0.1:5353',
        ...range,
      });
      await expectDelivery(
        await group(Array(3).fill(machine), stack, (_, place) => ({
          bind_addr: bindAddr,
          bind_port: ports[place],
        })),
      );
    });
  }

  it('find each other through a shared folder', async () => {
    await expectDelivery(
      await group(hostsOf(3), finding({ protocol: 'FILE_PING', location: directory() }), () => ON_THE_LAN),
    );
  });

  for (const stack of ['tcp', 'udp']) {
    it(`come together, 20 at once, on ${stack}, and lose five at once`, async () => {
      const hosts = '127.0.0.1:7800,127.0.0.1:7801,127.0.0.1:7802';
      const members = await group(Array(20).fill(host()), stack, (_, place) => ({
        hosts,
        bind_port: 7800 + place,
      }));
      await Promise.all(members.splice(15).map((member) => member.kill()));
      await Promise.all(members.map((member) => member.call('viewOf', 15)));
      await expectDelivery(members);
    });
  }

  it('hand over 500 MB of state in a fraction of that memory', async () => {
    const machine = host();
    const [provider, joiner] = [machine.member(), machine.member()];
    await provider.call('start', 'tcp', 'provider', {}, 500_000_000);
    await joiner.call('start', 'tcp', 'joiner', {});
    const [given, taken] = await Promise.all([provider.call('state'), joiner.call('state')]);
    expect(taken).to.include({ bytes: 500_000_000, digest: given.digest });
    expect(Math.max(given.peakBytes, taken.peakBytes)).to.be.below(250_000_000);
  });
});
