import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePorts, Remote } from '../../../dist/lib/cli/demo/remote.js';
import { CreateMode } from '../../../dist/lib/zookeeper/protocol/codes.js';
import { residentMiB } from '../memory.js';
import { allServing } from '../next-write.js';
import { callAll, NAMES } from '../processes.js';
import { configureEnsemble } from '../servers/zookeeper.js';
import { mean } from '../statistics.js';
import { sendRange, withConnections } from '../zookeeper/load.js';
import { create, setData } from '../zookeeper/requests.js';
import { timeWrites } from './writer.js';

const QUIET_MS = 5000;
const FILL_IN_FLIGHT = 512;

// A store starts its members, fills them, and times small writes at each of them while `work` runs.
const map = {
  script: 'member.js',
  async start(members, directory, { stack }) {
    const ports = await freePorts(NAMES.length);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const start = (name, place) =>
      members[place].call('start', stack, name, {
        bind_port: ports[place],
        hosts,
        data_dir: join(directory, name),
      });
    await Promise.all(NAMES.map(start));
  },
  fill: ([member], { entries, valueBytes }) => member.call('fill', entries, valueBytes, 1),
  async writeDuring(members, { entries, valueBytes }, work) {
    await callAll(members, 'startWriting', entries, valueBytes);
    await work();
    return callAll(members, 'stopWriting');
  },
};

const pathOf = (number) => `/znode-${number}`;
const connected = async (members, use) =>
  withConnections(await callAll(members, 'port'), members.length, use);

const tree = {
  script: '../zookeeper/member.js',
  async start(members, directory) {
    const servers = await configureEnsemble(directory);
    await Promise.all(
      servers.map(({ configFile, port }, place) => members[place].call('start', configFile, port)),
    );
    await allServing(members);
  },
  fill(members, { entries, valueBytes }) {
    const data = Buffer.alloc(valueBytes, 'x');
    return connected(members, (connections) =>
      sendRange(connections, FILL_IN_FLIGHT, [0, entries], (number) =>
        create(pathOf(number), CreateMode.persistent, data),
      ),
    );
  },
  writeDuring(members, { entries, valueBytes }, work) {
    const data = Buffer.alloc(valueBytes, 'y');
    return connected(members, async (connections) => {
      const stops = connections.map((one) =>
        timeWrites(entries, (number) => one.call(setData(pathOf(number), data))),
      );
      await work();
      return Promise.all(stops.map((stop) => stop()));
    });
  },
};

export const STORES = { map, tree };

async function memoryOf(members) {
  const retained = mean(await callAll(members, 'retainedBytes'));
  return { retained, resident: (await residentMiB(members)) * 2 ** 20 };
}

async function snapshotEverywhere(members) {
  const reached = (await callAll(members, 'status')).map(({ appliedIndex }) => appliedIndex);
  await callAll(members, 'takeSnapshot');
  const saved = await callAll(members, 'snapshotIndex');
  if (saved.some((index, place) => !(index >= reached[place])))
    throw new Error(
      `The members had applied ${reached.join(', ')}, but their snapshots reach ${saved.join(', ')}.`,
    );
}

/** Fills three processes, and has all of them take a snapshot at once while each takes small writes. */
export async function snapshotWait(store, directory, settings) {
  const { entries, execArgv } = settings;
  const members = NAMES.map(() => new Remote(new URL(store.script, import.meta.url), { execArgv }));
  const term = async () => Math.max(...(await callAll(members, 'status')).map((status) => status.term));
  const longest = (all) => Math.max(...all.map(({ longestMs }) => longestMs));
  try {
    await store.start(members, directory, settings);
    const idle = await memoryOf(members);
    await store.fill(members, settings);
    // So that none from the fill is still under way.
    await snapshotEverywhere(members);
    const quiet = await store.writeDuring(members, settings, () => sleep(QUIET_MS));
    const [termBefore, begun] = [await term(), performance.now()];
    const busy = await store.writeDuring(members, settings, () => snapshotEverywhere(members));
    const [seconds, elections] = [(performance.now() - begun) / 1000, (await term()) - termBefore];
    const filled = await memoryOf(members);
    return {
      seconds,
      elections,
      writes: busy.reduce((sum, { writes }) => sum + writes, 0),
      longestMs: longest(busy),
      longestQuietMs: longest(quiet),
      retainedPerEntry: (filled.retained - idle.retained) / entries,
      residentPerEntry: (filled.resident - idle.resident) / entries,
    };
  } finally {
    await Promise.all(members.map((member) => member.stop()));
  }
}
