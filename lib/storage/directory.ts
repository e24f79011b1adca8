import { join } from 'node:path';
import type { Disk, DiskFile, DiskLock, FileHints } from '../core/disk.js';
import type { Logger } from '../core/env.js';
import { checksum } from '../util/checksum.js';
import { dataDamaged } from './errors.js';
import { FileHeld, HeldFileRetry } from './held-files.js';

export const LOCK_FILE = 'quorate.lock';

/** The files that a start relies on. Anything else in the directory may not be ours to open. */
const STORED_FILE = /^(quorate\.identity(\.tmp)?|ballot|manifest|committed|stopped|(log|snapshot)-\d+)$/;

/** The temporary name of a file while it is being written. Recovery ignores such files. */
export const tempNameOf = (name: string): string => `${name}.tmp`;

/** The name under which a damaged file is kept for the operator. Recovery ignores these too. */
export const setAsideName = (name: string): string => `damaged-${name}`;

/** A series of files whose names sort in the order of their numbers. */
export function numberedFiles(prefix: string) {
  const pattern = new RegExp(`^${prefix}-(\\d{10,})$`);
  return {
    name: (number: number): string => `${prefix}-${String(number).padStart(10, '0')}`,
    numbersIn: (names: readonly string[]): number[] =>
      names.flatMap((name) => pattern.exec(name)?.slice(1).map(Number) ?? []).sort((a, b) => a - b),
  };
}

export async function writeFully(file: DiskFile, position: number, parts: readonly Buffer[]): Promise<void> {
  // Node would make a system call of its own for an empty part at the end.
  if (parts.at(-1)?.length === 0) parts = parts.filter((part) => part.length > 0);
  let left = parts.reduce((bytes, part) => bytes + part.length, 0);
  while (left > 0) {
    let written = await file.write(position, parts);
    if (written === 0) throw new Error('a write made no progress');
    if ((left -= written) === 0) return;
    position += written;
    parts = parts.flatMap((part) => {
      const skipped = Math.min(written, part.length);
      written -= skipped;
      return skipped === part.length ? [] : [part.subarray(skipped)];
    });
  }
}

const CHECKSUM_LINE_BYTES = 9;
const checksumLine = (body: Buffer): Buffer =>
  Buffer.from(`${checksum(body).toString(16).padStart(8, '0')}\n`);

/** Reads and writes the files of one data directory by name, with checksums and atomic replacement for small ones. */
export class Directory {
  readonly #disk: Disk;
  readonly #retry: HeldFileRetry;

  constructor(
    disk: Disk,
    readonly path: string,
    log?: Pick<Logger, 'warn'>,
  ) {
    this.#disk = disk;
    this.#retry = new HeldFileRetry(disk, log);
  }

  pathOf(name: string): string {
    return join(this.path, name);
  }

  list(): Promise<string[]> {
    return this.#disk.list(this.path);
  }

  /** Undefined if another member holds the directory. */
  tryLock(): Promise<DiskLock | undefined> {
    const path = this.pathOf(LOCK_FILE);
    return this.#retry.opening(path, () => this.#disk.tryLock(path));
  }

  /** Makes the name of every file durable. On Windows, removals follow in their order, with the next name that is synced. */
  async sync(): Promise<void> {
    if (!this.#disk.isWindows) return this.#disk.syncDirectory(this.path);
    for (const name of await this.list()) if (STORED_FILE.test(name)) await this.syncName(name);
  }

  /** Makes the creation or renaming of one file durable. */
  syncName(name: string): Promise<void> {
    // Windows syncs only a file that is open for writing.
    return this.#disk.isWindows
      ? this.withFile(name, 'update', (file) => file.sync())
      : this.#disk.syncDirectory(this.path);
  }

  remove(name: string): Promise<void> {
    const path = this.pathOf(name);
    return this.#retry.renamingOrRemoving(path, () => this.#disk.remove(path));
  }

  /** Removes a file that the next start would remove too. So one that another program keeps holding may stay. */
  discard(name: string): Promise<void> {
    return this.remove(name).catch((error: unknown) => {
      if (!(error instanceof FileHeld)) throw error;
    });
  }

  /** Durable once it resolves. */
  async rename(from: string, to: string): Promise<void> {
    const path = this.pathOf(to);
    await this.#retry.renamingOrRemoving(path, () => this.#disk.rename(this.pathOf(from), path));
    await this.syncName(to);
  }

  /** Storage opens only files that it knows of, so one that is missing is damage. */
  async open(name: string, mode: 'read' | 'update' | 'create', hints?: FileHints): Promise<DiskFile> {
    const path = this.pathOf(name);
    try {
      return await this.#retry.opening(path, () => this.#disk.open(path, mode, hints));
    } catch (error) {
      const missing = mode !== 'create' && (error as NodeJS.ErrnoException).code === 'ENOENT';
      throw missing ? dataDamaged(path, 'is missing') : error;
    }
  }

  async withFile<T>(
    name: string,
    mode: 'read' | 'update' | 'create',
    use: (file: DiskFile) => Promise<T>,
  ): Promise<T> {
    const file = await this.open(name, mode);
    try {
      return await use(file);
    } finally {
      await file.close();
    }
  }

  readAll(name: string): Promise<Buffer> {
    return this.withFile(name, 'read', async (file) => file.read(0, await file.size()));
  }

  /** Reads a small file that `writeChecked` made. `decode` gives undefined for a body that it cannot use. */
  async readChecked<T>(name: string, decode: (body: Buffer) => T | undefined): Promise<T> {
    const bytes = await this.readAll(name);
    const body = bytes.subarray(CHECKSUM_LINE_BYTES);
    if (!checksumLine(body).equals(bytes.subarray(0, CHECKSUM_LINE_BYTES))) {
      throw dataDamaged(this.pathOf(name), 'fails its checksum');
    }
    const value = decode(body);
    if (value === undefined) throw dataDamaged(this.pathOf(name), 'holds something other than it should');
    return value;
  }

  /** Writes and syncs a line with the body's checksum, then the body. */
  writeChecked(name: string, body: Buffer): Promise<void> {
    return this.withFile(name, 'create', async (file) => {
      await writeFully(file, 0, [checksumLine(body), body]);
      await file.sync();
    });
  }

  /** A crash leaves the old body or the new one, never a mixture. */
  async replaceChecked(name: string, body: Buffer): Promise<void> {
    await this.writeChecked(tempNameOf(name), body);
    await this.rename(tempNameOf(name), name);
  }
}
