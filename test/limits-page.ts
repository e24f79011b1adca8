import assert from 'node:assert/strict';
import { MAX_CONNECTIONS } from '../lib/admin/http/server.js';
import * as map from '../lib/blocks/map/arguments.js';
import { HISTORY_BYTES } from '../lib/blocks/map/history.js';
import { PAGE_BYTES } from '../lib/blocks/map/pages.js';
import * as rpcClient from '../lib/blocks/rpc/client.js';
import * as rpcServer from '../lib/blocks/rpc/server.js';
import { MAX_PERMITS } from '../lib/blocks/locks/semaphore.js';
import { MAX_DELAY_MS } from '../lib/blocks/schedule/runner.js';
import { MAX_EXPRESSION_LENGTH } from '../lib/blocks/schedule/timetable.js';
import { builtIns } from '../lib/built-in.js';
import { DEFAULT_CONNECT_TIMEOUT_MS } from '../lib/client/client.js';
import { DEFAULT_CLOSE_TIMEOUT_MS } from '../lib/machines/closing.js';
import * as json from '../lib/machines/json.js';
import * as machines from '../lib/machines/call-options.js';
import { ABANDONED_MS, BACKED_UP_BYTES, UNREAD_OVERHEAD_BYTES } from '../lib/channel/message-stream.js';
import { MAX_VERSION } from '../lib/machines/state-machine.js';
import { TIMEOUT_QUEUE_BYTES, SIGNAL_BYTES } from '../lib/util/waits.js';
import { MAX_INCLUDE_DEPTH } from '../lib/config/includes.js';
import * as jsonStack from '../lib/config/json.js';
import { optionFacts } from '../lib/config/model/option-facts.js';
import { MAX_STACK_FILE_BYTES } from '../lib/config/source.js';
import * as template from '../lib/config/model/template.js';
import { MAX_UNAPPLIED_BYTES, SNAPSHOT_STALL_MS } from '../lib/consensus/index.js';
import { limits } from '../lib/core/limits.js';
import { SHORTEST_SECRET } from '../lib/core/secret.js';
import * as objectClient from '../lib/objects/client.js';
import * as objects from '../lib/objects/protocol.js';
import * as objectReplica from '../lib/objects/replica.js';
import * as objectService from '../lib/objects/service.js';
import { COMMIT_TIMEOUT_MS } from '../lib/objects/updates.js';
import { adminServerLimits } from '../lib/admin/member/admin-server.js';
import { LONGEST_TIMEOUT_MS } from '../lib/admin/protocol/protocol.js';
import { MAX_ADDRESSES } from '../lib/admin/client/survey.js';
import { QUERY_TIMEOUT_MS } from '../lib/runtime/dns.js';
import { DEFAULT_TIME_LIMIT_MS } from '../lib/simulation/index.js';
import { DEFAULT_WAIT_MS } from '../lib/simulation/simulation.js';
import { SEGMENT_BYTES_MAX } from '../lib/storage/log/segment-format.js';
import { MAX_FRAME_BODY_BYTES } from '../lib/wire/frame.js';
import { WINDOW } from '../lib/wire/seal.js';
import { settingsOf } from '../lib/zookeeper/client/settings.js';
import { MAX_BACKLOG } from '../lib/zookeeper/client/watches.js';
import { MAX_SERVER_ID } from '../lib/zookeeper/config/ensemble.js';
import { loadSettings, MAX_FRAME_BYTES } from '../lib/zookeeper/config/load.js';
import { MAX_TOKEN_BYTES } from '../lib/zookeeper/protocol/digest-md5.js';
import { serverLimits } from '../lib/zookeeper/server/limits.js';
import { MAX_ACL_ENTRIES } from '../lib/zookeeper/state/acl.js';
import * as znodes from '../lib/zookeeper/state/writes.js';
import { GIVE_UP_MS } from '../protocols/reliable/link-lane.js';
import { MAX_DEFERRED_BYTES } from '../protocols/replica/client/first-use.js';
import { MAX_RESULT_BYTES } from '../protocols/replica/common/client-messages.js';
import { CLIENT_SILENCE_MS } from '../protocols/replica/gateway/client-connection.js';
import { CLIENT_BYTES } from '../protocols/replica/gateway/gateway.js';
import { KEY_OVERHEAD_BYTES } from '../protocols/replica/state/idempotency-keys.js';
import { MAX_BACKLOG_BYTES } from '../protocols/replica/leader/leader.js';
import { MAX_HANDSHAKE_BYTES } from '../protocols/transport/connections/tcp-connection.js';
import { MAX_UNIDENTIFIED } from '../protocols/transport/connections/tcp-mesh.js';
import { code, GENERATED, table } from './docs/markdown.js';

