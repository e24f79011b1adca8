import { setTimeout as sleep } from 'node:timers/promises';
import { openLoopLatency } from '../latency.js';
import { residentMiB } from '../memory.js';
import { allServing } from '../next-write.js';
import { callAll } from '../processes.js';
import { apacheZooKeeper, zkServer } from '../servers/zookeeper.js';
import { figuresOf, latestTerm, leaderOf, runWanted, warmUpCompilers } from '../workloads.js';
import { requestRate, withConnections } from '../zookeeper/load.js';
import { create, getData, multi, remove, setData } from '../zookeeper/requests.js';

const CONNECTIONS = 48;
const FULL_LOAD = 1024;
const BRANCH_DEPTH = 10;
const LARGE_BYTES = 10_000;
/** For the p99 in a run without ZooKeeper. It is about half of its peak on two cores. */
const FIXED_RATE = 20_000;
/** V8 gives back the heap that it grew while loading only after some 20 s of quiet. */
const IDLE_MS = 30_000;

/** Lends `use` connections, and for each what `encode` makes for a znode of its own. */
async function withOwnZnodes(members, count, encode, use) {
  return withConnections(await callAll(members, 'port'), count, async (connections) => {
    const paths = connections.map(({ session }) => `/load-${session.sessionId}`);
    await Promise.all(connections.map((connection, place) => connection.call(create(paths[place]))));
    return use(
      connections,
      paths.map((path) => encode(path)),
    );
  });
}

const closedLoop = (timing, inFlight) => (connections, requests) =>
  requestRate(timing, connections, inFlight, (place) => requests[place]);

const openLoop = (timing, perSecond) => (connections, requests) => {
  let calls = 0;
  return openLoopLatency(timing, perSecond, () => {
    const place = calls++ % connections.length;
    return connections[place].call(requests[place]);
  });
};

const singleWrites = {
  figures: ['zk.writes.1'],
  async run(members, timing) {
    const leader = await leaderOf(members);
    return { 'zk.writes.1': await withOwnZnodes([leader], 1, setData, closedLoop(timing, 1)) };
  },
};

const reads = {
  figures: ['zk.reads'],
  run: async (members, timing) => ({
    'zk.reads': await withOwnZnodes(members, CONNECTIONS, getData, closedLoop(timing, FULL_LOAD)),
  }),
};

/** Half of ZooKeeper's peak in its latest launch of this run. */
let sharedRate = FIXED_RATE;

/** ZooKeeper's peak sets the rate for the p99, so it is measured for that row too. */
const writesAt = ({ peer }) => ({
  figures: ['zk.writes', 'zk.memory.loaded', 'elections.zk', 'zk.p99'],
  async run(members, timing) {
    const epoch = await latestTerm(members);
    const [perSecond, memory] = await Promise.all([
      withOwnZnodes(members, CONNECTIONS, setData, closedLoop(timing, FULL_LOAD)),
      sleep(timing.warmUpMs + timing.measureMs).then(() => residentMiB(members)),
    ]);
    if (peer) sharedRate = perSecond / 2;
    const elections = (await latestTerm(members)) - epoch;
    return { 'zk.writes': perSecond, 'zk.memory.loaded': memory, 'elections.zk': elections };
  },
});

const steadyWrites = {
  figures: ['zk.p99', 'zk.p99.rate'],
  async run(members, timing) {
    const { p99 } = await withOwnZnodes(members, CONNECTIONS, setData, openLoop(timing, sharedRate));
    return { 'zk.p99': p99, 'zk.p99.rate': sharedRate };
  },
};

/** Each connection sends the requests that `cycleFor` makes for its znode, over and over. */
const cycling = (key, cycleFor) => ({
  figures: [key],
  run: async (members, timing) => ({
    [key]: await withOwnZnodes(members, CONNECTIONS, cycleFor, (connections, cycles) => {
      const sent = cycles.map(() => 0);
      const next = (place) => cycles[place][sent[place]++ % cycles[place].length];
      return requestRate(timing, connections, FULL_LOAD, next);
    }),
  }),
});

