// Loads a cache, a session store and two rate limiters through their host packages, on Quorate or on Redis. There is no
// HTTP server, since its cost would hide that of the store.
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import fastifyRateLimit from '@fastify/rate-limit';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import Fastify from 'fastify';
import { Keyv } from 'keyv';
import { serve } from '../../dist/lib/cli/demo/remote.js';
import { replicaWait } from './replica-wait.js';
import { callRate } from './replicated/calls.js';
import { checkEqual, KEYS, randomBelow, VALUES } from './replicated/data.js';

const KEY_COUNT = 1000;
const HOUR_MS = 3_600_000;
const LIMIT = 1e12;
const keys = Array.from({ length: KEY_COUNT }, (_, number) => KEYS.uuid(number));
const randomKey = () => keys[randomBelow(KEY_COUNT)];
const records = VALUES.record();

let channel;
/** By name, each a function of a key. */
let calls;
let stamp = 0;

/** A local read does no IO, so without a pause it would keep timers and the member from running. */
function yielding(read) {
  let [count, pause] = [0, undefined];
  return (key) => {
    if (++count % 1000 === 0) pause ??= nextTurn().then(() => (pause = undefined));
    return pause ? pause.then(() => read(key)) : read(key);
  };
}

/** `written` has, for each host, what a write waits for afterwards. */
async function callsOn({ cache, localCache, sessions, expressStore, fastifyOptions, written = {} }) {
  const [keyv, localKeyv] = [cache, localCache].map((store) => new Keyv({ store, throwOnErrors: true }));
  const keyGenerator = ({ key }) => key;
  const limiter = rateLimit({ store: expressStore, windowMs: HOUR_MS, limit: LIMIT, keyGenerator });
  const response = { setHeader() {} };
  const limit = promisify((key, next) => limiter({ key }, response, next));
  const app = Fastify();
  await app.register(fastifyRateLimit, { ...fastifyOptions, timeWindow: HOUR_MS, max: LIMIT, keyGenerator });
  const check = app.createRateLimit();
  const load = promisify(sessions.load.bind(sessions));
  const save = promisify((sessionID, done) => {
    const data = { cookie: new session.Cookie({ maxAge: HOUR_MS }), user: records.make(++stamp) };
    new session.Session({ sessionID, sessionStore: sessions }, data).save(done);
  });
  const durable = (write, wait) => (wait ? (key) => write(key).then(wait) : write);
  const checked = (read) => async (key) => checkEqual('A name', (await read(key)).name, 'Ada Lovelace');
  return {
    'cache.get': checked((key) => keyv.get(key)),
    'cache.local': yielding(checked((key) => localKeyv.get(key))),
    'cache.set': durable((key) => keyv.set(key, records.make(++stamp), HOUR_MS), written.cache),
    'session.get': checked(async (key) => (await load(key)).user),
    'session.set': durable(save, written.express),
    'limit.express': durable(limit, written.express),
    'limit.fastify': durable((key) => check({ key, routeOptions: {} }), written.fastify),
  };
}

serve({
  async start(stack, name, properties, size) {
    const { Channel } = await import('quorate');
    channel = await Channel.open(stack, { name, properties });
    await channel.connect('bench');
    await channel.ready();
    while (channel.view.members.length < size) await sleep(10);
  },

  role: () => channel.status().role,

  async useQuorate() {
    const { KeyvStore } = await import('quorate/keyv');
    const { SessionStore } = await import('quorate/express-session');
    const { fastifyStore, RateLimitStore } = await import('quorate/rate-limit');
    calls = await callsOn({
      cache: new KeyvStore(channel),
      localCache: new KeyvStore(channel, { localReads: true }),
      sessions: new SessionStore(channel),
      expressStore: new RateLimitStore(channel),
      fastifyOptions: { store: fastifyStore(channel) },
    });
  },

  async useRedis(port, waits) {
    const { default: KeyvRedis } = await import('@keyv/redis');
    const { RedisStore: RedisSessions } = await import('connect-redis');
    const { RedisStore: RedisLimits } = await import('rate-limit-redis');
    const { createClient } = await import('redis');
    const { Redis } = await import('ioredis');
    const url = `redis://127.0.0.1:${port}`;
    const cache = new KeyvRedis(url);
    const cacheClient = await cache.getClient();
    const client = await createClient({ url }).connect();
    // Without this option, ioredis makes a system call for each command.
    const redis = new Redis(url, { enableAutoPipelining: true });
    const waitAt = (connection) => (waits ? replicaWait(() => connection.wait(1, 0)) : undefined);
    calls = await callsOn({
      cache,
      sessions: new RedisSessions({ client }),
      expressStore: new RedisLimits({ sendCommand: (...words) => client.sendCommand(words) }),
      fastifyOptions: { redis },
      written: { cache: waitAt(cacheClient), express: waitAt(client), fastify: waitAt(redis) },
    });
  },

  async fill() {
    await Promise.all(keys.flatMap((key) => [calls['cache.set'](key), calls['session.set'](key)]));
  },

  load: (name, timing, inFlight) => callRate(timing, inFlight, () => calls[name](randomKey())),
});
