import { builtIns } from '../built-in.js';
import type { ChannelOptions } from '../channel/setup.js';
import type { StateMachines } from '../machines/state-machine.js';
import { loadStack, type StackSource } from '../config/index.js';
import { DEFAULT_PORTS } from '../core/address.js';
import type { Env } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { Channel } from '../index.js';
import { layerIdOf } from '../wire/message.js';
import { DatabaseServer, type SimulatedDatabase } from './database.js';
import { SimulatedDisk } from './disk.js';
import { SimulatedApiServer, type SimulatedKubernetes } from './kubernetes.js';
import { recordingLogger, type LogLine } from './logger.js';
import { MachineChecker } from './machine-checker.js';
import { SimulatedNetwork } from './network.js';
import type { Interceptor } from './packet.js';
import { SimulatedProcess } from './process.js';
import type { SeededRandom } from './random.js';
import type { Scheduler } from './scheduler.js';
import { Wires, type NetworkFaults } from './wires.js';

/** A member, by its name or by any channel that has had the name. */
export type Who = string | { readonly name: string };

/** The options of `sim.open`: those of `Channel.open`, and where the member runs. */
export type MemberOptions<M extends StateMachines> = Omit<ChannelOptions<M>, 'env'> & {
  readonly name: string;
  /** The host to run on. It is the member's name unless two members are to have the same name. */
  readonly host?: string;
};
/** The options that `sim.cluster` gives to every member. */
export type ClusterOptions<M extends StateMachines> = Omit<ChannelOptions<M>, 'env' | 'name'>;

/** The options of `sim.crash`. */
export interface CrashOptions {
  /** The disk keeps even what was not synced, as after `kill -9`. By default it is as after a power cut. */
  readonly keepUnsynced?: boolean;
  /** Peers see no connection close, and must notice the silence. */
  readonly silently?: boolean;
}

/** One simulated computer. Its disk outlives the processes that run on it. */
interface Host {
  ip: string;
  readonly disk: SimulatedDisk;
  run?: Run;
}

/** The latest process on a host. */
interface Run {
  readonly process: SimulatedProcess;
  program?: Program;
  /** Set if the program is a channel, so that `restart` can open it again. */
  member?: OpenedMember;
}

interface OpenedMember {
  readonly channel: Channel;
  readonly stack: StackSource;
  readonly options: MemberOptions<StateMachines>;
}

/** What runs on a host. A crash closes it, so that its calls in flight end. */
export interface Program {
  /** Called when its host crashes. */
  close(options: { graceful: false }): unknown;
}

export const DEFAULT_WAIT_MS = 30_000;
const POLL_MS = 5;

/** The key under which `simulate` checks users' state machines. Not part of the public API. */
export const machineChecker = Symbol('machineChecker');

const nameOf = (who: Who): string => (typeof who === 'string' ? who : who.name);

