import { sum } from '../statistics.js';
import { requestRate, sendRange, withConnections } from '../zookeeper/load.js';
import { addWatch, create, setData, sync } from '../zookeeper/requests.js';
import { keysOf, rowsAtSizes } from './rows.js';
import { zookeeperTrial } from './zookeeper-trial.js';

const SIZES = [1000, 10_000];
const CONNECTIONS = 16;
const IN_FLIGHT = 1024;

const pathOf = (number) => `/watched-${number}`;

export const rows = [
  { label: 'Retained memory of one server', prefix: 'growth.watches.retained', unit: 'KiB' },
  { label: 'Time per notification, with its write', prefix: 'growth.watches.notify', unit: 'µs' },
].flatMap((row) => rowsAtSizes(SIZES, 'watches', row));

/** Lends `use` sessions that have a persistent watch on each of `size` znodes, and the bytes that these took. */
const withWatches = async (server, size, use) =>
  withConnections([await server.call('port')], CONNECTIONS, async (watchers) => {
    const before = await server.call('retainedBytes');
    await sendRange(watchers, CONNECTIONS, [0, size], (number) => addWatch(pathOf(number)));
    return use(watchers, (await server.call('retainedBytes')) - before);
  });

/** Each write fires one watch, which is checked, so the rate of writes is that of notifications. */
async function notificationRate(timing, watchers, size) {
  let writes = 0;
  const perSecond = await requestRate(timing, watchers, IN_FLIGHT, () => setData(pathOf(writes++ % size)));
  await Promise.all(watchers.map((watcher) => watcher.call(sync())));
  const notifications = sum(watchers.map((watcher) => watcher.notifications));
  if (notifications !== writes) throw new Error(`${writes} writes fired ${notifications} watches.`);
  return perSecond;
}

const watches = {
  figures: keysOf(rows),
  async run([server], timing) {
    const largest = SIZES.at(-1);
    await withConnections([await server.call('port')], CONNECTIONS, (connections) =>
      sendRange(connections, IN_FLIGHT, [0, largest], (number) => create(pathOf(number))),
    );
    // Otherwise the code that is compiled for the first watches would count as their memory.
    await withWatches(server, largest, () => undefined);

    const figures = {};
    // All memory before any load, whose leftovers are freed at moments of their own.
    for (const size of SIZES)
      figures[`growth.watches.retained.${size}`] = await withWatches(
        server,
        size,
        (_, bytes) => bytes / 1024,
      );
    for (const size of SIZES) {
      const perSecond = await withWatches(server, size, (watchers) =>
        notificationRate(timing, watchers, size),
      );
      figures[`growth.watches.notify.${size}`] = 1e6 / perSecond;
    }
    return figures;
  },
};

export const trials = [zookeeperTrial('watches', watches)];
