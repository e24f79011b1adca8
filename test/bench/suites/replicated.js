import { join } from 'node:path';
import { freePorts } from '../../../dist/lib/cli/demo/remote.js';
import { quorateTrial, rawLogTrial, withScript } from '../node-trials.js';
import { callAll } from '../processes.js';
import { median, sum } from '../statistics.js';
import { leaderOf } from '../workloads.js';

const SCRIPT = 'replicated/member.js';
const MANY = 1024;
const KEY_COUNT = 10_000;

async function callerAmong(members, at) {
  const leader = await leaderOf(members);
  return at === 'leader' ? leader : members.find((member) => member !== leader);
}

// A case is a row with `measure(members, timing)`, which resolves to calls per second unless it has a `figure`.

function caseOf(key, what, { at, inFlight }, measure) {
  const label = `${what}, at ${at === 'leader' ? 'the leader' : 'a follower'}, ${inFlight} in flight`;
  return { key, label, measure };
}

function mapCase(key, what, given) {
  const load = { operation: 'set', keys: KEY_COUNT, inFlight: MANY, ...given };
  return caseOf(`map.${key}`, `Map ${what}`, load, async (members, timing) => {
    const caller = await callerAmong(members, load.at);
    await callAll(members, 'openMap', load);
    await caller.call('fillMap');
    const perSecond = await caller.call('loadMap', timing, load);
    await callAll(members, 'checkMap', await caller.call('expectedOfMap'));
    await caller.call('emptyMap');
    return perSecond;
  });
}

/** Differs from the first row in one respect. */
const setCase = (key, what, load) => ({
  ...mapCase(`set.${key}`, `set, ${what}`, load),
  relativeTo: 'raft.map.set',
});

const getCase = (key, what, load) => mapCase(key, what, { operation: 'get', ...load });

const listCase = (key, size, keys) => ({
  ...mapCase(key, `list, 100 of ${size} keys`, { operation: 'list', keys, limit: 100, inFlight: 16 }),
  shortLabel: `${size} keys`,
});

function freeLockCase(key, inFlight) {
  const load = { inFlight, count: inFlight };
  return caseOf(`lock.${key}`, 'Lock, free', load, async (members, timing) =>
    (await callerAmong(members)).call('takeLocks', timing, load),
  );
}

const contendedLockCase = {
  key: 'lock.contended',
  label: 'Lock, contended by 16 callers at each member',
  measure: async (members, timing) =>
    sum(await callAll(members, 'takeLocks', timing, { inFlight: 16, count: 1 })),
};

const freeSemaphoreCase = caseOf(
  'semaphore.free',
  'Semaphore, free',
  { inFlight: 256 },
  async (members, timing) =>
    (await callerAmong(members)).call('takePermits', timing, { inFlight: 256, permits: 256 }),
);

const contendedSemaphoreCase = {
  key: 'semaphore.contended',
  label: 'Semaphore of 4 permits, contended by 16 callers at each member',
  measure: async (members, timing) =>
    sum(await callAll(members, 'takePermits', timing, { inFlight: 16, permits: 4 })),
};

const scheduleCase = (key, what, count) => ({
  key: `schedule.${key}`,
  label: `Schedule, median delay of a run, ${what} due each second`,
  figure: { unit: 'ms', better: 'lower' },
  measure: async (members, timing) => median((await callAll(members, 'runSchedules', timing, count)).flat()),
});

function machineCase(key, what, given) {
  const load = { kind: 'machine', operation: 'deposit', inFlight: MANY, ...given };
  return caseOf(key, what, load, async (members, timing) => {
    if (load.kind === 'block') await callAll(members, 'listenToBlock');
    const perSecond = await (await callerAmong(members, load.at)).call('loadMachine', timing, load);
    if (load.kind === 'block') await callAll(members, 'checkBlockEvents', load.inFlight);
    return perSecond;
  });
}

const SET = { ...mapCase('set', 'set, 100 B'), shortLabel: 'set of 100 B', relativeTo: 'raw.log.set' };
const LONE_SET = mapCase('set.lone', 'set, 100 B', { inFlight: 1 });
const GET = getCase('get', 'get, 100 B');
const SUBMIT = machineCase('machine.submit', 'JSON machine, submit');

