import { setTimeout as sleep } from 'node:timers/promises';
import { openLoopLatency } from '../latency.js';
import { residentMiB } from '../memory.js';
import { allServing } from '../next-write.js';
import { callAll } from '../processes.js';
import { apacheZooKeeper, zkServer } from '../servers/zookeeper.js';
import { figuresOf, latestTerm, leaderOf, runWanted, warmUpJvms } from '../workloads.js';
import { requestRate, withConnections } from '../zookeeper/load.js';
import { create, getData, setData } from '../zookeeper/requests.js';

const CONNECTIONS = 48;
const FULL_LOAD = 1024;
/** V8 gives back the heap that it grew while loading only after some 20 s of quiet. */
const IDLE_MS = 30_000;

/** Lends `use` connections, and for each the request that `encode` makes for a znode of its own. */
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

/** One workload, since half load is half of what the same launch reached at full load. */
const writes = {
  figures: ['zk.writes', 'zk.memory.loaded', 'elections.zk', 'zk.half.p99'],
  async run(members, timing, wants) {
    const write = (load) => withOwnZnodes(members, CONNECTIONS, setData, load);
    const epoch = await latestTerm(members);
    const [perSecond, memory] = await Promise.all([
      write(closedLoop(timing, FULL_LOAD)),
      sleep(timing.warmUpMs + timing.measureMs).then(() => residentMiB(members)),
    ]);
    const elections = (await latestTerm(members)) - epoch;
    const atHalfLoad = wants('zk.half.p99') ? await write(openLoop(timing, perSecond / 2)) : {};
    return {
      'zk.writes': perSecond,
      'zk.memory.loaded': memory,
      'elections.zk': elections,
      'zk.half.p99': atHalfLoad.p99,
    };
  },
};

// Single writes come last, since by themselves they are too few to warm a compiler up.
const WORKLOADS = [reads, writes, singleWrites];

const trialOf = ({ withMembers, ...kind }) => ({
  ...kind,
  group: 'ZooKeeper protocol',
  // Counts of elections, which should be 0, have no ratio.
  figures: ['zk.memory.idle', ...figuresOf(WORKLOADS)].filter((key) => !kind.peer || key !== 'elections.zk'),
  launch: (settings) =>
    withMembers(settings, async (members) => {
      await allServing(members);
      if (settings.wants('zk.memory.idle')) await sleep(IDLE_MS);
      const idle = await residentMiB(members);
      // Ours too, since memory grows with the load that a server has had.
      await warmUpJvms([{ workloads: WORKLOADS, members }], settings);
      return { 'zk.memory.idle': idle, ...(await runWanted(WORKLOADS, members, settings)) };
    }),
});

export const title = 'ZooKeeper protocol';

export const trials = [zkServer, apacheZooKeeper].map(trialOf);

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
  { label: 'ZooKeeper writes, p99 at half of its own peak', key: 'zk.half.p99', unit: 'ms', better: 'lower' },
  { label: 'ZooKeeper server memory, idle', key: 'zk.memory.idle', goal: 1, ...memory },
  { label: 'ZooKeeper server memory, under writes', key: 'zk.memory.loaded', goal: 2, ...memory },
];
