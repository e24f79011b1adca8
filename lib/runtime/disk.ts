import { closeSync, constants, openSync, readdirSync, type Stats } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isOutOfDescriptors, type Disk, type DiskFile } from '../core/disk.js';
import { QuorateError } from '../core/errors.js';
import { refillReserve, withSpareDescriptor } from './descriptors.js';
import { callFile, IS_RESTRICTED } from './file-calls.js';
import type { FileCall, PlainCallName } from './file-thread.js';
import { tryLock } from './directory-lock.js';
import { hasRecordLock } from './record-locks.js';
import { isLockSocket } from './socket-lock.js';

const DIRECTORY_MODE = 0o700;
const FILE_MODE = 0o600;
const GROUP_AND_OTHERS = 0o077;
const STICKY = 0o1000;
const { O_CREAT, O_DSYNC, O_RDONLY, O_RDWR, O_TRUNC } = constants;
const openFlags = { read: O_RDONLY, update: O_RDWR, create: O_RDWR | O_CREAT | O_TRUNC } as const;

const call = <T = void>(name: PlainCallName, ...args: unknown[]): Promise<T> => callFile<T>({ name, args });
const stat = (path: string) => call<Pick<Stats, 'mode' | 'uid'>>('stat', path);

/**
 * Repeats a call that failed for lack of descriptors. `step` is synchronous, so nothing else can take the spare
 * descriptor.
 */
function fromReserve<T>(error: unknown, step: () => T): T {
  if (!isOutOfDescriptors(error)) throw error;
  return withSpareDescriptor(step);
}

/** In Node 26, the permission model forbids every sync, and no flag allows it. */
function explainDeniedSync(cause: NodeJS.ErrnoException): never {
  if (cause.code !== 'ERR_ACCESS_DENIED') throw cause;
  throw new QuorateError(
    'BAD_OPTION',
    `The permission model of Node.js ${process.versions.node} forbids fsync, so nothing can be stored safely. ` +
      'Run without --permission, or keep the state in memory.',
    { cause },
  );
}

/** An open file. The system reuses a closed descriptor's number, so no call may come after the close, or overlap it. */
class OpenFile implements DiskFile {
  readonly #underWay = new Set<Promise<unknown>>();
  #closed: Promise<void> | undefined;

  static open(path: string, flags: number): Promise<OpenFile> {
    // The permission model allows a sync through a FileHandle only.
    if (IS_RESTRICTED)
      return open(path, flags, FILE_MODE).then(
        (handle) => new OpenFile(handle.fd, () => handle.close(), handle),
      );
    return call<number>('open', path, flags, FILE_MODE).then(
      (fd) => new OpenFile(fd, () => call('close', fd)),
      (error: unknown) => fromReserve(error, () => OpenFile.openSync(path, flags)),
    );
  }

  /** The file is also closed on this thread, so that its descriptor goes straight back to the reserve. */
  static openSync(path: string, flags: number): OpenFile {
    const fd = openSync(path, flags, FILE_MODE);
    return new OpenFile(fd, () => closeSync(fd));
  }

  private constructor(
    readonly fd: number,
    private readonly release: () => Promise<void> | void,
    private readonly handle?: FileHandle,
  ) {}

