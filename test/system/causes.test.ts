import { expect } from 'chai';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLI, eventually, sandbox } from '../support/processes.js';
import { lan } from './lan.js';

const SCRIPT = new URL('troubled-member.js', import.meta.url);

describe('the true cause of a failure', () => {
  const { start, node, directory } = sandbox();
  const { host } = lan();

  const shell = ({ inside }, script) => execFileSync('ip', [...inside, 'sh', '-ec', script]);
  const tells = (member, ...patterns) =>
    eventually(async () => {
      const why = await member.call('whyNotReady');
      for (const pattern of patterns) expect(why).to.match(pattern);
    });

  it('is an unknown name, or a name server that does not answer', async () => {
    const [server, machine] = [host(), host()];
    const flags = '--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/test/';
    await start('sh', ['-c', `exec ip "$@" dnsmasq ${flags} 2>&1`, 'sh', ...server.inside]).printed(
      /started/,
    );
    const resolver = join(directory(), 'resolv.conf');
    writeFileSync(resolver, `nameserver ${server.ipv4}\nsearch test\noptions timeout:1 attempts:1\n`);
    const member = machine.member(SCRIPT, resolver);

    async function expectEverywhere(pattern) {
      expect(await member.call('start', { bind_addr: 'db.test' })).to.match(pattern);
      expect(await member.call('connectClient', 'db.test:7800')).to.match(pattern);
      await member.call('start', { bind_addr: machine.ipv4, hosts: 'db.test:7800' });
      await tells(member, pattern);
    }
    await expectEverywhere(/db\.test does not resolve: there is no such name/);
    server.ignore([machine]);
    await expectEverywhere(/db\.test cannot be looked up: the name server does not answer/);
  });

  it('is a firewall, a missing route or another program, and never the secret', async () => {
    const [peer, machine] = [host(), host()];
    const rules =
      'tcp dport 1 drop; tcp dport 2 reject with tcp reset; tcp dport 3 reject with icmp type host-prohibited';
    peer.nft(`table ip wall { chain in { type filter hook input priority 0; ${rules}; }; }`);
    const web = "require('node:http').createServer().listen(4, () => console.log('up'))";
    await start('ip', [...peer.inside, process.execPath, '-e', web]).printed(/up/);
    const hosts = [...[1, 2, 3, 4].map((port) => `${peer.ipv4}:${port}`), '10.78.0.1:5'];
    const member = machine.member(SCRIPT);
    await member.call('start', { bind_addr: machine.ipv4, hosts });
    await tells(
      member,
      /:1 \(no answer\.[^)]*firewall may drop/,
      /:2 \(nothing listens there, or a firewall rejects/,
      /:3 \(EHOSTUNREACH[^)]*firewall rejects/,
      /:4 \(it does not answer as a member does/,
      /:5 \(ENETUNREACH[^)]*no route/,
    );
    const secret = 'the secret of this cluster';
    const command = [...machine.inside, process.execPath, CLI, 'status', `${peer.ipv4}:4`];
    const { stdout, stderr } = await start('ip', command, { env: { QUORATE_SECRET: secret } }).ended;
    expect(stdout + stderr).to.include('It does not use TLS');
  });

  it('is not a bridge that SITE_LOCAL took', async () => {
    const machine = host();
    shell(
      machine,
      `ip link add docker0 type veth peer name data0
       ip address add 172.17.0.1/16 dev docker0; ip link set docker0 up
       ip address add 192.168.7.1/24 dev data0; ip link set data0 up`,
    );
    const member = machine.member(SCRIPT);
    const boundFor = (hosts) => member.call('start', { bind_addr: 'SITE_LOCAL', hosts });
    expect(await boundFor('192.168.7.2:7800')).to.equal('192.168.7.1');
    expect(await boundFor('10.77.0.9:7800')).to.equal(machine.ipv4);
    shell(machine, 'ip route add default via 192.168.7.254');
    expect(await member.call('start', { bind_addr: 'SITE_LOCAL' })).to.equal('192.168.7.1');
    await tells(member, /chose 192\.168\.7\.1 \(data0\), and not .*docker0.* default route/);
  });

  describe('at the start of a member with a disk', () => {
    const program = (data) => `
      const { Channel } = await import('quorate');
      const properties = { members: 'A', bind_port: 0, data_dir: ${JSON.stringify(data)} };
      const channel = await Channel.open('raft', { name: 'A', properties });
      await channel.connect().then(() => channel.ready()).finally(() => channel.close());`;
    const argumentsFor = (data) => ['--input-type=module', '-e', program(data)];
    const permission = process.allowedNodeEnvironmentFlags.has('--permission')
      ? '--permission'
      : '--experimental-permission';

    for (const [flags, pattern] of [
      [['--disallow-code-generation-from-strings'], /forbids code generation[^]*HOST_LIMIT/],
      [[permission, '--allow-fs-read=*'], /permission model forbids it.*--allow-fs-write[^]*HOST_LIMIT/],
    ]) {
      it(`is ${flags[0]}`, async () => {
        expect((await node([...flags, ...argumentsFor(join(directory(), 'data'))]).ended).stderr).to.match(
          pattern,
        );
      });
    }

    for (const [option, pattern] of [
      ['ro', /file system is read-only/],
      ['nr_inodes=2', /disk is full/],
    ]) {
      it(`is a file system that is mounted with ${option}`, async () => {
        const folder = directory();
        const mounted = ['--mount', 'sh', '-c', `mount -t tmpfs -o ${option} none "$0" && exec "$@"`, folder];
        const { stderr } = await start('unshare', [
          ...mounted,
          process.execPath,
          ...argumentsFor(join(folder, 'data')),
        ]).ended;
        expect(stderr).to.match(pattern);
      });
    }
  });
});
