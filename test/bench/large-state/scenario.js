import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { freePorts, Remote } from '../../../dist/lib/cli/demo/remote.js';

const NAMES = ['A', 'B', 'C'];
const DISK_SAMPLE_MS = 100;

export const KEYS = 1_000_000;
export const VALUE_BYTES = 500;

const bytesIn = (directory) =>
  (existsSync(directory) ? readdirSync(directory, { recursive: true }) : [])
    .map((path) => statSync(join(directory, path), { throwIfNoEntry: false })?.size ?? 0)
    .reduce((sum, size) => sum + size, 0);

/** Takes three processes with a large map through snapshots, an install and a restart, and reports each step. */
export async function largeState(stack, directory, { execArgv = [] } = {}) {
  const ports = await freePorts(NAMES.length);
  const hosts = ports.map((port) => `127.0.0.1:${port}`);
  const members = new Map();
  const steps = [];

  async function start(name) {
    const member = new Remote(new URL('member.js', import.meta.url), { execArgv });
    members.set(name, member);
    const properties = { bind_port: ports[NAMES.indexOf(name)], hosts, data_dir: join(directory, name) };
    await member.call('start', stack, name, properties);
  }
  const everywhere = (...call) => Promise.all([...members.values()].map((member) => member.call(...call)));
  const term = async () => Math.max(...(await everywhere('status')).map((status) => status.term));

  const diskBytes = () => Math.max(...NAMES.map((member) => bytesIn(join(directory, member))));

  async function step(name, work) {
    await everywhere('longestPauseMs');
    const [termBefore, begun] = [await term(), performance.now()];
    let peakDiskBytes = 0;
    const sampler = setInterval(() => (peakDiskBytes = Math.max(peakDiskBytes, diskBytes())), DISK_SAMPLE_MS);
    await work().finally(() => clearInterval(sampler));
    steps.push({
      name,
      seconds: (performance.now() - begun) / 1000,
      longestPauseMs: Math.max(...(await everywhere('longestPauseMs'))),
      elections: (await term()) - termBefore,
      diskBytes: diskBytes(),
      peakDiskBytes,
    });
  }

  try {
    await Promise.all(NAMES.map(start));
    const { leader: leaderName } = await members.get('A').call('status');
    const leader = members.get(leaderName);
    const follower = NAMES.find((name) => name !== leaderName);

    await step('fill the map', () => leader.call('fill', KEYS, VALUE_BYTES, 1));
    await step('overwrite all of it twice', async () => {
      for (const round of [2, 3]) await leader.call('fill', KEYS, VALUE_BYTES, round);
    });
    let snapshotBytes;
    await step('take a snapshot at the leader', async () => (snapshotBytes = await leader.call('snapshot')));
    await step('install it at a wiped member', async () => {
      await members.get(follower).kill();
      rmSync(join(directory, follower), { recursive: true });
      await start(follower);
    });
    await step('restart that member', async () => {
      await members.get(follower).kill();
      await start(follower);
    });
    return { steps, snapshotBytes, audits: await everywhere('audit', VALUE_BYTES, 3) };
  } finally {
    await Promise.all([...members.values()].map((member) => member.stop()));
  }
}