// The cases of a group share their processes. Light loads follow heavy ones, which warm the compiler up for them.
const GROUPS = [
  {
    stack: 'raft',
    group: 'map',
    cases: [
      SET,
      setCase('leader', '100 B', { at: 'leader' }),
      setCase('10B', '10 B', { bytes: 10 }),
      setCase('record', 'a record of 100 B', { kind: 'record' }),
      setCase('hot', 'one key', { keys: 1 }),
      setCase('prefix', 'keys with a long common prefix', { pattern: 'prefix' }),
      setCase('unicode', 'non-ASCII keys', { pattern: 'unicode' }),
      setCase('listeners', 'a listener at each member', { listens: true }),
      setCase('ttl', 'with a ttl', { ttl: 600_000 }),
      mapCase('update', 'update, two keys compared and set', { operation: 'update' }),
      setCase('watch', 'with a watch', { operation: 'watch' }),
      setCase('idle', 'beside 4,000 watches of other keys', { operation: 'idleWatches', watches: 4000 }),
      setCase('evict', 'evicting for maxBytes', { operation: 'evict' }),
      mapCase('increment', 'increment, with a ttl', { operation: 'increment' }),
      mapCase('touch', 'touch', { operation: 'touch' }),
      GET,
      getCase('get.local', 'get, local, 100 B', { local: true, inFlight: 1 }),
      getCase('get.lone', 'get, 100 B', { inFlight: 1 }),
      LONE_SET,
      setCase('uuid', '100 k random UUIDs as keys', { pattern: 'uuid', keys: 100_000 }),
      // Last, since every later snapshot would have its keys.
      setCase('idempotent', 'with idempotency keys', { isIdempotent: true }),
    ],
  },
  {
    stack: 'raft',
    group: 'pages',
    cases: [
      listCase('list', '10 k', 10_000),
      { ...listCase('list.1M', 'a million', 1_000_000), relativeTo: 'raft.map.list' },
    ],
  },
  {
    stack: 'raft',
    group: 'large values',
    cases: [
      mapCase('set.10KB', 'set, 10 KB', { bytes: 10_000, keys: 1000, inFlight: 256 }),
      getCase('get.10KB', 'get, 10 KB', { bytes: 10_000, keys: 1000, inFlight: 256, at: 'leader' }),
      mapCase('set.1MB', 'set, 1 MB', { bytes: 1_000_000, keys: 16, inFlight: 4 }),
    ],
  },
  {
    stack: 'raft',
    group: 'machines and locks',
    cases: [
      SUBMIT,
      machineCase('machine.query', 'JSON machine, query', { operation: 'read' }),
      machineCase('machine.submit.lone', 'JSON machine, submit', { inFlight: 1, at: 'leader' }),
      machineCase('block.json', 'JSON block with a listener at each member, submit', { kind: 'block' }),
      machineCase('block.binary', 'Binary block, submit', { kind: 'binary' }),
      freeLockCase('free', 256),
      freeLockCase('free.lone', 1),
      contendedLockCase,
      freeSemaphoreCase,
      contendedSemaphoreCase,
      scheduleCase('many', '1,000', 1000),
      scheduleCase('lone', 'one', 1),
    ],
  },
  { stack: 'elastic', group: 'elastic', cases: [SET, GET, LONE_SET, SUBMIT] },
  {
    stack: 'elastic',
    group: 'shared directory',
    prefix: 'workers',
    title: 'elastic with a data_dir',
    sharesDirectory: true,
    cases: [SET, LONE_SET],
  },
];

const ENTRIES_AT_START = 250_000;
const LOG_ONLY = { extends: 'raft', protocols: [{ protocol: 'RAFT', max_log_size: '1G' }] };

const STARTS = [
  { key: 'start.log', label: 'Start of a lone member, with 250 k sets of 100 B in its log' },
  { key: 'start.snapshot', label: 'Start of a lone member, with the same entries in a snapshot' },
];

/** Fresh processes take turns on one data directory. A start lasts from `Channel.open` to the first read. */
async function timeStarts([writer, ...starters], { directory }) {
  const [port] = await freePorts(1);
  const properties = { bind_port: port, members: ['A'], data_dir: join(directory, 'A') };
  const start = (member) => member.call('start', LOG_ONLY, 'A', properties, 1);
  await start(writer);
  await writer.call('writeEntries', ENTRIES_AT_START);
  await writer.call('close');

  const figures = {};
  for (const [place, member] of starters.entries()) {
    const began = performance.now();
    await start(member);
    await member.call('checkEntries', ENTRIES_AT_START);
    figures[STARTS[place].key] = performance.now() - began;
    if (place === 0) await member.call('takeSnapshot');
    await member.call('close');
  }
  return figures;
}

const workloadOf = (key, measure) => ({
  figures: [key],
  run: async (members, timing) => ({ [key]: await measure(members, timing) }),
});

export const title = 'Replicated state';

export const trials = [
  ...GROUPS.map(({ stack, group, prefix = stack, sharesDirectory, cases }) =>
    quorateTrial({
      stack,
      group,
      sharesDirectory,
      script: SCRIPT,
      warmed: 1,
      workloads: cases.map(({ key, measure }) => workloadOf(`${prefix}.${key}`, measure)),
    }),
  ),
  rawLogTrial({
    group: 'map',
    workloads: [
      workloadOf('raw.log.set', ([, follower], timing) =>
        follower.call('setRandomKeys', timing, MANY, KEY_COUNT),
      ),
    ],
  }),
  {
    system: 'Quorate',
    group: 'start',
    figures: STARTS.map(({ key }) => key),
    launch: (settings) =>
      withScript({ script: SCRIPT }, settings, (members) => timeStarts(members, settings)),
  },
];

const throughput = { unit: 'calls/s', better: 'higher' };

export const rows = [
  ...GROUPS.flatMap(({ stack, prefix = stack, title = stack, cases }) =>
    cases.map(({ key, label, shortLabel, relativeTo, figure = throughput }) =>
      stack === 'raft'
        ? { key: `raft.${key}`, label, shortLabel: shortLabel ?? 'on raft', relativeTo, ...figure }
        : {
            key: `${prefix}.${key}`,
            label: `${label}, on ${title}`,
            relativeTo: `raft.${key}`,
            ...throughput,
          },
    ),
  ),
  {
    label: `Set of 100 B on a bare log, at a follower, ${MANY} in flight`,
    key: 'raw.log.set',
    shortLabel: 'bare log',
    ...throughput,
  },
  ...STARTS.map((row) => ({ ...row, unit: 'ms', better: 'lower' })),
];
