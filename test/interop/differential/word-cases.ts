import { connected } from './fixed-cases.js';

/* As the fixed cases, for the four-letter words. They need a server that has had no other clients. */

const shapeOf = (text) => text.replace(/0x[\da-f]+/g, 'HEX').replace(/-?\d+(\.\d+)?/g, 'N');

/** In no order, and each only once: connections that ask for words come and go. */
const shapesOfLines = (text) => [...new Set(text.split('\n').map(shapeOf))].sort();

const fieldsOf = (text, separator, keys) =>
  Object.fromEntries(keys.map((key) => [key, new RegExp(`^${key}${separator}(.*)$`, 'm').exec(text)?.[1]]));

const shapesOfFields = (text, separator, keys) =>
  Object.entries(fieldsOf(text, separator, keys)).map(([key, value]) => `${key} ${shapeOf(value)}`);

const withoutVersion = (text) => text.replace(/\d+\.\d+\.\d+-.*, built on .*/, 'VERSION');

/** A case that asks while one session has an ephemeral node, and watches it. */
const asking =
  (word, digest = (text) => text) =>
  (server) =>
    connected(server, {}, async (wire) => {
      await wire.ok({ op: 'create', path: '/seen', flags: 1 });
      await wire.ok({ op: 'exists', path: '/seen', watch: true });
      const text = await server.word(word);
      return digest(text.replaceAll(`0x${wire.session.sessionId.toString(16)}`, 'SESSION'));
    });

const status = (text) => [shapesOfLines(withoutVersion(text)), fieldsOf(text, ': ', ['Mode', 'Node count'])];

const zk = (...names) => names.map((name) => `zk_${name}`);

export const WORDS = {
  ruok: asking('ruok'),
  isro: asking('isro'),
  gtmk: asking('gtmk'),
  stmk: asking('stmk\0\0\0\0\0\0\0\x07'),
  crst: asking('crst'),
  srst: asking('srst'),
  wchs: asking('wchs'),
  wchc: asking('wchc'),
  wchp: asking('wchp'),
  dirs: asking('dirs', shapeOf),
  cons: asking('cons', shapesOfLines),
  srvr: asking('srvr', status),
  stat: asking('stat', status),
  dump: asking('dump', (text) => [
    text.split('\n')[0],
    /^ephemeral nodes dump:$.*^Connections dump:$/ms.exec(text)[0],
  ]),
  envi: asking('envi', (text) => [
    withoutVersion(text).split('\n').slice(0, 2),
    ['host.name', 'os.name', 'os.arch'].filter((key) => text.includes(`\n${key}=`)),
  ]),
  conf: asking('conf', (text) => [
    fieldsOf(text, '=', [
      'secureClientPort',
      'tickTime',
      'maxClientCnxns',
      'minSessionTimeout',
      'maxSessionTimeout',
      'serverId',
    ]),
    ['clientPort', 'dataDir', 'dataLogDir'].filter((key) => text.includes(`${key}=`)),
  ]),
  mntr: asking('mntr', (text) => [
    fieldsOf(withoutVersion(text), '\t', [
      ...zk('version', 'server_state', 'znode_count', 'watch_count', 'ephemerals_count'),
      ...zk('approximate_data_size', 'global_sessions', 'local_sessions'),
    ]),
    shapesOfFields(text, '\t', [
      ...zk('avg_latency', 'min_latency', 'max_latency', 'packets_received', 'packets_sent'),
      ...zk('num_alive_connections', 'outstanding_requests', 'uptime'),
    ]),
  ]),
  hash: (server) =>
    connected(server, {}, async (wire) => {
      // Apache notes a digest at every 128th zxid.
      await Promise.all(wire.pipeline(Array(128).fill({ op: 'setData', path: '/', data: '' })));
      return (await server.word('hash')).replace(/^[\da-f]+: -?\d+$/gm, 'ZXID: DIGEST').split('\n')[0];
    }),
  'a word that does not exist': asking('nope'),
};

/** For the leader of three. */
export const LEADER_WORDS = {
  'mntr on a leader': asking('mntr', (text) =>
    fieldsOf(text, '\t', zk('server_state', 'synced_followers', 'synced_observers', 'quorum_size')),
  ),
  'conf on a leader': asking('conf', (text) => [
    fieldsOf(text, '=', ['peerType']),
    shapesOfFields(text, '=', ['electionPort', 'quorumPort']),
    shapeOf(text.slice(text.indexOf('membership:')).replace(/version=[\da-f]+/, 'version=HEX')).trimEnd(),
  ]),
};

/** For a server whose whitelist has only srvr. */
export const UNLISTED_WORDS = { 'a word that is not in the whitelist': asking('ruok') };
