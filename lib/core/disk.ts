/** The file operations that storage needs. A failed call rejects with the system's error, which has a `code`. */
export interface Disk {
  /** Creates a directory and any missing parents, for the owner alone. They are durable once it resolves. */
  makeDirectory(path: string): Promise<void>;
  /**
   * Removes the access of group and others to a file or directory. Resolves to false if they still have access, because
   * this user may not change it. A disk without permissions leaves this method out.
   */
  makePrivate?(path: string): Promise<boolean>;
  /** Whether only the owner has access. */
  isPrivate?(path: string): Promise<boolean>;
  /** The names in a directory. */
  list(directory: string): Promise<string[]>;
  /** Opens a file. `create` makes an empty one and replaces any other. `read` and `update` need the file to exist. */
  open(path: string, mode: 'read' | 'update' | 'create', hints?: FileHints): Promise<DiskFile>;
  /** Renames a file atomically, and replaces any file at `to`. */
  rename(from: string, to: string): Promise<void>;
  /** Removes a file. */
  remove(path: string): Promise<void>;
  /** Makes creations, renames and removals in a directory durable. Until it resolves, a crash may undo them. */
  syncDirectory(path: string): Promise<void>;
  /**
   * Locks the directory of a lock file, which it creates if need be, until the lock is released or the process ends.
   * Undefined if it is already locked.
   */
  tryLock(path: string): Promise<DiskLock | undefined>;
  /** Whether a process of release 0.1.0 has locked this lock file. Only a disk whose `tryLock` misses that has this method. */
  hasOldLock?(path: string): boolean;
  /**
   * Waits before a call is repeated for a file that another program holds. Unlike a timer, it also ends while the member
   * closes. Without this method, no such call is repeated.
   */
  pause?(ms: number): Promise<void>;
  /**
   * If true, `syncDirectory` does nothing. Instead, the sync of a file makes its name durable, and with it every earlier
   * change of a name, as on NTFS.
   */
  readonly isWindows?: boolean;
}

/** How a file will be used. A disk may ignore these hints. */
export interface FileHints {
  /** Nearly every write will be followed by a sync. */
  readonly syncsEachWrite?: boolean;
}

/** An open file. */
export interface DiskFile {
  /** The file's length in bytes. */
  size(): Promise<number>;
  /** Reads from a position. It gives fewer bytes than asked for only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;
  /** Writes at a position. Resolves to the number of bytes written, which may be fewer than given. */
  write(position: number, parts: readonly Buffer[]): Promise<number>;
  /** Sets the file's length. */
  truncate(size: number): Promise<void>;
  /** Makes earlier writes durable. Until it resolves, a crash may undo any write since the last sync. */
  sync(): Promise<void>;
  /** Closes the file, without syncing it. */
  close(): Promise<void>;
}

/** A lock on a directory, from `tryLock`. */
export interface DiskLock {
  /** Gives the lock up. */
  release(): Promise<void>;
}

/** Whether a call failed because the process or the system has too many files open. Such a call has changed nothing. */
export const isOutOfDescriptors = (error: unknown): boolean =>
  ['EMFILE', 'ENFILE'].includes((error as { code?: string } | undefined)?.code ?? '');
