import { ZooKeeperServer } from '../../lib/zookeeper/index.js';
import { protocol } from './consensus.js';
import { fourLetterWord, ZkWire } from './zk-wire.js';

export const TIMEOUT_MS = 4000;

export const serverLine = (id, role = 'participant') =>
  `127.0.0.1:${2880 + id}:${3880 + id}:${role};${2180 + id}`;

/** One simulated server. It outlives its processes, and the simulator knows it by its `name`. */
class SimulatedServer {
  constructor(sim, id, config) {
    Object.assign(this, {
      sim,
      id,
      config,
      name: `server.${id}`,
      address: { host: '127.0.0.1', port: 2180 + id },
    });
  }

  get role() {
    return this.process.role;
  }

  get status() {
    return this.process.channel.status();
  }

  async start(changes = {}) {
    this.config = { ...this.config, ...changes };
    const config = Object.fromEntries(Object.entries(this.config).filter(([, value]) => value !== undefined));
    this.process = await this.sim.start(this.name, (env) => ZooKeeperServer.start(config, { env }));
    return this;
  }

  /** A raw client, on a machine that no partition between the servers touches. It pings only if asked to. */
  async connect({ pings = false, ...greeting } = {}) {
    const env = await clientEnv(this.sim);
    const wire = await ZkWire.open(this.address, { env, timeoutMs: TIMEOUT_MS, ...greeting });
    const ping = () =>
      wire.isClosed || (wire.send({ op: 'ping' }), env.clock.after(wire.session.timeoutMs / 3, ping));
    if (pings) ping();
    return wire;
  }

  /** Carries on the session of another connection. */
  resume({ session, lastZxidSeen }, changes = {}) {
    return this.connect({ ...session, lastZxidSeen, ...changes });
  }

  async word(word) {
    return fourLetterWord(this.address, word, { env: await clientEnv(this.sim) });
  }

  /** What a new client reads after a `sync`. */
  async read(request) {
    const wire = await this.connect();
    const [, reply] = await Promise.all(
      wire.pipeline([{ op: 'sync', path: '/' }, request, { op: 'closeSession' }]),
    );
    return reply;
  }
}

const clientEnvs = new WeakMap();

export async function clientEnv(sim) {
  if (!clientEnvs.has(sim))
    clientEnvs.set(
      sim,
      sim.start('clients', (env) => ({ env, close() {} })),
    );
  return (await clientEnvs.get(sim)).env;
}

export const zkServer = (sim, id, config) =>
  new SimulatedServer(sim, id, {
    myid: id,
    dataDir: '/data',
    tickTime: 2000,
    clientPort: 2180 + id,
    maxClientCnxns: 0,
    '4lw.commands.whitelist': '*',
    'quorate.consensus': protocol.stack,
    ...config,
  });

export const standalone = (sim, config = {}) => zkServer(sim, 1, config).start();

export const serverLines = (participants, observers = 0) =>
  Object.fromEntries(
    Array.from({ length: participants + observers }, (_, place) => [
      `server.${place + 1}`,
      serverLine(place + 1, place < participants ? 'participant' : 'observer'),
    ]),
  );

/** Waits until all serve under one of them. Returns it first, then the followers, then the observers. */
export async function settled(sim, servers) {
  const follows = (leader) =>
    servers.every(
      ({ role, status }) => role && role !== 'read-only' && status.ready && status.leader === leader.name,
    );
  await sim.until(() => servers.some((server) => server.role === 'leader' && follows(server)));
  return ['leader', 'follower', 'observer'].flatMap((role) =>
    servers.filter((server) => server.role === role),
  );
}

export async function ensemble(sim, config = {}, { participants = 3, observers = 0 } = {}) {
  const lines = serverLines(participants, observers);
  const servers = Object.keys(lines).map((_, place) => zkServer(sim, place + 1, { ...lines, ...config }));
  await Promise.all(servers.map((server) => server.start()));
  await settled(sim, servers);
  await sim.sleep(500);
  return settled(sim, servers);
}

export const create = (path, fields = {}) => ({ op: 'create', path, ...fields });
export const set = (path, data, fields = {}) => ({ op: 'setData', path, data, ...fields });
export const get = (path, fields = {}) => ({ op: 'getData', path, ...fields });
export const exists = (path, fields = {}) => ({ op: 'exists', path, ...fields });
export const remove = (path) => ({ op: 'delete', path });
export const SYNC = { op: 'sync', path: '/' };

export const all = (wire, requests) => Promise.all(wire.pipeline(requests));

const EVENT_NAMES = [undefined, 'created', 'deleted', 'dataChanged', 'childrenChanged'];
export const eventsOf = (wire) => wire.events.map(({ type, path }) => `${EVENT_NAMES[type]} ${path}`);

/** Makes a server miss all that `write` does, and so much more that it can only catch up by a snapshot. */
export async function catchUpBySnapshot(sim, server, writer, write) {
  const before = sim.logs.length;
  const others = (packet) => packet.to === server.name && packet.lane === 'link';
  const restore = sim.intercept(others);
  const overflow = async () => {
    await writer.ok(create('/ballast'));
    for (let count = 0; count < 20; count++) await writer.ok(set('/ballast', 'x'.repeat(1_000_000)));
    await writer.ok(remove('/ballast'));
  };
  // The first fills the link's window, whose contents will be sent again. The second pushes the writes out of the log.
  await overflow();
  await write();
  await overflow();
  restore();
  await sim.until(() =>
    sim.logs.slice(before).some(({ message }) => message === "Installed the leader's snapshot"),
  );
}
