import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { allServing } from '../next-write.js';
import { formGroup, SHARE_OF_LONG_WARM_UP, withScript } from '../node-trials.js';
import { etcd } from '../servers/etcd.js';
import { median } from '../statistics.js';
import { figuresOf, followerAmong, runWanted, warmUpCompilers } from '../workloads.js';

const SCRIPT = 'client-load.js';
const MANY_CLIENTS = 5000;
const SCRIPT_RUNS = 9;
const LOADS = [
  ['set', 1024],
  ['get', 1024],
  ['set', 1],
  ['get', 1],
];

const workloadOf = (key, measure) => ({
  figures: [key],
  run: async (_, timing) => ({ [key]: await measure(timing) }),
});

const loadsAt = (caller, prefix) =>
  LOADS.map(([call, inFlight]) =>
    workloadOf(`${prefix}.${call}.${inFlight}`, (timing) => caller.call(call, timing, inFlight)),
  );

async function measure(workloads, settings) {
  const longWarmUpMs = settings.longWarmUpMs * SHARE_OF_LONG_WARM_UP;
  await warmUpCompilers([{ workloads: workloads.slice(0, 2), members: [] }], { ...settings, longWarmUpMs });
  return runWanted(workloads, [], settings);
}

/** From the start of a process to its end. */
async function scriptMs(source) {
  const times = [];
  while (times.length < SCRIPT_RUNS) {
    const began = performance.now();
    await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', source], {
      cwd: import.meta.dirname,
    });
    times.push(performance.now() - began);
  }
  return median(times);
}

const oneCall = (entry, address) => `
  import { Client, Counter } from '${entry}';
  const client = await Client.connect('${address}');
  await new Counter(client, 'runs').add(1);
  await client.close();
`;

const clientWorkloads = (caller, address) => [
  ...loadsAt(caller, 'client'),
  workloadOf('client.many', (timing) => caller.call('setFromMany', timing, address, MANY_CLIENTS)),
  workloadOf('client.script', () => scriptMs(oneCall('quorate/client', address))),
  workloadOf('client.script.whole', () => scriptMs(oneCall('quorate', address))),
  workloadOf('client.script.empty', () => scriptMs('')),
];

const withCaller = (settings, use) =>
  withScript({ script: SCRIPT, size: 1 }, settings, ([caller]) => use(caller));

const onRaft = (settings, use) =>
  withScript({ script: SCRIPT }, settings, async (members) => {
    await formGroup(members, { stack: 'raft', directory: settings.directory });
    const follower = await followerAmong(members);
    await follower.call('fill');
    return use(follower);
  });

export const title = 'Clients';

export const trials = [
  {
    system: 'Quorate',
    group: 'client',
    figures: figuresOf(clientWorkloads()),
    launch: (settings) =>
      onRaft(settings, (follower) =>
        withCaller(settings, async (caller) => {
          const address = await follower.call('address');
          await caller.call('connect', address);
          const figures = await measure(clientWorkloads(caller, address), settings);
          await caller.call('close');
          return figures;
        }),
      ),
  },
  {
    system: 'Quorate',
    group: 'member',
    figures: figuresOf(loadsAt(undefined, 'member')),
    launch: (settings) => onRaft(settings, (follower) => measure(loadsAt(follower, 'member'), settings)),
  },
  {
    ...etcd,
    group: 'client',
    figures: figuresOf(loadsAt(undefined, 'client')),
    launch: (settings) =>
      etcd.withMembers(settings, (members, urls) =>
        withCaller(settings, async (caller) => {
          await allServing(members);
          await caller.call('connectToEtcd', urls[members.indexOf(await followerAmong(members))]);
          await caller.call('fill');
          const figures = await measure(loadsAt(caller, 'client'), settings);
          await caller.call('close');
          return figures;
        }),
      ),
  },
];

const throughput = { unit: 'calls/s', better: 'higher' };
const time = { unit: 'ms', better: 'lower' };

export const rows = [
  ...LOADS.flatMap(([call, inFlight]) => [
    {
      label: `Map ${call} at a client, ${inFlight} in flight`,
      key: `client.${call}.${inFlight}`,
      relativeTo: `member.${call}.${inFlight}`,
      ...(inFlight > 1 && { goal: 2 }),
      ...throughput,
    },
    {
      label: `Map ${call} at its member, ${inFlight} in flight`,
      key: `member.${call}.${inFlight}`,
      shortLabel: 'member',
      ...throughput,
    },
  ]),
  {
    label: `Map set at ${MANY_CLIENTS} clients of one member, 1 in flight at each`,
    key: 'client.many',
    ...throughput,
  },
  {
    label: "A script with one call, from 'quorate/client'",
    key: 'client.script',
    relativeTo: 'client.script.empty',
    ...time,
  },
  {
    label: "A script with one call, from 'quorate'",
    key: 'client.script.whole',
    relativeTo: 'client.script.empty',
    ...time,
  },
  { label: 'An empty script', key: 'client.script.empty', shortLabel: 'empty', ...time },
];
