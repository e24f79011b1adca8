import { expect } from 'chai';
import { DEFAULT_MAX_FRAME_BYTES, Op, Status } from '../../../lib/zookeeper/protocol/codes.js';
import { eventually } from '../../support/processes.js';
import { ZkWire } from '../../support/zk-wire.js';
import { SUPER } from './identities.js';

/* Each case does something to a server, and returns what it saw in a form that two servers can share. */

const AS_SUPER = { op: 'auth', scheme: 'digest', credential: SUPER };

function greetingOf({ session }) {
  if (!session) return 'hung up';
  const { timeoutMs, sessionId, password, readOnly } = session;
  const hasPassword = password.some((byte) => byte !== 0);
  return { timeoutMs, hasId: sessionId !== 0n, passwordBytes: password.length, hasPassword, readOnly };
}

const fateOf = async (wire) => ((await wire.send({ op: 'ping' })).status === Status.ok ? 'open' : 'closed');

export async function connected(server, greeting, use) {
  const wire = await ZkWire.open(server.address, greeting);
  try {
    return await use(wire);
  } finally {
    await wire.send({ op: 'closeSession' });
    wire.close();
  }
}

const greeted = (server, greeting) =>
  connected(server, greeting, async (wire) => [greetingOf(wire), await fateOf(wire)]);

/** Leaves out zxids and Stats, which the random runs compare. */
function outline({ op, status, type, results, ...rest }) {
  if (op === 'event') return `event ${type} ${rest.path}`;
  const details = ['path', 'data', 'children', 'acl', 'paths', 'count']
    .filter((key) => key in rest)
    .map((key) => JSON.stringify(key === 'children' ? rest.children.toSorted() : rest[key]));
  return [op, status, ...details, ...(results ? [`[${results.map(outline).join(', ')}]`] : [])]
    .filter((part) => part !== undefined)
    .join(' ');
}

/** A case that sends these in turn, and sees what comes back and whether the connection survives. */
const exchange =
  (...requests) =>
  (server) =>
    connected(server, {}, async (wire) => {
      for (const request of requests) await wire.send(request);
      return [...wire.arrivals.map(outline), await fateOf(wire)];
    });

const rawBytes = (hex) => (server) =>
  connected(server, {}, async (wire) => {
    wire.write(Buffer.from(hex, 'hex'));
    await wire.closed;
    return wire.arrivals;
  });

/** A create whose frame has exactly this length. */
const createOfSize = (bytes) => ({ op: 'create', path: '/big', data: 'x'.repeat(bytes - 51) });

export const HANDSHAKES = {
  'the readOnly byte, absent, clear and set': (server) =>
    Promise.all([undefined, false, true].map((readOnly) => greeted(server, { readOnly }))),
  'timeouts around the limits': (server) =>
    Promise.all(
      [-1, 0, 1999, 2001, 12_345, 60_001, 2 ** 31 - 1].map((timeoutMs) =>
        connected(server, { timeoutMs }, greetingOf),
      ),
    ),
  'a new session with no password': (server) => greeted(server, { password: null }),
  'a client that has seen more than the server': (server) => greeted(server, { lastZxidSeen: 1n << 60n }),
  'an unknown session': (server) => greeted(server, { sessionId: 12_345n }),
  'a wrong password': (server) =>
    connected(server, {}, async ({ session }) => {
      const attempts = [];
      for (const password of [Buffer.alloc(16, 1), session.password.subarray(0, 8), null])
        attempts.push(await greeted(server, { ...session, password }));
      return [...attempts, await greeted(server, session)];
    }),
  'the connection of a session whose password somebody gets wrong': (server) =>
    connected(server, {}, async (wire) => {
      await greeted(server, { ...wire.session, password: Buffer.alloc(16, 1) });
      return fateOf(wire);
    }),
  'a closed session': async (server) =>
    greeted(server, await connected(server, {}, ({ session }) => session)),
  'a session that resumes beside its old connection, with another timeout': (server) =>
    connected(server, { timeoutMs: 30_000 }, (old) =>
      connected(server, { ...old.session, timeoutMs: 40_000 }, async (wire) => {
        await old.closed;
        return [greetingOf(wire), wire.session.sessionId === old.session.sessionId, await fateOf(wire)];
      }),
    ),
  'an expired session': (server) =>
    connected(server, {}, async (watcher) => {
      await watcher.ok({ op: 'addWatch', path: '/expiring', mode: 0 });
      const wire = await ZkWire.open(server.address, { timeoutMs: 2000 });
      await wire.ok({ op: 'create', path: '/expiring', flags: 1 });
      await wire.closed;
      await eventually(() => expect(watcher.events).to.have.length(2));
      return [watcher.events.map(outline), await greeted(server, wire.session)];
    }),
};

