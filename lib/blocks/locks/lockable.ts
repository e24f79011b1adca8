import { checkWork } from '../../core/arguments.js';
import { checkWaitOptions, type WaitOptions } from '../../core/wait-options.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { DEFAULT_TIMEOUT_MS } from '../../machines/call-options.js';
import { hold, type Grant, type Wanted } from './acquisition.js';
import type { LockMachine } from './lock-machine.js';

/** What `Lock` and `Semaphore` have in common. */
export abstract class Lockable {
  readonly #block: BinaryHandle<LockMachine>;
  readonly #wanted: Wanted;

  /** @internal */
  constructor(block: BinaryHandle<LockMachine>, wanted: Wanted) {
    this.#block = block;
    this.#wanted = wanted;
  }

  /**
   * Waits for the lock or a permit, runs `work`, and lets go. The timeout is for the wait, and by default there is
   * none. If the grant is lost meanwhile, it rejects with `LOCK_LOST` once `work` has ended.
   */
  async run<T>(work: (grant: Grant) => T | Promise<T>, options: WaitOptions = {}): Promise<T> {
    checkWork('run', work);
    checkWaitOptions('run', options);
    return (await hold(this.#block, this.#wanted, true, work, options))?.value as T;
  }

  /** As `run`, but only if it need not wait for another holder. */
  async tryRun<T>(
    work: (grant: Grant) => T | Promise<T>,
    options: WaitOptions = {},
  ): Promise<
    { readonly acquired: true; readonly value: T } | { readonly acquired: false; readonly value?: undefined }
  > {
    checkWork('tryRun', work);
    checkWaitOptions('tryRun', options);
    const { signal, timeout = DEFAULT_TIMEOUT_MS } = options;
    const held = await hold(this.#block, this.#wanted, false, work, { signal, timeout });
    return held ? { acquired: true, value: held.value } : { acquired: false };
  }
}
