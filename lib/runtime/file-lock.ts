import { once } from 'node:events';
import { constants } from 'node:fs';
import { isOutOfDescriptors } from '../core/disk.js';
import { messageOf } from '../core/errors.js';
import { codeOf } from '../core/system-errors.js';
import { cannotLock, holdFile, openLockFile, type Held } from './lock-handles.js';

/* The system's own locks on a file. Each belongs to the open file, so it also keeps out this process's other members. */

/** Node passes these to libuv, but has no names for them. */
const O_EXLOCK = 0x20;
const UV_FS_O_EXLOCK = 0x10000000;
const BSD_FLAGS = O_EXLOCK | constants.O_NONBLOCK;

/** The flags with which `open` takes a lock, where it can. */
export const EXCLUSIVE_OPEN: Partial<Record<NodeJS.Platform, number>> = {
  darwin: BSD_FLAGS,
  freebsd: BSD_FLAGS,
  netbsd: BSD_FLAGS,
  openbsd: BSD_FLAGS,
  win32: UV_FS_O_EXLOCK,
};

function unlessRefused(open: () => Held): Held | undefined {
  try {
    return open();
  } catch (error) {
    if (['EAGAIN', 'EBUSY'].includes(codeOf(error))) return undefined;
    throw error;
  }
}

function canOpen(open: () => Held): boolean {
  const file = unlessRefused(open);
  file?.release();
  return file !== undefined;
}

/** Throws `EBUSY` if Windows refuses because some other program is reading the file. */
export function lockByOpening(path: string, flags: number): Held | undefined {
  const open = (): Held => openLockFile(path, flags);
  const lock = unlessRefused(open);
  if (!lock) {
    // A scanner lets others read the file, and a member does not.
    if (flags === UV_FS_O_EXLOCK && canOpen(() => holdFile(path, constants.O_RDONLY)))
      throw Object.assign(new Error(`EBUSY: another program has ${path} open`), { code: 'EBUSY' });
    return undefined;
  }
  try {
    // Flags that are not understood are ignored without an error.
    if (canOpen(open))
      throw cannotLock(path, 'Its file system or this runtime ignores locks. Use a local disk, and Node.js.');
    return lock;
  } catch (error) {
    lock.release();
    throw error;
  }
}

/** Resolves to false if another holds the lock. */
async function runFlock(descriptor: number): Promise<boolean> {
  const child = process.getBuiltinModule('node:child_process').spawn('flock', ['-n', '3'], {
    stdio: ['ignore', 'ignore', 'pipe', descriptor],
    env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? '/usr/local/bin'}` },
  });
  let complaint = '';
  child.stderr?.on('data', (text) => (complaint += String(text)));
  const [status, signal] = (await once(child, 'close')) as [number | null, string | null];
  // BusyBox exits with 1 for any failure, but is silent only about a lock that is held.
  if (status === 0 || (status === 1 && complaint === '')) return status === 0;
  throw new Error(complaint.trim() || `it ended with ${String(status ?? signal)}`);
}

/** The program `flock` locks our open file and exits. The lock stays until we close the file. */
export async function lockWithFlock(path: string): Promise<Held | undefined> {
  const file = openLockFile(path);
  let isLocked = false;
  try {
    isLocked = await runFlock(file.fd);
    return isLocked ? file : undefined;
  } catch (error) {
    if (isOutOfDescriptors(error)) throw error;
    const cure =
      { ENOENT: 'Install util-linux', ERR_ACCESS_DENIED: 'Pass --allow-child-process' }[codeOf(error)] ??
      'Mount it with locking';
    const reason = `Other hosts may share its file system, so its lock needs the program "flock", which failed`;
    throw cannotLock(
      path,
      `${reason}: ${messageOf(error)}. ${cure}, or put data_dir on a local disk.`,
      error,
    );
  } finally {
    if (!isLocked) file.release();
  }
}
