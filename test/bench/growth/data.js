import { residentMiB } from '../memory.js';
import { allServing } from '../next-write.js';
import { quorateTrial } from '../node-trials.js';
import { callAll } from '../processes.js';
import { mean } from '../statistics.js';
import { leaderOf } from '../workloads.js';
import { requestRate, sendRange, withConnections } from '../zookeeper/load.js';
import { create, getData, setData, sync } from '../zookeeper/requests.js';
import { rowsAtSizes } from './rows.js';
import { zookeeperTrial } from './zookeeper-trial.js';

const SIZES = [100_000, 1_000_000];
const CONNECTIONS = 48;
const IN_FLIGHT = 1024;
/** Between two looks at the members' snapshots. A cycle of snapshots has about ten times as many, or more. */
const WRITES_PER_BATCH = 10_000;

/**
 * Writes per second over whole cycles of snapshots. A snapshot takes time from the writes, and at a million
 * entries they are many seconds apart, so a fixed window would hold either none of that cost or too much.
 * It must start just after a snapshot. A cycle that ends during the warm-up does not count.
 */
async function rateOverSnapshots(members, { warmUpMs, measureMs }, writeBatch) {
  const warmAt = performance.now() + warmUpMs;
  let [start, writes] = [performance.now(), 0];
  do {
    const before = await callAll(members, 'snapshotIndex');
    const isNew = (index, place) => index > before[place];
    do {
      await writeBatch();
      writes += WRITES_PER_BATCH;
    } while (!(await callAll(members, 'snapshotIndex')).every(isNew));
    if (performance.now() < warmAt) [start, writes] = [performance.now(), 0];
  } while (writes === 0 || performance.now() < warmAt + measureMs);
  return (writes * 1000) / (performance.now() - start);
}

// A store is filled with `size` entries at every member, and gives the rates of reads and writes of random ones.
const map = {
  name: 'map',
  noun: 'keys',
  trial: (group, workload) => quorateTrial({ stack: 'raft', group, workloads: [workload] }),
  async fill(members, size) {
    const leader = await leaderOf(members);
    // In parts, since on a busy machine one call for all would be taken for a hang.
    for (let from = 0; from < size; from += SIZES[0]) await leader.call('fillMap', from, from + SIZES[0]);
    const sizes = await callAll(members, 'mapSize');
    if (sizes.some((actual) => actual !== size))
      throw new Error(`Of ${size} keys, members have ${sizes.join(', ')}.`);
  },
  read: async (members, timing, size) => (await leaderOf(members)).call('readMap', timing, IN_FLIGHT, size),
  async write(members, timing, size) {
    const leader = await leaderOf(members);
    return rateOverSnapshots(members, timing, () =>
      leader.call('writeMap', WRITES_PER_BATCH, IN_FLIGHT, size),
    );
  },
};

const connected = async (members, use) => withConnections(await callAll(members, 'port'), CONNECTIONS, use);

const pathOf = (number) => `/znode-${number}`;

/** Encoded beforehand, and as many at every size, so that the load costs its own process little, and the same. */
function randomRequests(encode, size) {
  const requests = Array.from({ length: SIZES.at(-1) }, () =>
    encode(pathOf(Math.floor(Math.random() * size))),
  );
  let sent = 0;
  return () => requests[sent++ % requests.length];
}

const tree = {
  name: 'tree',
  noun: 'znodes',
  trial: zookeeperTrial,
  fill: (members, size) =>
    connected(members, async (connections) => {
      await sendRange(connections, IN_FLIGHT, [0, size], (number) => create(pathOf(number)));
      await Promise.all(connections.map((connection) => connection.call(sync())));
    }),
  read(members, timing, size) {
    const next = randomRequests(getData, size);
    return connected(members, (connections) => requestRate(timing, connections, IN_FLIGHT, next));
  },
  write(members, timing, size) {
    const next = randomRequests(setData, size);
    return connected(members, (connections) =>
      rateOverSnapshots(members, timing, () =>
        sendRange(connections, IN_FLIGHT, [0, WRITES_PER_BATCH], next),
      ),
    );
  },
};

const FIGURES = [
  { label: 'Retained memory above idle', figure: 'retained', unit: 'MiB per member' },
  { label: 'Resident memory above idle', figure: 'resident', unit: 'MiB per member' },
  { label: `Time per read, ${IN_FLIGHT} in flight`, figure: 'read', unit: 'µs' },
  { label: `Time per write, ${IN_FLIGHT} in flight`, figure: 'write', unit: 'µs' },
];

const prefixOf = ({ name }, figure) => `growth.${name}.${figure}`;

/** After a snapshot, since until then a member also holds the log of what was written. */
async function memoryOf(members) {
  await callAll(members, 'takeSnapshot');
  const retained = mean(await callAll(members, 'retainedBytes')) / 2 ** 20;
  const resident = await residentMiB(members);
  // The forced collections can hold a member for so long that it loses its leader.
  await allServing(members);
  return { retained, resident };
}

function filledTo(size, store) {
  const keyOf = (figure) => `${prefixOf(store, figure)}.${size}`;
  return {
    figures: FIGURES.map(({ figure }) => keyOf(figure)),
    async run(members, timing, wants) {
      const figures = {};
      const idle = await memoryOf(members);
      await store.fill(members, size);
      for (const [kind, filled] of Object.entries(await memoryOf(members)))
        figures[keyOf(kind)] = filled - idle[kind];
      for (const operation of ['read', 'write'].filter((operation) => wants(keyOf(operation))))
        figures[keyOf(operation)] = 1e6 / (await store[operation](members, timing, size));
      return figures;
    },
  };
}

const STORES = [map, tree];

// Fresh processes for each size, since a heap keeps what an earlier load made it grow to.
export const trials = STORES.flatMap((store) =>
  SIZES.map((size) => store.trial(`${size} ${store.noun}`, filledTo(size, store))),
);

export const rows = STORES.flatMap((store) =>
  FIGURES.flatMap(({ figure, ...row }) =>
    rowsAtSizes(SIZES, store.noun, { ...row, prefix: prefixOf(store, figure) }),
  ),
);
