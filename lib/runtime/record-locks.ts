import { constants, fstatSync, readFileSync } from 'node:fs';
import { codeOf } from '../core/system-errors.js';
import { withSpareDescriptor } from './descriptors.js';
import { holdFile } from './lock-handles.js';

/** Empty where /proc is missing or forbidden. */
function readProc(name: string): string {
  try {
    return withSpareDescriptor(() => readFileSync(`/proc/${name}`, 'latin1'));
  } catch (error) {
    if (['ENOENT', 'EACCES', 'EPERM', 'ERR_ACCESS_DENIED'].includes(codeOf(error))) return '';
    throw error;
  }
}

/** As /proc/locks writes it. That is the device of the mount, which on Btrfs and overlays is not the one in `stat`. */
function deviceOf(descriptor: number): string {
  const mount = /^mnt_id:\s*(\d+)$/m.exec(readProc(`self/fdinfo/${descriptor}`))?.[1] ?? 'none';
  const numbers = new RegExp(`^${mount} \\d+ (\\d+):(\\d+) `, 'm').exec(readProc('self/mountinfo')) ?? [];
  return numbers
    .slice(1)
    .map((number) => Number(number).toString(16).padStart(2, '0'))
    .join(':');
}

/** Whether Linux lists an open file description's lock on the file. It lists those of all the host's containers. */
export function hasRecordLock(path: string): boolean {
  const file = holdFile(path, constants.O_RDONLY);
  try {
    const id = `${deviceOf(file.fd)}:${fstatSync(file.fd, { bigint: true }).ino}`;
    return new RegExp(`^\\d+: OFDLCK .* ${id} `, 'm').test(readProc('locks'));
  } finally {
    file.release();
  }
}
