import { checkWaitOptions, type WaitOptions } from '../../core/wait-options.js';
import { checkWork } from '../../core/arguments.js';
import { checkName } from '../../core/names.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import { DEFAULT_TIMEOUT_MS } from '../../machines/call-options.js';
import { hold, type Grant } from './acquisition.js';
import { locks, type LockMachine } from './lock-machine.js';

/** One holder in the whole cluster, in the order of asking. It is not reentrant. */
export class Lock {
  readonly #block: BinaryHandle<LockMachine>;

  /** Handles of one name are the same lock. A handle is cheap, and needs no closing. */
  constructor(
    channel: BlockHost,
    /** The lock's name. */
    readonly name: string,
  ) {
    this.#block = blockAt(channel, locks, 'Lock');
    checkName('The name of a lock', name);
  }

  /**
   * Waits for the lock, runs `work`, and lets go. The timeout is for the wait, and by default there is none.
   * If the lock is lost meanwhile, it rejects with `LOCK_LOST` once `work` has ended.
   */
  async run<T>(work: (grant: Grant) => T | Promise<T>, options: WaitOptions = {}): Promise<T> {
    checkWork('run', work);
    checkWaitOptions('run', options);
    return (await hold(this.#block, `lock ${this.name}`, true, work, options))?.value as T;
  }

  /** As `run`, but only if nobody holds the lock. */
  async tryRun<T>(
    work: (grant: Grant) => T | Promise<T>,
    options: WaitOptions = {},
  ): Promise<
    { readonly acquired: true; readonly value: T } | { readonly acquired: false; readonly value?: undefined }
  > {
    checkWork('tryRun', work);
    checkWaitOptions('tryRun', options);
    const { signal, timeout = DEFAULT_TIMEOUT_MS } = options;
    const held = await hold(this.#block, `lock ${this.name}`, false, work, { signal, timeout });
    return held ? { acquired: true, value: held.value } : { acquired: false };
  }
}
