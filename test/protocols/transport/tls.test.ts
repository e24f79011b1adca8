import { expect } from 'chai';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { pino } from 'pino';
import { Channel } from '../../../lib/index.js';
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

  async function start(name, seed, properties) {
    logs[name] = [];
    const logger = pino({ level: 'info' }, { write: (line) => logs[name].push(JSON.parse(line).msg) });
    const hosts = `127.0.0.1:${seed?.status().self.address.port ?? 1}`;
    const channel = await Channel.open(quick, {
      name,
      logger,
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
      /from 127.0.0.1, whose credentials differ/,
      /credentials differ/,
    ],
    ['no secret', SECRET, undefined, /from 127.0.0.1, whose credentials differ/, /same secret/],
    ['a secret that the listener lacks', undefined, SECRET, /other end has a secret/, /same secret/],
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
    await logged('A', /credentials differ/);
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
    await Promise.all([logged('A', /credentials differ \(SELF_SIGNED/), logged('X', /same authority/)]);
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

  it('does not start with a missing, empty or lone certificate file', async () => {
    const certificates = makeCertificates(directory());
    const files = filesOf(certificates, certificates.client);
    const empty = join(directory(), 'empty.pem');
    writeFileSync(empty, '');
    for (const [change, message] of [
      [{ tls_ca: undefined }, /Set tls_ca too/],
      [{ tls_ca: empty }, /must be PEM/],
      [{ tls_key: empty }, /must be PEM/],
      [{ tls_key: `${empty}.not` }, /ENOENT/],
    ])
      expect((await rejection(start('A', undefined, { ...files, ...change }))).message).to.match(message);
  });
});
