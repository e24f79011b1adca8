import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { mean } from './statistics.js';

/** The mean resident size of the members' processes. */
export async function residentMiB(members) {
  const pids = members.map(({ pid }) => pid).join(',');
  const { stdout } = await promisify(execFile)('ps', ['-o', 'rss=', '-p', pids]);
  return mean(stdout.trim().split(/\s+/).map(Number)) / 1024;
}
