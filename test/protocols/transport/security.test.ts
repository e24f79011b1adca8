import { expect } from 'chai';
import { writeFileSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { inspect } from 'node:util';
import { builtIns } from '../../../lib/built-in.js';
import { check } from '../../../lib/cli/check.js';
import { loadStack } from '../../../lib/config/index.js';
import { Secret } from '../../../lib/core/secret.js';
import { Channel, Counter } from '../../../lib/index.js';
import { GroupChecker } from '../../../lib/simulation/index.js';
import { keysOf } from '../../../lib/wire/keys.js';
import { Sealer, Unsealer } from '../../../lib/wire/seal.js';
import { sandbox } from '../../support/processes.js';
import { inbox, join, leaderFirst, namesIn, oneView, rejection, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';
import { ensemble, serverLines, zkServer } from '../../support/zk-sim.js';

const [OLD, NEW] = ['the old secret of the cluster', 'the new secret of the cluster'];
const once = (scenario) => simulated(scenario, { runs: 1 });
const warningsOf = (sim, name) =>
  sim.logs
    .filter(({ level, fields }) => level === 'warn' && fields.member === name)
    .map(({ message }) => message);

/** A member whose datagrams the test can read and send again. */
async function tapped(sim, name, stack, properties) {
  const sent = [];
  const channel = await sim.start(name, (env) => {
    async function bind(...args) {
      const socket = await env.network.bind(...args);
      return {
        ...socket,
        send: (to, parts) => (sent.push([to, Buffer.concat(parts)]), socket.send(to, parts)),
      };
    }
    return Channel.open(stack, { name, properties, env: { ...env, network: { ...env.network, bind } } });
  });
  await channel.connect();
  return { channel, sent };
}

async function sendAll(sim, datagrams) {
  const { env } = await sim.start('recorder', (env) => ({ env, close() {} }));
  const address = { host: '127.0.0.1', port: 0 };
  const socket = await env.network.bind({ address }, { datagram() {}, error() {} });
  for (const [to, bytes] of datagrams) socket.send(to, [bytes]);
  await sim.sleep(500);
}

describe('a secret', () => {
  const { directory } = sandbox();
  const definitions = builtIns.layers;
  const secretsOf = (stack, options) =>
    loadStack(stack, { definitions, environment: {}, ...options }).layers[0].options.secret?.map((one) =>
      one.reveal(),
    );

  it('comes from the property, the file or QUORATE_SECRET, in that order, as people save it', () => {
    const environment = { QUORATE_SECRET: `${NEW}\r\n${OLD}\n` };
    const written = stackWith('tcp', { TCP: { secret: OLD } });
    expect(secretsOf(written, { environment, properties: { secret: [NEW] } })).to.eql([NEW]);
    expect(secretsOf(written, { environment })).to.eql([OLD]);
    expect(secretsOf('udp', { environment, properties: { secret: '' } })).to.eql([NEW, OLD]);
    expect(secretsOf('raft', { properties: { secret: ` ${NEW}, ${OLD} ` } })).to.eql([NEW, OLD]);
  });

  it('is refused if it is short, and shown in no error or listing', () => {
    const file = joinPath(directory(), 'jgroups.xml');
    writeFileSync(
      file,
      '<config><TCP/><TCPPING/><SYM_ENCRYPT/><pbcast.NAKACK2/><UNICAST3/><pbcast.GMS/></config>',
    );
    for (const [stack, secret] of [
      ['tcp', 'hunter2'],
      ['tcp', `${OLD},hunter2`],
      ['tcp', Buffer.from('hunter2')],
      [file, 'hunter2'],
      [stackWith('tcp', { TCP: { secret: 'hunter2${ and more of it' } }), undefined],
    ]) {
      expect(() => secretsOf(stack, { properties: { secret } }))
        .to.throw(/\(hidden\)/)
        .and.satisfy((error) => !/hunter2|68 75|old secret/.test(inspect(error)));
    }
    for (const [stack, json] of [
      ['raft', true],
      ['raft', false],
      [file, false],
    ]) {
      const { output, warnings } = check(stack, {
        definitions,
        json,
        properties: { secret: OLD, bind_addr: '10.0.0.1' },
      });
      expect(output).to.include('${secret}').and.not.include(OLD);
      expect(warnings).to.eql([]);
    }
    expect(
      inspect(loadStack('tcp', { definitions, properties: { secret: OLD } }), { depth: 4 }),
    ).to.not.include(OLD);
  });

  it(
    'that differs is tried less and less often, and the member that gets the right one is let in at once',
    once(async (sim) => {
      let dials = 0;
      const properties = { hosts: '127.0.0.1:7800,127.0.0.1:7801', min_members: 2 };
      const a = await sim.start('A', (env) => {
        const connect = (...args) => (dials++, env.network.connect(...args));
        const counting = { ...env, network: { ...env.network, connect } };
        return Channel.open('elastic', {
          name: 'A',
          properties: { ...properties, secret: OLD },
          env: counting,
        });
      });
      await a.connect();
      const b = await join(sim, 'elastic', 'B', { properties: { ...properties, secret: NEW } });
      await sim.sleep(20_000);
      dials = 0;
      await sim.sleep(40_000);
      expect(dials).to.be.within(5, 11);
      expect(a.status().whyNotReady).to.include('its secret differs');

      await b.close();
      await join(sim, 'elastic', 'B', { properties: { ...properties, secret: OLD } });
      await a.ready({ timeout: 2500 });
    }),
  );

  for (const stack of ['tcp', 'udp']) {
    it(
      `lets ${stack} go beyond loopback, and keeps out those with another or none, who all log why`,
      once(async (sim) => {
        const hosts = ['A', 'B'].map((name) => `${sim.ipOf(name)}:7800`);
        const start = (name, more) =>
          join(sim, stack, name, { properties: { bind_addr: 'site_local', hosts, ...more } });
        const [a, b] = [await start('A', { secret: OLD }), await start('B', { secret: [OLD, NEW] })];
        const outsiders = [
          await start('X', { secret: 'not the secret of the cluster' }),
          await start('Y', { allow_insecure: true }),
        ];
        const inboxes = outsiders.map(inbox);
        await a.send('private');
        await sim.sleep(30_000);
        expect([a, b, ...outsiders].map(namesIn)).to.eql([['A', 'B'], ['A', 'B'], ['X'], ['Y']]);
        expect(inboxes.flat()).to.eql([]);
        for (const name of ['A', 'X', 'Y']) {
          expect(warningsOf(sim, name).join(), name).to.include('secret');
          expect(warningsOf(sim, name).length).to.be.below(10);
        }
        expect(JSON.stringify([sim.logs, a.status()])).to.not.include(OLD);
      }),
    );
  }

  it(
    'keeps UDP reliable and in order on a bad network',
    simulated(async (sim) => {
      Object.assign(sim.network, { loss: 0.1, duplication: 0.1, reordering: 0.1 });
      const channels = await sim.cluster('sequencer', undefined, {
        properties: { secret: OLD, mcast_addr: '239.1.2.3' },
      });
      const checker = new GroupChecker({ totalOrder: true });
      const inboxes = channels.map(inbox);
      for (const channel of channels) checker.watch(channel);
      for (let round = 0; round < 50; round++)
        await Promise.all([...channels.map((channel) => checker.send(channel)), sim.sleep(5)]);
      await sim.until(() => inboxes.every(({ length }) => length === 150));
      checker.verify();
    }),
  );

  it(
    'hides datagrams, and makes a replayed or a changed one useless, also against a member that is new',
    once(async (sim) => {
      const properties = { secret: OLD, mcast_addr: '239.1.2.3' };
      const { channel: a, sent } = await tapped(sim, 'A', 'udp', properties);
      const b = await join(sim, 'udp', 'B', { properties });
      await a.send('for members only');
      await sim.sleep(5000);
      const recording = sent.splice(0);
      expect(Buffer.concat(recording.map(([, bytes]) => bytes)).toString('latin1')).to.not.match(
        /members only|quorate/,
      );

      // No layer above the transport may see any of it.
      let arrivals = 0;
      const layers = [
        { name: 'COUNT', create: (stack) => ({ up: (message) => (arrivals++, stack.up(message)) }) },
      ];
      const flipped = recording.map(([to, bytes], place) => [
        to,
        bytes.map((byte, at) => byte ^ (at === place % bytes.length)),
      ]);
      await sendAll(sim, [...recording, ...flipped]);
      expect(b.status().dropped).to.be.at.least(recording.length);
      sim.crash(b);
      sim.crash('A');
      await join(sim, withLayer(stackWith('udp', {}), 'UDP', { protocol: 'COUNT' }), 'B', {
        properties,
        layers,
      });
      await sim.sleep(1000);
      arrivals = 0;
      await sendAll(sim, recording);
      expect(arrivals).to.equal(0);
    }),
  );

  it(
    'encrypts the announcements of PING beside TCP',
    once(async (sim) => {
      const stack = withLayer(stackWith('tcp', { TCPPING: null }), 'TCP', { protocol: 'PING' });
      const properties = { secret: OLD, bind_addr: 'site_local' };
      const [a, b] = [await tapped(sim, 'A', stack, properties), await tapped(sim, 'B', stack, properties)];
      await oneView(sim, [a.channel, b.channel]);
      expect(b.sent).to.not.eql([]);
      for (const [, bytes] of b.sent) expect(bytes.toString('latin1')).to.not.include('quorate');
    }),
  );

  it('remembers a live sender, however many replays from others arrive', () => {
    const keys = keysOf(new Secret(OLD));
    const sealedBy = (number) =>
      Buffer.concat(new Sealer(keys, Buffer.from(String(number).padStart(16))).seal([Buffer.from('x')]));
    const unsealer = new Unsealer([keys]);
    const { origin, counter } = unsealer.unseal(sealedBy(0));
    origin.admit(counter);
    unsealer.markAlive(origin);
    for (let number = 1; number < 1100; number++) unsealer.unseal(sealedBy(number));
    expect(unsealer.unseal(sealedBy(0)).origin.admit(counter)).to.equal(false);
  });

  it('gives datagrams a new key now and then, and takes each once across the change', () => {
    const keys = keysOf(new Secret(OLD));
    const sealer = new Sealer(keys, Buffer.alloc(16), 2 ** 22 - 3);
    const unsealer = new Unsealer([keys]);
    const datagrams = [...'abcdef'].map((text) => Buffer.concat(sealer.seal([Buffer.from(text)])));
    const taken = [5, 0, 5, 3, 1, 0]
      .map((place) => unsealer.unseal(datagrams[place]))
      .filter(({ origin, counter }) => origin.admit(counter));
    expect(taken.map(({ frame }) => frame.toString())).to.eql([...'fadb']);
  });

  it(
    'is rotated by three rolling restarts on UDP, and no call fails',
    once(async (sim) => {
      const stack = stackWith('raft', { TCP: { protocol: 'UDP' } });
      const names = [...'ABC'];
      await sim.cluster(stack, names, { properties: { secret: OLD } });
      let added = 0;
      for (const secret of [[OLD, NEW], [NEW, OLD], [NEW]]) {
        for (const [place, name] of names.entries()) {
          const counter = new Counter(sim.channel(names[(place + 1) % 3]), 'count');
          const state = { isRolling: true };
          const load = (async () => {
            while (state.isRolling)
              await Promise.all([counter.add(1, { timeout: 1000 }).then(() => added++), sim.sleep(5)]);
          })();
          await sim.channel(name).close();
          await join(sim, stack, name, { properties: { secret, bind_port: 7800 + place } });
          await leaderFirst(
            sim,
            names.map((one) => sim.channel(one)),
          );
          state.isRolling = false;
          await load;
        }
      }
      expect(await new Counter(sim.channel('A'), 'count').get()).to.equal(added);
    }),
  );

  it(
    'is needed by ZooKeeper servers beyond loopback, as quorate.secret',
    once(async (sim) => {
      const lines = Object.fromEntries(
        [1, 2, 3].map((id) => [`server.${id}`, `${sim.ipOf(`server.${id}`)}:2888:3888`]),
      );
      const refusal = (more) => rejection(zkServer(sim, 1, { ...lines, ...more }).start());
      expect((await refusal({})).message).to.match(
        /quorate\.secret or in QUORATE_SECRET.*quorate\.allowInsecure/,
      );
      expect((await refusal({ 'quorate.secret': 'hunter2' })).message)
        .to.match(/quorate\.secret is not a secret of 16/)
        .and.not.include('hunter2');
      expect(await ensemble(sim, { ...serverLines(3), ...lines, 'quorate.secret': OLD })).to.have.length(3);
    }),
  );
});
