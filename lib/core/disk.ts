/** Files, as storage needs them. Failures reject with the system's error and its `code`. */
export interface Disk {
  /** Creates missing parents too, private to the owner. Durable once it resolves. */
  makeDirectory(path: string): Promise<void>;
  /**
   * Takes all access to a file or directory away from group and others. False if it is still open to them,
   * because it is not ours to change. A disk without permissions leaves it out.
   */
  makePrivate?(path: string): Promise<boolean>;
  /** Whether nobody but its owner has access. */
  isPrivate?(path: string): Promise<boolean>;
  list(directory: string): Promise<string[]>;
  /** `create` makes an empty file, replacing any other. `update` needs the file to exist. */
  open(path: string, mode: 'read' | 'update' | 'create', hints?: FileHints): Promise<DiskFile>;
  rename(from: string, to: string): Promise<void>;
  remove(path: string): Promise<void>;
  /** Until this resolves, a crash may undo creations, renames and removals in the directory. */
  syncDirectory(path: string): Promise<void>;
  /** Locks a file, creating it if need be, until released or the process ends. Undefined if it is held. */
  tryLock(path: string): Promise<DiskLock | undefined>;
}

/** A disk may ignore these. */
export interface FileHints {
  /** Nearly every write will be followed by a sync. */
  readonly syncsEachWrite?: boolean;
}

export interface DiskFile {
  size(): Promise<number>;
  /** Fewer bytes than asked for only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;
  /** Resolves to the number of bytes written, which may be fewer than given. */
  write(position: number, parts: readonly Buffer[]): Promise<number>;
  truncate(size: number): Promise<void>;
  /** Until this resolves, a crash may undo any of the writes since the last sync. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface DiskLock {
  release(): Promise<void>;
}

/** The process, or the whole system, has as many files open as it may. The call has changed nothing. */
export const isOutOfDescriptors = (error: unknown): boolean =>
  ['EMFILE', 'ENFILE'].includes((error as { code?: string } | undefined)?.code ?? '');
