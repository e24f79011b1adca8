import { expect } from 'chai';
import fc from 'fast-check';
import { QuorateError } from '../../lib/core/errors.js';
import { AddWatchMode, Op, Status } from '../../lib/zookeeper/protocol/codes.js';
import { serverLimits } from '../../lib/zookeeper/server/limits.js';
import { simulated, tracked } from '../support/sim.js';
import { all, clientEnv, create, exists, get, set, standalone, SYNC } from '../support/zk-sim.js';
import { ZkWire } from '../support/zk-wire.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const MEGABYTE = 'x'.repeat(1_000_000);
const metric = async (server, name) =>
  Number(new RegExp(`zk_${name}\t(\\d+)`).exec(await server.word('mntr'))[1]);

/** A client whose socket the test can stop reading. */
async function deafClient(sim, server) {
  const env = await clientEnv(sim);
  let socket;
  const network = { connect: (...args) => (socket = env.network.connect(...args)) };
  const wire = await ZkWire.open(server.address, { env: { network }, timeoutMs: 40_000 });
  return { wire, socket };
}

describe('A ZooKeeper server under strain', () => {
  it(
    'closes only the connection that sends an oversized or malformed request',
    once(async (sim) => {
      const server = await standalone(sim);
      const bystander = await server.connect();
      const offences = [
        (wire) => wire.write(Buffer.of(0x7f, 0xff, 0xff, 0xff)),
        (wire) => wire.write(Buffer.of(0xff, 0xff, 0xff, 0xff)),
        (wire) => wire.write(Buffer.of(0, 0, 0, 1, 0)),
        (wire) => wire.send(create('/big', { data: 'x'.repeat(2 ** 20) })),
        (wire) => wire.send({ op: Op.create, body: Buffer.of(0x7f, 0xff, 0xff, 0xff) }),
        (wire) =>
          wire.pipeline([set('/', ''), { op: Op.getData, body: Buffer.of(0, 0, 0, 9) }, create('/after')]),
        (wire) => wire.send({ op: 'multiRead', ops: Array(100).fill(get('/large')) }),
        (wire) =>
          wire.pipeline(
            Array.from({ length: 100 }, (_, user) => ({
              op: 'auth',
              scheme: 'digest',
              credential: `${user}:x`,
            })),
          ),
      ];
      await bystander.ok(create('/large', { data: MEGABYTE }));
      for (const offend of offences) {
        const wire = await server.connect();
        const startedAt = sim.now;
        offend(wire);
        await wire.closed;
        expect(sim.now - startedAt, String(offend)).to.be.below(1000);
        await bystander.ok(exists('/large'));
      }
      expect(await metric(server, 'outstanding_requests')).to.equal(0);
    }),
  );

  it(
    'answers or hangs up on any request, and goes on',
    once(async (sim) => {
      const server = await standalone(sim, { extendedTypesEnabled: true, reconfigEnabled: true });
      const piece = fc.oneof(
        fc
          .integer({ min: -2, max: 22 })
          .map((number) => Buffer.from(new Int32Array([number]).buffer).reverse()),
        fc
          .constantFrom('/', '/a', '/a/b', 'world', 'anyone', 'ip', '')
          .map((text) => Buffer.concat([Buffer.of(0, 0, 0, text.length), Buffer.from(text)])),
        fc.uint8Array({ maxLength: 9 }),
      );
      const request = fc.record({
        op: fc.constantFrom(...Object.values(Op), 999),
        body: fc.array(piece, { maxLength: 12 }).map((parts) => Buffer.concat(parts)),
      });
      const statuses = new Set();
      for (const { op, body } of fc.sample(request, { seed: 1, numRuns: 1000 })) {
        const env = await clientEnv(sim);
        const answer = new Promise((resolve) => {
          let frames = 0;
          const socket = env.network.connect(server.address, {
            data: (chunk) =>
              ++frames === 1 ? socket.write([frame]) : (resolve(chunk.readInt32BE(16)), socket.close()),
            drain() {},
            closed: () => resolve('closed'),
          });
          const frame = Buffer.concat([
            Buffer.from(new Int32Array([op, 1, 8 + body.length]).buffer).reverse(),
            body,
          ]);
          socket.write([Buffer.concat([Buffer.of(0, 0, 0, 28), Buffer.alloc(28)])]);
        });
        statuses.add(await answer);
      }
      expect([...statuses]).to.include.members([
        'closed',
        Status.ok,
        Status.noNode,
        Status.badArguments,
        Status.unimplemented,
      ]);
      expect((await server.read(exists('/'))).status).to.equal(Status.ok);
    }),
  );

  it(
    'stops reading at globalOutstandingLimit, and still serves a client with nothing in flight',
    once(async (sim) => {
      const server = await standalone(sim, { globalOutstandingLimit: 10 });
      const [flooder, reader] = [await server.connect(), await server.connect()];
      const release = sim.disk(server).holdSyncs();
      const flood = all(flooder, Array(500).fill(set('/', '')));
      await sim.sleep(100);
      expect(await metric(server, 'outstanding_requests')).to.equal(10);
      await reader.ok(get('/'));
      release();
      expect((await flood).at(-1).stat.version).to.equal(500);
    }),
  );

  it(
    'answers a client that is slow to read no faster than it reads',
    once(async (sim) => {
      const server = await standalone(sim);
      const { wire, socket } = await deafClient(sim, server);
      await wire.ok(create('/large', { data: MEGABYTE }));
      socket.setPaused(true);
      const sent = await metric(server, 'packets_sent');
      const replies = tracked(all(wire, [set('/', ''), ...Array(100).fill(get('/large')), set('/', '')]));
      await sim.sleep(1000);
      expect((await metric(server, 'packets_sent')) - sent).to.be.at.most(4);
      socket.setPaused(false);
      await sim.until(() => replies.settled);
      expect(replies.value.map(({ status }) => status)).to.eql(Array(102).fill(Status.ok));
    }),
  );

  it(
    'hangs up on a client that leaves its events unread',
    once(async (sim) => {
      const server = await standalone(sim);
      const { wire, socket } = await deafClient(sim, server);
      await wire.ok({ op: 'addWatch', path: '/', mode: AddWatchMode.recursive });
      socket.setPaused(true);
      const writer = await server.connect();
      await writer.ok(create(`/${MEGABYTE}`));
      for (let count = 0; count < 70; count++) await writer.ok(set(`/${MEGABYTE}`, ''));
      expect(await metric(server, 'watch_count')).to.equal(0);
      expect(sim.logs.map(({ message }) => message).join()).to.include('unread');
    }),
  );

  it(
    'counts the events that wait behind a batch of writes as unread',
    once(async (sim) => {
      const server = await standalone(sim);
      const client = await server.connect({ timeoutMs: 40_000 });
      const parent = `/${'p'.repeat(500_000)}`;
      await client.ok(create(parent));
      for (let count = 0; count < 140; count++) await client.ok(create(`${parent}/${count}`, { flags: 1 }));
      await client.ok({ op: 'addWatch', path: '/', mode: AddWatchMode.recursive });
      await all(client, [set('/', ''), { op: 'closeSession' }]);
      const eventBytes = client.events.reduce((sum, { path }) => sum + path.length, 0);
      expect(eventBytes).to.be.below(serverLimits.unsentBytes + parent.length + 100);
      expect(sim.logs.map(({ message }) => message).join()).to.include('unread');
    }),
  );

  it(
    'counts nothing as outstanding for a connection that a refused command has closed',
    once(async (sim) => {
      const server = await standalone(sim, {
        localSessionsEnabled: true,
        localSessionsUpgradingEnabled: true,
      });
      const replication = server.process.channel.service('replication');
      const call = replication.call.bind(replication);
      replication.call = (one, isExempt) => {
        if (one.kind === 'command') throw new QuorateError('OVERLOADED', 'Too many calls wait.');
        call(one, isExempt);
      };
      for (const requests of [[set('/', ''), SYNC], [create('/upgrades', { flags: 1 })]]) {
        const replies = await all(await server.connect(), requests);
        expect(replies.map(({ status }) => status)).to.eql(requests.map(() => Status.connectionLoss));
        expect(await metric(server, 'outstanding_requests')).to.equal(0);
      }
    }),
  );

  it(
    'refuses connections past maxClientCnxns, and frees the places of those that never speak',
    once(async (sim) => {
      const server = await standalone(sim, { maxClientCnxns: 2 });
      const env = await clientEnv(sim);
      const [talker, mute] = [await server.connect({ pings: true }), new ZkWire(server.address, { env })];
      await sim.sleep(10);
      expect((await server.connect()).session).to.equal(undefined);
      await mute.closed;
      await (await server.connect()).ok(exists('/'));
      expect(talker.isClosed).to.equal(false);
    }),
  );

  it(
    'keeps four-letter words behind the whitelist, and watched paths on their own line',
    once(async (sim) => {
      const server = await standalone(sim, { '4lw.commands.whitelist': 'wchp' });
      await (await server.connect()).send(exists('/a\nMode: leader', { watch: true }));
      expect((await server.word('wchp')).split('\n')[0]).to.equal('/a?Mode: leader');
      expect(await server.word('dump')).to.equal(
        'dump is not executed because it is not in the whitelist.\n',
      );
      expect(await server.word('srvr')).to.include('Mode: standalone\n');
    }),
  );

  it(
    'keeps the session of a client whose pings wait behind replies that it reads slowly',
    once(async (sim) => {
      const server = await standalone(sim);
      const holder = await server.connect({ pings: true });
      await all(holder, [create('/large', { data: MEGABYTE }), create('/lock', { flags: 1 })]);
      sim.network.bytesPerMs = 5000;
      await all(holder, Array(60).fill(get('/large')));
      expect((await holder.send(exists('/lock'))).status).to.equal(Status.ok);
    }),
  );

  it(
    'hangs up on a client that takes no replies before its session ends',
    once(async (sim) => {
      const server = await standalone(sim);
      const { wire, socket } = await deafClient(sim, server);
      await all(wire, [create('/large', { data: MEGABYTE }), create('/lock', { flags: 1 })]);
      socket.setPaused(true);
      wire.pipeline(Array(60).fill(get('/large')));
      await sim.sleep(30_000);
      expect(await server.word('cons')).to.not.include(wire.session.sessionId.toString(16));
      expect((await server.read(exists('/lock'))).status).to.equal(Status.ok);
    }),
  );

  it(
    'does not take an IPv4 client for part of an IPv6 subnet',
    once(async (sim) => {
      const wire = await (await standalone(sim)).connect();
      const read = async (path, id) =>
        (await all(wire, [create(path, { acl: [{ perms: 31, scheme: 'ip', id }] }), get(path)]))[1].status;
      expect([await read('/six', '::/0'), await read('/four', '0.0.0.0/0')]).to.eql([
        Status.noAuth,
        Status.ok,
      ]);
    }),
  );
});
