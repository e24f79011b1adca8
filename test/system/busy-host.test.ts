import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { eventually, sandbox } from '../support/processes.js';
import { stackWith } from '../support/stacks.js';
import { lan } from './lan.js';

const NAMES = [...'ABC'];
const MEMBER = new URL('busy-member.js', import.meta.url);
const FEW_DESCRIPTORS = ['sh', '-c', 'ulimit -n 200 && exec "$@"', '_', process.execPath];

describe('members in a busy application', () => {
  const { start, directory } = sandbox();
  const { host } = lan();

  function fifo() {
    const path = join(directory(), 'fifo');
    execFileSync('mkfifo', [path]);
    return path;
  }

  /** Its segments roll, and it takes a snapshot, every few writes. */
  function cluster() {
    const [machine, folder] = [host(), directory()];
    const stack = stackWith('raft', { RAFT: { segment_size: 20_000, max_log_size: 50_000 } });
    const hosts = NAMES.map((_, place) => `localhost:${7800 + place}`);
    return async (name, prepare = async () => {}) => {
      const member = machine.fork(FEW_DESCRIPTORS, MEMBER);
      await prepare(member);
      const bind_port = 7800 + NAMES.indexOf(name);
      await member.call('start', stack, name, {
        members: NAMES,
        hosts,
        bind_port,
        data_dir: join(folder, name),
      });
      return Object.assign(member, { name });
    };
  }

  async function killLeader(members) {
    const { leader } = await members[0].call('status');
    await members.find(({ name }) => name === leader).kill();
    return [leader, members.filter(({ name }) => name !== leader)];
  }

  it("open, write, take snapshots, fail over and close while libuv's pool is full", async () => {
    const [launch, path] = [cluster(), fifo()];
    const members = await Promise.all(
      NAMES.map((name) => launch(name, (member) => member.call('fillPool', path))),
    );
    expect(await members[0].call('write', 20, 10_000)).to.equal(20);
    const [, survivors] = await killLeader(members);
    expect(await survivors[0].call('write', 1)).to.equal(21);
    expect((await survivors[0].call('status')).snapshotIndex).to.be.above(0);
    await Promise.all(survivors.map((member) => member.call('close')));
  });

  it("open on UDP while libuv's pool is full", async () => {
    const member = host().fork([process.execPath], MEMBER);
    await member.call('fillPool', fifo());
    await member.call('start', 'udp', 'A', {});
    expect((await member.call('status')).view.members).to.have.length(1);
  });

  it('write, take and send snapshots, fail over and dial while the application holds every descriptor', async () => {
    const launch = cluster();
    const members = await Promise.all(NAMES.map((name) => launch(name)));
    await members[0].call('write', 1);
    await Promise.all(members.map((member) => member.call('takeDescriptors')));
    expect(await members[0].call('write', 20, 10_000)).to.equal(21);
    const [killed, survivors] = await killLeader(members);
    expect(await survivors[0].call('write', 60, 10_000)).to.equal(81);

    const back = await launch(killed);
    expect(await back.call('write', 1)).to.equal(82);
    expect((await back.call('status')).snapshotIndex).to.be.above(30);
    await Promise.all(survivors.map((member) => member.call('freeDescriptors')));
    await survivors[0].call('close');
    expect(await back.call('write', 1)).to.equal(83);
  });

  it('admit a newcomer while the application holds every descriptor', async () => {
    const machine = host();
    const [first, second] = [machine.fork(FEW_DESCRIPTORS, MEMBER), machine.fork(FEW_DESCRIPTORS, MEMBER)];
    await first.call('start', 'elastic', 'A', {});
    await first.call('write', 1);
    await first.call('takeDescriptors', false);
    await second.call('start', 'elastic', 'B', {});
    expect(await second.call('write', 1)).to.equal(2);
  });

  /** getaddrinfo would wait a minute for a silent server. */
  function lookUps(...args) {
    const resolver = join(directory(), 'resolv.conf');
    writeFileSync(resolver, 'nameserver 127.0.0.1\nsearch shop.test test\noptions timeout:30 attempts:2\n');
    const bind = ['sh', '-c', 'mount --bind "$0" /etc/resolv.conf && exec "$@"', resolver];
    return start('ip', [...host().inside, ...bind, process.execPath, 'test/system/name-lookups.js', ...args]);
  }

  it("resolve names as the system does, while libuv's pool is full", async () => {
    const [line] = await lookUps('answering', fifo()).printed(/.*\n/);
    expect(JSON.parse(line)).to.eql({
      db: '10.0.0.1',
      'DB.': null,
      web: '10.0.0.3',
      'db.test': '10.0.0.2',
      late: '10.0.0.4',
      absent: null,
      localhost: '127.0.0.1',
      '10.1.2.3': '10.1.2.3',
    });
  });

  it("neither hold up the application's look-ups nor its end, while the name server is silent", async () => {
    const { output } = lookUps('silent');
    await eventually(() => expect(output).to.include({ code: 0, stdout: '127.0.0.1\n' }));
  });
});
