import type { Clock } from '../util/clock.js';
import { canonical, systemError } from '../storage/memory/file-tree.js';

interface Handle<File> {
  readonly file: File;
  /** The clock of the process that opened it. */
  readonly owner: Clock;
  /** The path that the file had when it was removed. */
  removedFrom?: string;
}

/** Which simulated files are open, and what Windows refuses because of that. */
export class OpenFiles<File> {
  readonly #handles = new Set<Handle<File>>();
  readonly #scans = new Set<{ readonly paths: RegExp }>();

  /** Returns what closes it. */
  open(file: File, owner: Clock): () => void {
    const handle = { file, owner };
    this.#handles.add(handle);
    return () => void this.#handles.delete(handle);
  }

  /** Closes the files of one process, or of all. */
  closeAll(owner?: Clock): void {
    for (const handle of this.#handles) if (!owner || handle.owner === owner) this.#handles.delete(handle);
  }

  /** Returns what ends the scan. */
  scan(paths: RegExp): () => void {
    const scan = { paths };
    this.#scans.add(scan);
    return () => void this.#scans.delete(scan);
  }

  refuseIfScanned(path: string, code: 'EBUSY' | 'EPERM'): void {
    for (const { paths } of this.#scans)
      if (paths.test(path)) throw systemError(code, `another program has ${path} open`);
  }

  /** A removed file keeps its name until it is closed. */
  removed(file: File, path: string): void {
    for (const handle of this.#handles) if (handle.file === file) handle.removedFrom = canonical(path);
  }

  removedPaths(): string[] {
    return [...new Set([...this.#handles].flatMap(({ removedFrom }) => removedFrom ?? []))];
  }

  refuseIfRemoved(path: string): void {
    if (this.removedPaths().includes(canonical(path))) throw systemError('EPERM', `${path} is being removed`);
  }

  refuseIfOpen(file: File, path: string): void {
    for (const handle of this.#handles)
      if (handle.file === file) throw systemError('EPERM', `${path} is open`);
  }
}
