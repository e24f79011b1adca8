import { once } from 'node:events';
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { connect as connectTls } from 'node:tls';
import { expect } from 'chai';
import { CLI, freePortRange, ROOT, sandbox } from '../../support/processes.js';

const MAIN = `
  import { Channel, Counter } from 'quorate';
  const { stack, name, ...properties } = JSON.parse(process.argv[2]);
  const channel = await Channel.open(stack, { name, properties });
  await channel.connect();
  setInterval(() => console.log('waits:', channel.status().whyNotReady), 100);
  console.log('visitor', await new Counter(channel, 'visits').add(1));`;

const [SECRET, OTHER] = ['the secret of the shop', 'the secret of the blog'];

describe('projects on one machine, with real processes', () => {
  const { node, directory } = sandbox();
  let ports, range, servers;

  beforeEach(async () => {
    ports = await freePortRange(10);
    range = { bind_port: ports[0], port_range: 9 };
    servers = [];
  });
  afterEach(() => servers.forEach((server) => server.close()));

  function project() {
    const folder = join(directory(), 'app');
    mkdirSync(join(folder, 'node_modules'), { recursive: true });
    symlinkSync(ROOT, join(folder, 'node_modules/quorate'));
    writeFileSync(join(folder, 'package.json'), '{ "name": "app", "type": "module" }');
    writeFileSync(join(folder, 'main.js'), MAIN);
    return folder;
  }

  const run = (folder, settings, cwd = folder) =>
    node([join(folder, 'main.js'), JSON.stringify(settings)], { cwd });
  const visitor = async ({ printed }) => Number((await printed(/visitor (\d+)/))[1]);

  it('keep their state apart and their logs empty, whatever their secrets and whatever else listens', async () => {
    servers = [
      createHttpServer(),
      createServer((socket) => socket.on('error', () => {}).resume()),
      createServer((socket) => socket.resetAndDestroy()),
    ];
    await Promise.all(servers.map((server, at) => once(server.listen(ports[at], '127.0.0.1'), 'listening')));
    const [blog, shop] = [project(), project()];
    const [members, visitors] = [[], []];
    for (const [folder, secret] of [[project(), SECRET], [project(), OTHER], [blog], [shop], [shop]]) {
      members.push(run(folder, { ...range, secret }, blog));
      visitors.push(await visitor(members.at(-1)));
    }
    expect(visitors).to.eql([1, 1, 1, 1, 2]);
    expect(members.map(({ output }) => output.stderr).join('')).to.equal('');
  });

  for (const secret of [undefined, SECRET])
    it(`log nothing when another project dials the port that they have just taken, ${secret ? 'with' : 'without'} a secret`, async () => {
      const shop = project();
      const first = run(shop, { ...range, secret });
      await visitor(first);
      const psk = { psk: Buffer.from(OTHER), identity: 'quorate' };
      await once(connectTls({ host: '127.0.0.1', port: ports[0], pskCallback: () => psk }), 'error');
      expect(await visitor(run(shop, { ...range, secret }))).to.equal(2);
      expect(first.output.stderr).to.equal('');
    });

  it('found nothing beside a frozen member of their own until it is dead, and do beside that of another', async () => {
    const shop = project();
    const frozen = run(shop, range);
    await visitor(frozen);
    frozen.child.kill('SIGSTOP');
    const second = run(shop, range);
    expect(await visitor(run(project(), range))).to.equal(1);
    await second.printed(new RegExp(`:${ports[0]} \\(no answer, although it accepts`));
    expect(second.output.stdout).to.not.include('visitor');
    frozen.child.kill('SIGKILL');
    expect(await visitor(second)).to.equal(1);
  });

  it('found nothing beside a member of their own that has another secret', async () => {
    const shop = project();
    await visitor(run(shop, { ...range, secret: SECRET }));
    const second = run(shop, { ...range, secret: OTHER });
    await second.printed(/(waits: (?=.*secret differs).*\n){30}/);
    expect(second.output.stdout).to.not.include('visitor');
    expect(second.output.stderr).to.include('secret differs');
  });

  it('open their data after a move, and are each the one that a command in their folder asks', async () => {
    const [blog, shop] = [project(), project()];
    const alone = (name) => ({ stack: 'raft', name, members: name });
    await visitor(run(blog, alone('blogger')));
    const first = run(shop, alone('seller'));
    await visitor(first);
    first.child.kill('SIGKILL');
    await first.ended;
    renameSync(shop, `${shop}-moved`);
    expect(await visitor(run(`${shop}-moved`, alone('seller')))).to.equal(2);
    for (const command of [['status'], ['members', 'list']]) {
      const namesAt = async (cwd) =>
        JSON.parse((await node([CLI, ...command, '--json'], { cwd }).ended).stdout).members.map(
          ({ name }) => name,
        );
      expect([await namesAt(blog), await namesAt(`${shop}-moved`)]).to.eql([['blogger'], ['seller']]);
    }
  });
});
