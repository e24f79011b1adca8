import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { filesIn } from '../docs/markdown.js';
import { CLI, eventually, ROOT, sandbox } from '../support/processes.js';
import { installQuorate } from '../support/project.js';

const GUIDE = filesIn(readFileSync(join(ROOT, 'docs/guides/pm2.md'), 'utf8'));
const PM2 = join(ROOT, 'node_modules/pm2');

describe('PM2', function () {
  this.timeout(180_000);
  const { start, directory } = sandbox();

  /** The daemon has only loopback, so it cannot call home. Its workers end with its namespace of processes. */
  async function daemon(edit = (settings) => settings) {
    const cwd = installQuorate(directory());
    const files = {
      'package.json': '{ "name": "shop", "type": "module" }',
      'main.js': GUIDE['main.js'],
      'ecosystem.config.cjs': edit(GUIDE['ecosystem.config.cjs']),
      // Without it, PM2 reports a new installation.
      touch: '',
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
    const options = { cwd, env: { PM2_HOME: cwd, PM2_DISABLE_VERSION_CHECK: '1' } };
    const isolated = ['--net', '--pid', '--fork', '--kill-child', '--mount-proc'];
    const script = ['sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
    const server = start(
      'unshare',
      [...isolated, ...script, process.execPath, `${PM2}/lib/Daemon.js`],
      options,
    );
    await server.printed(/New PM2 Daemon started/);

    async function node(...args) {
      const inside = [`--net=/proc/${server.child.pid}/ns/net`, process.execPath];
      const { code, stdout, stderr } = await start('nsenter', [...inside, ...args], options).ended;
      expect(code, stdout + stderr + server.output.stdout).to.equal(0);
      return stdout.trim();
    }
    return {
      node,
      log: () => server.output.stdout,
      pm2: (words) => node(`${PM2}/bin/pm2`, ...words.split(' ')),
      quorate: (...words) => node(CLI, ...words),
    };
  }

  /** A worker that lingered would be killed, and one with no handler would die of the signal. */
  async function expectCleanExits(log, count) {
    const exits = () => log().match(/exited with code \[\d+\]/g) ?? [];
    await eventually(() => expect(exits()).to.have.lengthOf.at.least(count));
    expect(exits()).to.eql(Array(count).fill('exited with code [0]'));
    expect(log()).not.to.include('SIGKILL');
  }

  it('keeps the state in memory through a reload, a restart and scaling', async () => {
    const { pm2, quorate, log } = await daemon();
    await pm2('start ecosystem.config.cjs');
    await quorate('set', 'prices', 'tea', '3');
    for (const command of ['reload shop', 'restart shop', 'scale shop 1', 'reload shop']) await pm2(command);
    expect(await quorate('get', 'prices', 'tea')).to.equal('3');
    await pm2('stop shop');
    await expectCleanExits(log, 10);
  });

  it('keeps the state on disk through a stop, in fork mode', async () => {
    const { pm2, quorate, log } = await daemon((settings) =>
      settings
        .replace("'cluster'", "'fork'")
        .replace('instances: 3', "instances: 2, env: { data_dir: 'data' }"),
    );
    await pm2('start ecosystem.config.cjs');
    await quorate('set', 'prices', 'tea', '3');
    await pm2('stop shop');
    await pm2('restart shop');
    expect(await quorate('get', 'prices', 'tea')).to.equal('3');
    await expectCleanExits(log, 2);
  });

  it('sees the end of a worker that fails at start', async () => {
    const { pm2, log } = await daemon((settings) =>
      settings
        .replace('instances: 3', "instances: 1, autorestart: false, env: { min_members: 'many' }")
        .replace('wait_ready: true', 'wait_ready: false'),
    );
    await pm2('start ecosystem.config.cjs');
    await eventually(() => expect(log()).to.include('exited with code [1]'));
  });

  it('keeps the flags of examples/web-service.js through a reload', async () => {
    const example = JSON.stringify(join(ROOT, 'examples/web-service.js'));
    const { node, pm2, log } = await daemon((settings) => settings.replace("'main.js'", example));
    const flag = (request) =>
      node(
        '-e',
        `fetch('http://127.0.0.1:8080/flags/beta', ${request}).then((r) => r.text()).then(console.log)`,
      );
    await pm2('start ecosystem.config.cjs');
    await flag("{ method: 'PUT', body: 'true' }");
    await pm2('reload shop');
    expect(JSON.parse(await flag('{}'))).to.include({ value: true });
    await expectCleanExits(log, 3);
  });
});