  readonly size = async (): Promise<number> =>
    (await this.#call<Stats>({ name: 'fstat', args: [this.fd] })).size;

  readonly read = async (position: number, length: number): Promise<Buffer> => {
    const bytes = Buffer.allocUnsafe(length);
    let filled = 0;
    while (filled < length) {
      const count = await this.#call<number>({
        name: 'read',
        args: [this.fd, bytes, filled, length - filled, position + filled],
      });
      if (count === 0) break;
      filled += count;
    }
    return bytes.subarray(0, filled);
  };

  readonly write = (position: number, parts: readonly Buffer[]): Promise<number> =>
    this.#call({ name: 'writev', args: [this.fd, parts, position] });

  readonly truncate = (size: number): Promise<void> =>
    this.#call({ name: 'ftruncate', args: [this.fd, size] });

  readonly sync = (name: 'fdatasync' | 'fsync' = 'fdatasync'): Promise<void> =>
    this.handle?.[name === 'fsync' ? 'sync' : 'datasync']().catch(explainDeniedSync) ??
    this.#call({ name, args: [this.fd] });

  readonly close = (): Promise<void> => (this.#closed ??= this.#close());

  async #close(): Promise<void> {
    await Promise.allSettled(this.#underWay);
    const released = this.release();
    if (released) await released;
    refillReserve();
  }

  async #call<T>(request: FileCall): Promise<T> {
    if (this.#closed) throw Object.assign(new Error('EBADF: the file is closed'), { code: 'EBADF' });
    const result = callFile<T>(request);
    this.#underWay.add(result);
    try {
      return await result;
    } finally {
      this.#underWay.delete(result);
    }
  }
}

/**
 * Wraps a file that was opened with O_DSYNC. Each write syncs itself, which saves a second trip to another thread. So
 * `sync` has work to do only after a resize.
 */
function selfSyncing(file: DiskFile): DiskFile {
  // Opening the file may have truncated it.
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
    ? selfSyncing(await OpenFile.open(path, openFlags[mode] | O_DSYNC))
    : OpenFile.open(path, openFlags[mode]);

async function syncDirectory(path: string): Promise<void> {
  // Windows cannot sync a directory.
  if (process.platform === 'win32') return;
  const handle = await OpenFile.open(path, O_RDONLY);
  try {
    await handle.sync('fsync');
  } finally {
    await handle.close();
  }
}

async function makeDirectory(path: string): Promise<void> {
  const target = resolve(path);
  const firstCreated = await call<string | undefined>('mkdir', target, {
    recursive: true,
    mode: DIRECTORY_MODE,
  }).catch(async (error: unknown) => {
    // Node's recursive mkdir reports a read-only file system as ENOENT. A plain one gives the true cause.
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT' || dirname(target) === target) throw error;
    await makeDirectory(dirname(target));
    await call('mkdir', target, DIRECTORY_MODE);
    return target;
  });
  if (firstCreated === undefined) return;
  for (let created = target; created.length >= firstCreated.length; created = dirname(created)) {
    await syncDirectory(dirname(created));
  }
}

/** Windows has no POSIX modes, so every path counts as private there. */
const isPrivate = async (path: string): Promise<boolean> =>
  process.platform === 'win32' || ((await stat(path)).mode & GROUP_AND_OTHERS) === 0;

async function makePrivate(path: string): Promise<boolean> {
  if (await isPrivate(path)) return true;
  const { mode, uid } = await stat(path);
  // Leave the mode of the working directory, and of a shared one like /tmp. They have other uses even while empty.
  if (
    uid !== process.geteuid?.() ||
    mode & STICKY ||
    (await call<string>('realpath', path)) === process.cwd()
  )
    return false;
  // Some file systems refuse modes and some ignore them, so only the outcome counts.
  await call('chmod', path, mode & DIRECTORY_MODE).catch(() => undefined);
  return isPrivate(path);
}

/** A lock's sockets are left out, since they cannot be opened and may vanish at any time. */
async function list(directory: string): Promise<string[]> {
  const names = await call<string[]>('readdir', directory).catch((error: unknown) =>
    fromReserve(error, () => readdirSync(directory)),
  );
  return names.filter((name) => !isLockSocket(name));
}

export const realDisk: Disk = {
  makeDirectory,
  makePrivate,
  isPrivate,
  list,
  open: openFile,
  rename: (from, to) => call('rename', from, to),
  remove: (path) => call('unlink', path),
  syncDirectory,
  tryLock,
  hasOldLock: (path) => process.platform === 'linux' && hasRecordLock(path),
  pause: (ms) => sleep(ms),
  isWindows: process.platform === 'win32',
};
