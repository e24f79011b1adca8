import { expect } from 'chai';
import { makeCertificates } from '../support/certificates.js';
import { CLI, eventually, sandbox } from '../support/processes.js';
import { lan } from './lan.js';

const BUN = process.env.BUN ?? 'bun';
const SCRIPT = new URL('bun-process.js', import.meta.url);
const SECRET = 'a secret that is long enough';
const LONG_TEXT = 'abcdefg'.repeat(100_000);

describe('on Bun', () => {
  const { start, directory } = sandbox();
  const { host } = lan();

  const failureOf = (call) => call.then(() => 'No failure', String);

  function certificates() {
    const { ca, client } = makeCertificates(directory());
    const tls = { cert: client.certFile, key: client.keyFile, ca: ca.certFile };
    return { tls, properties: { tls_cert: tls.cert, tls_key: tls.key, tls_ca: tls.ca } };
  }

  for (const stack of ['elastic', 'udp']) {
    it(`members of ${stack} form one group, and go on after a kill`, async () => {
      const machine = host();
      const members = [0, 1, 2].map(() => machine.fork([BUN], SCRIPT));
      await Promise.all(members.map((member) => member.call('start', stack, {})));
      const expectSize = (size) =>
        eventually(async () => expect(await members[1].call('size')).to.equal(size));
      await expectSize(3);
      if (stack === 'elastic') {
        for (const [place, member] of members.entries()) expect(await member.call('add')).to.equal(place + 1);
        expect(await members[1].call('store', LONG_TEXT)).to.equal(LONG_TEXT);
      }
      await members[0].kill();
      await expectSize(2);
      if (stack === 'elastic') expect(await members[1].call('add')).to.equal(4);
    });
  }

  it('a client with a certificate reaches a member on Node, and trusts no other authority', async () => {
    const [machine, { tls, properties }] = [host(), certificates()];
    await machine.member(SCRIPT).call('start', 'elastic', properties);
    const client = machine.fork([BUN], SCRIPT);
    await client.call('connect', '127.0.0.1:7800', { tls });
    expect(await client.call('store', LONG_TEXT)).to.equal(LONG_TEXT);

    const doubting = { tls: { ...tls, ca: certificates().tls.ca }, timeout: 2000 };
    expect(await failureOf(client.call('connect', '127.0.0.1:7800', doubting))).to.include(
      'No member serves',
    );
  });

  it("a dial checks the name in the server's certificate", async () => {
    const [machine, { ca, server, issue }] = [host(), makeCertificates(directory())];
    const [node, bun] = [machine.member(SCRIPT), machine.fork([BUN], SCRIPT)];
    await node.call('serveTls', 2181, server);
    await node.call('serveTls', 2182, issue('elsewhere'));
    for (const name of ['127.0.0.1', 'localhost']) {
      const dial = (port) => bun.call('dialTls', { host: name, port }, { ca: ca.cert });
      expect(await dial(2181)).to.equal('hello');
      expect(await failureOf(dial(2182))).to.include('does not match');
    }
  });

  it('an address with no route is not taken for one where nothing listens', async () => {
    const { stdout, stderr } = await start('ip', [...host().inside, BUN, CLI, 'status', '10.78.0.1:7800'])
      .ended;
    expect(stdout + stderr)
      .to.include('10.78.0.1:7800')
      .and.not.include('Nothing listens');
  });

  it('what cannot work is refused by name', async () => {
    const machine = host();
    const bun = machine.fork([BUN], SCRIPT);
    const disk = () => ({ data_dir: directory() });
    for (const [call, refusal] of [
      [['start', 'elastic', { secret: SECRET }], 'A secret does not work on Bun'],
      [['start', 'raft', { members: 'A', secret: SECRET, ...disk() }], 'A secret does not work on Bun'],
      [['connect', '127.0.0.1:7800', { secret: SECRET }], 'A secret does not work on Bun'],
      [['start', 'elastic', certificates().properties], 'A member cannot listen with TLS on Bun'],
      [['start', 'raft', { members: 'A', ...disk() }], 'A data directory does not work on Bun'],
      [
        ['start', 'elastic', { discovery: 'postgres://127.0.0.1/shop?sslmode=verify-full' }],
        'Bun cannot check',
      ],
      [['start', 'elastic', disk()], 'A data directory does not work on Bun'],
    ])
      expect(await failureOf(bun.call(...call)))
        .to.include(refusal)
        .and.not.include('The disk failed');

    for (const words of [
      ['status', '7800'],
      ['get', 'map', 'key', '-a', '7800'],
    ]) {
      const env = { QUORATE_SECRET: SECRET };
      const { stderr } = await start('ip', [...machine.inside, BUN, CLI, ...words], { env }).ended;
      expect(stderr).to.include('A secret does not work on Bun');
    }
  });
});
