import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { Channel, Client, Counter, Lock, ReplicatedMap } from '../../lib/index.js';
import { stderrLogger } from '../../lib/runtime/env.js';
import { makeCertificates } from '../support/certificates.js';
import { hold } from '../support/clients.js';
import { CLI, eventually, freePortRange, sandbox } from '../support/processes.js';
import { rejection } from '../support/sim.js';

const SECRET = 'the secret of this cluster';
const logger = stderrLogger('silent');

function hasEnded(pid) {
  try {
    return / Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return true;
  }
}

describe('clients over real sockets', () => {
  const opened = [];
  afterEach(() => Promise.all(opened.splice(0).map((one) => one.close({ graceful: false }))));
  const { node, directory } = sandbox();
  const keep = (one) => (opened.push(one), one);

  async function member(properties = { secret: SECRET }) {
    const [port] = await freePortRange(1);
    const own = { bind_port: port, port_range: 0, ...properties };
    const channel = keep(await Channel.open('elastic', { properties: own, logger }));
    await channel.connect('shop');
    await channel.ready();
    const address = `127.0.0.1:${port}`;
    const start = (command, ...words) =>
      node([CLI, command, '-a', address, ...words], { env: { QUORATE_SECRET: SECRET } });
    return { channel, address, start, quorate: (...words) => start(...words).ended };
  }

  it('connects with certificates, and only with those of the authority', async () => {
    const [ours, theirs] = [makeCertificates(directory()), makeCertificates(directory())];
    const { address } = await member({
      tls_cert: ours.server.certFile,
      tls_key: ours.server.keyFile,
      tls_ca: ours.ca.certFile,
    });
    const tlsOf = ({ client }) => ({ cert: client.certFile, key: client.keyFile, ca: ours.ca.certFile });
    expect(await new Counter(keep(await Client.connect(address, { tls: tlsOf(ours) })), 'c').add(1)).to.equal(
      1,
    );
    const error = await rejection(Client.connect(address, { tls: tlsOf(theirs), timeout: 1000 }));
    expect(error.message).to.include('own certificate is not signed by an authority');
  });

  it('is one of 5,000 at a member', async () => {
    const { address } = await member({});
    const clients = [];
    const connect = async () => {
      while (clients.length < 5000)
        clients[clients.push(undefined) - 1] = keep(await Client.connect(address));
    };
    await Promise.all(Array.from({ length: 50 }, connect));
    const values = await Promise.all(clients.map((client) => new Counter(client, 'c').add(1)));
    expect(new Set(values).size).to.equal(5000);
  });

  it('sets, gets, lists, watches and deletes from the shell', async () => {
    const { channel, start, quorate } = await member();
    const map = new ReplicatedMap(channel, 'm');
    expect(await quorate('set', 'm', 'a/1', '{"n": 1}')).to.eql({ code: 0, stdout: '', stderr: '' });
    expect(await map.get('a/1')).to.eql({ n: 1 });
    expect(await quorate('get', 'm', 'a/1')).to.include({ code: 0, stdout: '{"n":1}\n' });
    expect(await quorate('get', 'm', 'none')).to.include({ code: 4, stdout: '' });
    expect((await quorate('set', 'm', 'k', 'tea')).stderr).to.include('not JSON');
    expect((await quorate('set', 'm', 'k', '[12345678901234567891]')).stderr).to.include('too large');

    await map.update({ set: Array.from({ length: 2500 }, (_, number) => [`b/${number}`, number]) });
    await map.set('a/\x1b[2J\n', '\u2028');
    expect((await quorate('list', 'm', 'a/')).stdout).to.equal(
      'a/\\u001b[2J\\u000a\t"\\u2028"\na/1\t{"n":1}\n',
    );
    const { revision, entries } = JSON.parse((await quorate('list', '--json', 'm')).stdout);
    expect(entries).to.have.length(2502);

    expect(await quorate('delete', 'm', 'a/1')).to.include({ code: 0 });
    expect(await quorate('delete', 'm', 'a/1')).to.include({ code: 4 });
    const watching = start('watch', '--json', '--from', String(revision), 'm', 'a/');
    await map.set('a/2', 2);
    await watching.printed(/a\/2.*\n/);
    const changes = watching.output.stdout.trim().split('\n').map(JSON.parse);
    expect(changes.map(({ key, value }) => [key, value])).to.eql([
      ['a/1', undefined],
      ['a/2', 2],
    ]);
    expect(await quorate('watch', '--from', '5', 'm')).to.include({ code: 5 });

    await channel.close();
    const { code, stdout } = await quorate('get', '--json', 'm', 'a/2');
    expect([code, JSON.parse(stdout).error.code]).to.eql([1, 'NOT_CONNECTED']);
  });

  it('runs a command under a lock, and exits as it does', async () => {
    const { channel, quorate } = await member();
    const ran = await quorate('lock', 'l', '--', 'sh', '-c', 'echo $QUORATE_LOCK_TOKEN; exit 7');
    expect(ran.code).to.equal(7);
    await new Lock(channel, 'l').run(
      async ({ token }) => {
        expect(token > BigInt(ran.stdout)).to.be.true;
        for (const wait of ['0', '200ms'])
          expect(await quorate('lock', '--wait', wait, 'l', '--', 'echo', 'ran')).to.include({
            code: 75,
            stdout: '',
          });
      },
      { timeout: 5000 },
    );
    expect(await quorate('lock', 'l', '--', 'no-such-program')).to.include({ code: 127 });
  });

  it('stops the command, and what it has started, when the lock is lost', async () => {
    const { channel, start } = await member();
    const file = join(directory(), 'pid');
    const stubborn = `(trap '' TERM; exec sleep 50) & echo $! > ${file}; echo started; wait`;
    const running = start('lock', 'l', '--', 'sh', '-c', stubborn);
    await running.printed(/started/);
    await channel.close({ graceful: false });
    expect((await running.ended).code).to.equal(76);
    await eventually(() => hasEnded(Number(readFileSync(file))), 2000);
  });

  it('kills the command, and what it has started, when quorate itself is killed', async () => {
    const { start } = await member();
    const running = start('lock', 'l', '--', 'sh', '-c', 'sleep 50 & echo $!; wait');
    await running.printed(/\d\n/);
    running.child.kill('SIGKILL');
    await eventually(() => hasEnded(Number(running.output.stdout)), 2000);
  });

  it('does not blame another holder when no member serves', async () => {
    const { channel, start } = await member();
    const held = hold(channel);
    await eventually(() => held.grant);
    const waiting = start('lock', '--wait', '3s', 'l', '--', 'true');
    await sleep(2000);
    await channel.close({ graceful: false });
    const { code, stderr } = await waiting.ended;
    expect(code).to.equal(1);
    expect(stderr).to.include('Nothing listens there');
  });
});
