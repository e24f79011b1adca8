import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { freePorts } from '../../lib/cli/demo/remote.js';
import { CLI, sandbox } from '../support/processes.js';

describe('the quorate command', () => {
  const { node, directory } = sandbox();
  const quorate = (args, options) => node([CLI, ...args], options);

  for (const [stack, flags] of Object.entries({ raft: [], zab: ['--stack', 'zab'] })) {
    it(`demo on ${stack} loses nothing, and leaves no process or file behind`, async () => {
      const temporary = directory();
      const { code, stdout, stderr } = await quorate(['demo', ...flags], { env: { TMPDIR: temporary } })
        .ended;
      expect(code, stderr).to.equal(0);
      expect(stdout)
        .to.match(/SIGKILL[^]*All \d{4,} acknowledged .* exactly once/)
        .and.include(`${stack}.xml`);
      expect(readdirSync(temporary)).to.eql([]);
      for (const [, pid] of stdout.matchAll(/pid (\d+)/g))
        expect(() => process.kill(Number(pid), 0)).to.throw('ESRCH');
    });
  }

  it('check prints a stack with its placeholders filled', async () => {
    const { code, stdout } = await quorate([
      'check',
      'raft',
      '-Dbind_port=7801',
      '-D',
      'members=X,Y',
      '-Dspare=1',
      '--json',
    ]).ended;
    const layers = Object.fromEntries(JSON.parse(stdout).protocols.map((layer) => [layer.protocol, layer]));
    expect([code, layers.TCP.bind_port, layers.RAFT.members, layers.FD_ALL.timeout]).to.eql([
      0,
      7801,
      ['X', 'Y'],
      6000,
    ]);
  });

  it('check names the file, the line, the cause and the cure', async () => {
    const file = join(directory(), 'stack.xml');
    writeFileSync(file, '<config>\n  <TCP/>\n  <TCPPING intial_hosts="db:7800"/>\n</config>\n');
    const { code, stdout, stderr } = await quorate(['check', file]).ended;
    expect([code, stdout]).to.eql([1, '']);
    expect(stderr)
      .to.include(`${file}:3`)
      .and.include('"intial_hosts"')
      .and.include('Did you mean initial_hosts');
  });

  it("check takes a user's layer from a module", async () => {
    const stack = 'examples/custom-layer/stack.xml';
    expect((await quorate(['check', stack]).ended).stderr).to.include('UNKNOWN_LAYER');
    const { stdout } = await quorate(['check', stack, '--import', 'examples/custom-layer/lamport.js']).ended;
    expect(stdout).to.include('LAMPORT\n  start = 100');
  });

  it('check warns of an imported layer and of a property that have no effect', async () => {
    const words = ['check', 'local', '--import', 'examples/custom-layer/lamport.js', '-Dsesion_timeout=3s'];
    const { code, stderr } = await quorate(words).ended;
    expect(code).to.equal(0);
    expect(stderr).to.include('LAMPORT is imported').and.include('Did you mean "session_timeout"?');
  });

  it('run elects a leader, holds its data directory, and leaves on SIGTERM', async () => {
    const cwd = directory();
    const ports = await freePorts(3);
    const hosts = `-Dhosts=${ports.map((port) => `localhost:${port}`).join()}`;
    const member = (name, port) =>
      quorate(['run', 'raft', '--name', name, '-Dmembers=A,B', hosts, `-Dbind_port=${port}`], { cwd });
    const [a, b] = [member('A', ports[0]), member('B', ports[1])];
    for (const { printed } of [a, b])
      await Promise.all([printed(/Leader: [AB]/), printed(/View: (A, B|B, A)/)]);

    const second = await member('A', ports[2]).ended;
    expect(second.code).to.equal(1);
    expect(second.stderr).to.include('DATA_DIR_LOCKED');

    b.child.kill('SIGTERM');
    expect(await b.ended).to.include({ code: 0, stderr: '' });
    await a.printed(/View: (A, B|B, A)[^]*View: A\n/);
  });
});