export const ODD_REQUESTS = {
  'an unknown opcode': exchange({ op: 77 }),
  'a check outside a multi': exchange({ op: 'check', path: '/missing' }),
  'a frame at the limit': exchange(createOfSize(DEFAULT_MAX_FRAME_BYTES), { op: 'delete', path: '/big' }),
  'a frame past the limit': exchange(createOfSize(DEFAULT_MAX_FRAME_BYTES + 1)),
  'a frame of negative length': rawBytes('ffffffff'),
  'a frame too short for its header': rawBytes('000000020000'),
  'a read that is cut short': exchange({ op: Op.getData, body: Buffer.from('0000000a2f', 'hex') }),
  'a write that is cut short': exchange({ op: Op.setData, body: Buffer.from('0000000a2f', 'hex') }),
  'an unknown auth scheme': exchange({ op: 'auth', scheme: 'unknown', credential: 'a:b' }),
  'auth as world': exchange({ op: 'auth', scheme: 'world', credential: 'anyone' }),
  'a sasl token with no users set up': exchange({ op: 'sasl', token: '' }),
  'an unknown mode of watch': exchange({ op: 'addWatch', path: '/', mode: 2 }),
  'an unknown type of watch': exchange({ op: 'removeWatches', path: '/', type: 9 }),
  'a read inside a multi': exchange({ op: 'multi', ops: [{ op: 'getData', path: '/' }] }),
  'a request after closeSession': (server) =>
    connected(server, {}, async (wire) => {
      await Promise.all(wire.pipeline([{ op: 'closeSession' }, { op: 'create', path: '/late' }]));
      return exchange({ op: 'exists', path: '/late' })(server);
    }),
  'empty paths': exchange(
    ...['exists', 'getAcl', 'sync', 'create', 'delete'].map((op) => ({ op, path: '' })),
    { op: 'setData', path: '', data: '' },
  ),
  'a sync of a path with an emoji': exchange({ op: 'sync', path: '/😀' }),
  'flags that do not go with the opcode': exchange(
    { op: 'create', path: '/odd', flags: 4 },
    { op: 'delete', path: '/odd' },
    { op: 'createContainer', path: '/odd', flags: 1 },
    { op: 'getEphemerals', path: '/' },
    { op: 'delete', path: '/odd' },
  ),
  'flags that do not go with the opcode, inside a multi': exchange(
    {
      op: 'multi',
      ops: [
        { op: 'createContainer', path: '/odd1', flags: 1 },
        { op: 'createTtl', path: '/odd2', flags: 1, ttl: 1000 },
        { op: 'createTtl', path: '/odd3', flags: 4, ttl: 1000 },
      ],
    },
    ...['/odd1', '/odd2'].map((path) => ({ op: 'create', path: `${path}/child` })),
    ...['/odd1', '/odd2', '/odd3'].map((path) => ({ op: 'delete', path })),
  ),
  'an ACL with an IPv6 range': exchange(
    { op: 'create', path: '/ipv6', acl: [{ perms: 31, scheme: 'ip', id: '::1/128' }] },
    { op: 'delete', path: '/ipv6' },
  ),
  'a TTL mode with no TTL inside a multi': exchange({
    op: 'multi',
    ops: [{ op: 'create', path: '/timed', flags: 5 }],
  }),
  'a TTL node without extendedTypesEnabled': exchange({ op: 'createTtl', path: '/timed', ttl: 1000 }),
  'the built-in nodes': exchange(
    ...['/', '/zookeeper', '/zookeeper/quota', '/zookeeper/config'].flatMap((path) =>
      ['getChildren', 'getAcl', 'create', 'delete'].map((op) => ({ op, path })),
    ),
    ...['/', '/zookeeper', '/zookeeper/quota'].map((path) => ({ op: 'getData', path })),
    ...['/', '/zookeeper'].map((path) => ({ op: 'getAllChildrenNumber', path })),
    { op: 'setData', path: '/zookeeper/config', data: 'x' },
  ),
  'the Stats of the built-in nodes': (server) =>
    connected(server, {}, (wire) =>
      Promise.all(
        ['/zookeeper', '/zookeeper/quota'].map(async (path) => (await wire.ok({ op: 'exists', path })).stat),
      ),
    ),
  'three kinds of watch on one path': exchange(
    { op: 'addWatch', path: '/kinds', mode: 1 },
    { op: 'addWatch', path: '/kinds', mode: 0 },
    { op: 'exists', path: '/kinds', watch: true },
    ...['/kinds', '/kinds/a'].map((path) => ({ op: 'create', path })),
    ...['/kinds/a', '/kinds'].map((path) => ({ op: 'delete', path })),
  ),
  'the sweep of containers': (server) =>
    connected(server, {}, async (wire) => {
      for (const path of ['/unused', '/used']) await wire.ok({ op: 'createContainer', path });
      await wire.ok({ op: 'exists', path: '/used', watch: true });
      for (const op of ['create', 'delete']) await wire.ok({ op, path: '/used/child' });
      await eventually(() => expect(wire.events).to.have.length(1));
      await wire.send({ op: 'delete', path: '/unused' });
      return wire.arrivals.map(outline);
    }),
  'reconfig while it is disabled': exchange(AS_SUPER, { op: 'reconfig', leaving: '3' }),
};