function count(number) {
  assert.ok(Number.isFinite(number), 'A constant of this page has moved, or is no number.');
  return number.toLocaleString('en-US');
}

const inUnits = (units) => (number) => {
  const [name, factor] = Object.entries(units).find(
    ([, factor]) => factor === 1 || (number > 0 && number % factor === 0),
  );
  return `${count(number / factor)} ${name}`;
};
const size = inUnits({ MiB: 2 ** 20, MB: 1e6, KiB: 1024, bytes: 1 });
const time = inUnits({ h: 3_600_000, min: 60_000, s: 1000, ms: 1 });
const years = (ms) => `About ${Math.round(ms / (365.25 * 86_400_000))} years`;

const limitTable = (rows) => table(['What', 'Limit', 'What happens beyond it'], rows);

/** A row for each entry of a table in the source, so that a new entry cannot be left off the page. */
const rowsOf = (values, words) =>
  Object.entries(values).map(([key, value]) => {
    if (!words[key])
      throw new Error(`The limit "${key}" has no description. Add one in test/limits-page.ts.`);
    const [what, past] = words[key];
    return [what, (key.endsWith('Bytes') ? size : key.endsWith('Ms') ? time : count)(value), past];
  });

const CLOSES = 'The connection is closed';

const { callOverheadBytes, itemOverheadBytes, ...bounds } = limits;

const channelLimits = () => [
  ...rowsOf(bounds, {
    messageBytes: ['One message', '`TOO_LARGE`'],
    payloadBytes: ['One message, with the headers that layers add', 'The receiver drops it'],
    commandBytes: ['One command or query, encoded', '`TOO_LARGE`'],
    waitingBytes: [
      'Waiting sends at one channel. Commands and queries have an equal limit, and so do remote calls.',
      '`OVERLOADED`',
    ],
    idempotencyBytes: ["A cluster's idempotency keys and their outcomes", '`OVERLOADED`'],
    nameBytes: [
      'The name of a member, cluster, machine or block, or the id of an object, in UTF-8',
      '`BAD_ARGUMENT`',
    ],
  }),
  ['Calls that wait for every member to have a new machine', size(MAX_DEFERRED_BYTES), '`OVERLOADED`'],
  ['Nesting of a JSON value', count(json.MAX_DEPTH), '`BAD_ARGUMENT`'],
  ["A state machine's version", count(MAX_VERSION), 'The machine is refused'],
  ["A map entry's `ttl`", years(map.MAX_TTL_MS), '`BAD_ARGUMENT`'],
  ['The changes that are kept for `watch`, of all maps together', size(HISTORY_BYTES), '`COMPACTED`'],
  ["A page of a map's `list`", size(PAGE_BYTES), 'The page ends, and `more` is true'],
  ["A semaphore's permits", count(MAX_PERMITS), '`BAD_ARGUMENT`'],
  ['Characters in a cron expression', count(MAX_EXPRESSION_LENGTH), '`BAD_ARGUMENT`'],
  ["The delay of a schedule's run", time(MAX_DELAY_MS), 'The occurrence counts as missed'],
  ["Characters in a remote method's error", count(rpcServer.MAX_ERROR_LENGTH), 'The message is cut short'],
  [
    'Messages that your `messages()` loop has not read',
    size(BACKED_UP_BYTES),
    `Senders wait, unless your loop has read nothing for ${time(ABANDONED_MS)}`,
  ],
  [
    'Commands that a leader has logged and not applied',
    size(MAX_UNAPPLIED_BYTES),
    'Further commands wait at the leader',
  ],
  [
    'Commands that wait at the leader',
    size(MAX_BACKLOG_BYTES),
    'Further commands are dropped, and their senders resend them',
  ],
  [
    'The body of a frame',
    size(MAX_FRAME_BODY_BYTES),
    'The receiver refuses it. FRAG splits larger messages.',
  ],
  ['`segment_size`', size(SEGMENT_BYTES_MAX), '`BAD_OPTION`'],
];

