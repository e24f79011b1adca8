import { dirname } from 'node:path';
import { diskOf, putFiles } from '../upgrades/world.js';

/* Harm to the simulated disk of a member that is down. */

/** What a copy of the member's directory would hold now. It may be running. */
export const copyOf = (sim, who) =>
  sim
    .disk(who)
    .files()
    .map(({ path }) => [path, sim.disk(who).durable(path)])
    .filter(([, bytes]) => bytes);

async function put(sim, name, files) {
  const disk = await diskOf(sim, name);
  for (const [path, bytes] of files)
    await putFiles(disk, dirname(path), { [path.slice(dirname(path).length)]: bytes });
}

export function rollBack(sim, name, copy) {
  sim.disk(name).wipe();
  return put(sim, name, copy);
}

export async function removeFile(sim, name, pattern) {
  const { path } = sim
    .disk(name)
    .files()
    .find((file) => pattern.test(file.path));
  const disk = await diskOf(sim, name);
  await disk.remove(path);
  await disk.syncDirectory(dirname(path));
}

/** Each takes the bytes of a segment, the end of what is written in it, and a fraction that says where to strike. */
export const TAIL_HARMS = {
  'cut to nothing': () => Buffer.alloc(0),
  'cut short': (bytes, end, where) => bytes.subarray(0, Math.floor(end * where)),
  zeroed: (bytes, end, where) => bytes.fill(0, Math.floor(end * where)),
};

/** Harms the newest log segment. False if there is none. */
export async function harmTail(sim, name, harm, where) {
  const [path, bytes] = copyOf(sim, name).findLast(([path]) => /log-\d+$/.test(path)) ?? [];
  if (path) await put(sim, name, [[path, harm(bytes, bytes.findLastIndex((byte) => byte !== 0) + 1, where)]]);
  return path !== undefined;
}