const reconfig = (fields) => exchange(AS_SUPER, { op: 'reconfig', ...fields });

/** For three participants with reconfigEnabled. */
export const REFUSED_RECONFIGS = {
  'a reconfig by anybody': exchange({ op: 'reconfig', leaving: '3' }),
  'a reconfig from another version': reconfig({ leaving: '3', fromConfig: 12_345n }),
  'a reconfig that leaves one server': reconfig({ leaving: '2,3' }),
  'a reconfig that leaves no server': reconfig({ leaving: '1,2,3' }),
  'a joining server with no id': reconfig({ joining: '127.0.0.1:1:2;3' }),
  'a joining server with one port': reconfig({ joining: 'server.4=127.0.0.1:1' }),
  'a joining server with no client port': reconfig({ joining: 'server.4=127.0.0.1:1:2' }),
  'a list of members that is nonsense': reconfig({ members: 'nonsense' }),
  'a new quorum that is not running': reconfig({
    leaving: '2,3',
    joining: 'server.4=127.0.0.1:1:2;127.0.0.1:3,server.5=127.0.0.1:4:5;127.0.0.1:6',
  }),
  'the text of /zookeeper/config': (server) =>
    connected(server, {}, async (wire) => {
      const { data } = await wire.ok({ op: 'getData', path: '/zookeeper/config' });
      return data.replace(/:\d+/g, ':PORT').replace(/version=[\da-f]+/, 'version=HEX');
    }),
  // Last, since Apache carries it out.
  'a joining server with the ports of another': (server) =>
    reconfig({
      joining: `server.4=127.0.0.1:${server.peerPort}:${server.electionPort};${server.connectString}`,
    })(server),
};
