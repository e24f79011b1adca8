import { residentMiB } from '../memory.js';
import { quorateTrial } from '../node-trials.js';
import { callAll } from '../processes.js';
import { mean } from '../statistics.js';
import { leaderOf } from '../workloads.js';
import { requestRate, sendRange, withConnections } from '../zookeeper/load.js';
import { create, getData, setData, sync } from '../zookeeper/requests.js';
import { keysOf, rowsAtSizes } from './rows.js';
import { zookeeperTrial } from './zookeeper-trial.js';

const SIZES = [100_000, 1_000_000];
const CONNECTIONS = 48;
const IN_FLIGHT = 1024;

// A store fills a range of entries at every member, and gives the rate of reads or writes of random entries.
const map = {
  name: 'map',
  noun: 'keys',
  async fill(members, [from, to]) {
    await (await leaderOf(members)).call('fillMap', from, to);
    const sizes = await callAll(members, 'mapSize');
    if (sizes.some((size) => size !== to))
      throw new Error(`Of ${to} keys, members have ${sizes.join(', ')}.`);
  },
  async rate(members, timing, operation, size) {
    const leader = await leaderOf(members);
    return leader.call('useMap', timing, IN_FLIGHT, { read: 'get', write: 'set' }[operation], size);
  },
};

const connected = async (members, use) => withConnections(await callAll(members, 'port'), CONNECTIONS, use);

const tree = {
  name: 'tree',
  noun: 'znodes',
  fill: (members, range) =>
    connected(members, async (connections) => {
      await sendRange(connections, IN_FLIGHT, range, (number) => create(`/znode-${number}`));
      await Promise.all(connections.map((connection) => connection.call(sync())));
    }),
  rate(members, timing, operation, size) {
    const encode = { read: getData, write: setData }[operation];
    const request = () => encode(`/znode-${Math.floor(Math.random() * size)}`);
    return connected(members, (connections) => requestRate(timing, connections, IN_FLIGHT, request));
  },
};

const rowsOf = ({ name, noun }) =>
  [
    { label: 'Retained memory above idle', figure: 'retained', unit: 'MiB per member' },
    { label: 'Resident memory above idle', figure: 'resident', unit: 'MiB per member' },
    { label: `Time per read, ${IN_FLIGHT} in flight`, figure: 'read', unit: 'µs' },
    { label: `Time per write, ${IN_FLIGHT} in flight`, figure: 'write', unit: 'µs' },
  ].flatMap(({ figure, ...row }) => rowsAtSizes(SIZES, noun, { ...row, prefix: `growth.${name}.${figure}` }));

const memoryOf = async (members) => ({
  retained: mean(await callAll(members, 'retainedBytes')) / 2 ** 20,
  resident: await residentMiB(members),
});

const growing = (store) => ({
  figures: keysOf(rowsOf(store)),
  async run(members, timing, wants) {
    const figures = {};
    const idle = await memoryOf(members);
    for (const [place, size] of SIZES.entries()) {
      const keyOf = (figure) => `growth.${store.name}.${figure}.${size}`;
      await store.fill(members, [SIZES[place - 1] ?? 0, size]);
      for (const [kind, filled] of Object.entries(await memoryOf(members)))
        figures[keyOf(kind)] = filled - idle[kind];
      for (const operation of ['read', 'write'].filter((operation) => wants(keyOf(operation))))
        figures[keyOf(operation)] = 1e6 / (await store.rate(members, timing, operation, size));
    }
    return figures;
  },
});

export const trials = [
  quorateTrial({ stack: 'raft', group: 'map keys', workloads: [growing(map)] }),
  zookeeperTrial('znodes', growing(tree)),
];

export const rows = [map, tree].flatMap(rowsOf);
