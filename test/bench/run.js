import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { freePorts, Remote } from '../../dist/lib/cli/demo/remote.js';
import { httpLoad } from './http-load.js';

const NAMES = ['A', 'B', 'C'];

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: '' },
    launches: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '2' },
    // Not the system's temporary directory, which may be in memory, where fsync costs nothing.
    dir: { type: 'string', default: 'quorate-data' },
    profile: { type: 'string' },
  },
});
const timing = { warmUpMs: 3000, measureMs: Number(flags.seconds) * 1000 };

async function withCluster(stack, measure) {
  mkdirSync(flags.dir, { recursive: true });
  const directory = mkdtempSync(join(flags.dir, 'bench-'));
  const ports = await freePorts(NAMES.length);
  const execArgv = flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
  const members = NAMES.map(() => new Remote(new URL('member.js', import.meta.url), { execArgv }));
  try {
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const started = members.map((member, place) => {
      const durable = ['raft', 'zab'].includes(stack) ? { data_dir: join(directory, NAMES[place]) } : {};
      return member.call(
        'start',
        stack,
        NAMES[place],
        { bind_port: ports[place], hosts, ...durable },
        NAMES.length,
      );
    });
    await Promise.all(started);
    return await measure(members);
  } finally {
    await Promise.all(members.map((member) => member.stop()));
    rmSync(directory, { recursive: true });
  }
}

const multicast = (stack, bytes) => () =>
  withCluster(stack, async (members) => {
    const rates = await Promise.all(members.map((member) => member.call('multicast', timing, bytes)));
    return rates.reduce((sum, rate) => sum + rate) / rates.length;
  });

const atLeader = (stack, measure) => () =>
  withCluster(stack, async (members) => {
    const roles = await Promise.all(members.map((member) => member.call('role')));
    return measure(members[roles.indexOf('leader')]);
  });

const increments = (stack, inFlight) =>
  atLeader(stack, (leader) => leader.call('increment', timing, inFlight));

const requests = (stack, method) =>
  atLeader(stack, async (leader) => httpLoad(timing, await leader.call('listen', method === 'bare'), method));

const benchmarks = {
  'tcp, 100 B multicasts/s delivered per member': multicast('tcp', 100),
  'tcp, 1 KB multicasts/s delivered per member': multicast('tcp', 1000),
  'udp, 100 B multicasts/s delivered per member': multicast('udp', 100),
  'udp, 1 KB multicasts/s delivered per member': multicast('udp', 1000),
  'sequencer, 1 KB multicasts/s delivered per member': multicast('sequencer', 1000),
  'remote calls/s, 1 in flight': () => withCluster('tcp', ([caller]) => caller.call('roundTrips', timing)),
};
for (const inFlight of [1, 64, 1024]) {
  for (const stack of ['raft', 'zab'])
    benchmarks[`${stack}, durable increments/s, ${inFlight} in flight`] = increments(stack, inFlight);
}
const BARE = 'http, bare node:http requests/s';
Object.assign(benchmarks, {
  [BARE]: requests('raft', 'bare'),
  'http, object reads/s': requests('raft', 'balance'),
  'http, object updates/s on raft': requests('raft', 'deposit'),
  'http, object updates/s on elastic': requests('elastic', 'deposit'),
});

const format = (rate) => Number(rate.toPrecision(3)).toLocaleString('en');

console.log(`Three processes on loopback, Node ${process.versions.node}, ${availableParallelism()} cores.`);
console.log(`Medians of ${flags.launches} launches, with the lowest and highest.\n`);
const rows = Object.entries(benchmarks).flatMap(([name, launch]) =>
  name.includes(flags.only) ? { name, launch, rates: [] } : [],
);
// Round by round, so that a slow minute of the machine does not fall on one row alone.
for (let round = 0; round < Number(flags.launches); round++) {
  for (const { launch, rates } of rows) rates.push(await launch());
}
const medians = new Map(
  rows.map(({ name, rates }) => [name, rates.sort((a, b) => a - b)[rates.length >> 1]]),
);
for (const { name, rates } of rows) {
  const median = medians.get(name);
  const range = `(${format(rates[0])} to ${format(rates.at(-1))})`;
  const ratio =
    name.includes('object') && medians.has(BARE) ? `${(median / medians.get(BARE)).toFixed(2)} of bare` : '';
  console.log(`${name.padEnd(52)} ${format(median).padStart(10)}   ${range}   ${ratio}`.trimEnd());
}
