import assert from 'node:assert/strict';
import { CreateMode, EventType, Status } from '../../../lib/zookeeper/protocol/codes.js';
import { expectLinearizable, register } from '../../support/models.js';
import { clientEnv, create, exists, get, remove, set, SYNC } from '../../support/zk-sim.js';
import { fourLetterWord, ZkWire } from '../../support/zk-wire.js';

const KEYS = ['/k0', '/k1'];
const WATCHED = '/watched';
const SESSION_MS = 1500;

/** By the event that ends a watch: the request that sets it, and the count in a stat that shows the change. */
const WATCHES = new Map([
  [EventType.dataChanged, { op: 'getData', count: 'version' }],
  [EventType.childrenChanged, { op: 'getChildren2', count: 'cversion' }],
]);
const CHANGES = [
  set(WATCHED, ''),
  { op: 'multi', ops: [create(`${WATCHED}/brief`), remove(`${WATCHED}/brief`)] },
  { op: 'multi', ops: [set(WATCHED, ''), create(`${WATCHED}/brief`), remove(`${WATCHED}/brief`)] },
];

const addressOf = (place) => ({ host: '127.0.0.1', port: 2181 + place });

/** One client of the raw protocol, which takes its session to another server when it must. */
class Client {
  wire;
  /** Its writes, as bursts of numbered nodes: `{ numbers, answered }`. */
  bursts = [];
  #written = 0;
  /** By event, the count that it last read, while that watch has not fired. */
  #armedAt = new Map();
  #server;
  #checked = 0;
  #isSetUp = false;

  constructor(
    readonly run,
    readonly path,
    readonly history,
  ) {}

