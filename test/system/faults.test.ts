import { expect } from 'chai';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { eventually, sandbox } from '../support/processes.js';

describe('npm run faults', () => {
  let run;
  // Before the sandbox's SIGKILL, which would leave it no time to remove its namespaces.
  afterEach(async () => {
    run.child.kill('SIGTERM');
    await run.ended;
  });
  const { node, directory } = sandbox();

  function start(flags) {
    const folder = directory();
    run = node(['--import', 'tsx', 'test/faults/real/main.ts', ...flags.split(' ')], {
      env: { TMPDIR: folder },
    });
    const namespaces = () =>
      execFileSync('ip', ['netns', 'list'], { encoding: 'utf8' }).match(
        new RegExp(`quorate-${run.child.pid}-\\d+`, 'g'),
      ) ?? [];
    const folders = () => readdirSync(folder).filter((name) => name.startsWith('quorate-'));
    return { namespaces, leftovers: () => [...namespaces(), ...folders()] };
  }

  for (const target of ['raft', 'zab', 'zookeeper', 'bullmq']) {
    it(`finds ${target} linearizable through a partition and a kill, and leaves nothing behind`, async () => {
      const { leftovers } = start(`--target ${target} --seed 1 --members 3 --minutes 0.2 --rate 30`);
      const { code, stdout, stderr } = await run.ended;
      expect(code, stdout + stderr).to.equal(0);
      expect(stdout)
        .to.match(/faults .*\d kill/)
        .and.match(/faults .*\d (isolation|split|one-way|partial)/);
      expect(leftovers()).to.eql([]);
    });
  }

  it('leaves nothing behind when it is interrupted', async () => {
    const { namespaces, leftovers } = start('--target raft --members 3 --minutes 0.5');
    const pidsIn = (name) =>
      execFileSync('ip', ['netns', 'pids', name], { encoding: 'utf8' }).match(/\d+/g) ?? [];
    await eventually(() => expect(namespaces()).to.have.length(4));
    const pids = await eventually(() => {
      const found = namespaces().flatMap(pidsIn);
      expect(found).to.have.length(3);
      return found;
    });
    run.child.kill('SIGINT');
    expect((await run.ended).code).to.equal(130);
    expect(leftovers()).to.eql([]);
    expect(readdirSync('/proc').filter((entry) => pids.includes(entry))).to.eql([]);
  });
});
