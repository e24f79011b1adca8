import { isOutOfDescriptors, type DiskLock } from '../../core/disk.js';
import { SerialQueue } from '../../util/serial-queue.js';
import { Directory, LOCK_FILE } from '../directory.js';
import { diskFailure, withSharedCure } from '../errors.js';
import { segmentFiles } from '../log/segments.js';
import type { Storage, StorageOptions } from '../types.js';
import { identify, IDENTITY_FILE } from './identity.js';
import { openRepairable } from './open-repairable.js';
import type { StorageEnv } from './open-storage.js';

export interface OpenedDirectory {
  readonly storage: Storage;
  /** How many files the log has. Each holder begins a new one. */
  readonly logFiles: number;
}

const BORROWED_LOCK: DiskLock = { release: () => Promise.resolve() };

/**
 * A data directory that the processes of one host hold in turn. The lock outlasts the storage, so that a holder can
 * keep the others out of a directory that it has refused. Operations run in the order of the calls.
 */
export class SharedDirectory {
  readonly #directory: Directory;
  readonly #steps = new SerialQueue();
  #lock: DiskLock | undefined;
  #storage: Storage | undefined;

  constructor(
    private readonly env: StorageEnv,
    private readonly options: StorageOptions,
  ) {
    this.#directory = new Directory(env.disk, options.directory, env.log);
  }

  get path(): string {
    return this.#directory.path;
  }

  /** Creates the directory if need be. Rejects if it is another's, which a process that never gets the lock must learn too. */
  prepare(): Promise<void> {
    return this.#run(async () => {
      await this.env.disk.makeDirectory(this.path);
      const names = await this.#directory.list();
      // With a lock file and no identity, the holder may be setting the directory up.
      if (names.includes(IDENTITY_FILE) || !names.includes(LOCK_FILE))
        await identify(this.#directory, this.options.owner);
    });
  }

  /** Undefined if another process holds the lock, or this one has no file descriptor left. A rejection keeps the lock. */
  tryOpen(): Promise<OpenedDirectory | undefined> {
    return this.#run(async () => {
      try {
        this.#lock = await this.#directory.tryLock();
        return this.#lock && (await this.#open());
      } catch (error) {
        if (!isOutOfDescriptors(error) && !isOutOfDescriptors((error as Error).cause)) throw error;
        await this.#release();
        return undefined;
      }
    });
  }

  /** Closes the storage and undoes any setting up, but keeps the lock. */
  refuse(): Promise<void> {
    return this.#run(async () => this.#storage?.abandon());
  }

  /** Waits for an opening that is under way. */
  close(): Promise<void> {
    return this.#run(() => this.#release());
  }

  async #open(): Promise<OpenedDirectory> {
    const logFiles = segmentFiles.numbersIn(await this.#directory.list()).length;
    const disk = { ...this.env.disk, tryLock: () => Promise.resolve(BORROWED_LOCK) };
    const opened = await openRepairable({ ...this.env, disk }, this.options);
    if ('damage' in opened) {
      await opened.damaged.close();
      throw opened.damage;
    }
    return { storage: (this.#storage = opened), logFiles };
  }

  async #release(): Promise<void> {
    await this.#storage?.close();
    await this.#lock?.release();
    this.#lock = this.#storage = undefined;
  }

  #run<T>(step: () => Promise<T>): Promise<T> {
    return this.#steps.run(step).catch((error: unknown) => {
      throw withSharedCure(diskFailure(this.path, error));
    });
  }
}
