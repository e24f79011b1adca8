import { formGroup, SHARE_OF_LONG_WARM_UP, withScript } from '../node-trials.js';
import { durableRedis, redis } from '../servers/redis.js';
import { figuresOf, followerAmong, runWanted, warmUpCompilers } from '../workloads.js';

const SCRIPT = 'store-load.js';
const MANY = 256;

/** `goal` names the Redis that the call should be twice as fast as. Redis has no twin of a call with `peerCall`. */
const CALLS = [
  { call: 'cache.get', label: 'Keyv get', goal: redis },
  { call: 'cache.local', label: 'Keyv get with localReads', peerCall: 'cache.get' },
  { call: 'cache.set', label: 'Keyv set', isWrite: true },
  { call: 'session.get', label: 'express-session load' },
  { call: 'session.set', label: 'express-session save', isWrite: true, goal: durableRedis },
  { call: 'limit.express', label: 'express-rate-limit check', isWrite: true, goal: durableRedis },
  { call: 'limit.fastify', label: '@fastify/rate-limit check', isWrite: true, goal: durableRedis },
];
const LOADS = CALLS.flatMap((call) => [MANY, 1].map((inFlight) => ({ ...call, inFlight })));

const keyOf = ({ call, inFlight }) => `stores.${call}.${inFlight}`;

/** A read is the same at both kinds of Redis. */
const peersOf = ({ isWrite }) => (isWrite ? [durableRedis, redis] : [redis]);

const workloadsOf = (loads) =>
  loads.map((load) => ({
    figures: [keyOf(load)],
    run: async ([caller], timing) => ({
      [keyOf(load)]: await caller.call('load', load.call, timing, load.inFlight),
    }),
  }));

async function measure(loads, caller, settings) {
  await caller.call('fill');
  const workloads = workloadsOf(loads.filter(({ inFlight }) => inFlight === MANY));
  const longWarmUpMs = settings.longWarmUpMs * SHARE_OF_LONG_WARM_UP;
  await warmUpCompilers([{ workloads, members: [caller] }], { ...settings, longWarmUpMs });
  return runWanted(workloadsOf(loads), [caller], settings);
}

function redisTrial(peer) {
  const loads = LOADS.filter((load) => !load.peerCall && peersOf(load).includes(peer));
  return {
    ...peer,
    group: 'stores',
    figures: figuresOf(workloadsOf(loads)),
    launch: (settings) =>
      peer.withPrimary(settings, (port) =>
        withScript({ script: SCRIPT, size: 1 }, settings, async ([caller]) => {
          await caller.call('useRedis', port, peer.waits);
          return measure(loads, caller, settings);
        }),
      ),
  };
}

export const title = 'Caches, sessions and rate limits';

export const trials = [
  {
    system: 'Quorate',
    group: 'stores',
    figures: figuresOf(workloadsOf(LOADS)),
    launch: (settings) =>
      withScript({ script: SCRIPT }, settings, async (members) => {
        await formGroup(members, { stack: 'raft', directory: settings.directory });
        // Most workers are followers, whose calls take one more round trip than the leader's.
        const follower = await followerAmong(members);
        await follower.call('useQuorate');
        return measure(LOADS, follower, settings);
      }),
  },
  redisTrial(redis),
  redisTrial(durableRedis),
];

export const rows = LOADS.flatMap((load) =>
  peersOf(load).map((peer) => ({
    label: `${load.label}, ${load.inFlight} in flight, beside ${peer.system}`,
    key: keyOf(load),
    peerKey: keyOf({ ...load, call: load.peerCall ?? load.call }),
    against: peer.system,
    ...(load.goal === peer && { goal: 2 }),
    unit: 'calls/s',
    better: 'higher',
  })),
);
