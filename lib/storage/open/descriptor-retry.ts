import { isOutOfDescriptors, type Disk } from '../../core/disk.js';
import type { Env } from '../../core/env.js';

const FIRST_DELAY_MS = 5;
const LONGEST_DELAY_MS = 200;

/**
 * A disk whose calls wait while the process has no file descriptor left. Unlike a failed write or sync, a refused open
 * has changed nothing, so it is safe to try again.
 */
export class DescriptorRetry {
  readonly disk: Disk;
  #isOn = false;
  #waitingCalls = 0;
  readonly #wakers = new Set<() => void>();

  constructor(private readonly env: Pick<Env, 'disk' | 'clock' | 'log'>) {
    const { disk } = env;
    this.disk = {
      isWindows: disk.isWindows,
      pause: disk.pause?.bind(disk),
      makeDirectory: (path) => disk.makeDirectory(path),
      list: (directory) => this.#retrying(() => disk.list(directory)),
      open: (path, mode, hints) => this.#retrying(() => disk.open(path, mode, hints)),
      rename: (from, to) => disk.rename(from, to),
      remove: (path) => disk.remove(path),
      syncDirectory: (path) => this.#retrying(() => disk.syncDirectory(path)),
      tryLock: (path) => disk.tryLock(path),
    };
  }

  /** Turns retries on. Until then calls fail at once, so that opening the storage never hangs. */
  start(): void {
    this.#isOn = true;
  }

  /**
   * Turns retries off, and gives waiting calls one more try. Closing must not hang, and a closed member's timers never
   * fire.
   */
  stop(): void {
    this.#isOn = false;
    for (const wake of this.#wakers) wake();
  }

  #retrying<T>(call: () => Promise<T>): Promise<T> {
    return call().catch((error: unknown) => this.#retry(call, error));
  }

  async #retry<T>(call: () => Promise<T>, firstError: unknown): Promise<T> {
    if (!this.#mayRetry(firstError)) throw firstError;
    if (this.#waitingCalls++ === 0)
      this.env.log.warn(
        { err: firstError },
        'The process has no file descriptor left, so storage waits for one. Raise the limit ("ulimit -n"), or find what holds them.',
      );
    try {
      for (let delayMs = FIRST_DELAY_MS; ; delayMs = Math.min(2 * delayMs, LONGEST_DELAY_MS)) {
        await this.#sleep(delayMs);
        try {
          return await call();
        } catch (error) {
          if (!this.#mayRetry(error)) throw error;
        }
      }
    } finally {
      this.#waitingCalls--;
    }
  }

  #mayRetry(error: unknown): boolean {
    return this.#isOn && isOutOfDescriptors(error);
  }

  #sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        timer.cancel();
        this.#wakers.delete(wake);
        resolve();
      };
      const timer = this.env.clock.after(delayMs, wake);
      this.#wakers.add(wake);
    });
  }
}