function branchUnder(path) {
  const paths = Array.from(
    { length: BRANCH_DEPTH },
    (_, level) => path + '/one-more-level'.repeat(level + 1),
  );
  return [...paths.map((one) => create(one)), ...paths.toReversed().map(remove)];
}

const transactionAt = (path) =>
  multi(create(`${path}/child`), setData(path), setData(`${path}/child`), remove(`${path}/child`));

/** They run after the others, and so add nothing to the memory that is measured under writes. */
const OTHER_WRITES = [
  cycling('zk.creates', branchUnder),
  cycling('zk.multis', (path) => [transactionAt(path)]),
  cycling('zk.writes.large', (path) => [setData(path, Buffer.alloc(LARGE_BYTES, 'x'))]),
];

/** A count of elections should be 0, and the rate is the same for both. So neither has a ratio. */
const OURS_ONLY = ['elections.zk', 'zk.p99.rate'];

function trialOf({ withMembers, ...kind }) {
  // Single writes come last, since by themselves they are too few to warm a compiler up.
  const workloads = [reads, writesAt(kind), steadyWrites, singleWrites];
  const figures = ['zk.memory.idle', ...new Set(figuresOf([...workloads, ...OTHER_WRITES]))];
  return {
    ...kind,
    group: 'ZooKeeper protocol',
    figures: figures.filter((key) => !kind.peer || !OURS_ONLY.includes(key)),
    launch: (settings) =>
      withMembers(settings, async (members) => {
        await allServing(members);
        if (settings.wants('zk.memory.idle')) await sleep(IDLE_MS);
        const idle = await residentMiB(members);
        // Ours too, since memory grows with the load that a server has had.
        await warmUpCompilers([{ workloads, members }], settings);
        const main = await runWanted(workloads, members, settings);
        const longWarmUpMs = settings.longWarmUpMs / 4;
        await warmUpCompilers([{ workloads: OTHER_WRITES, members }], { ...settings, longWarmUpMs });
        return { 'zk.memory.idle': idle, ...main, ...(await runWanted(OTHER_WRITES, members, settings)) };
      }),
  };
}

export const title = 'ZooKeeper protocol';

// ZooKeeper goes first in each round, to set the rate for both.
export const trials = [apacheZooKeeper, zkServer].map(trialOf);

const perSecond = (what) => ({ unit: `${what}/s`, better: 'higher' });
const memory = { unit: 'MiB per member', better: 'lower' };

export const rows = [
  {
    label: `ZooKeeper writes, 100 B, ${FULL_LOAD} in flight`,
    key: 'zk.writes',
    goal: 5,
    ...perSecond('writes'),
  },
  {
    label: `ZooKeeper reads, 100 B, ${FULL_LOAD} in flight`,
    key: 'zk.reads',
    goal: 3,
    ...perSecond('reads'),
  },
  {
    label: 'ZooKeeper writes at the leader, 1 in flight',
    key: 'zk.writes.1',
    goal: 1,
    ...perSecond('writes'),
  },
  {
    label: "ZooKeeper write p99, both at half of ZooKeeper's peak",
    key: 'zk.p99',
    goal: 2,
    unit: 'ms',
    better: 'lower',
  },
  {
    label: `ZooKeeper write p99, the rate used (${FIXED_RATE} if ZooKeeper did not run)`,
    key: 'zk.p99.rate',
    ...perSecond('writes'),
  },
  {
    label: `ZooKeeper creates and deletes, ${BRANCH_DEPTH} levels deep, ${FULL_LOAD} in flight`,
    key: 'zk.creates',
    ...perSecond('writes'),
  },
  { label: `ZooKeeper multis of 4 writes, ${FULL_LOAD} in flight`, key: 'zk.multis', ...perSecond('multis') },
  {
    label: `ZooKeeper writes, ${LARGE_BYTES / 1000} KB, ${FULL_LOAD} in flight`,
    key: 'zk.writes.large',
    ...perSecond('writes'),
  },
  { label: 'ZooKeeper server memory, idle', key: 'zk.memory.idle', goal: 1, ...memory },
  { label: 'ZooKeeper server memory, under writes', key: 'zk.memory.loaded', goal: 2, ...memory },
];
