import { expect } from 'chai';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Remote } from '../../dist/lib/cli/demo/remote.js';
import { eventually, freePortRange, sandbox } from '../support/processes.js';
import { stackWith } from '../support/stacks.js';

describe('replicated state in real processes', () => {
  const members = new Map();
  // Before the sandbox's own hook, which removes their directories.
  afterEach(() => kill(...members.keys()));
  const { directory } = sandbox();

  const call = (name, method) => members.get(name).call(method);
  const callAll = (method) => Promise.all([...members.keys()].map((name) => call(name, method)));

  function start(stack, name, properties) {
    members.set(name, new Remote(new URL('../faults/member.js', import.meta.url)));
    return members.get(name).call('start', stack, name, { bind_addr: '127.0.0.1', ...properties });
  }

  async function kill(...names) {
    await Promise.all(names.map((name) => members.get(name).kill()));
    for (const name of names) members.delete(name);
  }

  /** Returns a function that starts A, B or C, always on the same port and directory. */
  async function raftCluster(root = directory()) {
    const ports = await freePortRange(3);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    return (name, stack = 'raft') =>
      start(stack, name, { hosts, bind_port: ports['ABC'.indexOf(name)], data_dir: join(root, name) });
  }

  /** Waits until all running members are in one view, and that many of them vote. */
  const settled = (voterCount) =>
    eventually(async () => {
      const statuses = await callAll('status');
      const voting = [...members.keys()].filter((_, place) => statuses[place].role !== 'learner');
      expect(voting).to.have.length(voterCount);
      expect(statuses[0].leader).to.be.oneOf(voting);
      for (const status of statuses) {
        expect(status).to.include({ members: members.size, leader: statuses[0].leader });
        expect(status.voters).to.have.members(voting);
      }
      return statuses[0];
    });

  async function sign(names) {
    for (const name of names) await call(name, 'sign');
  }

  async function expectSignatures(names) {
    const entries = [...names].map((name, place) => [String(place + 1), name]);
    for (const state of await callAll('read')) expect(state).to.eql({ count: names.length, entries });
  }

  it('replaces a frozen lock holder, and tells it when it wakes', async () => {
    const launch = await raftCluster();
    const shortLease = stackWith('raft', { REPLICA: { session_timeout: 2000 } });
    await Promise.all([launch('A', shortLease), launch('B'), launch('C')]);
    await settled(3);
    // The hardest case: the holder wakes up as a leader that has not yet heard of its successor.
    await call('A', 'lead');
    const token = BigInt(await call('A', 'acquire'));
    const succession = call('B', 'acquire');
    await sign('B');
    expect((await call('A', 'status')).claim).to.eql({});

    process.kill(members.get('A').pid, 'SIGSTOP');
    expect(BigInt(await succession) > token, 'the successor has a higher token').to.be.true;

    process.kill(members.get('A').pid, 'SIGCONT');
    await eventually(async () =>
      expect((await call('A', 'status')).claim).to.eql({ aborted: 'LOCK_LOST', rejected: 'LOCK_LOST' }),
    );
    await expectSignatures('B');
    expect((await call('B', 'status')).claim).to.eql({});
  });

  it('gives a member its vote back after its data directory was wiped', async () => {
    const root = directory();
    const launch = await raftCluster(root);
    await Promise.all([...'ABC'].map((name) => launch(name)));
    const { clusterId } = await settled(3);
    await sign('ABC');

    await kill('C');
    rmSync(join(root, 'C'), { recursive: true });
    await sign('A');
    await launch('C');
    const { leader } = await settled(3);
    await sign('C');

    // The two that are left can elect and commit only if C's vote counts.
    await kill(leader === 'C' ? 'A' : leader);
    await sign('C');
    await expectSignatures('ABCACC');
    expect(await call('C', 'status')).to.include({ clusterId });
  });

  it('keeps the state of an elastic group that goes from 3 members to 7, and then to 2', async () => {
    const [first] = await freePortRange(7);
    const launch = (name) => start('elastic', name, { bind_port: first, port_range: 6 });
    await Promise.all([...'ABC'].map(launch));
    const { clusterId } = await settled(3);
    await sign('ABC');

    await Promise.all([...'DEFG'].map(launch));
    await settled(5);
    await sign('DEFG');
    await expectSignatures('ABCDEFG');

    // All founders go, so whatever survives has been handed on.
    await Promise.all([...'ABCDE'].map((name) => call(name, 'close').then(() => kill(name))));
    await settled(2);
    await sign('FG');
    await expectSignatures('ABCDEFGFG');
    for (const status of await callAll('status')) expect(status).to.include({ clusterId, resets: 0 });
  });
});