const overheads = () =>
  Object.entries({
    'A waiting command, query or send': callOverheadBytes,
    'A remote call': rpcClient.CALL_BYTES.fixed,
    'Each member that a remote call goes to': rpcClient.CALL_BYTES.perTarget,
    'A `timeout` that no other waiting call has': TIMEOUT_QUEUE_BYTES,
    'A `signal` that no other waiting call has': SIGNAL_BYTES.first,
    'A `signal` that is shared': SIGNAL_BYTES.further,
    'An unread message of `messages()`': UNREAD_OVERHEAD_BYTES,
    'A batch of messages in a window, or a frame in a queue': itemOverheadBytes,
    'An idempotency key and its outcome': KEY_OVERHEAD_BYTES,
  }).map(([what, bytes]) => [what, `${count(bytes)} bytes`]);

const networkLimits = () => [
  ["The result of a client's query", size(MAX_RESULT_BYTES), '`TOO_LARGE`'],
  ['What one client makes a member hold', size(CLIENT_BYTES.each), CLOSES],
  [
    'What all clients make a member hold',
    size(CLIENT_BYTES.all),
    'The connections that hold the most are closed',
  ],
  [
    "Clients' commands that wait at a member for the leader",
    size(CLIENT_BYTES.proposals),
    'The member stops reading from their senders',
  ],
  ["Silence on a client's connection", time(CLIENT_SILENCE_MS), CLOSES],
  ['Characters in a secret', `At least ${count(SHORTEST_SECRET)}`, '`BAD_OPTION`'],
  ['A frame before the handshake has ended', size(MAX_HANDSHAKE_BYTES), CLOSES],
  [
    'Connections that have not identified themselves',
    count(MAX_UNIDENTIFIED),
    'One is closed, from the address that has the most',
  ],
  [
    'Datagrams that may overtake an encrypted datagram',
    count(WINDOW),
    'The late datagram is dropped, and its messages are resent',
  ],
  [
    '`quorate` commands that one member serves at once',
    count(adminServerLimits.connections),
    'A further one is refused',
  ],
  ['Silence on the connection of a `quorate` command', time(adminServerLimits.idleMs), CLOSES],
  ['The `--timeout` of a `quorate` command', time(LONGEST_TIMEOUT_MS), 'It is refused'],
  ['Addresses that `quorate status` asks', count(MAX_ADDRESSES), 'The rest are left out'],
  ['Connections to `--admin`', count(MAX_CONNECTIONS), 'A further one is closed'],
];

const fileLimits = () => [
  ['A stack file, `zoo.cfg` or `jaas.conf`', size(MAX_STACK_FILE_BYTES), 'It is refused'],
  ['Nesting of includes', count(MAX_INCLUDE_DEPTH), 'It is refused'],
  ['Nesting of placeholders', count(template.MAX_DEPTH), 'It is refused'],
  ['Nesting in a JSON stack', count(jsonStack.MAX_DEPTH), 'It is refused'],
];

