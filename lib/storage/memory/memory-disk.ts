import type { Disk, DiskFile, DiskLock } from '../../core/disk.js';
import { FileAccess, FileTree } from './file-tree.js';
import { MemoryFile } from './memory-file.js';

/** Acts at once, and reports the outcome as a disk does. */
const promised = <T>(action: () => T): Promise<T> => new Promise((resolve) => resolve(action()));

/** A disk that lasts as long as the object, for members that keep nothing across a restart. */
export class MemoryDisk implements Disk {
  readonly #tree = new FileTree<MemoryFile>();

  makeDirectory(path: string): Promise<void> {
    return promised(() => this.#tree.makeDirectory(path));
  }

  list(directory: string): Promise<string[]> {
    return promised(() => this.#tree.list(directory));
  }

  open(path: string, mode: 'read' | 'update' | 'create'): Promise<DiskFile> {
    return promised(() => {
      const file = mode === 'create' ? this.#tree.put(path, new MemoryFile()) : this.#tree.get(path);
      return handleOf(file, new FileAccess(path, mode));
    });
  }

  rename(from: string, to: string): Promise<void> {
    return promised(() => void this.#tree.rename(from, to));
  }

  remove(path: string): Promise<void> {
    return promised(() => void this.#tree.remove(path));
  }

  syncDirectory(path: string): Promise<void> {
    return promised(() => void this.#tree.directory(path));
  }

  tryLock(path: string): Promise<DiskLock | undefined> {
    return promised(() => {
      if (!this.#tree.has(path)) this.#tree.put(path, new MemoryFile());
      const release = this.#tree.tryLock(path);
      return release && { release: () => promised(release) };
    });
  }
}

function handleOf(file: MemoryFile, access: FileAccess): DiskFile {
  const checked = <T>(use: 'read' | 'write', action: () => T): Promise<T> =>
    promised(() => {
      access.check(use);
      return action();
    });
  return {
    size: () => checked('read', () => file.size),
    read: (position, length) => checked('read', () => file.read(position, length)),
    write: (position, parts) =>
      checked('write', () => {
        let written = 0;
        for (const part of parts) {
          file.write(position + written, part);
          written += part.length;
        }
        return written;
      }),
    truncate: (size) => checked('write', () => file.truncate(size)),
    sync: () => promised(() => access.check('read')),
    close: () => promised(() => access.close()),
  };
}
