import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { CLI, eventually, freePortRange } from './processes.js';
import { fourLetterWord } from './zk-wire.js';

const HOST = '127.0.0.1';

/** Debian's zookeeper.jar does not name all the parts of Netty that its TLS needs. */
const NETTY = ['netty-codec', 'netty-resolver', 'netty-transport-native-unix-common'];

export const APACHE_CLASSPATH = ['zookeeper', 'slf4j-simple', ...NETTY]
  .map((name) => `/usr/share/java/${name}.jar`)
  .join(':');

/** A short-lived JVM starts sooner without its optimising compiler and its collector threads. */
export const QUICK_JVM = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData', '-Xmx256m'];

const COMMANDS = {
  apache: (flags, file) => [
    'java',
    ...[...QUICK_JVM, '-cp', APACHE_CLASSPATH, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', ...flags],
    ...['org.apache.zookeeper.server.quorum.QuorumPeerMain', file],
  ],
  quorate: (flags, file) => [process.execPath, CLI, 'zk-server', ...flags, file],
};

const DEFAULTS = [
  ...['tickTime=500', 'initLimit=40', 'syncLimit=10', 'maxSessionTimeout=60000', 'maxClientCnxns=0'],
  ...['admin.enableServer=false', '4lw.commands.whitelist=*'],
];

/** For a test run that ends before its hooks do. */
const unclosed = new Set();
process.on('exit', () => {
  for (const cluster of unclosed) {
    for (const server of cluster.servers) server.signal('SIGKILL');
    rmSync(cluster.directory, { recursive: true, force: true, maxRetries: 3 });
  }
});

class ZkServer {
  /** Both streams of every run so far. */
  output = '';
  #command;
  #child;
  #ended;

  constructor({ id, command, directory, ports: [port, peerPort, electionPort, sparePort] }) {
    Object.assign(this, { id, directory, port, peerPort, electionPort, sparePort });
    this.address = { host: HOST, port };
    this.connectString = `${HOST}:${port}`;
    this.configFile = join(directory, 'zoo.cfg');
    this.dataDir = join(directory, 'data');
    this.#command = command(this.configFile);
  }

  get isRunning() {
    return this.#child !== undefined;
  }

  get pid() {
    return this.#child?.pid;
  }

  /** Does not wait, since a member of an ensemble cannot serve alone. */
  launch() {
    if (this.isRunning) throw new Error(`Server ${this.id} is running already.`);
    const [program, ...args] = this.#command;
    const child = spawn(program, args, { cwd: this.directory, stdio: ['ignore', 'pipe', 'pipe'] });
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding('utf8').on('data', (text) => (this.output += text));
    child.on('error', (error) => (this.output += error.message));
    this.#child = child;
    this.#ended = new Promise((resolve) =>
      child.on('close', (code) => {
        this.#child = undefined;
        resolve(code);
      }),
    );
  }

  signal(name) {
    this.#child?.kill(name);
  }

  /** Resolves to the exit code. */
  stop(signal = 'SIGTERM') {
    this.signal(signal);
    return this.#ended;
  }

  kill() {
    return this.stop('SIGKILL');
  }

  /** Kills it if it runs, starts it on the same files, and waits until it serves. */
  async restart() {
    await this.kill();
    this.launch();
    await this.serving();
  }

  word(word) {
    return fourLetterWord(this.address, word);
  }

  /** `standalone`, `leader`, `follower`, `observer` or `read-only`. Undefined while it does not serve. */
  async mode() {
    // Apache never closes a connection that it accepted in the first moments of its start.
    const answer = await fourLetterWord(this.address, 'srvr', { timeoutMs: 3000 });
    return /^Mode: (.+)$/m.exec(answer)?.[1];
  }

  serving() {
    return eventually(async () => {
      if (!this.isRunning) throw new Error(`Server ${this.id} has ended:\n${this.output}`);
      expect(await this.mode(), `The mode of server ${this.id}, which said:\n${this.output}\n`).to.exist;
    });
  }
}

class ZkCluster {
  directory = mkdtempSync(join(tmpdir(), 'quorate-zk-'));
  /** In the order of their ids, which start at 1. Observers come last. */
  servers = [];

  get connectString() {
    return this.servers.map(({ connectString }) => connectString).join(',');
  }

  /** Waits until every running server serves and one of them leads. Returns it first, then the others. */
  leaderFirst() {
    return eventually(async () => {
      const running = this.servers.filter(({ isRunning }) => isRunning);
      const modes = await Promise.all(running.map((server) => server.mode()));
      const leaders = running.filter((_, place) => ['leader', 'standalone'].includes(modes[place]));
      expect(modes).not.to.include(undefined);
      expect(leaders.length, `Leaders among ${modes}`).to.equal(1);
      return [...leaders, ...running.filter((server) => server !== leaders[0])];
    });
  }

  async close() {
    await Promise.all(this.servers.map((server) => server.kill()));
    rmSync(this.directory, { recursive: true, force: true });
    unclosed.delete(this);
  }
}

/**
 * Starts real servers of a `kind`, 'apache' or 'quorate', and waits until all serve. One participant with no
 * observers is standalone. `config` holds zoo.cfg lines, which override ours, or is a function from a server to
 * them. Each server has a free `sparePort`, as for `secureClientPort`. `flags` are like `-Dkey=value`.
 */
export async function startZk(kind, { participants = 1, observers = 0, config = [], flags = [] } = {}) {
  const count = participants + observers;
  const ports = await freePortRange(4 * count);
  const cluster = new ZkCluster();
  unclosed.add(cluster);
  try {
    cluster.servers = Array.from(
      { length: count },
      (_, place) =>
        new ZkServer({
          id: place + 1,
          command: (file) => COMMANDS[kind](flags, file),
          directory: join(cluster.directory, String(place + 1)),
          ports: ports.slice(4 * place),
        }),
    );
    const roleOf = ({ id }) => (id > participants ? 'observer' : 'participant');
    const lineOf = (server) =>
      `server.${server.id}=${HOST}:${server.peerPort}:${server.electionPort}:${roleOf(server)};${server.connectString}`;
    for (const server of cluster.servers) {
      const lines = [
        ...DEFAULTS,
        `dataDir=${server.dataDir}`,
        `clientPort=${server.port}`,
        `clientPortAddress=${HOST}`,
        ...(count > 1 ? [`peerType=${roleOf(server)}`, ...cluster.servers.map(lineOf)] : []),
        ...(typeof config === 'function' ? config(server) : config),
      ];
      mkdirSync(server.dataDir, { recursive: true });
      if (count > 1) writeFileSync(join(server.dataDir, 'myid'), `${server.id}\n`);
      writeFileSync(server.configFile, lastOfEachKey(lines).join('\n') + '\n');
      server.launch();
    }
    await Promise.all(cluster.servers.map((server) => server.serving()));
    return cluster;
  } catch (error) {
    await cluster.close();
    throw error;
  }
}

const lastOfEachKey = (lines) => [...new Map(lines.map((line) => [line.split('=')[0], line])).values()];

/** Call it inside `describe`. Returns a `startZk` whose servers are gone after each test, or when `hook` runs. */
export function zkSandbox(hook = afterEach) {
  const starts = [];
  hook(async () => {
    for (const { value } of await Promise.allSettled(starts.splice(0))) await value?.close();
  });
  return (kind, options) => {
    starts.push(startZk(kind, options));
    return starts.at(-1);
  };
}