const objectLimits = () => [
  ...rowsOf(objects.objectLimits, {
    requestBytes: ['A request', '`TOO_LARGE`'],
    objectBytes: ['An object, as JSON', 'The update fails'],
    resultBytes: ['A result, as JSON', 'The call fails'],
    errorLength: ["Characters in a method's error", 'The message is cut short'],
    failures: ['Different requests that have failed under one handle and attempt', '`HANDLE_USED`'],
    waitingUpdates: ['Updates in progress at one replica', '`UNABLE`'],
    waitingBytes: ['The total size of those updates', '`UNABLE`'],
    keptMs: ['The least time for which a reply or a retired id is kept', 'It may be forgotten to make room'],
  }),
  [
    'Clients within that time, by default (`maxClients`)',
    count(objectService.DEFAULTS.maxClients),
    '`TABLE_FULL`',
  ],
  ['Their replies, by default (`maxTableBytes`)', size(objectService.DEFAULTS.maxTableBytes), '`TABLE_FULL`'],
];

const zkServerLimits = (settings) => [
  [
    'A request, by default (`jute.maxbuffer`)',
    size(settings.maxFrameBytes),
    `${CLOSES}, as for a malformed request`,
  ],
  ['`jute.maxbuffer`', size(MAX_FRAME_BYTES), '`BAD_OPTION`'],
  ['Connections from one address, by default (`maxClientCnxns`)', count(settings.maxClientCnxns), CLOSES],
  [
    'Requests in flight at a server, by default (`globalOutstandingLimit`)',
    count(settings.globalOutstandingLimit),
    'The server stops reading from connections with requests in flight',
  ],
  ...rowsOf(serverLimits, {
    backlogBytes: ['Replies that a client has not read', "That client's requests wait"],
    unsentBytes: ['Unread replies plus watch events, or the reply to one multiRead', CLOSES],
    readsAheadOfWrite: ["Reads queued ahead of a connection's write", 'The write waits'],
    outstandingBytes: [
      'The size of the requests in flight at a server',
      'The server stops reading from connections with requests in flight',
    ],
    watchBytes: ["The memory of one connection's watches (about 800,000 watches)", CLOSES],
    identities: ['Identities that one connection has authenticated as', CLOSES],
    identityLength: ['Characters in an identity', CLOSES],
    handshakeMs: ['Silence before the first frame', CLOSES],
  }),
  ['A SASL token', size(MAX_TOKEN_BYTES), 'The login fails'],
  ['Entries in an ACL', count(MAX_ACL_ENTRIES), '`invalidACL`'],
  ['Nodes', count(znodes.MAX_NODES), '`quotaExceeded`'],
  [
    "The tree's memory (`quorate.maxStateSize`)",
    '[Depends on the heap limit](../guides/memory.md)',
    '`quotaExceeded`',
  ],
  ["A node's TTL", years(znodes.MAX_TTL_MS), '`badArguments`'],
  ['A server id', count(MAX_SERVER_ID), '`BAD_OPTION`'],
];

const zkClientLimits = (settings) => [
  ['A request, by default (`maxRequestBytes`)', size(settings.maxRequestBytes), '`TOO_LARGE`'],
  ['A reply, by default (`maxReplyBytes`)', size(settings.maxReplyBytes), CLOSES],
  ['Unanswered calls, by default (`maxPendingBytes`)', size(settings.maxPendingBytes), '`OVERLOADED`'],
  [
    'Undelivered events of persistent watches',
    count(MAX_BACKLOG),
    'The watcher is told that it has missed some',
  ],
];

