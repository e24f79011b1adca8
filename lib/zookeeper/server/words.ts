import { hostname } from 'node:os';
import { crc32 } from 'node:zlib';
import { formatAddress } from '../../core/address.js';
import { version } from '../../core/version.js';
import { Op } from '../protocol/codes.js';
import type { FrameCutter } from '../protocol/frames.js';
import { JuteWriter } from '../protocol/jute.js';
import { saveZnode } from '../state/znode.js';
import type { Connection } from './connection.js';
import { storageDirectory } from './member.js';
import type { Service } from './service.js';

/* The four-letter words. Scripts match these texts, so they have ZooKeeper's shape. */

type Word = (service: Service, argument: Buffer) => string;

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

/** ZooKeeper counts the root twice. */
const nodeCount = ({ machine }: Service): number => machine.tree.nodes.size + 1;

const serving =
  (word: Word): Word =>
  (service, argument) =>
    service.role ? word(service, argument) : NOT_SERVING;

function describe(
  { socket, order, traffic, session, openedAt, service }: Connection,
  isBrief: boolean,
): string {
  const { own } = traffic;
  const { clock } = service.env;
  const wallTimeOf = (moment: number): number => Math.round(clock.wallTime() - clock.now() + moment);
  const counts = { queued: order.length, recved: own.received, sent: own.sent };
  const details = session &&
    !isBrief && {
      sid: hex(session.id),
      lop: OP_NAMES.get(own.last?.type ?? NaN) ?? 'SESS',
      est: wallTimeOf(openedAt),
      to: session.timeoutMs,
      lcxid: hex(Math.max(0, own.last?.xid ?? 0)),
      lzxid: hex(service.machine.tree.zxid),
      lresp: wallTimeOf(own.last?.at ?? openedAt),
      llat: Math.floor(own.lastLatency),
      minlat: Math.floor(own.minLatency),
      avglat: Math.floor(own.averageLatency),
      maxlat: Math.floor(own.maxLatency),
    };
  return ` /${formatAddress(socket.remote)}[1](${pairs('=', { ...counts, ...details }).join()})`;
}

const connections = ({ clients }: Service, isBrief: boolean): string[] =>
  Array.from(clients, (one) => describe(one, isBrief));

const summary = (listsClients: boolean): Word =>
  serving((service) => {
    const { traffic, machine, role } = service;
    return lines(
      `Zookeeper version: ${VERSION}`,
      role === 'read-only' ? 'READ-ONLY mode; serving only read-only clients' : [],
      listsClients ? ['Clients:', ...connections(service, true), ''] : [],
      pairs(': ', {
        'Latency min/avg/max': [
          Math.floor(traffic.minLatency),
          traffic.averageLatency.toFixed(4),
          Math.floor(traffic.maxLatency),
        ].join('/'),
        Received: traffic.received,
        Sent: traffic.sent,
        Connections: service.clients.size,
        Outstanding: service.load.requests,
        Zxid: hex(machine.tree.zxid),
        Mode: role,
        'Node count': nodeCount(service),
      }),
    );
  });

export function monitorFigures(service: Service): Record<string, string | number | undefined> {
  const { traffic, machine, role, channel } = service;
  const { tree } = machine;
  const { voters = [], commitIndex = 0, appliedIndex = 0 } = channel.status();
  const learners = service.liveServers.filter((name) => name !== channel.name);
  const followers = learners.filter((name) => voters.includes(name)).length;
  return {
    version: VERSION,
    server_state: role,
    avg_latency: traffic.averageLatency.toFixed(4),
    max_latency: Math.floor(traffic.maxLatency),
    min_latency: Math.floor(traffic.minLatency),
    packets_received: traffic.received,
    packets_sent: traffic.sent,
    num_alive_connections: service.clients.size,
    outstanding_requests: service.load.requests,
    znode_count: nodeCount(service),
    watch_count: service.watches.count,
    ephemerals_count: [...tree.ephemerals.values()].reduce((sum, nodes) => sum + nodes.size, 0),
    approximate_data_size: tree.bytes,
    global_sessions: machine.sessions.size,
    local_sessions: service.sessions.local.size,
    uptime: Math.floor(service.env.clock.now() - service.startedAt),
    quorum_size: voters.length,
    unapplied_commits: commitIndex - appliedIndex,
    ...(role === 'leader' && {
      learners: learners.length,
      synced_followers: followers,
      synced_observers: learners.length - followers,
    }),
  };
}

const monitor: Word = (service) => lines(pairs('\t', monitorFigures(service)).map((line) => `zk_${line}`));

