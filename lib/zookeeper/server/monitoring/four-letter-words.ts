import { Buffer } from 'node:buffer';
import { hostname } from 'node:os';
import { crc32 } from 'node:zlib';
import { formatAddress } from '../../../core/address.js';
import { version } from '../../../core/version.js';
import { Op } from '../../protocol/codes.js';
import type { FrameCutter } from '../../protocol/frames.js';
import { JuteWriter } from '../../protocol/jute.js';
import { saveZnode } from '../../state/znode.js';
import type { Connection } from '../connections/connection.js';
import { storageDirectory } from '../member.js';
import type { Channel } from '../../../index.js';
import type { Clock } from '../../../util/clock.js';
import type { Settings } from '../../config/settings.js';
import type { ZooKeeperMachine } from '../../state/machine.js';
import type { ConnectionFactory } from '../connections/connection-factory.js';
import type { Role } from '../role.js';
import type { WatchManager } from '../watch-manager.js';
import { nodeCount, type Metrics } from './metrics.js';

/* The four-letter words. Scripts match these texts, so they have ZooKeeper's shape. */

/** By name, words that only a server with a role answers. */
type Words = Readonly<Record<string, (role: Role) => string>>;

export interface ClientPorts {
  readonly plain: number | undefined;
  readonly secure: number | undefined;
}

/** Clients read the leading digits, and gate features on them. */
const VERSION = `3.9.0-quorate-${version}, built on Node.js ${process.versions.node}`;
const NOT_SERVING = 'This ZooKeeper instance is not currently serving requests\n';
const OP_NAMES = new Map<number, string>(
  Object.entries(Op).map(([name, type]) => [type, name.slice(0, 4).toUpperCase()]),
);

const hex = (value: bigint | number): string => `0x${BigInt.asUintN(64, BigInt(value)).toString(16)}`;
const lines = (...all: (string | readonly string[])[]): string =>
  all
    .flat()
    .map((line) => `${line}\n`)
    .join('');
const pairs = (separator: string, values: Record<string, unknown>): string[] =>
  Object.entries(values).map(([key, value]) => `${key}${separator}${String(value)}`);
/** A watched path is any text that a client sent, and must not pass for further lines. */
const printable = (path: string): string => path.replace(/\p{Cc}/gu, '?');

function describe({ socket, requests, stats: { own } }: Connection, details = {}): string {
  const counts = { queued: requests.length, recved: own.received, sent: own.sent };
  return ` /${formatAddress(socket.remote)}[1](${pairs('=', { ...counts, ...details }).join()})`;
}

const describeAll = (connections: Iterable<Connection>): string[] =>
  Array.from(connections, (connection) => describe(connection));

function describeFully(connection: Connection, clock: Clock, zxid: bigint): string {
  const { session, openedAt } = connection;
  if (!session) return describe(connection);
  const { own } = connection.stats;
  const wallTimeOf = (moment: number): number => Math.round(clock.wallTime() - clock.now() + moment);
  return describe(connection, {
    sid: hex(session.id),
    lop: OP_NAMES.get(own.last?.type ?? NaN) ?? 'SESS',
    est: wallTimeOf(openedAt),
    to: session.timeoutMs,
    lcxid: hex(Math.max(0, own.last?.xid ?? 0)),
    lzxid: hex(zxid),
    lresp: wallTimeOf(own.last?.at ?? openedAt),
    llat: Math.floor(own.lastLatency),
    minlat: Math.floor(own.minLatency),
    avglat: Math.floor(own.averageLatency),
    maxlat: Math.floor(own.maxLatency),
  });
}

export function connectionWords(
  connections: ConnectionFactory,
  clock: Clock,
  machine: () => ZooKeeperMachine,
): Words {
  const { stats } = connections;
  const summary = (role: Role, clients: string[]): string =>
    lines(
      `Zookeeper version: ${VERSION}`,
      role === 'read-only' ? 'READ-ONLY mode; serving only read-only clients' : [],
      clients,
      pairs(': ', {
        'Latency min/avg/max': [
          Math.floor(stats.minLatency),
          stats.averageLatency.toFixed(4),
          Math.floor(stats.maxLatency),
        ].join('/'),
        Received: stats.received,
        Sent: stats.sent,
        Connections: connections.size,
        Outstanding: connections.outstanding.requests,
        Zxid: hex(machine().tree.zxid),
        Mode: role,
        'Node count': nodeCount(machine().tree),
      }),
    );
  return {
    srvr: (role) => summary(role, []),
    stat: (role) => summary(role, ['Clients:', ...describeAll(connections), '']),
    cons: () =>
      lines(
        Array.from(connections, (one) => describeFully(one, clock, machine().tree.zxid)),
        '',
      ),
    srst() {
      stats.reset();
      return lines('Server stats reset.');
    },
    crst() {
      for (const connection of connections) connection.stats.own.reset();
      return lines('Connection stats reset.');
    },
  };
}

export const metricWords = (metrics: () => Metrics, channel: Pick<Channel, 'status'>): Words => ({
  mntr: (role) =>
    lines(pairs('\t', { version: VERSION, server_state: role, ...metrics() }).map((line) => `zk_${line}`)),
  dirs() {
    const { snapshotBytes, logBytes } = channel.status();
    return lines(pairs(': ', { datadir_size: snapshotBytes, logdir_size: logBytes }));
  },
});

