import { expect } from 'chai';
import { AddWatchMode, Op, Permission, Status } from '../../lib/zookeeper/protocol/codes.js';
import { JuteReader, JuteWriter } from '../../lib/zookeeper/protocol/jute.js';
import { readAcl, writeAcl } from '../../lib/zookeeper/protocol/records.js';
import { ZOOKEEPER_MACHINE } from '../../lib/zookeeper/state/commands.js';
import { interning } from '../../lib/zookeeper/state/interning.js';
import { simulated } from '../support/sim.js';
import {
  all,
  catchUpBySnapshot,
  create,
  ensemble,
  get,
  remove,
  set,
  standalone,
  SYNC,
  zkServer,
} from '../support/zk-sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const LONG = { timeoutMs: 40_000 };
const WATCH_ALL = { op: 'addWatch', path: '/', mode: AddWatchMode.recursive };

/** The commands that the server applies from now on. */
function commandsAt(server) {
  const machine = server.process.channel.service('replication').local(ZOOKEEPER_MACHINE);
  const apply = machine.apply.bind(machine);
  const commands = [];
  machine.apply = (command, context) => (commands.push(Buffer.from(command)), apply(command, context));
  return commands;
}

describe('ZooKeeper writes that are sent back to back', () => {
  it(
    'share a command, which a read between them ends',
    once(async (sim) => {
      const server = await standalone(sim);
      const client = await server.connect();
      const commands = commandsAt(server);
      const replies = await all(client, [
        ...[create('/a'), create('/a'), set('/a', 'one')],
        get('/a'),
        ...[set('/a', 'two'), remove('/a')],
      ]);
      expect(replies.map(({ status }) => status)).to.eql([0, Status.nodeExists, 0, 0, 0, 0]);
      expect(replies.map(({ zxid }) => Number(zxid - replies[0].zxid))).to.eql([0, 1, 2, 2, 3, 4]);
      expect([replies[3].data, commands.length]).to.eql(['one', 2]);
    }),
  );

  it(
    'make commands of a bounded size',
    once(async (sim) => {
      const server = await standalone(sim);
      const client = await server.connect();
      const commands = commandsAt(server);
      const replies = await all(client, Array(200).fill(set('/', 'x'.repeat(1000))));
      expect(replies.at(-1).stat.version).to.equal(200);
      expect(Math.max(...commands.map(({ length }) => length))).to.be.within(2000, 33_000);
    }),
  );

  it(
    'leave what follows their last field out of the log',
    once(async (sim) => {
      const server = await standalone(sim);
      const client = await server.connect();
      const commands = commandsAt(server);
      const body = new JuteWriter().string('/absent').int(-1).raw(Buffer.from('surplus')).take();
      const padded = { op: Op.delete, body };
      const replies = await all(client, [set('/', ''), padded, set('/', ''), padded]);
      expect(replies.map(({ status }) => status)).to.eql([0, Status.noNode, 0, Status.noNode]);
      expect(Buffer.concat(commands).includes('surplus')).to.equal(false);
    }),
  );

  it(
    'each have the identities of their moment',
    once(async (sim) => {
      const client = await (await standalone(sim)).connect();
      const acl = [{ perms: Permission.all, scheme: 'auth', id: '' }];
      const logIn = (user) => ({ op: 'auth', scheme: 'digest', credential: `${user}:secret` });
      const [anonymous] = await all(client, [
        ...[create('/none', { acl }), logIn('ada')],
        ...[create('/one', { acl }), logIn('bob')],
        create('/two', { acl }),
      ]);
      const stored = await all(client, [
        { op: 'getAcl', path: '/one' },
        { op: 'getAcl', path: '/two' },
      ]);
      expect([anonymous.status, ...stored.map((reply) => reply.acl.length)]).to.eql([
        Status.invalidAcl,
        1,
        2,
      ]);
    }),
  );

  it(
    'each have their events just ahead of their reply',
    once(async (sim) => {
      const client = await (await standalone(sim)).connect();
      await client.ok(WATCH_ALL);
      await all(client, [create('/a'), create('/a'), set('/a', ''), remove('/a')]);
      expect(client.arrivals.slice(1).map(({ op }) => op)).to.eql([
        ...['event', 'create', 'create'],
        ...['event', 'setData', 'event', 'delete'],
      ]);
    }),
  );

  it(
    'give the replies and events that they give one at a time',
    simulated(async (sim) => {
      const { random } = sim;
      const path = () => random.pick(['/a', '/é', '/a/b', '/a/用', '/absent/c']);
      const acl = () => [{ perms: random.pick([31, 31, 29]), scheme: 'world', id: 'anyone' }];
      const step = () =>
        random.pick([
          create(path(), { flags: random.pick([0, 0, 1, 2]), acl: acl() }),
          set(path(), 'x'.repeat(random.pick([0, 5, 20_000]))),
          remove(path()),
        ]);
      const request = () =>
        random.pick([
          ...[step(), step(), step(), step(), { op: 'multi', ops: [step(), step()] }],
          random.pick([SYNC, get(path(), { watch: true }), { op: 'getChildren', path: path(), watch: true }]),
        ]);
      const requests = [
        ...(random.chance(0.5) ? [WATCH_ALL] : []),
        ...Array.from({ length: 300 }, request),
        { op: 'closeSession' },
      ];
      const arrivalsOf = async (id, send) => {
        const client = await (await zkServer(sim, id, {}).start()).connect(LONG);
        await send(client);
        const differs = ['ctime', 'mtime', 'ephemeralOwner'];
        return client.arrivals.map((arrival) =>
          JSON.stringify(arrival, (key, value) =>
            differs.includes(key) ? 0 : typeof value === 'bigint' ? String(value) : value,
          ),
        );
      };
      const alone = await arrivalsOf(1, async (client) => {
        for (const one of requests) await client.send(one);
      });
      expect(await arrivalsOf(2, (client) => all(client, requests))).to.eql(alone);
    }),
  );

  it(
    'take effect once and in order when the leader crashes under them',
    simulated(async (sim) => {
      const [leader, follower] = await ensemble(sim);
      const client = await follower.connect(LONG);
      await client.ok(WATCH_ALL);
      const replies = [];
      const crashAt = sim.random.integer(1, 19);
      for (let round = 0; round < 20; round++) {
        if (round === crashAt) sim.crash(leader);
        replies.push(all(client, Array(10).fill(set('/', ''))));
        await sim.sleep(sim.random.integer(0, 3));
      }
      const versions = (await Promise.all(replies)).flat().map(({ stat }) => stat?.version);
      expect(versions).to.eql(Array.from({ length: 200 }, (_, place) => place + 1));
      expect(client.arrivals.slice(1).map(({ op }) => op)).to.eql(
        versions.flatMap(() => ['event', 'setData']),
      );
    }),
  );

  it(
    'are answered from a snapshot, behind their events',
    once(async (sim) => {
      const [leader, behind] = await ensemble(sim, { tickTime: 10_000, snapCount: 5 });
      const [writer, client] = [await leader.connect(LONG), await behind.connect(LONG)];
      await client.ok(WATCH_ALL);
      let replies;
      await catchUpBySnapshot(sim, behind, writer, async () => {
        replies = all(client, [create('/a'), create('/b')]);
        await sim.sleep(100);
      });
      expect((await replies).map(({ path }) => path)).to.eql(['/a', '/b']);
      const arrivals = client.arrivals.filter(({ path }) => path === '/a' || path === '/b');
      expect(arrivals.map(({ op }) => op)).to.eql(['event', 'event', 'create', 'create']);
    }),
  );
});

describe('An interning reader', () => {
  const bytesOf = (id) =>
    writeAcl(new JuteWriter(), [{ perms: 1, scheme: 'sasl', id }])
      .int(7)
      .take();

  it('gives one object for the same bytes, and keeps neither long values nor very many', () => {
    const read = interning(readAcl);
    const aclOf = (id) => {
      const reader = new JuteReader(bytesOf(id));
      const acl = read(reader);
      expect([acl[0].id, reader.int()]).to.eql([id, 7]);
      return acl;
    };
    const first = aclOf('ada');
    expect(aclOf('ada')).to.equal(first);
    expect(aclOf('x'.repeat(2000))).to.not.equal(aclOf('x'.repeat(2000)));
    for (let number = 0; number < 1000; number++) aclOf(`user${number}`);
    expect(aclOf('ada')).to.not.equal(first);
  });
});
