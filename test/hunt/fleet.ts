import assert from 'node:assert/strict';
import { ZooKeeperServer } from '../../lib/zookeeper/index.js';
import { serverLines } from '../support/zk-sim.js';

/** Starts, stops and restarts the members of a run, as an operator with a supervisor would. */
export class Fleet {
  /** By name, each running member, as `{ channel, close, isServing }`, once it has got that far. */
  running = new Map();
  /** The members that are being stopped, or wait to be started again. */
  down = new Set();
  /** The members that have not served since their disk was empty or damaged. No majority may count on them. */
  #notCaughtUp;
  /** The members that run on a disk with damage that they have not met yet. */
  latentDamage = new Set();
  /** The members whose disk has been made to fail, and that may therefore stop or log errors. */
  mayFail = new Set();
  /** The members that are not to start for now. */
  absent = new Set();
  /** By name, the backup that its next start restores. */
  restores = new Map();
  /** The work that is running under a lock, a permit or a schedule, each with its channel. */
  #holdings = new Set();
  /** What ends the wait for each close that is under way. */
  #closeWaits = new Set();
  /** Called with each new channel, and a promise of whether it got a view. */
  observers = [];

  constructor(readonly run) {
    this.#notCaughtUp = new Set(run.plan.names);
  }

  get channels() {
    return [...this.running.values()].map(({ channel }) => channel);
  }

  get leaders() {
    return this.channels.filter((channel) => channel.status().role === 'leader').map(({ name }) => name);
  }

  isLive(channel) {
    return this.running.get(channel.name)?.channel === channel;
  }

  get allServe() {
    const { sim, plan } = this.run;
    const serves = (name) =>
      !this.down.has(name) && this.running.get(name)?.isServing() && !sim.isStalled(name);
    return (
      plan.names.every(serves) && new Set(this.channels.map((channel) => channel.status().leader)).size === 1
    );
  }

  /** Whether a minority may lose all that it has, by the rules in the manual. */
  get mayLoseMinority() {
    for (const [name, { channel }] of this.running)
      if (channel.status().ready) this.#notCaughtUp.delete(name);
    const isFull = (channel) => channel.status().voters?.length === this.voterCount;
    const isWhole = this.#notCaughtUp.size + this.latentDamage.size === 0;
    return this.voterCount >= 3 && isWhole && this.allServe && this.channels.every(isFull);
  }

  get voterCount() {
    const { ready, voterCount } = this.run.plan;
    return ready === 'elastic' ? Math.min(5, voterCount) : voterCount;
  }

