import { jgroupsTrial } from '../jgroups-trials.js';
import { quorateTrial, rawLogTrial } from '../node-trials.js';
import { increments, latestTerm, leaderOf } from '../workloads.js';

const STACKS = ['raft', 'zab'];
const FULL_LOAD = 1024;
// The lightest comes last, since by itself it makes too few calls to warm a compiler up.
const LOADS = [
  { inFlight: FULL_LOAD, goal: 2 },
  { inFlight: 64, goal: 1.25 },
  { inFlight: 1, goal: 1 },
];

const atLoads = (prefix, loads = LOADS) =>
  loads.map(({ inFlight }) => increments(`${prefix}.${inFlight}`, inFlight));

/** One workload, since half load is half of what the same launch reached at full load. */
const fullAndHalfLoad = (stack) => ({
  figures: [`${stack}.${FULL_LOAD}`, `elections.${stack}`, `${stack}.half.p50`, `${stack}.half.p99`],
  async run(members, timing, wants) {
    const leader = await leaderOf(members);
    const term = await latestTerm(members);
    const perSecond = await leader.call('increment', timing, FULL_LOAD);
    const full = {
      [`${stack}.${FULL_LOAD}`]: perSecond,
      [`elections.${stack}`]: (await latestTerm(members)) - term,
    };
    if (!wants(`${stack}.half.p50`) && !wants(`${stack}.half.p99`)) return full;
    const { p50, p99 } = await leader.call('incrementSteadily', timing, perSecond / 2);
    return { ...full, [`${stack}.half.p50`]: p50, [`${stack}.half.p99`]: p99 };
  },
});

// By default it does not sync, takes a snapshot after every megabyte of log, times every request, and caches no
// more entries than a full load has in flight.
const RAFT_OPTIONS = [
  'raft.RAFT:log_use_fsync=true',
  'raft.RAFT:max_log_size=64M',
  'raft.RAFT:stats=false',
  'raft.RAFT:max_log_cache_size=16384',
];

const peerTrial = (group, file, edits) =>
  jgroupsTrial({
    system: 'jgroups-raft',
    group,
    stacks: [{ file, edits: [...edits, ...RAFT_OPTIONS], workloads: atLoads('raft') }],
  });

export const title = 'Durable increments at the leader';

export const trials = [
  ...STACKS.map((stack) =>
    quorateTrial({
      stack,
      warmed: Infinity,
      workloads: [fullAndHalfLoad(stack), ...atLoads(stack, LOADS.slice(1))],
    }),
  ),
  quorateTrial({
    stack: 'raft',
    group: 'raft with a secret',
    properties: { secret: 'only for the benchmark' },
    warmed: Infinity,
    workloads: atLoads('secret.raft'),
  }),
  rawLogTrial({ group: 'increments', workloads: atLoads('raw.log') }),
  peerTrial('udp', 'raft.xml', ['-raft.CLIENT']),
  peerTrial('tcp', 'tcp-new.xml', [
    'TCP:tcp_nodelay=true',
    '-BARRIER',
    '-pbcast.STATE_TRANSFER',
    '+raft.ELECTION',
    '+raft.RAFT',
    '+raft.REDIRECT',
  ]),
];

const throughput = { unit: 'increments/s', better: 'higher' };
const latency = { unit: 'ms', better: 'lower' };

export const rows = [
  ...STACKS.flatMap((stack) => [
    ...LOADS.map(({ inFlight, goal }) => ({
      label: `Increments, ${stack.toUpperCase()}, ${inFlight} in flight`,
      key: `${stack}.${inFlight}`,
      peerKey: `raft.${inFlight}`,
      shortLabel: 'default',
      relativeTo: `raw.log.${inFlight}`,
      goal,
      ...throughput,
    })),
    {
      label: `Increments, ${stack.toUpperCase()}, p50 at half load`,
      key: `${stack}.half.p50`,
      shortLabel: 'p50',
      ...latency,
    },
    {
      label: `Increments, ${stack.toUpperCase()}, p99 at half load`,
      key: `${stack}.half.p99`,
      relativeTo: `${stack}.half.p50`,
      ...latency,
    },
  ]),
  ...LOADS.map(({ inFlight }) => ({
    label: `Increments, RAFT with a secret, ${inFlight} in flight`,
    key: `secret.raft.${inFlight}`,
    relativeTo: `raft.${inFlight}`,
    ...throughput,
  })),
  ...LOADS.map(({ inFlight }) => ({
    label: `Increments, a bare log, ${inFlight} in flight`,
    key: `raw.log.${inFlight}`,
    shortLabel: 'bare log',
    ...throughput,
  })),
];
