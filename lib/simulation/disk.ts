import { basename, dirname } from 'node:path';
import type { Disk, DiskFile } from '../core/disk.js';
import type { Clock } from '../util/clock.js';
import type { Random } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { canonical, FileAccess, FileTree, systemError } from '../storage/memory/file-tree.js';
import { MemoryFile } from '../storage/memory/memory-file.js';
import { OpenFiles } from './open-files.js';

/** The unit in which unsynced writes reach the medium, or fail to. */
const BLOCK_BYTES = 512;

/** A write of `bytes`, or without them a truncation at `position`. */
interface FileChange {
  readonly position: number;
  readonly bytes?: Buffer;
}

/** A creation, a removal or, with both names, a rename, which a crash never leaves half done. */
interface NameChange {
  readonly file: CachedFile;
  readonly from?: string;
  readonly to?: string;
}

/** An operation that is about to change a simulated disk. */
export interface DiskChange {
  /** The kind of operation. */
  readonly type: 'create' | 'write' | 'truncate' | 'sync' | 'rename' | 'remove' | 'syncDirectory';
  /** The file or directory. For a rename, it is the new path. */
  readonly path: string;
}

function applyChange(file: MemoryFile, { position, bytes }: FileChange): void {
  if (bytes) file.write(position, bytes);
  else file.truncate(position);
}

/** A simulated file: its page cache, its durable contents, and the unsynced changes between the two. */
class CachedFile {
  cached = new MemoryFile();
  readonly stored = new MemoryFile();
  readonly unsynced = new Set<FileChange>();
  /** A failed sync has dropped changes that the page cache still shows. */
  diverged = false;

  change(change: FileChange): void {
    applyChange(this.cached, change);
    this.unsynced.add(change);
  }

  losePower(random: Random): void {
    if (this.unsynced.size === 0 && !this.diverged) return;
    for (const { position, bytes } of this.unsynced) {
      if (bytes) this.#storePartly(position, bytes, random);
      else if (random.fraction() < 0.5) this.stored.truncate(position);
    }
    this.unsynced.clear();
    this.diverged = false;
    this.cached = this.stored.clone();
  }

  #storePartly(position: number, bytes: Buffer, random: Random): void {
    // One chance for the whole write makes "all" and "nothing" likely even when it has many blocks.
    const chance = random.fraction() * 2 - 0.5;
    for (let at = 0; at < bytes.length;) {
      const block = bytes.subarray(at, at + BLOCK_BYTES - ((position + at) % BLOCK_BYTES));
      const roll = chance - random.fraction();
      const kept = roll > 0 ? block.length : roll > -0.2 ? Math.floor(random.fraction() * block.length) : 0;
      this.stored.write(position + at, block.subarray(0, kept));
      at += block.length;
    }
    // The new size can reach the medium without the data.
    const end = position + bytes.length;
    if (end > this.stored.size && random.fraction() < 0.5) this.stored.truncate(end);
  }
}

/** Runs one operation of one process. `change` is given if the operation alters the disk. */
type Perform = <T>(action: () => T, change?: DiskChange) => Promise<T>;

/**
 * One host's disk in the simulator, with a page cache and faults that a test can turn on. It outlives the processes
 * that use it.
 */
export class SimulatedDisk {
  /** The average time of an operation. Each takes between half of this and one and a half times this. */
  latencyMs = 0.2;
  /** If set, each write takes only some of its bytes. */
  shortWrites = false;
  /**
   * If set, syncs fail with `EIO`. As on Linux, the data that a failed sync dropped stays readable until a power cut.
   */
  failSyncs = false;
  /** Writes that would take the files' total size past this fail with `ENOSPC`. */
  capacityBytes = Infinity;
  /**
   * If set, whatever needs a new file descriptor fails with `EMFILE`: opening, listing, locking, and syncing a
   * directory.
   */
  outOfDescriptors = false;
  /**
   * If set before a member starts, the disk follows the rules of Windows. A directory cannot be synced: a name is durable
   * once its file, or one that was named later, has been synced. An open file cannot be replaced, and keeps its name
   * when it is removed. A file that is open for reading cannot be synced.
   */
  isWindows = false;
  /**
   * Called before each change. If it kills the process or cuts the power, the change is not made. If it throws, the
   * operation fails.
   */
  beforeChange: ((change: DiskChange) => void) | undefined;
  /** How many writes have been made. */
  writes = 0;
  /** How many syncs, of files and of directories, have succeeded. */
  syncs = 0;

