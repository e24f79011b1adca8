import { readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { CLI, eventually, freePortRange, sandbox } from '../support/processes.js';

describe('real workers that share a data directory', () => {
  const { node, directory } = sandbox();
  let properties;

  beforeEach(async () => {
    const ports = await freePortRange(5);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const quick = { 'RAFT.founding_wait': 0, 'RAFT.max_log_size': '50K' };
    properties = { data_dir: join(directory(), 'data'), bind_port: ports[0], port_range: 4, hosts, ...quick };
  });

  const spawn = ({ command = '', env = {}, ...more } = {}) =>
    node(['test/system/worker.js', JSON.stringify({ ...properties, ...more }), command], { env });

  async function ready(worker) {
    const [, role, port, found] = await worker.printed(/^ready (\w+) (\d+) (\d+)\n/);
    return { ...worker, role, address: `127.0.0.1:${port}`, found: Number(found) };
  }

  const start = (count) => Promise.all(Array.from({ length: count }, () => ready(spawn())));
  const valuesOf = (workers) =>
    workers.flatMap(({ output }) => output.stdout.split('\n').slice(1, -1).map(Number));
  const highest = (workers) => valuesOf(workers).reduce((a, b) => Math.max(a, b), 0);

  async function moreWrites(workers) {
    const before = workers.map((worker) => valuesOf([worker]).length);
    await eventually(() =>
      workers.forEach((worker, place) => expect(valuesOf([worker]).length).to.be.above(before[place] + 20)),
    );
  }

  async function stop(workers, signal) {
    for (const { child } of workers) child.kill(signal);
    return Promise.all(workers.map(({ ended }) => ended));
  }

  async function quorate(...args) {
    const { code, stdout, stderr } = await node([CLI, ...args]).ended;
    expect(code, stdout + stderr).to.equal(0);
    return stdout;
  }

  it('keep every acknowledged write through kill -9 of all, with more or fewer workers, in bounded space', async () => {
    const all = [];
    for (const count of [3, 4, 1, 3]) {
      const acknowledged = highest(all);
      const workers = await start(count);
      for (const { found } of workers) expect(found).to.be.at.least(acknowledged);
      await moreWrites(workers);
      await stop(workers, 'SIGKILL');
      all.push(...workers);
    }
    expect(new Set(valuesOf(all)).size).to.equal(valuesOf(all).length);
    const sizes = readdirSync(properties.data_dir).map(
      (name) => statSync(join(properties.data_dir, name)).size,
    );
    expect(readdirSync(dirname(properties.data_dir))).to.eql(['data']);
    expect(sizes.reduce((sum, size) => sum + size)).to.be.below(500_000);
  });

  it('fail no call when the holder is killed or closed, and are backed up and restored by the commands', async () => {
    const all = await start(3);
    expect(await quorate('status', all[0].address))
      .to.include('is healthy')
      .and.not.include('can lose');
    const holder = all.find(({ role }) => role === 'leader');
    const others = all.filter((worker) => worker !== holder);
    await stop([holder], 'SIGKILL');
    await moreWrites(others);
    const successors = await start(1);
    for (const { code, stderr } of await stop(others, 'SIGTERM')) expect(code, stderr).to.equal(0);
    await moreWrites(successors);
    all.push(...successors);
    expect(new Set(valuesOf(all)).size).to.equal(valuesOf(all).length);

    const acknowledged = highest(all);
    const file = join(directory(), 'backup');
    const address = successors[0].address;
    await quorate('backup', file, '-a', address);
    await stop(successors, 'SIGKILL');
    properties.data_dir = join(directory(), 'restored');
    await quorate('restore', file, 'elastic', '--cluster', 'workers', `-Ddata_dir=${properties.data_dir}`);
    expect((await start(1))[0].found).to.be.at.least(acknowledged);
  });

  it('name the command that crashes every holder, and skip it when told to', async () => {
    const env = { POISON: '1' };
    await spawn({ env, command: 'poison' }).ended;
    await spawn({ env }).ended;
    const { stderr } = await spawn({ env }).ended;
    const [, entry] = /applied entry (\d+@\d+)/.exec(stderr) ?? expect.fail(stderr);
    await ready(spawn({ env, 'REPLICA.skip_entries': entry }));
  });
});
