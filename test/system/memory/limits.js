// Fills one queue or table to its limit, and prints what that holds: node test/system/memory/limits.js TITLE DIRECTORY
import assert from 'node:assert/strict';
import { setMaxListeners } from 'node:events';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { Channel, Counter, ReplicatedMap, Rpc } from 'quorate';
import { simulate } from 'quorate/testing';
import { ZooKeeperClient, ZooKeeperServer } from 'quorate/zookeeper';
import { liveBytes } from './live-bytes.js';

const MiB = 2 ** 20;
const LONG = 3_000_000;
const machines = { echo: () => ({ apply: (text) => text, query: () => 0, snapshot: () => 0, restore() {} }) };

/** Uses up a buffer of Node's pool, as an application does between two calls. */
function usePool() {
  for (let part = 0; part < 3; part++) Buffer.allocUnsafe(Buffer.poolSize / 2 - 8);
}

/** Calls until one is refused. `pause` lets the members run. */
async function fill(call, pause) {
  let refusal;
  let refused = 0;
  const note = (error) => {
    refusal ??= error;
    refused++;
  };
  const before = liveBytes();
  let count = 0;
  while (!refusal) {
    for (const end = count + 1000; count < end; count++) {
      call(count).catch(note);
      usePool();
    }
    await pause();
  }
  assert.equal(refusal.code, 'OVERLOADED');
  return { limit: 128 * MiB, bytes: liveBytes() - before, count: count - refused };
}

const shared = new AbortController();
setMaxListeners(0, shared.signal);

const withEachWait = (what, scenario) =>
  Object.fromEntries(
    Object.entries({
      'no timeout': () => ({ timeout: Infinity }),
      'one timeout': () => ({ timeout: LONG }),
      'a timeout each': (n) => ({ timeout: LONG + n }),
      'one signal': () => ({ timeout: LONG, signal: shared.signal }),
      'a signal each': () => ({ timeout: LONG, signal: new AbortController().signal }),
    }).map(([title, options]) => [`${what} with ${title}`, scenario(options)]),
  );

const simulated = (scenario) => () => simulate({ seed: 1 }, scenario);

/** With Node's own timers, which cost more than the simulator's. */
const real = (members, scenario) => async (directory) => {
  const properties = { members, data_dir: directory, bind_port: 0, hosts: [] };
  const channel = await Channel.open('raft', { name: 'A', properties, machines });
  await channel.connect(`memory-${process.pid}`);
  const blocks = { counter: new Counter(channel, 'n'), map: new ReplicatedMap(channel, 'm') };
  try {
    return await scenario({ ...blocks, channel, echo: channel.machine('echo') });
  } finally {
    await channel.close({ graceful: false });
  }
};

const leaderless = (call) => real('A,B,C', (blocks) => fill((n) => call(blocks, n), setImmediate));

const windowShut = (call) =>
  simulated(async (sim) => {
    const [a, b] = await sim.cluster('tcp', ['A', 'B']);
    sim.stall(b, 5000);
    await a.send(Buffer.alloc(3_000_000));
    const topic = a.topic('news');
    return fill(
      (n) => call({ channel: a, topic }, n),
      () => sim.sleep(1),
    );
  });

/** The sender of a multicast is one of its receivers too, so it has two windows. */
const fullWindow = simulated(async (sim) => {
  const [a] = await sim.cluster('tcp', ['A', 'B']);
  sim.intercept((packet) => packet.from === a.name && packet.header('NAKACK') !== undefined);
  const before = liveBytes();
  let count = 0;
  const sendAll = async () => {
    for (; ; count++) {
      await a.send('message', { timeout: 1 });
      usePool();
      await sim.sleep(0.01);
    }
  };
  await assert.rejects(sendAll, { code: 'TIMEOUT' });
  return { limit: 2 * 2_000_000, bytes: liveBytes() - before, count };
});

const unanswered = (size, call) =>
  simulated(async (sim) => {
    const [a, ...others] = await sim.cluster(
      'tcp',
      Array.from({ length: size }, (_, n) => `M${n}`),
    );
    // Nothing keeps such a promise alive, so the members that serve hold nothing for it.
    const methods = { run: () => new Promise(() => {}) };
    for (const other of others) new Rpc(other, 'service', methods);
    const rpc = new Rpc(a, 'service', methods);
    return fill(
      (n) => call(rpc, others[0].status().self, n),
      () => sim.sleep(5),
    );
  });

const unread = (otherBytes) =>
  simulated(async (sim) => {
    const [a] = await sim.cluster('local', ['A']);
    const before = liveBytes();
    const stream = a.messages();
    const [other, value] = [a.topic('other'), 'x'.repeat(otherBytes)];
    for (let n = 0; n < 750_000; n++) {
      await a.send('message');
      if (otherBytes > 0) await other.publish(value);
    }
    // The last window of them has been accepted, and not yet delivered.
    await sim.sleep(10_000);
    const bytes = liveBytes() - before;
    let count = 0;
    const readAll = async () => {
      while (!(await stream.next()).done) count++;
    };
    await assert.rejects(readAll, { code: 'OVERLOADED' });
    return { limit: 128 * MiB, bytes, count };
  });

