import { formGroup, SHARE_OF_LONG_WARM_UP, withScript } from '../node-trials.js';
import { durableRedis, redis } from '../servers/redis.js';
import { figuresOf, followerAmong, runWanted, warmUpCompilers } from '../workloads.js';

const SCRIPT = 'bullmq-load.js';
const LOADS = [
  ['add', 256, 'Jobs added'],
  ['add', 1, 'Jobs added'],
  ['process', 256, 'Jobs processed'],
  ['process', 1, 'Jobs processed'],
];

const keyOf = (call, inFlight) => `bullmq.${call}.${inFlight}`;

const workloads = LOADS.map(([call, inFlight]) => ({
  figures: [keyOf(call, inFlight)],
  run: async ([caller], timing) => ({ [keyOf(call, inFlight)]: await caller.call(call, timing, inFlight) }),
}));

async function measure(caller, settings) {
  const longWarmUpMs = settings.longWarmUpMs * SHARE_OF_LONG_WARM_UP;
  await warmUpCompilers([{ workloads, members: [caller] }], { ...settings, longWarmUpMs });
  return runWanted(workloads, [caller], settings);
}

const trial = { group: 'bullmq', figures: figuresOf(workloads) };

export const title = 'BullMQ';

export const trials = [
  {
    ...trial,
    system: 'Quorate',
    launch: (settings) =>
      withScript({ script: SCRIPT }, settings, async (members) => {
        await formGroup(members, { stack: 'raft', directory: settings.directory });
        return measure(await followerAmong(members), settings);
      }),
  },
  ...[durableRedis, redis].map((contender) => ({
    ...contender,
    ...trial,
    launch: (settings) =>
      contender.withPrimary(settings, (port) =>
        withScript({ script: SCRIPT, size: 1 }, settings, async ([caller]) => {
          await caller.call('connectToRedis', port, contender.waits);
          const figures = await measure(caller, settings);
          await caller.call('close');
          return figures;
        }),
      ),
  })),
];

export const rows = [durableRedis, redis].flatMap(({ system, waits }) =>
  LOADS.map(([call, inFlight, label]) => ({
    label: `${label}, ${inFlight} in flight`,
    key: keyOf(call, inFlight),
    against: system,
    unit: 'jobs/s',
    better: 'higher',
    ...(waits && { goal: 2 }),
  })),
);
