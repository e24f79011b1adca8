import { constants, fstatSync, type StatsFs } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { isOutOfDescriptors, type DiskLock } from '../core/disk.js';
import { codeOf } from '../core/system-errors.js';
import { callFile } from './file-calls.js';
import { abstractPath } from './labels.js';
import { EXCLUSIVE_OPEN, lockByOpening, lockWithFlock } from './file-lock.js';
import { cannotLock, holdFile, holdSocket, openLockFile, type Held } from './lock-handles.js';
import { checkNetPermission } from './net-permission.js';
import { lockWithSocket } from './socket-lock.js';

/*
 * A lock is an open descriptor, which the kernel closes however its process ends, and at no other time. So nothing here
 * judges a holder by its process id or by a timeout.
 */

/** The file systems that have sockets and that only one kernel can mount, by their numbers in `statfs`. */
const LOCAL_FILE_SYSTEMS = new Set<number>(
  Object.values({
    bcachefs: 0xca451a4e,
    btrfs: 0x9123683e,
    ext: 0xef53,
    f2fs: 0xf2f52010,
    overlay: 0x794c7630,
    ramfs: 0x858458f6,
    tmpfs: 0x01021994,
    ubifs: 0x24051905,
    xfs: 0x58465342,
    zfs: 0x2fc12fc1,
  }),
);

/** A socket refuses every process of another host, so only on a local file system does a refusal prove a death. */
async function isLocal(directory: string): Promise<boolean> {
  const { type } = await callFile<Pick<StatsFs, 'type'>>({ name: 'statfs', args: [directory] });
  return LOCAL_FILE_SYSTEMS.has(type >>> 0);
}

/** An abstract socket that is named after the directory. Nobody can delete it, but other network namespaces do not see it. */
async function holdGate(path: string, directory: number): Promise<Held | undefined> {
  checkNetPermission();
  const { dev, ino } = fstatSync(directory, { bigint: true });
  try {
    return await holdSocket(abstractPath(`quorate-directory-${dev}-${ino}`));
  } catch (error) {
    if (isOutOfDescriptors(error)) throw error;
    const cure = "Allow AF_UNIX in the process's sandbox, such as systemd's RestrictAddressFamilies.";
    throw cannotLock(path, `The system refuses it a Unix socket (${codeOf(error)}). ${cure}`, error);
  }
}

/** Node has no call that locks a file on Linux. */
async function lockOnLinux(path: string): Promise<Held | undefined> {
  const held: Held[] = [];
  const release = (): void => held.splice(0).forEach((part) => part.release());
  let lock: Held | undefined;
  try {
    // While the directory is open, no other can get its inode number.
    const directory = holdFile(dirname(path), constants.O_RDONLY);
    held.unshift(directory);
    const gate = await holdGate(path, directory.fd);
    if (!gate) return undefined;
    held.unshift(gate);
    if (await isLocal(dirname(path))) {
      openLockFile(path).release();
      lock = await lockWithSocket(dirname(path), directory.fd);
    } else lock = await lockWithFlock(path);
    if (!lock) return undefined;
    held.unshift(lock);
    return { release };
  } finally {
    if (!lock) release();
  }
}

export async function tryLock(path: string): Promise<DiskLock | undefined> {
  const flags = EXCLUSIVE_OPEN[process.platform];
  const lock = flags
    ? lockByOpening(path, flags)
    : await (process.platform === 'linux' ? lockOnLinux(resolve(path)) : lockWithFlock(path));
  return lock && { release: () => new Promise((released) => released(lock.release())) };
}
