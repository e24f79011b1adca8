import { QuorateError } from '../core/errors.js';
import type { StackBase } from '../core/layer.js';
import { MemoryDisk } from '../storage/memory/memory-disk.js';
import { openStorage, type StorageEnv } from '../storage/open/open-storage.js';
import { SharedDirectory } from '../storage/open/shared-directory.js';
import type { Storage, StorageOptions } from '../storage/types.js';
import { seedFrom } from './admin/backups.js';
import { checkMemberName, directoryOf, sharedDirectoryOf, type ConsensusOptions } from './options.js';

/* How the options of RAFT or ZAB become a storage. */

type Owner = Pick<StackBase, 'name' | 'cluster' | 'env' | 'log' | 'fail'>;

/** The member that a shared directory belongs to, whichever worker holds it. */
const ALL_WORKERS = 'all workers';

export const storageArguments = (
  protocol: string,
  stack: Owner,
  options: ConsensusOptions,
): [StorageEnv, StorageOptions] => [
  { ...stack.env, disk: options.storage === 'memory' ? new MemoryDisk() : stack.env.disk, log: stack.log },
  {
    directory: directoryOf(stack.name, options),
    owner: { protocol, cluster: stack.cluster, member: stack.name },
    // A new segment costs several syncs. With sizes that differ, members take turns, and the others make a majority.
    segmentBytes: Math.ceil(options.segment_size * (1 - stack.env.random.fraction() / 4)),
    isTransient: options.storage === 'memory',
    failed: (error) => stack.fail(error),
  },
];

export const storageFor = (protocol: string, stack: Owner, options: ConsensusOptions): Promise<Storage> =>
  openStorage(...storageArguments(protocol, stack, options));

export function sharedDirectoryFor(
  protocol: string,
  stack: Owner,
  options: ConsensusOptions,
): SharedDirectory {
  const [env, { owner, ...rest }] = storageArguments(protocol, stack, { ...options, storage: 'disk' });
  return new SharedDirectory(
    { ...env, disk: stack.env.sharedDisk },
    { ...rest, owner: { ...owner, member: ALL_WORKERS } },
  );
}

export const seedOrAbandon = (backup: AsyncIterable<Uint8Array>, storage: Storage): Promise<void> =>
  seedFrom(backup, storage).catch((error: unknown) =>
    storage.abandon().then(() => {
      throw error;
    }),
  );

export const heldDuringRestore = (path: string): QuorateError =>
  new QuorateError(
    'DATA_DIR_LOCKED',
    `Another worker holds ${path}, so nothing can be restored into it. Stop all workers, and restore at one before you start the rest.`,
  );

function seedShared(directory: SharedDirectory, backup: AsyncIterable<Uint8Array>): Promise<void> {
  return directory
    .prepare()
    .then(() => directory.tryOpen())
    .then((opened) => {
      if (!opened) throw heldDuringRestore(directory.path);
      return seedOrAbandon(backup, opened.storage);
    })
    .finally(() => directory.close());
}

/** Puts a backup into the empty data directory of a member that is not running. Resolves to the directory. */
export function seedDirectory(
  protocol: string,
  member: Omit<Owner, 'fail'>,
  options: ConsensusOptions,
  backup: AsyncIterable<Uint8Array>,
): Promise<string> {
  return new Promise((resolve, fail) => {
    checkMemberName(protocol, member.name, options);
    const owner = { ...member, fail };
    const seeding =
      sharedDirectoryOf(options) === undefined
        ? storageFor(protocol, owner, options).then((storage) =>
            seedOrAbandon(backup, storage).then(() => storage.close()),
          )
        : seedShared(sharedDirectoryFor(protocol, owner, options), backup);
    seeding.then(() => resolve(directoryOf(member.name, options)), fail);
  });
}
