import { execFileSync } from 'node:child_process';
import {
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { writeWhole } from '../../lib/cli/operate/whole-file.js';
import { Channel, ReplicatedMap } from '../../lib/index.js';
import { stderrLogger } from '../../lib/runtime/env.js';
import { ZooKeeperClient, ZooKeeperServer } from '../../lib/zookeeper/index.js';
import { makeCertificates } from '../support/certificates.js';
import { CLI, eventually, freePortRange, sandbox } from '../support/processes.js';
import { rejection } from '../support/sim.js';

const SECRET = 'the secret of this cluster';
const WRONG = 'the secret of another cluster';
const logger = stderrLogger('silent');

describe("the operator's commands", () => {
  const opened = [];
  const closeAll = () => Promise.all(opened.splice(0).map((one) => one.close({ graceful: false })));
  afterEach(closeAll);
  const { node, directory } = sandbox();
  const keep = (one) => (opened.push(one), one);
  const start = (args, secret = SECRET) =>
    node([CLI, ...args.map(String)], { env: { QUORATE_SECRET: secret } });
  const quorate = (args, secret) => start(args, secret).ended;

  async function succeeds(args, secret) {
    const { code, stdout, stderr } = await quorate(args, secret);
    expect(code, stdout + stderr).to.equal(0);
    return stdout;
  }

  async function fails(args, secret) {
    const { code, stdout, stderr } = await quorate(args, secret);
    expect(code, stdout + stderr).to.equal(1);
    return stdout + stderr;
  }

  const propertiesOf = (names, ports, place) => ({
    members: names.join(),
    hosts: ports.map((port) => `127.0.0.1:${port}`).join(),
    bind_port: ports[place],
    data_dir: directory(),
  });

  async function member(stack, name, properties) {
    const channel = keep(
      await Channel.open(stack, { name, logger, properties: { secret: SECRET, ...properties } }),
    );
    await channel.connect('shop');
    return channel;
  }

  async function cluster(names) {
    const ports = await freePortRange(names.length);
    const channels = await Promise.all(
      names.map((name, place) => member('raft', name, propertiesOf(names, ports, place))),
    );
    await eventually(() => {
      for (const channel of channels) {
        expect(channel.status().ready).to.equal(true);
        expect(channel.view.members).to.have.length(names.length);
      }
    });
    return { ports, channels };
  }

  it('found a cluster without an absent member, and show its vacant seat', async () => {
    const [names, ports] = [['A', 'B', 'C'], await freePortRange(3)];
    const start = (place) => member('raft', names[place], propertiesOf(names, ports, place));
    const pair = await Promise.all([0, 1].map(start));
    expect((await quorate(['status', ports[0]])).stdout).to.match(
      /Not found: C\..*run "quorate members found"\./,
    );
    expect(await succeeds(['members', 'found', '-a', ports[1]])).to.include('The seat of C is vacant');
    await Promise.all(pair.map((channel) => channel.ready()));
    expect(await fails(['members', 'found', '-a', ports[0]])).to.include('CHANGE_REFUSED');
    const { code, stdout } = await quorate(['status', ports[0]]);
    expect([code, stdout.includes('It can lose no more voters')]).to.eql([2, true]);
    expect(stdout).to.match(/^C +- +vacant/m);

    const late = await start(2);
    await eventually(() => expect(late.status()).to.include({ ready: true, failuresTolerated: 1 }));
    await eventually(() => expect([late, ...pair].map(({ view }) => view.members.length)).to.eql([3, 3, 3]));
    expect(await succeeds(['status', ports[0]])).to.include('healthy.\nIt can lose 1 more voter and go on.');
  });

  it('leave a directory free for any name after a failed restore', async () => {
    const [file, data] = [join(directory(), 'backup'), directory()];
    const whole = readFileSync(new URL('../upgrades/format-1/backup', import.meta.url));
    const restore = (name) => [
      'restore',
      file,
      'raft',
      '--name',
      name,
      '-Dmembers=X,Y',
      `-Ddata_dir=${data}`,
    ];
    writeFileSync(join(data, '.keep'), '');
    writeFileSync(file, whole.subarray(0, -20));
    expect(await fails(restore('X'))).to.include('BAD_BACKUP');
    expect(readdirSync(data)).to.have.members(['.keep', 'quorate.lock']);
    writeFileSync(file, whole);
    await succeeds(restore('Y'));
    const restored = readdirSync(data);
    await fails(restore('Y'));
    expect(readdirSync(data)).to.include.members(restored);
  });

  it('write through a link, and replace nothing but a regular file', async () => {
    const folder = directory();
    const [link, real, fifo] = ['link', 'real', 'fifo'].map((name) => join(folder, name));
    const write = (path, text, overwrite = true) =>
      writeWhole(path, overwrite, (file) => file.appendFile(text));
    symlinkSync('real', link);
    expect((await rejection(write(link, '', false))).message).to.include('--overwrite');
    for (const text of ['made', 'replaced']) {
      await write(link, text);
      expect([lstatSync(link).isSymbolicLink(), readFileSync(real, 'utf8')]).to.eql([true, text]);
    }
    execFileSync('mkfifo', [fifo]);
    expect((await rejection(write(fifo, ''))).message).to.include('not a regular file');
    expect(lstatSync(fifo).isFIFO()).to.equal(true);
  });

  for (const args of [
    ['members', 'list', "--secret=it's\nhunter2"],
    ['status', '-Dsecret=hunter2'],
    ['check', 'raft', '-Dsecret:hunter2=='],
    ['zk', 'copy', '--secret=hunter2'],
  ]) {
    it(`do not echo a secret that is given wrongly to ${args[0]}`, async () => {
      expect(await fails(args))
        .to.include('Give a secret in QUORATE_SECRET')
        .and.not.include('hunter2');
    });
  }

  it('restore a backup, taken with a secret, into a new cluster of three', async () => {
    const old = await cluster(['A']);
    const value = 'x'.repeat(3_000_000);
    await new ReplicatedMap(old.channels[0], 'm').set('key', value);
    const folder = directory();
    const file = join(folder, 'shop.backup');
    const backup = ['backup', file, '-a', old.ports[0]];
    expect(await fails(backup, WRONG)).to.include('Its secret differs');
    expect(readdirSync(folder)).to.eql([]);
    const { bytes } = JSON.parse(await succeeds([...backup, '--json'], `${WRONG},${SECRET}`));
    expect(statSync(file)).to.include({ size: bytes, mode: 0o100600 });
    expect(await fails(backup)).to.include('--overwrite');
    expect(readdirSync(folder)).to.eql(['shop.backup']);
    await closeAll();

    const names = ['X', 'Y', 'Z'];
    const ports = await freePortRange(5);
    const adminPort = ports.pop();
    const flags = names.map((name, place) => [
      ...['zab', '--name', name, '--cluster', 'shop'],
      ...Object.entries(propertiesOf(names, ports, place)).map(([key, text]) => `-D${key}=${text}`),
    ]);
    writeFileSync(`${file}.cut`, readFileSync(file).subarray(0, -20));
    expect(await fails(['restore', `${file}.cut`, ...flags[0]])).to.include('BAD_BACKUP');
    await Promise.all(flags.slice(0, 2).map((own) => succeeds(['restore', file, ...own])));
    expect(await fails(['restore', file, ...flags[0]])).to.include('move this one away');
    const [first] = flags.map((own, place) =>
      start(['run', ...own, ...(place ? [] : ['--admin', adminPort])]),
    );

    const reader = await member('zab', 'R', { ...propertiesOf(names, ports, 3), learner: true });
    expect((await new ReplicatedMap(reader, 'm').get('key')) === value).to.equal(true);
    await eventually(() => expect(reader.status().voters).to.have.members(names));
    await eventually(async () =>
      expect((await fetch(`http://127.0.0.1:${adminPort}/ready`)).status).to.equal(200),
    );
    first.child.kill('SIGTERM');
    expect((await first.ended).code).to.equal(0);
  });

  it('show a cluster, change its voters and leader, and force it on', async () => {
    const odd = 'C\x1b[2J';
    const { ports, channels } = await cluster(['A', 'B', odd]);
    const members = (...args) => ['members', ...args, '-a', ports[0]];
    const [table, noSecret] = await Promise.all([
      succeeds(['status', ports[1]]),
      fails(['status', ports[1]], ''),
    ]);
    expect(table)
      .to.match(/^C\\u001b\[2J +127\S+ +(leader|follower) +yes /m)
      .and.include('"shop" is healthy');
    expect(noSecret).to.include('QUORATE_SECRET');

    await succeeds(members('transfer', 'B'));
    expect(channels[1].status().role).to.equal('leader');
    expect(await succeeds(members('remove', odd))).to.equal('The voters are A, B.\n');
    expect(await succeeds(members('list'))).to.match(/learner +no$/m);
    expect(JSON.parse(await succeeds(members('add', odd, '--json'))).voters).to.have.length(3);

    await Promise.all(channels.slice(1).map((channel) => channel.close({ graceful: false })));
    const [preview, unhealthy] = await Promise.all([fails(members('force')), quorate(['status', ports[0]])]);
    expect(preview).to.include('is lost').and.include('--accept-data-loss').and.not.include('forceQuorum');
    expect(unhealthy).to.include({ code: 2 }).and.property('stdout').includes('Voter B is unreachable');
    expect(await succeeds(members('force', '--accept-data-loss'))).to.include('The voters are A.');
    await new ReplicatedMap(channels[0], 'm').set('written', 'alone');
  });

  it('reach a member that has certificates', async () => {
    const { ca, server, client } = makeCertificates(directory());
    const [port, unused] = await freePortRange(2);
    const stack = JSON.parse(readFileSync(new URL('../../stacks/tcp.json', import.meta.url), 'utf8'));
    Object.assign(stack.protocols[0], {
      tls_cert: server.certFile,
      tls_key: server.keyFile,
      tls_ca: ca.certFile,
    });
    await member(stack, 'A', { bind_port: port, hosts: `127.0.0.1:${port}` });
    const tls = ['--tls-cert', client.certFile, '--tls-key', client.keyFile, '--tls-ca', ca.certFile];
    const [found, nobody] = await Promise.all([
      succeeds(['status', port, ...tls], ''),
      fails(['status', unused, '--json'], ''),
    ]);
    expect(found).to.include('coordinator');
    expect(JSON.parse(nobody).error.message).to.include('Nothing listens');
  });

  it("move a ZooKeeper server's tree by a backup", async () => {
    const [peerPort] = await freePortRange(1);
    const folder = directory();
    const [file, config, secretFile] = ['backup', 'zoo.cfg', 'secret'].map((name) => join(folder, name));
    const ensemble = { myid: 1, standaloneEnabled: false, 'server.1': `127.0.0.1:${peerPort}:1` };
    const settings = { ...ensemble, dataDir: directory(), clientPort: 0, 'quorate.secret': SECRET };
    async function withClient(source, use) {
      const server = keep(await ZooKeeperServer.start(source, { logger }));
      await server.ready();
      const client = await ZooKeeperClient.connect(`127.0.0.1:${server.clientPort}`);
      await use(client).finally(() => client.close());
    }
    await withClient(settings, (client) => client.create('/kept', 'data'));
    writeFileSync(secretFile, `${SECRET}\n`);
    await succeeds(['backup', file, '-a', peerPort, '--secret-file', secretFile], WRONG);

    writeFileSync(config, `dataDir=${folder}/new\nclientPort=0\n`);
    await succeeds(['restore', file, config]);
    expect(existsSync(join(folder, 'new/quorate'))).to.equal(true);
    await withClient(config, async (client) => expect(await client.getChildren('/')).to.include('kept'));
  });
});
