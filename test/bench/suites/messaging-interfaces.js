import { formGroup, scriptTrial } from '../node-trials.js';
import { callAll } from '../processes.js';
import { mean } from '../statistics.js';
import { allDelivered } from '../workloads.js';

const DELIVERIES = 'deliveries/s per member';

/** A row, with the workload that gives its figure. */
const row = (label, key, unit, measure) => ({
  label,
  key,
  unit,
  better: 'higher',
  figures: [key],
  run: async (members, timing) => ({ [key]: await measure(members, timing) }),
});

const toAll =
  (method, ...args) =>
  async (members, timing) => {
    const rates = await callAll(members, method, timing, ...args);
    await allDelivered(members);
    return mean(rates);
  };

const atOne =
  (method, ...args) =>
  ([caller], timing) =>
    caller.call(method, timing, ...args);

const unicast = (bytes) => async (members, timing) => mean(await callAll(members, 'unicast', timing, bytes));

async function iterated(members, timing) {
  await callAll(members, 'iterate');
  return toAll('multicast', 300)(members, timing);
}

const stateTransfer = (chunkBytes) => async (members, timing) => {
  await callAll(members, 'cutState', chunkBytes);
  const youngest = members[(await callAll(members, 'isYoungest')).indexOf(true)];
  return ((await youngest.call('fetchState', timing)) * chunkBytes) / 1e6;
};

const multicasts = [
  row('Multicast, 10 B', 'sizes.10', DELIVERIES, toAll('multicast', 10)),
  row('Multicast, 10 KB', 'sizes.10k', DELIVERIES, toAll('multicast', 10_000)),
  row('Multicast, 1 MB', 'sizes.1M', DELIVERIES, toAll('multicast', 1_000_000)),
  row('Topic, a small JSON object', 'topic', DELIVERIES, toAll('publish')),
  row('Multicast read with messages(), 300 B', 'iterator', DELIVERIES, iterated),
];

const others = [
  row('Messages to one member, 300 B', 'unicast', DELIVERIES, unicast(300)),
  row('RPC, 256 in flight', 'calls.256', 'calls/s', atOne('call', 256, 10)),
  row('RPC, 100 KB each way, 4 in flight', 'calls.large', 'calls/s', atOne('call', 4, 100_000)),
  row('callMany to three members, 64 in flight', 'calls.many', 'calls/s', atOne('callMany', 64)),
  row('State transfer, chunks of 200 B', 'state.200', 'MB/s', stateTransfer(200)),
  row('State transfer, chunks of 500 KB', 'state.500k', 'MB/s', stateTransfer(500_000)),
];

const smallDatagrams = [
  row('Multicast, UDP in datagrams of 1,400 B, 300 B', 'datagrams.1400', DELIVERIES, toAll('multicast', 300)),
];

const trial = (group, stack, workloads, properties) =>
  scriptTrial({
    system: 'Quorate',
    group,
    script: 'messaging-member.js',
    start: (members, { directory }) => formGroup(members, { stack, properties, directory }),
    warmed: 1,
    workloads,
  });

export const title = 'Other sizes and interfaces';

export const trials = [
  trial('multicasts', 'tcp', multicasts),
  trial('unicasts, calls and state', 'tcp', others),
  trial('small datagrams', 'udp', smallDatagrams, { datagram_size: 1400 }),
];

export const rows = [...multicasts, ...others, ...smallDatagrams].map(({ label, key, unit, better }) => ({
  label,
  key,
  unit,
  better,
}));
