import type { DiskLock } from '../../core/disk.js';
import { DamagedLog } from '../log/damaged-log.js';
import { DescriptorRetry } from './descriptor-retry.js';
import { Directory, setAsideName, writeFully } from '../directory.js';
import { Damage, diskFailure } from '../errors.js';
import { raiseFormat, readIdentity, refuseOldHolder, type Identity } from './identity.js';
import { lockDirectory, type StorageEnv } from './open-storage.js';
import { readManifest, replaceManifest, type Manifest } from '../log/manifest.js';
import { NO_POSITION } from '../position.js';
import { HARD_STATE_FILE, COMMIT_MARK_FILE, readRecord, STOP_MARK_FILE } from '../record-file.js';
import { encodeFrames, frameBytes } from '../log/segment-format.js';
import { segmentFiles } from '../log/segments.js';
import { SerialQueue } from '../../util/serial-queue.js';
import { checkSnapshot, snapshotFiles, SnapshotStore } from '../snapshots/snapshots.js';
import type { LogRecord, SnapshotInfo, Snapshots, StorageOptions } from '../types.js';

type Options = Omit<StorageOptions, 'failed'>;

interface Contents {
  readonly identity: Identity;
  readonly manifest: Manifest;
  readonly log: DamagedLog;
  readonly commitMark: Buffer | undefined;
  readonly snapshots: SnapshotStore | undefined;
  readonly snapshotHeading: SnapshotInfo | undefined;
}

const unlessDamaged = <T>(reading: Promise<T>): Promise<T | undefined> =>
  reading.catch((error: unknown) => {
    if (error instanceof Damage) return undefined;
    throw error;
  });

async function readContents(env: StorageEnv, directory: Directory): Promise<Contents | undefined> {
  const identity = await readIdentity(directory);
  refuseOldHolder(env.disk, directory, identity);
  // Neither file can be repaired: no other member knows how this one voted, and a member with a stop mark must not
  // start anyway.
  await readRecord(directory, HARD_STATE_FILE);
  if ((await directory.list()).includes(STOP_MARK_FILE)) return undefined;
  const manifest = await readManifest(directory);
  const store = await unlessDamaged(SnapshotStore.open(directory, env.log));
  const snapshots = store && (await unlessDamaged(checkSnapshot(store).then(() => store)));
  const log = await DamagedLog.read(directory, manifest, snapshots?.latest?.position ?? NO_POSITION);
  if (!log) return undefined;
  // A snapshot from a leader is acknowledged before the log is reset to it, so a lost one may have gone beyond the log.
  const stated = store?.latest?.position ?? NO_POSITION;
  const { base } = manifest;
  const isReached = stated.index === base.index || log.recordAt(stated.index)?.term === stated.term;
  log.mayBeShort ||= !store || stated.index < base.index || (!snapshots && !isReached);
  const commitMark = await unlessDamaged(readRecord(directory, COMMIT_MARK_FILE));
  return { identity, manifest, log, commitMark, snapshots, snapshotHeading: store?.latest };
}

function* inSegments(records: readonly LogRecord[], segmentBytes: number) {
  for (let next = 0; next < records.length;) {
    const first = next;
    let length = 0;
    while (next < records.length && length < segmentBytes) length += frameBytes(records[next++] as LogRecord);
    yield { records: records.slice(first, next), length };
  }
}

/** A locked data directory whose log or snapshot is damaged. The log's files stay as they were found until `rewrite`. */
export class DamagedStorage {
  readonly log: DamagedLog;
  readonly diskId: string;
  readonly commitMark: Buffer | undefined;
  /** The heading of the snapshot that was found, even if its chunks are damaged. */
  readonly snapshotHeading: SnapshotInfo | undefined;
  #snapshots: SnapshotStore | undefined;
  readonly #steps = new SerialQueue();
  #closed: Promise<void> | undefined;

