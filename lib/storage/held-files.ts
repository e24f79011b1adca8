import type { Disk } from '../core/disk.js';
import type { Logger } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { codeOf } from '../core/system-errors.js';

/*
 * Windows refuses to rename, replace or remove a file while a virus scanner, an indexer or a backup has it open. So do
 * Windows shares that are mounted elsewhere. A refused call has changed nothing, so it is safe to try again.
 */

const FIRST_DELAY_MS = 2;
const LONGEST_DELAY_MS = 100;
const WARN_AFTER_MS = 1000;
/** The codes are also those of missing permissions, which do not pass. */
const GIVE_UP_AFTER_MS = 30_000;

const CURE =
  'Another program may hold it, such as a virus scanner or a backup: exclude the directory there. ' +
  'Otherwise check its permissions.';

/** The `DISK_FAILED` error for a file that stayed held. */
export class FileHeld extends QuorateError {
  constructor(path: string, cause: unknown) {
    const problem = `The system has refused access to ${path} for ${GIVE_UP_AFTER_MS / 1000} s`;
    super('DISK_FAILED', `${problem} (${messageOf(cause)}). ${CURE}`, { cause });
  }
}

/** Repeats the calls that are refused because another program holds a file. */
export class HeldFileRetry {
  constructor(
    private readonly disk: Pick<Disk, 'isWindows' | 'pause'>,
    private readonly log: Pick<Logger, 'warn'> | undefined,
  ) {}

  opening<T>(path: string, call: () => Promise<T>): Promise<T> {
    // Windows gives EPERM for the name of a removed file that is still open.
    return this.#retrying(path, this.disk.isWindows ? ['EBUSY', 'EPERM'] : ['EBUSY'], call);
  }

  renamingOrRemoving(path: string, call: () => Promise<void>): Promise<void> {
    return this.#retrying(path, ['EBUSY', 'EPERM', 'EACCES'], call);
  }

  async #retrying<T>(path: string, codes: readonly string[], call: () => Promise<T>): Promise<T> {
    let waitedMs = 0;
    for (let delayMs = FIRST_DELAY_MS; ; delayMs = Math.min(2 * delayMs, LONGEST_DELAY_MS)) {
      try {
        return await call();
      } catch (error) {
        if (!this.disk.pause || !codes.includes(codeOf(error))) throw error;
        if (waitedMs >= GIVE_UP_AFTER_MS) throw new FileHeld(path, error);
        if (waitedMs < WARN_AFTER_MS && waitedMs + delayMs >= WARN_AFTER_MS)
          this.log?.warn({ err: error }, `The system refuses access to ${path}, so storage waits. ${CURE}`);
        await this.disk.pause(delayMs);
        waitedMs += delayMs;
      }
    }
  }
}
