import {
  chmod,
  constants,
  mkdir,
  open,
  readdir,
  realpath,
  rename,
  stat,
  unlink,
  type FileHandle,
} from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import type { Disk, DiskFile, DiskLock } from '../core/disk.js';
import { packages } from '../core/packages.js';

const DIRECTORY_MODE = 0o700;
const FILE_MODE = 0o600;
const GROUP_AND_OTHERS = 0o077;
const STICKY = 0o1000;
const { O_CREAT, O_DSYNC, O_RDONLY, O_RDWR, O_TRUNC } = constants;
const openFlags = { read: O_RDONLY, update: O_RDWR, create: O_RDWR | O_CREAT | O_TRUNC } as const;

async function read(handle: FileHandle, position: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(length);
  let filled = 0;
  while (filled < length) {
    const { bytesRead } = await handle.read(bytes, filled, length - filled, position + filled);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return bytes.subarray(0, filled);
}

const fileOf = (handle: FileHandle): DiskFile => ({
  size: async () => (await handle.stat()).size,
  read: (position, length) => read(handle, position, length),
  write: async (position, parts) => (await handle.writev(parts, position)).bytesWritten,
  truncate: (size) => handle.truncate(size),
  sync: () => handle.datasync(),
  close: () => handle.close(),
});

/** Each write syncs itself, which saves a second trip to the thread pool. */
function selfSyncing(file: DiskFile): DiskFile {
  // Opening it may have emptied it.
  let isResized = true;
  return {
    ...file,
    truncate: (size) => file.truncate(size).finally(() => (isResized = true)),
    async sync() {
      if (isResized) await file.sync();
      isResized = false;
    },
  };
}

const openFile: Disk['open'] = async (path, mode, hints) =>
  // Only on Linux does O_DSYNC flush the drive's cache as Node's `datasync` does.
  hints?.syncsEachWrite && process.platform === 'linux'
    ? selfSyncing(fileOf(await open(path, openFlags[mode] | O_DSYNC, FILE_MODE)))
    : fileOf(await open(path, openFlags[mode], FILE_MODE));

async function syncDirectory(path: string): Promise<void> {
  // Windows has no call for this.
  if (process.platform === 'win32') return;
  const handle = await open(path, 'r');
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}

async function makeDirectory(path: string): Promise<void> {
  const target = resolve(path);
  const firstCreated = await mkdir(target, { recursive: true, mode: DIRECTORY_MODE });
  if (firstCreated === undefined) return;
  for (let created = target; created.length >= firstCreated.length; created = dirname(created)) {
    await syncDirectory(dirname(created));
  }
}

/** Windows has no such modes. */
const isPrivate = async (path: string): Promise<boolean> =>
  process.platform === 'win32' || ((await stat(path)).mode & GROUP_AND_OTHERS) === 0;

async function makePrivate(path: string): Promise<boolean> {
  if (await isPrivate(path)) return true;
  const { mode, uid } = await stat(path);
  // Even while they are empty, the working directory and one like /tmp have other uses.
  if (uid !== process.geteuid?.() || mode & STICKY || (await realpath(path)) === process.cwd()) return false;
  // Some file systems refuse modes and some ignore them, so only the outcome counts.
  await chmod(path, mode & DIRECTORY_MODE).catch(() => undefined);
  return isPrivate(path);
}

/** The lock belongs to the open file, not to the process, so it also keeps out this process's other members. */
async function tryLock(path: string): Promise<DiskLock | undefined> {
  const handle = await open(path, 'a', FILE_MODE);
  let locked = false;
  try {
    locked = packages.nativeLocks().tryLock(handle.fd);
    return locked ? { release: () => handle.close() } : undefined;
  } finally {
    if (!locked) await handle.close();
  }
}

export const realDisk: Disk = {
  makeDirectory,
  makePrivate,
  isPrivate,
  list: (directory) => readdir(directory),
  open: openFile,
  rename,
  remove: unlink,
  syncDirectory,
  tryLock,
};
