import {
  clientOf,
  DEFAULT_TIMEOUT_MS,
  type HostsMachines,
  type MachineClient,
} from '../../machines/machine-client.js';
import { checkWaitOptions, type WaitOptions } from '../../core/wait-options.js';
import { QuorateError } from '../../core/errors.js';
import { checkName, describeValue } from '../../core/names.js';
import { hold, type Grant } from './claim.js';

export type { Grant };

export function checkWork(call: string, work: unknown): void {
  if (typeof work === 'function') return;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `${call} takes a function such as async ({ token, signal }) => {}, not ${describeValue(work)}.`,
  );
}

/** One holder in the whole cluster, in the order of asking. It is not reentrant. */
export class Lock {
  readonly #client: MachineClient;

  constructor(
    channel: HostsMachines,
    readonly name: string,
  ) {
    this.#client = clientOf(channel, 'Lock');
    checkName('The name of a lock', name);
  }

  /**
   * Waits for the lock, runs `work`, and lets go. The timeout is for the wait, and by default there is none.
   * If the lock is lost meanwhile, it rejects with `LOCK_LOST` once `work` has ended.
   */
  async run<T>(work: (grant: Grant) => T | Promise<T>, options: WaitOptions = {}): Promise<T> {
    checkWork('run', work);
    checkWaitOptions('run', options);
    return (await hold(this.#client, `lock ${this.name}`, true, work, options))?.value as T;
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
    const held = await hold(this.#client, `lock ${this.name}`, false, work, { signal, timeout });
    return held ? { acquired: true, value: held.value } : { acquired: false };
  }
}
