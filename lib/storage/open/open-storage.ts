import type { DiskLock } from '../../core/disk.js';
import type { Env } from '../../core/env.js';
import { QuorateError } from '../../core/errors.js';
import { RecordFile } from '../record-file.js';
import { DescriptorRetry } from './descriptor-retry.js';
import { Directory, LOCK_FILE } from '../directory.js';
import { diskFailure } from '../errors.js';
import { FailureLatch } from '../failure-latch.js';
import { createIdentity, identify, raiseFormat, refuseOldHolder, removeIdentity } from './identity.js';
import { readLog, recoverLog } from '../log/log-recovery.js';
import { DurableLog } from '../log/log.js';
import { noLogFiles } from '../log/segments.js';
import { NO_POSITION } from '../position.js';
import { keepPrivate } from './privacy.js';
import { SEGMENT_BYTES_MAX } from '../log/segment-format.js';
import { checkSnapshot, SnapshotStore } from '../snapshots/snapshots.js';
import type { Storage, StorageOptions } from '../types.js';

export type StorageEnv = Pick<Env, 'disk' | 'clock' | 'random' | 'log'>;

/** Locks the directory, sets it up if it is new, and recovers it. Everything in the returned storage is durable. */
export async function openStorage(env: StorageEnv, options: StorageOptions): Promise<Storage> {
  if (!(options.segmentBytes > 0 && options.segmentBytes <= SEGMENT_BYTES_MAX)) {
    throw new QuorateError(
      'BAD_OPTION',
      `A log segment cannot hold ${options.segmentBytes} bytes. Choose a size from 1 to ${SEGMENT_BYTES_MAX}.`,
    );
  }
  const retry = new DescriptorRetry(env);
  const directory = new Directory(retry.disk, options.directory, env.log);
  let lock: DiskLock | undefined;
  try {
    lock = await lockDirectory(env, directory, options);
    return await recover(env, directory, options, lock, retry);
  } catch (error) {
    await lock?.release();
    throw diskFailure(directory.path, error);
  }
}

export async function lockDirectory(
  { disk }: StorageEnv,
  directory: Directory,
  options: Pick<StorageOptions, 'owner'>,
): Promise<DiskLock> {
  await disk.makeDirectory(directory.path);
  // Locking creates a file, which must not be left in a directory that is then refused.
  if (!(await directory.list()).includes(LOCK_FILE)) await identify(directory, options.owner);
  const lock = await directory.tryLock();
  if (lock) return lock;
  throw new QuorateError(
    'DATA_DIR_LOCKED',
    `${directory.path} is in use by another member, in this process or another. ` +
      `Stop that one, or give each member a data_dir of its own.`,
  );
}

async function recover(
  env: StorageEnv,
  directory: Directory,
  options: StorageOptions,
  lock: DiskLock,
  retry: DescriptorRetry,
): Promise<Storage> {
  const { owner, segmentBytes, failed } = options;
  const identity = await identify(directory, owner);
  if (identity) refuseOldHolder(env.disk, directory, identity);
  const diskId = identity?.diskId ?? (await createIdentity(directory, owner, env.random));
  await keepPrivate(env, directory);
  // A process that was killed may have renamed a file without syncing, and we are about to rely on it.
  await directory.sync();

  const failure = new FailureLatch(directory.path, failed);
  const hardState = await RecordFile.openHardState(directory, failure);
  const commitMark = await RecordFile.openCommitMark(directory, failure);
  const stopMark = await RecordFile.openStopMark(directory, failure);
  const snapshots = await SnapshotStore.open(directory, env.log);
  if (options.checksSnapshot) await checkSnapshot(snapshots);
  // Recovering the log needs a little space, and a crashed snapshot may have taken the last of it.
  await snapshots.removeTempFiles();
  const position = snapshots.latest?.position ?? NO_POSITION;
  const stored = await readLog(directory, position);
  if (identity) await raiseFormat(directory, identity);
  const { segments, ...contents } = await recoverLog(env, directory, stored, segmentBytes, position);
  await snapshots.removeReplaced();
  const log = new DurableLog(contents, options.isTransient ? noLogFiles() : segments, env.clock, failure);
  retry.start();

  const close = async (undo: boolean): Promise<void> => {
    retry.stop();
    // The lock is held until nothing can write any more, whatever fails.
    for (const outcome of await Promise.allSettled([
      log.close(),
      hardState.close(),
      commitMark.close(),
      stopMark.close(),
      snapshots.close(),
    ])) {
      if (outcome.status === 'rejected') failure.diskFailed(outcome.reason);
    }
    // The lock file stays: another process may have opened it, and would then lock a file that a third cannot see.
    if (undo) await undoSetUp(directory).catch((error: unknown) => failure.diskFailed(error));
    await lock.release();
  };
  let closed: Promise<void> | undefined;
  return {
    diskId,
    hardState,
    commitMark,
    stopMark,
    log,
    snapshots,
    close: () => (closed ??= close(false)),
    abandon: () => (closed ??= close(identity === undefined)),
  };
}

/** The files that storage writes after a directory has been set up. */
const LATER_FILE = /^(committed|(log|snapshot)-\d{10,})(\.tmp)?$/;

async function undoSetUp(directory: Directory): Promise<void> {
  for (const name of await directory.list()) if (LATER_FILE.test(name)) await directory.remove(name);
  await directory.sync();
  await removeIdentity(directory);
}