  readonly #random: Random;
  #tree = new FileTree<CachedFile>();
  readonly #storedNames = new Map<string, CachedFile>();
  readonly #unsyncedNames = new Set<NameChange>();
  /** Counts kills. A mount from before the latest kill sees another number here, and does nothing more. */
  #deaths = 0;
  readonly #holds = new Set<{ readonly paths: RegExp }>();
  #heldSyncs: (() => void)[] = [];
  /** What releases each lock that is held, and the clock of the process that holds it. */
  readonly #locks = new Map<() => void, Clock>();

  readonly #openFiles = new OpenFiles<CachedFile>();

  constructor(random: Random) {
    this.#random = random;
  }

  /** Returns the `Disk` that one process uses. Its operations take effect and complete on this clock. */
  mount(clock: Clock): Disk {
    const perform = this.#performer(clock);
    const opening: Perform = (action, change) =>
      perform(() => {
        if (this.outOfDescriptors) throw systemError('EMFILE', 'too many open files');
        return action();
      }, change);
    return {
      makeDirectory: (path) => perform(() => this.#tree.makeDirectory(path)),
      list: (directory) => opening(() => this.#list(directory)),
      open: (path, mode) =>
        opening(
          () => this.#open(path, mode, perform, clock),
          mode === 'create' ? { type: 'create', path } : undefined,
        ),
      rename: (from, to) => perform(() => this.#rename(from, to), { type: 'rename', path: to }),
      remove: (path) => perform(() => this.#remove(path), { type: 'remove', path }),
      syncDirectory: (path) => {
        const covered = [...this.#unsyncedNames];
        return opening(() => this.#syncDirectory(path, covered), { type: 'syncDirectory', path });
      },
      tryLock: (path) =>
        opening(() => {
          if (!this.#tree.has(path)) this.#create(path);
          this.#openFiles.refuseIfScanned(path, 'EBUSY');
          const release = this.#tree.tryLock(path);
          if (release) this.#locks.set(release, clock);
          return release && { release: () => perform(() => this.#unlock(release)) };
        }),
      pause: (ms) => new Promise((resolve) => clock.after(ms, () => resolve(perform(() => undefined)))),
      isWindows: this.isWindows,
    };
  }

  /**
   * Simulates the death of the process. Its operations never complete, and its locks are released. The page cache
   * survives.
   */
  kill(): void {
    this.#deaths++;
    this.#heldSyncs = [];
    this.#openFiles.closeAll();
    for (const release of this.#locks.keys()) this.#unlock(release);
  }

  /** Releases the locks of the one process that mounted the disk with this clock. Its operations end with its clock. */
  unmount(clock: Clock): void {
    this.#openFiles.closeAll(clock);
    for (const [release, holder] of this.#locks) if (holder === clock) this.#unlock(release);
  }

  /** Like `kill`, and each unsynced block and directory change is kept, torn or lost at random. */
  powerCut(): void {
    this.kill();
    for (const change of this.#unsyncedNames) {
      if (this.#random.fraction() < 0.5) this.#storeName(change);
      // NTFS keeps changes of names in one journal, so it loses only the latest.
      else if (this.isWindows) break;
    }
    this.#unsyncedNames.clear();
    this.#tree.files = new Map(this.#storedNames);
    for (const file of this.#storedNames.values()) file.losePower(this.#random);
  }

  /** Like `kill`, and empties the disk. */
  wipe(): void {
    this.kill();
    this.#tree = new FileTree();
    this.#storedNames.clear();
    this.#unsyncedNames.clear();
  }

  /** Stalls every sync of a matching path until the returned function is called. */
  holdSyncs(paths = /./): () => void {
    const hold = { paths };
    this.#holds.add(hold);
    return () => {
      this.#holds.delete(hold);
      for (const resume of this.#heldSyncs.splice(0)) resume();
    };
  }

  /**
   * Holds every matching file open as a virus scanner does on Windows, until the returned function is called. The files
   * can be read, but not opened for writing, renamed, replaced or removed.
   */
  holdFiles(paths: RegExp): () => void {
    return this.#openFiles.scan(paths);
  }

  /** Corrupts a file by flipping one bit of the byte at this offset. */
  flipBit(path: string, offset: number, bit = 0): void {
    const file = this.#tree.get(path);
    if (!(offset >= 0 && offset < file.cached.size)) {
      throw new QuorateError(
        'BAD_ARGUMENT',
        `${path} has ${file.cached.size} bytes, and none at offset ${offset}.`,
      );
    }
    const flip = (bytes: Buffer, at: number): Buffer => {
      if (at >= 0 && at < bytes.length) bytes.writeUInt8(bytes.readUInt8(at) ^ (1 << bit), at);
      return bytes;
    };
    for (const image of [file.cached, file.stored]) image.write(offset, flip(image.read(offset, 1), 0));
    for (const { position, bytes } of file.unsynced) if (bytes) flip(bytes, offset - position);
  }

  /** The contents of a file that are sure to survive a power cut now. Undefined if the file itself may not. */
  durable(path: string): Buffer | undefined {
    const stored = this.#storedNames.get(canonical(path))?.stored;
    return stored?.read(0, stored.size);
  }

  /** Every file that a process would see, sorted by path. */
  files(): { path: string; size: number }[] {
    return [...this.#tree.files.keys()]
      .sort()
      .map((path) => ({ path, size: this.#tree.get(path).cached.size }));
  }

  #unlock(release: () => void): void {
    this.#locks.delete(release);
    release();
  }

  #isHeld({ type, path }: DiskChange): boolean {
    return (
      this.#holds.size > 0 &&
      type.startsWith('sync') &&
      [...this.#holds].some(({ paths }) => paths.test(path))
    );
  }

  #performer(clock: Clock): Perform {
    const deaths = this.#deaths;
    const isAlive = (): boolean => deaths === this.#deaths;
    return (action, change) =>
      new Promise((resolve, reject: (error: Error) => void) => {
        const start = (): void => {
          if (isAlive()) clock.after(this.latencyMs * (0.5 + this.#random.fraction()), complete);
        };
        const complete = (): void => {
          if (!isAlive()) return;
          if (change && this.#isHeld(change)) return void this.#heldSyncs.push(start);
          try {
            if (change) this.beforeChange?.(change);
            if (isAlive()) resolve(action());
          } catch (error) {
            if (isAlive()) reject(error as Error);
          }
        };
        start();
      });
  }

  #list(directory: string): string[] {
    const lingering = this.#openFiles.removedPaths().filter((path) => dirname(path) === canonical(directory));
    return [...this.#tree.list(directory), ...lingering.map((path) => basename(path))];
  }

  #open(path: string, mode: 'read' | 'update' | 'create', perform: Perform, owner: Clock): DiskFile {
    this.#openFiles.refuseIfRemoved(path);
    if (mode !== 'read' && this.#tree.has(path)) this.#openFiles.refuseIfScanned(path, 'EBUSY');
    const file = mode === 'create' ? this.#create(path) : this.#tree.get(path);
    const closed = this.#openFiles.open(file, owner);
    const access = new FileAccess(path, mode);
    const checked = <T>(action: () => T, type?: 'write' | 'truncate' | 'sync'): Promise<T> =>
      perform(() => {
        access.check(type === 'write' || type === 'truncate' ? 'write' : 'read');
        return action();
      }, type && { type, path });
    return {
      size: () => checked(() => file.cached.size),
      read: (position, length) => checked(() => file.cached.read(position, length)),
      write: (position, parts) => checked(() => this.#write(file, position, Buffer.concat(parts)), 'write'),
      truncate: (size) => checked(() => file.change({ position: size }), 'truncate'),
      sync: () => {
        // A sync promises nothing about writes that finish while it is under way.
        const covered = [...file.unsynced];
        const names = this.isWindows ? [...this.#unsyncedNames] : [];
        return checked(() => {
          if (this.isWindows && mode === 'read') throw systemError('EPERM', 'operation not permitted, fsync');
          this.#syncFile(file, covered);
          for (const change of names.slice(0, names.findLastIndex((one) => one.file === file) + 1))
            if (this.#unsyncedNames.delete(change)) this.#storeName(change);
        }, 'sync');
      },
      close: () =>
        perform(() => {
          access.close();
          closed();
        }),
    };
  }

  #write(file: CachedFile, position: number, bytes: Buffer): number {
    if (bytes.length === 0) return 0;
    const room = file.cached.size + this.#freeBytes() - position;
    if (room <= 0) throw systemError('ENOSPC', 'no space left on device');
    const offered = this.shortWrites ? 1 + Math.floor(this.#random.fraction() * bytes.length) : bytes.length;
    const taken = Math.min(offered, room);
    file.change({ position, bytes: bytes.subarray(0, taken) });
    this.writes++;
    return taken;
  }

  #freeBytes(): number {
    let free = this.capacityBytes;
    if (free < Infinity) for (const file of this.#tree.files.values()) free -= file.cached.size;
    return Math.max(0, free);
  }

  #syncFile(file: CachedFile, covered: readonly FileChange[]): void {
    for (const change of covered) {
      if (!file.unsynced.delete(change)) continue;
      if (this.failSyncs) file.diverged = true;
      else applyChange(file.stored, change);
    }
    if (this.failSyncs) throw systemError('EIO', 'i/o error, fdatasync');
    this.syncs++;
  }

  #syncDirectory(path: string, covered: readonly NameChange[]): void {
    const directory = this.#tree.directory(path);
    if (this.isWindows) return;
    if (this.failSyncs) throw systemError('EIO', 'i/o error, fsync');
    for (const change of covered) {
      const isHere = dirname((change.to ?? change.from) as string) === directory;
      if (isHere && this.#unsyncedNames.delete(change)) this.#storeName(change);
    }
    this.syncs++;
  }

  #create(path: string): CachedFile {
    const file = this.#tree.put(path, new CachedFile());
    this.#unsyncedNames.add({ file, to: canonical(path) });
    return file;
  }

  #rename(from: string, to: string): void {
    this.#openFiles.refuseIfScanned(from, 'EBUSY');
    this.#openFiles.refuseIfRemoved(to);
    if (this.#tree.has(to)) {
      this.#openFiles.refuseIfScanned(to, 'EPERM');
      if (this.isWindows) this.#openFiles.refuseIfOpen(this.#tree.get(to), to);
    }
    this.#unsyncedNames.add({ file: this.#tree.rename(from, to), from: canonical(from), to: canonical(to) });
  }

  #remove(path: string): void {
    this.#openFiles.refuseIfRemoved(path);
    const file = this.#tree.get(path);
    this.#openFiles.refuseIfScanned(path, 'EBUSY');
    if (this.isWindows) this.#openFiles.removed(file, path);
    this.#unsyncedNames.add({ file: this.#tree.remove(path), from: canonical(path) });
  }

  #storeName({ file, from, to }: NameChange): void {
    if (from !== undefined) this.#storedNames.delete(from);
    if (to !== undefined) this.#storedNames.set(to, file);
  }
}