const timeouts = (server, client) => [
  ['`connect`, `ready`, `send` and `lock.run`', 'No timeout', '`timeout`'],
  ['A command or query, of a block or of your machine', time(machines.DEFAULT_TIMEOUT_MS), '`timeout`'],
  ['`Client.connect`', time(DEFAULT_CONNECT_TIMEOUT_MS), '`timeout`'],
  ['A remote call', time(rpcClient.DEFAULT_TIMEOUT_MS), '`timeout`'],
  ['`close`', time(DEFAULT_CLOSE_TIMEOUT_MS), '`timeout`'],
  ['A link to a peer that acknowledges nothing', time(GIVE_UP_MS), 'None'],
  ['A snapshot transfer that makes no progress', time(SNAPSHOT_STALL_MS), 'None'],
  ['A DNS query', time(QUERY_TIMEOUT_MS), 'None'],
  ['A call of an `ObjectClient`', time(objectClient.DEFAULT_TIMEOUT_MS), '`timeout`'],
  ["One run of an object's method", time(objectService.DEFAULTS.timeout), '`timeout`'],
  ["Committing an object's update", time(COMMIT_TIMEOUT_MS), 'None'],
  [
    "An object replica's wait for a quorum",
    time(objectReplica.CATCH_UP_TIMEOUT_MS),
    'None, but it grows while the leader answers late',
  ],
  ['The shortest ZooKeeper session', time(server.minSessionTimeout), '`minSessionTimeout`, `tickTime`'],
  ['The longest ZooKeeper session', time(server.maxSessionTimeout), '`maxSessionTimeout`, `tickTime`'],
  ['The session that a `ZooKeeperClient` asks for', time(client.sessionTimeoutMs), '`sessionTimeout`'],
  ['A call of a `ZooKeeperClient`', time(client.callTimeoutMs), '`callTimeout`, `timeout`'],
  ['A simulation, in virtual time', time(DEFAULT_TIME_LIMIT_MS), '`timeLimitMs`'],
  ['`sim.until`, in virtual time', time(DEFAULT_WAIT_MS), '`timeout`'],
];

const layerDefaults = () =>
  builtIns.layers.flatMap((layer) =>
    optionFacts(layer).flatMap(({ name, type, defaultValue }) => {
      const format = { duration: time, size }[type?.kind];
      const link = `[${layer.name}](layers.md#${layer.name.toLowerCase()})`;
      const unset =
        name === 'max_state_size' ? "[Depends on the member's memory](../guides/memory.md)" : 'None';
      return format ? [[link, code(name), defaultValue === undefined ? unset : format(defaultValue)]] : [];
    }),
  );

/** The manual's page of limits and timeouts, in Markdown. */
export function limitsPage() {
  const server = loadSettings({ dataDir: 'data', clientPort: 2181 }).settings;
  const client = settingsOf('127.0.0.1', {});
  const smallCalls = Math.round(limits.waitingBytes / callOverheadBytes / 10_000) * 10_000;
  return [
    GENERATED,
    '# Limits and timeouts',
    'This page lists each limit, what happens when you exceed it, and each default timeout. A name such as `TOO_LARGE` is ' +
      'the code of the error that you get. [Errors](errors.md) explains the codes.',
    '## Limits',
    ...['### Channels and replicated state', limitTable(channelLimits())],
    '### What an item counts for',
    'The limits on waiting calls, messages and idempotency keys are limits on memory. Each item counts for its own bytes, ' +
      `plus the overhead below for the objects that track it. So about ${count(smallCalls)} small calls can wait at one channel. ` +
      'Memory that your own callbacks keep alive is not counted.',
    table(['Item', 'Overhead'], overheads()),
    ...['### The network', limitTable(networkLimits())],
    ...['### Configuration files', limitTable(fileLimits())],
    '### Objects',
    '[Objects over HTTP](../guides/objects.md) explains handles, attempts and the table of clients.',
    limitTable(objectLimits()),
    ...['### ZooKeeper server', limitTable(zkServerLimits(server))],
    ...['### ZooKeeper client', limitTable(zkClientLimits(client))],
    ...['## Timeouts', table(['What', 'Default', 'Option that changes it'], timeouts(server, client))],
    '## Durations and sizes of layers',
    'These are the defaults of the layer options that take a duration or a size. [Layers](layers.md) says what each option does.',
    table(['Layer', 'Option', 'Default'], layerDefaults()),
  ].join('\n\n');
}