/** A virtual network of hosts, one for each member's name. */
export class Simulation {
  /** For the scenario's own choices, so that they replay with the seed. */
  readonly random: SeededRandom;
  /** What the members have logged. */
  readonly logs: LogLine[] = [];
  readonly [machineChecker] = new MachineChecker(this.logs);
  /** Holds the folders that all hosts have mounted, such as that of FILE_PING, and the `data_dir` of an elastic group. */
  readonly sharedDisk: SimulatedDisk;
  readonly #wires: Wires;
  readonly #network: SimulatedNetwork;
  readonly #database: DatabaseServer;
  readonly #apiServer = new SimulatedApiServer();
  readonly #hosts = new Map<string, Host>();
  #ipsGiven = 0;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly source: SeededRandom,
  ) {
    this.random = source.fork();
    this.#wires = new Wires(scheduler, source.fork());
    this.sharedDisk = new SimulatedDisk(source.fork());
    this.#network = new SimulatedNetwork(this.#wires);
    this.#database = new DatabaseServer(this.#wires);
    for (const layer of builtIns.layers) this.#wires.layers.set(layerIdOf(layer.name), layer);
  }

  /** Virtual milliseconds since the start. */
  get now(): number {
    return this.scheduler.now;
  }

  /** The network's loss, delay and bandwidth. Set its fields to change them. */
  get network(): NetworkFaults {
    return this.#wires;
  }

  /** What host names resolve to: IP addresses, or for SRV records `name:port`. */
  get dns(): Map<string, readonly string[]> {
    return this.#network.dns;
  }

  /** The database of SQL_PING. For `partition` and `cut`, its name is `'database'`. */
  get database(): SimulatedDatabase {
    return this.#database;
  }

  /** The API server that KUBE_PING asks. */
  get kubernetes(): SimulatedKubernetes {
    return this.#apiServer;
  }

  /** A checksum of all traffic and its timing. Runs with the same seed have the same one. */
  get fingerprint(): number {
    return this.#wires.fingerprint;
  }

  /** As `Channel.open`, on the host of that name. */
  async open<M extends StateMachines = StateMachines>(
    stack: StackSource,
    options: MemberOptions<M>,
  ): Promise<Channel<M>> {
    const { host = options.name, ...channelOptions } = options;
    for (const layer of options.layers ?? []) this.#wires.layers.set(layerIdOf(layer.name), layer);
    const channel = await this.start(host, (env) => Channel.open(stack, { ...channelOptions, env }));
    this.#runOf(host).member = { channel, stack, options };
    return channel;
  }

  /** Starts a process on that host, for anything that takes an `env`. One that still runs there crashes first. */
  async start<P extends Program>(host: string, launch: (env: Env) => P | Promise<P>): Promise<P> {
    const where = this.#hostNamed(host);
    if (where.run) this.#endRun(where.run);
    const process = new SimulatedProcess(this.scheduler, host, where.ip);
    const run: Run = (where.run = { process });
    return (run.program = await launch({
      clock: process,
      random: this.source.fork(),
      network: this.#network.of(process),
      disk: where.disk.mount(process),
      sharedDisk: this.sharedDisk.mount(process),
      openMemberTable: (options) => this.#database.connect(process, options),
      kubernetes: this.#apiServer.of(process),
      log: recordingLogger(() => this.now, this.logs),
      watchMachine: (...copy) => this[machineChecker].watch(...copy),
    }));
  }

  /** Starts members with `members`, `hosts` and `bind_port` filled in, and waits until all are ready in one view. */
  async cluster<M extends StateMachines = StateMachines>(
    stack: StackSource,
    names: readonly string[] = ['A', 'B', 'C'],
    options: ClusterOptions<M> = {},
  ): Promise<Channel<M>[]> {
    const hosts = names.map((_, index) => `127.0.0.1:${DEFAULT_PORTS.first + index}`);
    const definitions = [...builtIns.layers, ...(options.layers ?? [])];
    const channels: Channel<M>[] = [];
    for (const [index, name] of names.entries()) {
      const filled = {
        members: names,
        min_members: names.length,
        hosts,
        bind_port: DEFAULT_PORTS.first + index,
      };
      const { unusedProperties } = loadStack(stack, {
        definitions,
        properties: { ...filled, ...options.properties },
        environment: {},
      });
      const used = Object.entries(filled).filter(([property]) => !unusedProperties.includes(property));
      const properties = { ...Object.fromEntries(used), ...options.properties };
      channels.push(await this.open(stack, { ...options, name, properties }));
    }
    await Promise.all(channels.map((channel) => channel.connect()));
    const isFormed = (channel: Channel<M>): boolean =>
      channel.status().ready &&
      channel.view?.members.length === names.length &&
      channel.view.id === channels[0]?.view?.id;
    await this.until(() => channels.every(isFormed));
    return channels;
  }

  /** The latest channel of that name. */
  channel<M extends StateMachines = StateMachines>(who: Who): Channel<M> {
    return this.#memberOf(who).channel as unknown as Channel<M>;
  }

  /** That member's disk, to look into or to break. */
  disk(who: Who): SimulatedDisk {
    return this.#hostNamed(nameOf(who)).disk;
  }

  /** The address that only this member's host has. All hosts share 127.0.0.1. */
  ipOf(who: Who): string {
    return this.#hostNamed(nameOf(who)).ip;
  }

  /** Gives a member's host another address, as when a pod moves with its volume. It holds from the next `open`. */
  moveToNewIp(who: Who): string {
    return (this.#hostNamed(nameOf(who)).ip = this.#newIp());
  }

  /** Forwards TCP and UDP from one `address:port` to another. */
  mapPort(outer: string, inner: string): void {
    this.#wires.portMappings.set(outer, inner);
  }

  /** Resolves after that much virtual time. */
  sleep(durationMs: number): Promise<void> {
    return new Promise((resolve) => this.scheduler.at(this.now + durationMs, resolve));
  }

  /** Resolves to the first truthy value of `condition`, and rejects if there is none in time. */
  async until<T>(
    condition: () => T,
    { timeout = DEFAULT_WAIT_MS } = {},
  ): Promise<NonNullable<Exclude<T, false>>> {
    const deadline = this.now + timeout;
    for (;;) {
      const value = condition();
      if (value) return value as NonNullable<Exclude<T, false>>;
      if (this.now >= deadline)
        throw new QuorateError('TIMEOUT', `Still false after ${timeout} virtual ms: ${String(condition)}`);
      await this.sleep(Math.min(POLL_MS, deadline - this.now));
    }
  }

  /** Cuts every path between members of different groups. It adds to earlier cuts. */
  partition(...groups: readonly (readonly Who[])[]): void {
    for (const group of groups) {
      for (const other of groups.filter((candidate) => candidate !== group).flat()) {
        for (const who of group) this.cut(who, other);
      }
    }
  }

  /** Cuts a member off from all that have been opened so far. */
  isolate(who: Who): void {
    this.partition([who], [...this.#hosts.keys()]);
  }

  /** Cuts one direction. */
  cut(from: Who, to: Who): void {
    this.#wires.cut(nameOf(from), nameOf(to));
  }

  /** Ends every partition and cut. */
  heal(): void {
    this.#wires.heal();
  }

  /** Shows every message to `interceptor` as it is sent. Returns a function that stops this. */
  intercept(interceptor: Interceptor): () => void {
    this.#wires.interceptors.add(interceptor);
    return () => this.#wires.interceptors.delete(interceptor);
  }

  /** For a scenario that breaks this state machine on purpose: from now on, its faults do not fail the run. */
  expectFaulty(machine: string): void {
    this[machineChecker].exempt.add(machine);
  }

  /** Holds the member's event loop. */
  stall(who: Who, durationMs: number): void {
    this.#runOf(who).process.stall(durationMs);
  }

  /** Whether `stall` still holds that member's event loop. */
  isStalled(who: Who): boolean {
    return this.#runOf(who).process.isStalled;
  }

  /** Moves that member's wall clock, forwards or back. */
  stepWallClock(who: Who, byMs: number): void {
    this.#runOf(who).process.wallOffsetMs += byMs;
  }

  /** Makes the member's clocks and new timers run fast (above 1) or slow, until it restarts. */
  setClockRate(who: Who, rate: number): void {
    this.#runOf(who).process.setRate(rate);
  }

  /** Ends the member on the spot. Its calls in flight reject, so that nothing waits for them for ever. */
  crash(who: Who, { keepUnsynced = false, silently = false }: CrashOptions = {}): void {
    const { process, program } = this.#runOf(who);
    process.alive = false;
    if (!silently) this.#network.release(process);
    if (keepUnsynced) this.disk(who).kill();
    else this.disk(who).powerCut();
    this.sharedDisk.unmount(process);
    program?.close({ graceful: false });
  }

  /** Crashes every member at once, and cuts the power of `sharedDisk` too. */
  powerCut(): void {
    for (const [name, { run }] of this.#hosts) if (run?.process.alive) this.crash(name);
    this.sharedDisk.powerCut();
  }

  /** Opens and connects the member as before, on the same disk. It crashes first if it still runs. */
  async restart<M extends StateMachines = StateMachines>(who: Who): Promise<Channel<M>> {
    const { stack, options, channel: previous } = this.#memberOf(who);
    const channel = await this.open(stack, options as MemberOptions<M>);
    await channel.connect(previous.status().cluster);
    return channel;
  }

  /** The timers, ports and connections that the member holds. After `close` there are none. */
  handles(who: Who): number {
    const { process } = this.#runOf(who);
    return process.timers + this.#network.handlesOf(process) + this.#apiServer.handlesOf(process);
  }

  #endRun({ process }: Run): void {
    if (process.alive) this.crash(process.name);
    else this.#network.release(process);
  }

  #newIp(): string {
    const number = ++this.#ipsGiven;
    return `10.0.${number >> 8}.${number & 255}`;
  }

  #hostNamed(name: string): Host {
    const host = this.#hosts.get(name) ?? {
      ip: this.#newIp(),
      disk: new SimulatedDisk(this.source.fork()),
    };
    this.#hosts.set(name, host);
    return host;
  }

  #memberOf(who: Who): OpenedMember {
    const { member } = this.#runOf(who);
    if (member) return member;
    throw new QuorateError(
      'BAD_ARGUMENT',
      `"${nameOf(who)}" was not opened as a channel. Use \`start\` for it.`,
    );
  }

  #runOf(who: Who): Run {
    const run = this.#hosts.get(nameOf(who))?.run;
    if (run) return run;
    throw new QuorateError(
      'BAD_ARGUMENT',
      `No member named "${nameOf(who)}" has been opened in this simulation.`,
    );
  }
}
