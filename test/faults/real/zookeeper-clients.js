import { ZooKeeperClient } from 'quorate/zookeeper';
import { serve } from '../../../dist/lib/cli/demo/remote.js';
import { outcomeOf, WAIT } from './outcome.js';

const REFUSALS = ['TIMEOUT', 'CONNECTION_LOSS', 'SESSION_EXPIRED', 'SESSION_MOVED', 'NO_NODE'];
/** A server keeps megabytes of log whatever its `snapCount`. Without this, none would need a snapshot or free a file. */
const BALLAST = Buffer.alloc(300_000);

/** Promises, by connect string. */
const clients = new Map();

function clientOf(servers) {
  if (!clients.has(servers)) {
    const forget = () => clients.delete(servers);
    const connecting = ZooKeeperClient.connect(servers, { sessionTimeout: 6000, ...WAIT });
    connecting.then((zk) => zk.on('state', (state) => state === 'expired' && forget()), forget);
    clients.set(servers, connecting);
  }
  return clients.get(servers);
}

/** Takes these errors for an answer. */
const meaning =
  (output, ...codes) =>
  (error) => {
    if (!codes.includes(error.code)) throw error;
    return { output };
  };

/* A register with no value is a node that is not there, so a `set` is refused until a `cas` has created it. */
const CALLS = {
  async get(zk, path) {
    await zk.sync(path, WAIT);
    const parse = ({ data, stat }) => ({ output: Number(data.toString()), version: stat.version });
    return zk.getData(path, WAIT).then(parse, meaning(null, 'NO_NODE'));
  },
  set: async (zk, path, { value }) => ({ version: (await zk.setData(path, String(value), WAIT)).version }),
  cas: (zk, path, { value, expected, version }) =>
    expected === null
      ? zk
          .create(path, String(value), WAIT)
          .then(() => ({ output: true, version: 0 }), meaning(false, 'NODE_EXISTS'))
      : zk
          .setData(path, String(value), { version, ...WAIT })
          .then(
            (stat) => ({ output: true, version: stat.version }),
            meaning(false, 'BAD_VERSION', 'NO_NODE'),
          ),
  delete: (zk, path) => zk.delete(path, WAIT).catch(meaning(false, 'NO_NODE')),
  async ballast(zk) {
    await zk.multi(
      [
        { op: 'create', path: '/ballast', data: BALLAST },
        { op: 'delete', path: '/ballast' },
      ],
      WAIT,
    );
  },
};

serve({
  perform: (request) =>
    outcomeOf(
      async () => CALLS[request.op](await clientOf(request.servers), `/${request.key}`, request),
      REFUSALS,
    ),
});