function configuration({ settings, ports, machine, role }: Service): string {
  const { tickTime, maxClientCnxns, minSessionTimeout, maxSessionTimeout, serverId } = settings;
  const directory = storageDirectory(settings);
  const own = settings.ensemble?.servers.find(({ id }) => id === serverId);
  return lines(
    pairs('=', {
      clientPort: ports.plain ?? -1,
      secureClientPort: ports.secure ?? -1,
      dataDir: directory,
      dataLogDir: directory,
    }),
    pairs('=', { tickTime, maxClientCnxns, minSessionTimeout, maxSessionTimeout, serverId }),
    own
      ? pairs('=', {
          electionPort: own.electionPort,
          quorumPort: own.peer.port,
          peerType: Number(role === 'observer'),
        })
      : [],
    own ? ['membership: ', machine.ensemble.text] : [],
  );
}

const dump = (service: Service): string =>
  lines(
    'SessionTracker dump:',
    `Global Sessions(${service.machine.sessions.size}):`,
    Array.from(service.machine.sessions.values(), ({ id, timeoutMs }) => `${hex(id)}\t${timeoutMs}ms`),
    'ephemeral nodes dump:',
    `Sessions with Ephemerals (${service.machine.tree.ephemerals.size}):`,
    [...service.machine.tree.ephemerals].flatMap(([id, nodes]) => [
      `${hex(id)}:`,
      ...Array.from(nodes, ({ path }) => `\t${path}`),
    ]),
    'Connections dump:',
    connections(service, true),
  );

/** Servers at the same zxid give the same number. */
function hash({ machine: { tree } }: Service): string {
  const writer = new JuteWriter();
  let sum = 0;
  for (const node of tree.nodes.values()) {
    saveZnode(writer, node);
    sum = (sum + crc32(writer.take())) % 2 ** 52;
  }
  return lines(`${tree.zxid.toString(16)}: ${sum}`);
}

const sessionOf = (watcher: unknown): string => hex((watcher as Connection).session?.id ?? 0n);

const WORDS: ReadonlyMap<string, Word> = new Map(
  Object.entries<Word>({
    ruok: () => 'imok',
    isro: ({ role }) => (!role ? 'null' : role === 'read-only' ? 'ro' : 'rw'),
    envi: () =>
      lines(
        'Environment:',
        pairs('=', {
          'zookeeper.version': VERSION,
          'host.name': hostname(),
          'node.version': process.versions.node,
          'os.name': process.platform,
          'os.arch': process.arch,
        }),
      ),
    gtmk: ({ traceMask }) => String(traceMask),
    stmk: (service, mask) => String((service.traceMask = mask.readBigInt64BE())),
    srvr: summary(false),
    stat: summary(true),
    mntr: serving(monitor),
    conf: serving(configuration),
    cons: serving((service) => lines(connections(service, false), '')),
    dump: serving(dump),
    hash: serving(hash),
    dirs: serving(({ channel }) => {
      const { snapshotBytes, logBytes } = channel.status();
      return lines(pairs(': ', { datadir_size: snapshotBytes, logdir_size: logBytes }));
    }),
    srst: serving(({ traffic }) => {
      traffic.reset();
      return lines('Server stats reset.');
    }),
    crst: serving(({ clients }) => {
      for (const { traffic } of clients) traffic.own.reset();
      return lines('Connection stats reset.');
    }),
    wchs: serving(({ watches: { byWatcher, byPath, count } }) =>
      lines(`${byWatcher.size} connections watching ${byPath.size} paths`, `Total watches:${count}`),
    ),
    wchc: serving(({ watches }) =>
      lines(
        [...watches.byWatcher].flatMap(([watcher, { paths }]) => [
          sessionOf(watcher),
          ...Array.from(paths, (path) => `\t${printable(path)}`),
        ]),
        '',
      ),
    ),
    wchp: serving(({ watches }) =>
      lines(
        [...watches.byPath].flatMap(([path, watchers]) => [
          printable(path),
          ...Array.from(watchers.keys(), (one) => `\t${sessionOf(one)}`),
        ]),
        '',
      ),
    ),
  }),
);

/** The answer, if the stream begins with a word in place of a length. */
export function answerWord(input: FrameCutter, service: Service): Buffer | 'incomplete' | undefined {
  const name = input.peekBytes(4)?.toString('latin1') ?? '';
  const word = WORDS.get(name);
  if (!word) return undefined;
  const { fourLetterWords, readOnlyMode } = service.settings;
  // zkServer.sh needs the one, and read-only clients the other.
  const isAlwaysOn = name === 'srvr' || (name === 'isro' && readOnlyMode);
  if (!isAlwaysOn && fourLetterWords !== 'all' && !fourLetterWords.has(name))
    return Buffer.from(lines(`${name} is not executed because it is not in the whitelist.`));
  const argument = input.peekBytes(name === 'stmk' ? 12 : 4)?.subarray(4);
  return argument ? Buffer.from(word(service, argument)) : 'incomplete';
}
