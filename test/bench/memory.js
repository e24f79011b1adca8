import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { mean } from './statistics.js';

/** The mean resident size of the members' processes. */
export async function residentMiB(members) {
  const pids = members.map(({ pid }) => pid).join(',');
  const { stdout } = await promisify(execFile)('ps', ['-o', 'rss=', '-p', pids]);
  return mean(stdout.trim().split(/\s+/).map(Number)) / 1024;
}

/** What this process holds in objects and buffers. Unlike its resident size, that shows even a few kilobytes. */
export function retainedBytes() {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  // The buffers that one collection finds dead are counted until the next.
  collectGarbage();
  collectGarbage();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}