  async close({ channel, close }) {
    const { name } = channel;
    let abandon;
    const isAbandoned = new Promise((resolve) => (abandon = resolve));
    this.#closeWaits.add(abandon);
    const wasCutShort = await Promise.race([close().then(() => false), isAbandoned]);
    this.#closeWaits.delete(abandon);
    if (wasCutShort) return;
    // A label says that work under a lock goes on.
    assert.equal(
      this.run.sim.handles(name),
      Number([...this.#holdings].some((holding) => holding.channel === channel)),
      `${name} has timers or sockets left after its close.`,
    );
  }

  /** Notes that work under a lock, a permit or a schedule goes on at this channel, until the promise settles. */
  async holding(channel, work) {
    const holding = { channel };
    this.#holdings.add(holding);
    await work.finally(() => this.#holdings.delete(holding));
  }

  /** A close that a power cut has interrupted never ends. */
  abandonCloses() {
    for (const abandon of this.#closeWaits) abandon(true);
  }

  markNotCaughtUp(name) {
    this.#notCaughtUp.add(name);
  }

  get isAnyNotCaughtUp() {
    return this.#notCaughtUp.size > 0;
  }

  start(name) {
    if (this.absent.has(name)) return;
    const starting = this.run.plan.isZooKeeper ? this.#startServer(name) : this.#startMember(name);
    // One that crashes while it starts never finishes, so nobody waits for this.
    starting.catch((error) => this.#stopped(name, error));
  }

  /** `stop` ends the process, and may do more to its disk. */
  restart(name, stop, pauseMs) {
    if (this.down.has(name) || this.absent.has(name)) return;
    const { sim } = this.run;
    const member = this.running.get(name);
    this.down.add(name);
    this.running.delete(name);
    if (this.run.plan.ready === 'elastic') this.markNotCaughtUp(name);
    const stopAndStart = async () => {
      await stop(member);
      await sim.sleep(pauseMs);
      this.down.delete(name);
      this.start(name);
    };
    this.run.track(stopAndStart());
  }

  #stopped(name, error) {
    const { sim } = this.run;
    if (error.code === 'CLOSED' || this.run.operator.cures(name, error)) return;
    if (!this.mayFail.has(name) || !['DISK_FAILED', 'DATA_DAMAGED'].includes(error.code))
      return this.run.fail(error);
    this.run.paths.add(error.code === 'DISK_FAILED' ? 'stop on a failing disk' : 'damage found');
    const cure = () => {
      if (this.run.plan.sharesDirectory) {
        if (error.code === 'DATA_DAMAGED') this.run.fail(error);
        return sim.crash(name);
      }
      sim.crash(name, { keepUnsynced: sim.random.chance(0.5) });
      Object.assign(sim.disk(name), { capacityBytes: Infinity, failSyncs: false });
      if (error.code !== 'DATA_DAMAGED') return;
      if (this.latentDamage.delete(name)) this.markNotCaughtUp(name);
      if (!this.#notCaughtUp.has(name)) this.run.fail(error);
      sim.disk(name).wipe();
    };
    this.restart(name, cure, sim.random.pick([0, 300]));
  }

  async #startMember(name) {
    const { sim, plan, machines } = this.run;
    const { names, voterCount, ready, secret } = plan;
    const place = names.indexOf(name);
    const voteless =
      ready === 'zab' ? { observers: names.slice(voterCount) } : { learner: place >= voterCount };
    const properties = {
      bind_port: 7800 + place,
      hosts: names.map((_, other) => `127.0.0.1:${7800 + other}`),
      secret,
      ...(plan.isDurable && { members: names.slice(0, voterCount), ...voteless }),
      ...(ready === 'elastic' && { port_range: 0, min_members: names.length }),
      ...(plan.disasters && {
        bind_addr: sim.ipOf(name),
        bind_port: 7800,
        hosts: `${name}.peers:7800`,
        allow_insecure: true,
      }),
      ...(plan.disasters &&
        ready === 'elastic' && {
          min_members: 1,
          on_quorum_loss: plan.resets ? 'reset' : plan.recovers ? 'recover' : 'wait',
        }),
      ...(plan.placement && { min_members: 1, ...voteless }),
      ...(plan.sharesDirectory && { data_dir: 'data' }),
      ...(plan.placement === 'loopback' && { hosts: undefined, bind_port: undefined, port_range: 9 }),
      ...(plan.placement === 'hosts' && {
        bind_addr: sim.ipOf(name),
        bind_port: 7800,
        hosts: names.map((other) => `${sim.ipOf(other)}:7800`),
        allow_insecure: true,
      }),
    };
    const channel = await sim.open(plan.stack, { name, properties, ...(plan.hasConsensus && { machines }) });
    this.running.set(name, {
      channel,
      close: () => channel.close(),
      isServing: () => channel.status().ready,
    });
    channel.on('error', (error) => this.isLive(channel) && this.#stopped(name, error));
    const restore = this.restores.get(name);
    this.restores.delete(name);
    const connecting = channel.connect(undefined, restore && { restore });
    const hasView = connecting.then(
      () => true,
      () => false,
    );
    for (const observe of this.observers) observe(channel, hasView);
    await connecting.catch((error) => this.isLive(channel) && Promise.reject(error));
  }

  async #startServer(name) {
    const { sim, plan } = this.run;
    const id = plan.names.indexOf(name) + 1;
    const config = {
      ...{ myid: id, dataDir: '/data', clientPort: 2180 + id, tickTime: 500, maxClientCnxns: 0 },
      ...{
        snapCount: sim.random.pick([20, 100_000]),
        'quorate.consensus': plan.ready,
        standaloneEnabled: false,
      },
      '4lw.commands.whitelist': '*',
      ...serverLines(plan.voterCount, plan.names.length - plan.voterCount),
    };
    const server = await sim.start(name, (env) => ZooKeeperServer.start(config, { env }));
    if (this.down.has(name)) return;
    const { channel } = server;
    this.running.set(name, {
      channel,
      close: () => server.close(),
      isServing: () => server.role && channel.status().ready,
    });
    server.on('error', (error) => this.isLive(channel) && this.#stopped(name, error));
    for (const observe of this.observers) observe(channel, Promise.resolve(true));
  }
}