export const configurationWords = (
  settings: Settings,
  machine: () => ZooKeeperMachine,
  ports: () => ClientPorts,
): Words => ({
  conf(role) {
    const { tickTime, maxClientCnxns, minSessionTimeout, maxSessionTimeout, serverId } = settings;
    const directory = storageDirectory(settings);
    const own = settings.ensemble?.servers.find(({ id }) => id === serverId);
    const { plain = -1, secure = -1 } = ports();
    return lines(
      pairs('=', { clientPort: plain, secureClientPort: secure, dataDir: directory, dataLogDir: directory }),
      pairs('=', { tickTime, maxClientCnxns, minSessionTimeout, maxSessionTimeout, serverId }),
      own
        ? pairs('=', {
            electionPort: own.electionPort,
            quorumPort: own.peer.port,
            peerType: Number(role === 'observer'),
          })
        : [],
      own ? ['membership: ', machine().ensemble.text] : [],
    );
  },
});

export const stateWords = (machine: () => ZooKeeperMachine, connections: Iterable<Connection>): Words => ({
  dump() {
    const { sessions, tree } = machine();
    return lines(
      'SessionTracker dump:',
      `Global Sessions(${sessions.size}):`,
      Array.from(sessions.values(), ({ id, timeoutMs }) => `${hex(id)}\t${timeoutMs}ms`),
      'ephemeral nodes dump:',
      `Sessions with Ephemerals (${tree.ephemerals.size}):`,
      [...tree.ephemerals].flatMap(([id, nodes]) => [
        `${hex(id)}:`,
        ...Array.from(nodes, ({ path }) => `\t${path}`),
      ]),
      'Connections dump:',
      describeAll(connections),
    );
  },
  /** Servers at the same zxid give the same number. */
  hash() {
    const { tree } = machine();
    const writer = new JuteWriter();
    let sum = 0;
    for (const node of tree.nodes.values()) {
      saveZnode(writer, node);
      sum = (sum + crc32(writer.take())) % 2 ** 52;
    }
    return lines(`${tree.zxid.toString(16)}: ${sum}`);
  },
});

const sessionOf = (watcher: unknown): string => hex((watcher as Connection).session?.id ?? 0n);

export const watchWords = (watches: WatchManager): Words => ({
  wchs: () =>
    lines(
      `${watches.byWatcher.size} connections watching ${watches.byPath.size} paths`,
      `Total watches:${watches.count}`,
    ),
  wchc: () =>
    lines(
      [...watches.byWatcher].flatMap(([watcher, { paths }]) => [
        sessionOf(watcher),
        ...Array.from(paths, (path) => `\t${printable(path)}`),
      ]),
      '',
    ),
  wchp: () =>
    lines(
      [...watches.byPath].flatMap(([path, watchers]) => [
        printable(path),
        ...Array.from(watchers.keys(), (one) => `\t${sessionOf(one)}`),
      ]),
      '',
    ),
});

const environment = (): string =>
  lines(
    'Environment:',
    pairs('=', {
      'zookeeper.version': VERSION,
      'host.name': hostname(),
      'node.version': process.versions.node,
      'os.name': process.platform,
      'os.arch': process.arch,
    }),
  );

/** Recognises a four-letter word at the start of a connection, and answers it if the whitelist allows. */
export class FourLetterWords {
  /** Only kept for `gtmk` and `stmk`. */
  #traceMask = 306n;
  /** It starts with the words that a server answers even while it serves nobody. */
  readonly #words = new Map<string, (role: Role | undefined, argument: Buffer) => string>([
    ['ruok', () => 'imok'],
    ['isro', (role) => (!role ? 'null' : role === 'read-only' ? 'ro' : 'rw')],
    ['envi', environment],
    ['gtmk', () => String(this.#traceMask)],
    ['stmk', (_role, mask) => String((this.#traceMask = mask.readBigInt64BE()))],
  ]);

  constructor(
    private readonly settings: Pick<Settings, 'fourLetterWords' | 'readOnlyMode'>,
    whileServing: Words,
  ) {
    for (const [name, word] of Object.entries(whileServing))
      this.#words.set(name, (role) => (role ? word(role) : NOT_SERVING));
  }

  /** Undefined unless the input begins with a word in place of a length. */
  answer(input: FrameCutter, role: Role | undefined): Buffer | 'incomplete' | undefined {
    const name = input.peekBytes(4)?.toString('latin1') ?? '';
    const word = this.#words.get(name);
    if (!word) return undefined;
    const { fourLetterWords, readOnlyMode } = this.settings;
    // zkServer.sh needs the one, and read-only clients the other.
    const isAlwaysOn = name === 'srvr' || (name === 'isro' && readOnlyMode);
    if (!isAlwaysOn && fourLetterWords !== 'all' && !fourLetterWords.has(name))
      return Buffer.from(lines(`${name} is not executed because it is not in the whitelist.`));
    const argument = input.peekBytes(name === 'stmk' ? 12 : 4)?.subarray(4);
    return argument ? Buffer.from(word(role, argument)) : 'incomplete';
  }
}
