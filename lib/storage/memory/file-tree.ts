import { basename, dirname, join } from 'node:path';

/** An error shaped like those of `node:fs`. */
export const systemError = (code: string, text: string): Error =>
  Object.assign(new Error(`${code}: ${text}`), { code });

/** One spelling for each path, without regard to the working directory. */
export const canonical = (path: string): string => join(path, '.');

/** The names, directories and locks of a file system in memory. */
export class FileTree<File> {
  /** By canonical path. */
  files = new Map<string, File>();
  readonly #directories = new Set<string>();
  readonly #locked = new Set<string>();

  makeDirectory(path: string): void {
    for (let at = canonical(path); !this.#directories.has(at); at = dirname(at)) {
      if (this.files.has(at)) throw systemError('EEXIST', `${at} is a file`);
      this.#directories.add(at);
    }
  }

  /** The canonical path of a directory that must exist. */
  directory(path: string): string {
    if (!this.#directories.has(canonical(path))) throw systemError('ENOENT', `no such directory, ${path}`);
    return canonical(path);
  }

  list(path: string): string[] {
    const directory = this.directory(path);
    return [...this.#directories, ...this.files.keys()]
      .filter((entry) => entry !== directory && dirname(entry) === directory)
      .map((entry) => basename(entry));
  }

  has(path: string): boolean {
    return this.files.has(canonical(path));
  }

  get(path: string): File {
    const file = this.files.get(canonical(path));
    if (!file) throw systemError('ENOENT', `no such file, ${path}`);
    return file;
  }

  put(path: string, file: File): File {
    this.directory(dirname(path));
    this.files.set(canonical(path), file);
    return file;
  }

  rename(from: string, to: string): File {
    this.directory(dirname(to));
    return this.put(to, this.remove(from));
  }

  remove(path: string): File {
    const file = this.get(path);
    this.files.delete(canonical(path));
    return file;
  }

  /** Returns what releases the lock, or undefined if it is held. */
  tryLock(path: string): (() => void) | undefined {
    const key = canonical(path);
    if (this.#locked.has(key)) return undefined;
    this.#locked.add(key);
    let held = true;
    return () => {
      if (held) this.#locked.delete(key);
      held = false;
    };
  }
}

/** Checks that an in-memory file is still open, and is writable if it is written to. */
export class FileAccess {
  readonly #path: string;
  readonly #writable: boolean;
  #open = true;

  constructor(path: string, mode: 'read' | 'update' | 'create') {
    this.#path = path;
    this.#writable = mode !== 'read';
  }

  check(use: 'read' | 'write'): void {
    if (!this.#open) throw systemError('EBADF', `${this.#path} is closed`);
    if (use === 'write' && !this.#writable) throw systemError('EBADF', `${this.#path} is open for reading`);
  }

  close(): void {
    this.#open = false;
  }
}