  /** Undefined if the damage is of a kind that other members cannot repair. */
  static async open(env: StorageEnv, options: Options): Promise<DamagedStorage | undefined> {
    const retry = new DescriptorRetry(env);
    const directory = new Directory(retry.disk, options.directory, env.log);
    let lock: DiskLock | undefined;
    let storage: DamagedStorage | undefined;
    try {
      lock = await lockDirectory(env, directory, options);
      const contents = await unlessDamaged(readContents(env, directory));
      // A process that was killed may have renamed a snapshot without syncing, and we are about to rely on it.
      await directory.sync();
      retry.start();
      return (storage = contents && new DamagedStorage(env, options, directory, contents, lock, retry));
    } catch (error) {
      throw diskFailure(directory.path, error);
    } finally {
      if (!storage) await lock?.release();
    }
  }

  private constructor(
    private readonly env: StorageEnv,
    private readonly options: Options,
    private readonly directory: Directory,
    private readonly contents: Contents,
    private readonly lock: DiskLock,
    private readonly retry: DescriptorRetry,
  ) {
    ({ log: this.log, commitMark: this.commitMark, snapshots: this.#snapshots } = contents);
    this.snapshotHeading = contents.snapshotHeading;
    this.diskId = contents.identity.diskId;
  }

  /** Undefined while the latest snapshot is a damaged one. */
  get snapshots(): Snapshots | undefined {
    return this.#snapshots;
  }

  /** Sets a damaged snapshot aside, so that a peer's can be stored. */
  prepareForSnapshot(): Promise<Snapshots> {
    return this.#step(() => this.#prepare());
  }

  /**
   * Atomically replaces the log by its records up to the first gap. If a gap is left, the new log is marked
   * `mayBeShort`, and the old files are kept under other names.
   */
  rewrite(): Promise<void> {
    return this.#step(async () => {
      const { directory, log, env } = this;
      const { manifest } = this.contents;
      await (await this.#prepare()).close();
      const segments: Manifest['segments'][number][] = [];
      let { nextNumber } = manifest;
      for (const { records, length } of inSegments(log.unbroken(), this.options.segmentBytes)) {
        const segment = { number: nextNumber++, salt: env.random.bytes(4).readUInt32LE(), length };
        await directory.withFile(segmentFiles.name(segment.number), 'create', async (file) => {
          await writeFully(file, 0, encodeFrames(records, 0, segment.salt, log.committed));
          await file.truncate(length);
          await file.sync();
        });
        segments.push(segment);
      }
      await directory.sync();
      const { base, committed, gap } = log;
      const mayBeShort = log.mayBeShort || gap !== undefined;
      await replaceManifest(directory, {
        base,
        nextNumber,
        segments,
        lastIsOpen: false,
        mayBeShort,
        committed,
      });
      const old = new Set(manifest.segments.map(({ number }) => segmentFiles.name(number)));
      for (const name of (await directory.list()).filter((one) => old.has(one)))
        await (gap ? directory.rename(name, setAsideName(name)) : directory.discard(name));
    });
  }

  close(): Promise<void> {
    this.retry.stop();
    return (this.#closed ??= this.#steps.run(async () => {
      try {
        await this.#snapshots?.close();
      } finally {
        await this.lock.release();
      }
    }));
  }

  async #prepare(): Promise<SnapshotStore> {
    const { directory } = this;
    const { identity, manifest } = this.contents;
    await raiseFormat(directory, identity);
    if (!this.#snapshots) {
      await replaceManifest(directory, { ...manifest, mayBeShort: this.log.mayBeShort });
      // Set older snapshots aside too. A crash may have left some, and they have not been checked.
      for (const name of snapshotFiles.numbersIn(await directory.list()).map(snapshotFiles.name))
        await directory.rename(name, setAsideName(name));
      this.#snapshots = await SnapshotStore.open(directory, this.env.log);
    }
    return this.#snapshots;
  }

  #step<T>(step: () => Promise<T>): Promise<T> {
    return this.#steps.run(step).catch((error: unknown) => {
      throw diskFailure(this.directory.path, error);
    });
  }
}
