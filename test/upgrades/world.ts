import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Counter, Lock, ReplicatedMap } from '../../lib/index.js';
import { ObjectService } from '../../lib/objects/index.js';

/* What the fixtures are made and opened with. In the simulator they hold no real time or path, and never expire. */

export const fixtureOf = (format, ...steps) => join(import.meta.dirname, `format-${format}`, ...steps);

/** What `early` writes is in a fixture's snapshot, and what `late` writes only in its log. */
export const PHASES = ['early', 'late'];
export const DATA_DIR = '/data';
export const ZOOKEEPER_DIR = '/data/quorate';

export const stackOn = (protocol, name = 'A') => ({
  protocols: [
    ...['LOOPBACK', 'NAKACK', 'UNICAST', 'GMS', 'FRAG'].map((layer) => ({ protocol: layer })),
    { protocol, members: [name], data_dir: DATA_DIR, segment_size: 512, remember_commits: true },
    { protocol: 'REPLICA' },
  ],
});

class Diary {
  lines = [];
  apply = (line) => this.lines.push(line);
  query = () => this.lines;
  snapshot = () => this.lines;
  restore = (lines) => void (this.lines = lines);
}

export async function openMember(sim, { protocol = 'RAFT', name = 'A', restore = undefined } = {}) {
  const channel = await sim.open(stackOn(protocol, name), { name, machines: { diary: () => new Diary() } });
  await channel.connect('shop', restore && { restore });
  const accounts = new ObjectService(channel, 'accounts', {
    initial: () => ({ balance: 0 }),
    reads: { balance: ({ balance }) => balance },
    updates: { deposit: (account, amount) => (account.balance += amount) },
  });
  await channel.ready();
  return {
    channel,
    counter: new Counter(channel, 'orders'),
    map: new ReplicatedMap(channel, 'prices'),
    diary: channel.machine('diary'),
    lock: (name) => new Lock(channel, name),
    call: async (path, request) => JSON.parse((await accounts.respond(path, JSON.stringify(request))).body),
  };
}

export const readFolder = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));

export function writeFolder(folder, files) {
  mkdirSync(folder, { recursive: true });
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes);
}

export async function putFiles(disk, folder, files) {
  await disk.makeDirectory(folder);
  for (const [name, bytes] of Object.entries(files)) {
    const file = await disk.open(join(folder, name), 'create');
    if (bytes.length > 0) await file.write(0, [bytes]);
    await file.sync();
    await file.close();
  }
  await disk.syncDirectory(folder);
}

export async function getFiles(disk, folder) {
  const files = {};
  for (const name of await disk.list(folder)) {
    const file = await disk.open(join(folder, name), 'read');
    files[name] = await file.read(0, await file.size());
    await file.close();
  }
  return files;
}

/** The disk of a simulated machine on which nothing else runs. */
export const diskOf = async (sim, host) => (await sim.start(host, ({ disk }) => ({ disk, close() {} }))).disk;