const keys = (call) =>
  real('A', async (blocks) => {
    await call(blocks, 'first');
    const before = liveBytes();
    let count = 0;
    const addAll = async () => {
      for (;;) await Promise.all(Array.from({ length: 1000 }, () => call(blocks, `order-${count++}`)));
    };
    await assert.rejects(addAll, { code: 'OVERLOADED' });
    // The log is in memory too, and has a limit of its own. A backup takes a snapshot, which cuts it short.
    for await (const chunk of blocks.channel.backup()) assert.ok(chunk);
    // It keeps the blocks that this freed until it has been quiet for a whole period of 2 s.
    await setTimeout(5000);
    return { limit: 256 * MiB, bytes: liveBytes() - before, count };
  });

/** Just short of `max_log_size`. This stack keeps its files in memory too, so it has the log twice. */
const fullLog = simulated(async (sim) => {
  const [a] = await sim.cluster('local', ['A']);
  const counter = new Counter(a, 'n');
  await counter.add(1);
  const before = liveBytes();
  let count = 0;
  for (; a.status().logBytes < 15_000_000; count++) {
    await counter.add(1);
    usePool();
  }
  return { limit: 2 * 16_000_000, bytes: liveBytes() - before, count };
});

export const SCENARIOS = {
  ...withEachWait('commands', (options) => leaderless(({ counter }, n) => counter.add(n, options(n)))),
  'commands with a key': leaderless(({ counter }, n) =>
    counter.add(1, { timeout: LONG, idempotencyKey: `order-${n}` }),
  ),
  ...Object.fromEntries(
    [100, 5000].map((size) => [
      `writes of ${size} bytes`,
      leaderless(({ map }, n) => map.set(`key-${n}`, `${n}`.padEnd(size), { timeout: LONG })),
    ]),
  ),
  'updates of a map': leaderless(({ map }, n) =>
    map.update({ expect: [[`a-${n}`, n]], set: [[`b-${n}`, n]] }, { timeout: LONG }),
  ),
  'writes to a map, with keys that are slices of long strings': leaderless(({ map }, n) =>
    map.set(`${n}`.padEnd(4000).slice(0, 20), n, { timeout: LONG }),
  ),
  'reads of a map': leaderless(({ map }, n) => map.get(`key-${n}`, { timeout: LONG })),
  "commands to a user's machine": leaderless(({ echo }, n) =>
    echo.submit(
      Array.from({ length: 20 }, () => ({ n })),
      { timeout: LONG },
    ),
  ),
  'calls that the leader does not answer, and those behind them': simulated(async (sim) => {
    const follower = (await sim.cluster('raft')).find((channel) => channel.status().role === 'follower');
    sim.intercept((packet) => packet.from === follower.name && packet.header('UNICAST')?.type === 'data');
    const counter = new Counter(follower, 'n');
    return fill(
      (n) => (n % 2 ? counter.add(n) : counter.get()),
      () => sim.sleep(1),
    );
  }),
  ...withEachWait('sends', (options) => windowShut(({ channel }, n) => channel.send(`${n}`, options(n)))),
  'lone messages in a send window': fullWindow,
  'published values': windowShut(({ topic }, n) => topic.publish({ n }, { timeout: LONG })),
  'remote calls to one member': unanswered(2, (rpc, member, n) => rpc.call(member, 'run', [n])),
  'remote calls to 20 members': unanswered(20, (rpc, _, n) => rpc.callMany('run', [n])),
  'unread messages': unread(0),
  'unread messages that came in batches with larger ones': unread(1000),
  'lone commands in the log': fullLog,
  'idempotency keys of numbers': keys(({ counter }, idempotencyKey) =>
    counter.add(2 ** 31, { idempotencyKey }),
  ),
  'idempotency keys of text beyond Latin-1': keys(({ echo }, idempotencyKey) =>
    echo.submit('€'.padEnd(200, '.'), { idempotencyKey }),
  ),
  'calls of a ZooKeeper client': simulated(async (sim) => {
    const server = await sim.start('server', (env) =>
      ZooKeeperServer.start({ dataDir: 'zk', clientPort: 2181 }, { env }),
    );
    const client = await sim.start('client', (env) => ZooKeeperClient.connect('127.0.0.1:2181', { env }));
    await server.close();
    await sim.until(() => client.state === 'disconnected');
    return fill(
      (n) => client.getData(`/node-${n}`),
      () => sim.sleep(1),
    );
  }),
};

const [, program, title, directory] = process.argv;
if (program === import.meta.filename) console.log(JSON.stringify(await SCENARIOS[title](directory)));
