import { EventEmitter, once } from 'node:events';
import { expect } from 'chai';
import { realEnv } from '../../lib/runtime/env.js';
import { ZooKeeperClient } from '../../lib/zookeeper/client/index.js';

/** Call it inside `describe`. Returns a `connect` whose clients are closed after each test. */
export function clientSandbox() {
  const clients = [];
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));
  return async (connectString, options) => {
    const client = await ZooKeeperClient.connect(connectString, options);
    clients.push(client);
    return client;
  };
}

/** Resolves to the error, which must have that code. */
export async function failure(promise, code) {
  const error = await promise.then(
    () => expect.fail(`It succeeded, and should have failed with ${code}.`),
    (error) => error,
  );
  expect(error.code, error.stack).to.equal(code);
  return error;
}

/** A watcher that keeps what it is told in `seen`, as "type path". */
export function recorder() {
  const changes = new EventEmitter();
  const watcher = ({ type, path }) => changes.emit('seen', watcher.seen.push(`${type} ${path}`));
  watcher.seen = [];
  watcher.after = async (count) => {
    while (watcher.seen.length < count) await once(changes, 'seen');
    return watcher.seen;
  };
  return watcher;
}

export async function reaches(client, state) {
  while (client.state !== state) await once(client, 'state');
}

/** An `env` whose connections can be cut, and that keeps each write with its time in `writes`. */
export function cuttableEnv(env = realEnv()) {
  const cutters = new Set();
  const writes = [];
  let isCut = false;
  function connect(address, events, tls) {
    const connection = env.network.connect(address, events, tls);
    const cut = () => cutters.delete(cut) && (connection.close(), events.closed('ended'));
    cutters.add(cut);
    return {
      write(parts) {
        writes.push({ time: env.clock.now(), port: address.port, bytes: Buffer.concat(parts) });
        return connection.write(parts);
      },
      close: () => (cutters.delete(cut), connection.close()),
    };
  }
  const resolve = (host, done) => env.network.resolve(host, (ips) => done(isCut ? [] : ips));
  return {
    env: { ...env, network: { ...env.network, connect, resolve } },
    writes,
    cut() {
      isCut = true;
      for (const cut of cutters) cut();
    },
    heal: () => (isCut = false),
  };
}
