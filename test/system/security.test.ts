import { expect } from 'chai';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually, sandbox } from '../support/processes.js';
import { stackWith } from '../support/stacks.js';
import { sentTo } from './capture.js';
import { lan } from './lan.js';

const NAMES = [...'ABC'];
const [OLD, NEW, WRONG] = ['old', 'new', 'wrong'].map((word) => `the ${word} secret of this cluster`);
const PAYLOAD = 'a payload for members only';
const SCRIPT = new URL('secured-member.js', import.meta.url);
const STACKS = { TCP: 'raft', UDP: stackWith('raft', { TCP: { protocol: 'UDP' } }) };

describe('members with a secret, in network namespaces', () => {
  // In this order, the members are killed before their directories are removed.
  const { host, inHub } = lan();
  const { start, directory } = sandbox();

  const onHost = (inside, ...command) =>
    start('sh', ['-c', 'exec ip "$@" 2>&1', 'sh', ...inside, ...command]);

  /** As in Kubernetes: one name stands for all the members' addresses. */
  async function network(stack) {
    const [server, outsider, ...hosts] = Array.from({ length: 5 }, host);
    const serverOnly = [
      '--no-daemon',
      '--conf-file=/dev/null',
      '--no-resolv',
      '--no-hosts',
      '--local=/test/',
    ];
    const records = hosts.map(({ ipv4 }) => `--host-record=members.test,${ipv4}`);
    await onHost(server.inside, 'dnsmasq', ...serverOnly, ...records).printed(/started/);
    const folder = directory();
    const resolver = join(folder, 'resolv.conf');
    writeFileSync(resolver, `nameserver ${server.ipv4}\n`);

    async function launch(machine, name, more) {
      const member = machine.member(SCRIPT, resolver);
      const data = join(folder, machine.ipv4);
      const properties = {
        bind_addr: machine.ipv4,
        bind_port: 7800,
        hosts: 'members.test:7800',
        data_dir: data,
      };
      await member.call('start', stack, name, { ...properties, ...more });
      return member;
    }
    async function launchAll(more) {
      const members = await Promise.all(NAMES.map((name, place) => launch(hosts[place], name, more)));
      for (const member of members)
        await eventually(async () => expect((await member.call('seen')).views.at(-1)).to.equal('A,B,C'));
      await Promise.all(members.map((member) => member.call('ready')));
      return members;
    }
    return { hosts, outsider, launch, launchAll };
  }

  /** All that crosses the bridge from the members' start until each has got one message. */
  async function captured(launchAll, properties) {
    const file = join(directory(), 'capture');
    const tcpdump = onHost(
      inHub(),
      'tcpdump',
      ...`-i bridge0 -Z root -n -U --immediate-mode -w ${file}`.split(' '),
    );
    await tcpdump.printed(/listening/);
    const members = await launchAll(properties);
    await members[0].call('send', PAYLOAD);
    for (const member of members) await member.call('add', 1);
    for (const member of members)
      await eventually(async () => expect((await member.call('seen')).messages).to.eql([PAYLOAD]));
    tcpdump.child.kill('SIGINT');
    await tcpdump.ended;
    return { members, pcap: readFileSync(file) };
  }

  for (const [transport, stack] of Object.entries(STACKS)) {
    it(`on ${transport}, show their payloads to a capture if they opt out`, async () => {
      const { pcap } = await captured((await network(stack)).launchAll, { allow_insecure: true });
      expect(pcap.includes(PAYLOAD)).to.equal(true);
    });

    it(`on ${transport}, show nothing, and are unmoved by recordings, junk and a wrong secret`, async () => {
      const { outsider, launch, launchAll } = await network(stack);
      const { members, pcap } = await captured(launchAll, { secret: OLD });
      for (const text of [PAYLOAD, 'quorate', 'count', OLD])
        expect(pcap.includes(text), text).to.equal(false);
      const before = await Promise.all(members.map((member) => member.call('seen')));

      const recording = sentTo(7800, pcap);
      const junk = recording.map((packet) => ({ ...packet, hex: randomBytes(200).toString('hex') }));
      expect(recording.some(({ isTcp }) => isTcp === (transport === 'TCP'))).to.equal(true);
      await outsider.member(SCRIPT).call('resend', [...recording, ...junk]);
      const impostor = await launch(outsider, 'C', { secret: WRONG });
      await impostor.call('send', 'from outside');
      await eventually(async () =>
        expect((await impostor.call('seen')).warnings.join()).to.include('same secret'),
      );
      expect(await impostor.call('seen')).to.deep.include({ views: ['C'], messages: ['from outside'] });

      expect(await members[2].call('add', 1)).to.equal(4);
      for (const [place, member] of members.entries()) {
        const { messages, views, warnings } = await member.call('seen');
        expect({ messages, views }).to.eql({ messages: [PAYLOAD], views: before[place].views });
        expect(warnings.join()).to.include(`from ${outsider.ipv4}`);
        expect(warnings.length).to.be.below(20);
      }
    });
  }

  it('rotate it under load, and no call fails', async () => {
    const { hosts, launch, launchAll } = await network('raft');
    const members = await launchAll({ secret: OLD });
    let total = 0;
    for (const secret of [[OLD, NEW], [NEW, OLD], [NEW]]) {
      for (const [place, name] of NAMES.entries()) {
        const others = members.toSpliced(place, 1);
        await Promise.all(others.map((member) => member.call('startLoad')));
        await members[place].call('close');
        await members[place].stop();
        members[place] = await launch(hosts[place], name, { secret });
        await members[place].call('ready');
        for (const member of others) {
          const { added, failures } = await member.call('stopLoad');
          expect(failures).to.eql([]);
          total += added;
        }
      }
    }
    expect(await members[0].call('add', 0))
      .to.equal(total)
      .and.be.above(100);
  });
});