  /** As a real client, it gives up on a server that is silent for two thirds of its timeout. */
  async #inTime(wire, answer) {
    const timer = (await clientEnv(this.run.sim)).clock.after(SESSION_MS * (2 / 3), () => wire.close());
    return answer.finally(() => timer.cancel());
  }

  async ask(requests) {
    const replies = await this.#inTime(this.wire, Promise.all(this.wire.pipeline(requests)));
    requests.forEach((request, place) => (replies[place].request = request));
    this.#checkWatchOrder();
    return replies;
  }

  /** No reply may show a change to the watched node before its event has come. */
  #checkWatchOrder() {
    const armedAt = this.#armedAt;
    for (const { op, type, request, stat } of this.wire.arrivals.slice(this.#checked)) {
      if (op === 'event') assert.ok(armedAt.delete(type), `${this.path} got an event with no watch.`);
      if (request?.path !== WATCHED || !stat) continue;
      for (const [event, watch] of WATCHES) {
        const count = stat[watch.count];
        assert.equal(count, armedAt.get(event) ?? count, `${this.path} saw a change before its event.`);
        if (request.watch && op === watch.op) armedAt.set(event, count);
      }
    }
    this.#checked = this.wire.arrivals.length;
  }

  async connect() {
    const { sim, plan, paths } = this.run;
    const env = await clientEnv(sim);
    const old = this.wire;
    if (old) this.#checkWatchOrder();
    const server = sim.random.integer(0, plan.names.length - 1);
    const wire = new ZkWire(addressOf(server), { env });
    await this.#inTime(
      wire,
      wire.greet({ timeoutMs: SESSION_MS, ...old?.session, lastZxidSeen: old?.lastZxidSeen ?? 0n }),
    );
    if (!wire.session) return;
    [this.wire, this.#checked] = [wire, 0];
    if (wire.session.timeoutMs === 0) {
      paths.add('ZooKeeper session expired');
      [this.wire, this.#armedAt, this.#isSetUp] = [undefined, new Map(), false];
      return;
    }
    if (old && server !== this.#server) paths.add('ZooKeeper session moved');
    this.#server = server;
    if (this.#armedAt.size === 0) return;
    paths.add('ZooKeeper watch restored');
    const [data, child] = [...WATCHES.keys()].map((event) => (this.#armedAt.has(event) ? [WATCHED] : []));
    await this.ask([{ op: 'setWatches', relativeZxid: old.lastZxidSeen, data, exist: [], child }]);
  }

  /** A write holds up all that follows it, so only a client with none goes on reading at a server that is cut off. */
  get #onlyReads() {
    return this.path === '/reader';
  }

  get #ephemeral() {
    return `/alive-${this.wire.session.sessionId}`;
  }

  async step() {
    const { random } = this.run.sim;
    if (!this.wire || this.wire.isClosed) return this.connect();
    if (!this.#isSetUp) {
      const nodes = [...KEYS, WATCHED, this.path].map((path) => create(path, { data: '' }));
      const { status } = (
        await this.ask([...nodes, create(this.#ephemeral, { flags: CreateMode.ephemeral })])
      ).at(-1);
      this.#isSetUp = status === Status.ok || status === Status.nodeExists;
    } else if (random.chance(0.04)) {
      this.wire.close();
      await this.run.sim.sleep(random.pick([0, 100, 2 * SESSION_MS]));
    } else if (this.#onlyReads) await this.#register();
    else await random.pick([this.#watch, this.#burst, this.#register, this.#register]).call(this);
  }

  async #watch() {
    const { random } = this.run.sim;
    const change = random.chance(0.5) ? [random.pick(CHANGES)] : [];
    const [alive] = await this.ask([
      exists(this.#ephemeral),
      { op: random.pick([...WATCHES.values()]).op, path: WATCHED, watch: true },
      ...change,
      get(WATCHED),
    ]);
    assert.notEqual(alive.status, Status.noNode, `${this.path} is served, and has lost its ephemeral node.`);
  }

  async #burst() {
    const { random } = this.run.sim;
    const numbers = Array.from({ length: random.integer(1, 4) }, () => ++this.#written);
    const data = 'x'.repeat(this.run.isBulky ? 400_000 : 0);
    const replies = await this.ask(
      numbers.map((number) => create(`${this.path}/${number}-`, { flags: CreateMode.sequential, data })),
    );
    this.bursts.push({
      numbers,
      answered: numbers.filter((_, place) => replies[place].status === Status.ok),
    });
  }

  async #register() {
    const { sim } = this.run;
    const [key, start] = [sim.random.pick(KEYS), sim.now];
    const input =
      this.#onlyReads || sim.random.chance(0.3)
        ? { op: 'get' }
        : { op: 'set', value: `${this.path} ${start}` };
    const { status, data } = (
      await this.ask(input.op === 'get' ? [SYNC, get(key)] : [set(key, input.value)])
    ).at(-1);
    if (status === Status.ok)
      this.history.push({
        key,
        input,
        start,
        end: sim.now,
        output: input.op === 'get' ? data || null : undefined,
      });
    else if (status === Status.connectionLoss && input.op === 'set') this.history.push({ key, input, start });
  }
}

function checkBursts({ path, bursts }, children) {
  const applied = children.toSorted((a, b) => a.slice(-10) - b.slice(-10)).map((name) => parseInt(name));
  assert.equal(new Set(applied).size, applied.length, `A write of ${path} was applied twice.`);
  const acknowledged = bursts.flatMap(({ answered }) => answered);
  assert.deepEqual(
    applied.filter((number) => acknowledged.includes(number)),
    acknowledged,
    `${path} lost or reordered a write.`,
  );
  for (const { numbers, answered } of bursts) {
    const own = applied.filter((number) => numbers.includes(number));
    assert.deepEqual(
      own,
      numbers.slice(0, Math.max(own.length, answered.length)),
      `${path} lost or reordered a write.`,
    );
  }
}

/** Writes once, in order and with no gap. Linearizable reads after a sync, watch order, and replicas alike. */
export function zookeeper(run) {
  const { sim, plan } = run;
  const history = [];
  const clients = ['/a', '/b', '/reader'].map((path) => new Client(run, path, history));
  // Only megabytes push entries out of a server's log, so that a follower needs a snapshot.
  run.isBulky = sim.random.chance(0.03);
  for (const client of clients) run.keepCalling(undefined, () => client.step());

  return async () => {
    for (const { wire } of clients) wire?.close();
    // By then their sessions have expired, and so nothing that they sent can still take effect.
    await sim.sleep(SESSION_MS + 1000);
    const env = await clientEnv(sim);
    const wire = await ZkWire.open(addressOf(0), { env });
    await wire.ok(SYNC);
    await wire.ok(create('/last'));
    await Promise.all(
      wire.pipeline([...KEYS, ...clients.map(({ path }) => path)].map((path) => create(path, { data: '' }))),
    );
    const { children: top } = await wire.ok({ op: 'getChildren', path: '/' });
    assert.deepEqual(
      top.filter((name) => name.startsWith('alive-')),
      [],
      'A silent session has not expired.',
    );
    for (const client of clients)
      checkBursts(client, (await wire.ok({ op: 'getChildren', path: client.path })).children);
    for (const key of KEYS) {
      const { data } = await wire.ok(get(key));
      history.push({ key, input: { op: 'get' }, output: data || null, start: sim.now, end: sim.now });
    }
    expectLinearizable(register, history);
    await wire.ok({ op: 'closeSession' });
    let hashes;
    // A server that could not store a snapshot is behind until the leader offers one again.
    do {
      await sim.sleep(300);
      hashes = await Promise.all(
        plan.names.map((_, place) => fourLetterWord(addressOf(place), 'hash', { env })),
      );
    } while (new Set(hashes).size > 1 && run.timeLeft > 0);
    assert.equal(new Set(hashes).size, 1, `The servers' trees differ: ${hashes.join('')}`);
  };
}
