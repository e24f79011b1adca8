import { expect } from 'chai';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { pino } from 'pino';
import { inspector } from '../../../lib/admin/member/inspector.js';
import { realEnv } from '../../../lib/runtime/env.js';
import { Channel, Client } from '../../../lib/index.js';
import { makeCertificates } from '../../support/certificates.js';
import { eventually, sandbox } from '../../support/processes.js';
import { namesIn, rejection } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const SECRET = 'the secret of this cluster';

describe('TLS between members, on real sockets', () => {
  const { directory } = sandbox();
  const quick = stackWith('tcp', {
    TCP: { tls_reload_interval: 20 },
    MERGE: { min_interval: 50, max_interval: 100 },
  });
  let channels, logs, sockets;

  async function start(name, seed, properties, wallTime = Date.now) {
    logs[name] = [];
    const logger = pino({ level: 'info' }, { write: (line) => logs[name].push(JSON.parse(line).msg) });
    const env = realEnv(logger);
    const hosts = `127.0.0.1:${seed?.status().self.address.port ?? 1}`;
    const channel = await Channel.open(quick, {
      name,
      logger,
      env: { ...env, clock: { ...env.clock, wallTime } },
      properties: { bind_port: 0, hosts, ...properties },
    });
    channels.push(channel);
    await channel.connect();
    return channel;
  }

  const logged = (name, pattern) => eventually(() => expect(logs[name].join('\n')).to.match(pattern));
  const filesOf = ({ ca }, { certFile, keyFile }) => ({
    tls_cert: certFile,
    tls_key: keyFile,
    tls_ca: ca.certFile,
  });

  beforeEach(() => void ([channels, logs, sockets] = [[], {}, []]));
  afterEach(async () => {
    for (const socket of sockets) socket.destroy();
    await Promise.all(channels.map((channel) => channel.close()));
  });

  it('carries large messages under any of the listed secrets', async () => {
    const a = await start('A', undefined, { secret: ['another secret of this cluster', SECRET] });
    const b = await start('B', a, { secret: SECRET });
    const payload = Buffer.alloc(10_000_000, 'abcdefg');
    const [[message]] = await Promise.all([once(a, 'message'), b.send(payload)]);
    expect(message.payload.equals(payload)).to.equal(true);
  });

  for (const [variant, listener, dialler, heard, told] of [
    [
      'another secret',
      SECRET,
      'a secret of some other cluster',
      /from 127.0.0.1: its secret differs/,
      /its secret differs/,
    ],
    ['no secret', SECRET, undefined, /from 127.0.0.1: it does not use TLS/, /same secret/],
    [
      'a secret that the listener lacks',
      undefined,
      SECRET,
      /other end has a secret/,
      /does not use TLS.*same secret/,
    ],
  ]) {
    it(`keeps out a member with ${variant}, and both say why`, async () => {
      const a = await start('A', undefined, { secret: listener });
      const x = await start('X', a, { secret: dialler });
      await Promise.all([logged('A', heard), logged('X', told)]);
      expect([a, x].map(namesIn)).to.eql([['A'], ['X']]);
    });
  }

  it('takes no certificate in place of the secret, and tells its holder nothing', async () => {
    const { key, cert } = makeCertificates(directory()).server;
    let heard = '';
    const impostor = createServer({ key, cert }, (socket) =>
      socket.on('data', (text) => (heard += text)).on('error', () => {}),
    );
    await once(impostor.listen(0, '127.0.0.1'), 'listening');
    await start('A', undefined, { secret: SECRET, hosts: `127.0.0.1:${impostor.address().port}` });
    await logged('A', /it has certificates, and this end has a secret/);
    impostor.close();
    expect(heard).to.equal('');
  });

  it('closes junk and a huge frame, and lets a peer in past sockets that never speak', async () => {
    const a = await start('A', undefined, { secret: SECRET });
    const dial = () => {
      sockets.push(
        connect(a.status().self.address)
          .on('error', () => {})
          .resume(),
      );
      return sockets.at(-1);
    };
    const closed = (socket) => new Promise((resolve) => socket.once('close', resolve));
    for (const junk of [Buffer.from([255, 255, 255, 127, 0, 0, 0, 0]), 'GET / HTTP/1.1\r\n\r\n']) {
      dial().write(junk);
      await closed(sockets.at(-1));
    }
    const first = closed(dial());
    await Promise.all(Array.from({ length: 300 }, () => once(dial(), 'connect')));
    await first;
    expect(namesIn(await start('B', a, { secret: SECRET }))).to.eql(['A', 'B']);
  });

  it('admits certificates of its authority only, and takes up new ones while it runs', async () => {
    const [ours, theirs] = [makeCertificates(directory()), makeCertificates(directory())];
    const trustingBoth = join(directory(), 'both.pem');
    writeFileSync(trustingBoth, ours.ca.cert + theirs.ca.cert);
    const own = ours.issue('a');
    const a = await start('A', undefined, filesOf(ours, own));
    const x = await start('X', a, { ...filesOf(theirs, theirs.client), tls_ca: trustingBoth });
    await Promise.all([
      logged('A', /not signed by an authority that is trusted/),
      logged('X', /refuses this end's certificate/),
    ]);
    expect([a, x].map(namesIn)).to.eql([['A'], ['X']]);

    writeFileSync(own.certFile, theirs.server.cert);
    await logged('A', /kept the old.*must belong/);
    await start('B', a, filesOf(ours, ours.client)).then(
      (b) => (expect(namesIn(b)).to.eql(['A', 'B']), b.close()),
    );

    writeFileSync(own.keyFile, theirs.server.key);
    writeFileSync(ours.ca.certFile, theirs.ca.cert);
    await eventually(() => expect(namesIn(a)).to.eql(['A', 'X']));
  });

  it('names an expired certificate at both ends, and joins once it is renewed', async () => {
    const ours = makeCertificates(directory());
    const a = await start('A', undefined, filesOf(ours, ours.server));
    const expired = ours.expire(ours.client);
    const x = await start('X', a, filesOf(ours, expired));
    await Promise.all([
      logged('X', /own certificate .*expired\.crt expired at/),
      logged('A', /from 127.0.0.1: its certificate.* has expired/),
    ]);
    const whyUnserved = async (member, { certFile, keyFile }) => {
      const address = `127.0.0.1:${member.status().self.address.port}`;
      const client = Client.connect(address, { tls: { cert: certFile, key: keyFile, ca: ours.ca.certFile } });
      return (await rejection(client)).message;
    };
    expect(await whyUnserved(a, expired)).to.include("This end's own certificate expired at");
    expect(await whyUnserved(x, ours.client)).to.match(/Its certificate.* has expired/);
    expect(Object.values(logs).join()).to.not.include('secret');

    writeFileSync(expired.certFile, ours.client.cert);
    await eventually(() => expect(namesIn(a)).to.eql(['A', 'X']));
    expect(x.service('transport').problem()).to.equal(undefined);
  });

  it('says so when its certificate expires while it runs', async () => {
    const ours = makeCertificates(directory());
    let aheadMs = 0;
    const a = await start('A', undefined, filesOf(ours, ours.server), () => Date.now() + aheadMs);
    expect(a.service('transport').problem()).to.equal(undefined);
    aheadMs = 3 * 86_400_000;
    await logged('A', /own certificate .* expired at/);
    expect(a[inspector].report().problem).to.match(/^At A: .* expired at/);
  });

  it('tells a member with certificates that its peer has a secret', async () => {
    const ours = makeCertificates(directory());
    await start('X', await start('A', undefined, { secret: SECRET }), filesOf(ours, ours.client));
    await logged('X', /it has a secret, and this end has certificates/);
  });

  it('does not start with a missing, empty or lone certificate file', async () => {
    const certificates = makeCertificates(directory());
    const files = filesOf(certificates, certificates.client);
    const empty = join(directory(), 'empty.pem');
    writeFileSync(empty, '');
    for (const [change, message] of [
      [{ tls_ca: undefined }, /Set tls_ca too/],
      [{ tls_ca: empty }, /tls_ca=.*must be PEM/],
      [{ tls_key: empty }, /tls_key=.*must be PEM/],
      [{ tls_key: certificates.server.keyFile }, /key does not match/],
      [{ tls_key: `${empty}.not` }, /ENOENT/],
    ])
      expect((await rejection(start('A', undefined, { ...files, ...change }))).message).to.match(message);
  });
});
