import { cpSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import { ROOT, sandbox } from '../support/processes.js';

const TYPED_PROGRAM = `
import { Channel, Counter, ReplicatedMap, Rpc } from 'quorate';
import { simulate } from 'quorate/testing';

class Sum {
  total = 0;
  apply(amount: number) { return (this.total += amount); }
  snapshot() { return this.total; }
  restore(total: number) { this.total = total; }
}

await using channel = await Channel.open('local', { machines: { sum: () => new Sum() } });
await channel.connect();
const total: number = await channel.machine('sum').submit(2);
// @ts-expect-error A command is a number.
void (() => channel.machine('sum').submit('2'));
const rpc = new Rpc(channel, 'maths', { double: async (n: number) => 2 * n });
const [{ value: four }] = await rpc.callMany('double', [total], { until: 'first' });
const eight: number = await rpc.call(channel.view!.coordinator, 'double', [four]);
// @ts-expect-error It takes a number.
void (() => rpc.call(channel.view!.coordinator, 'double', ['4']));
const prices = new ReplicatedMap<{ cents: number }>(channel, 'prices');
prices.on('change', ({ value }) => console.log(value?.cents));
await prices.set('tea', { cents: eight });
console.log(await simulate({ seed: 1 }, async (sim) => new Counter((await sim.cluster('raft'))[0], 'c').add(3)));
`;

describe('the package, installed elsewhere', function () {
  // Each test installs dependencies, and one also builds the package.
  this.timeout(300_000);
  const { start, directory } = sandbox();

  async function succeed(cwd, command, ...args) {
    const { code, stdout, stderr } = await start(command, args, { cwd }).ended;
    expect(code, `${command} ${args.join(' ')}\n${stdout}${stderr}`).to.equal(0);
    return stdout;
  }

  async function projectWith(source) {
    const project = directory();
    writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
    await succeed(project, 'npm', 'install', '--prefer-offline', '--no-audit', source);
    expect(await succeed(project, 'npx', '--no', 'quorate', 'demo')).to.include('exactly once');
    return project;
  }

  it('runs the demo, an example and a typed program from a tarball', async () => {
    const packed = directory();
    await succeed(ROOT, 'npm', 'pack', '--pack-destination', packed);
    const tarball = join(packed, readdirSync(packed)[0]);
    await succeed(ROOT, 'npx', '--no', '--', 'publint', '--strict', tarball);

    const project = await projectWith(tarball);
    expect(await succeed(project, 'node', 'node_modules/quorate/examples/counter.js')).to.include(
      'reads 100',
    );
    writeFileSync(join(project, 'main.ts'), TYPED_PROGRAM);
    const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
    await succeed(
      project,
      'node',
      tsc,
      'main.ts',
      '--strict',
      '--module',
      'nodenext',
      '--target',
      'es2022',
      '--types',
      'node',
    );
    expect(await succeed(project, 'node', 'main.js')).to.equal('8\n3\n');
  });

  it('runs the demo from a git URL', async () => {
    const repository = directory();
    const files = await succeed(ROOT, 'git', 'ls-files', '--cached', '--others', '--exclude-standard');
    for (const file of files.trim().split('\n')) cpSync(join(ROOT, file), join(repository, file));
    const git = (...args) =>
      succeed(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=test@localhost', ...args);
    await git('init');
    await git('add', '.');
    await git('commit', '--message', 'Test');
    await projectWith(`git+${pathToFileURL(repository)}`);
  });
});
