import { checkKeys, refuseArgument } from '../../core/arguments.js';
import { checkName, describeValue } from '../../core/names.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import { locks } from './lock-machine.js';
import { Lockable } from './lockable.js';

/** The options of a `Semaphore`. */
export interface SemaphoreOptions {
  /** A call through this handle starts once fewer than this many hold the semaphore. */
  readonly permits: number;
}

export const MAX_PERMITS = 2 ** 31 - 1;

/** A limited number of holders in the whole cluster, in the order of asking. */
export class Semaphore extends Lockable {
  /** Handles of one name are the same semaphore. A handle is cheap, and needs no closing. */
  constructor(
    channel: BlockHost,
    /** The semaphore's name. */
    readonly name: string,
    options: SemaphoreOptions,
  ) {
    const block = blockAt(channel, locks, 'Semaphore');
    checkName('The name of a semaphore', name);
    const given: unknown = options;
    if (typeof given !== 'object' || !given)
      refuseArgument(`A semaphore takes options such as { permits: 3 }, not ${describeValue(given)}.`);
    checkKeys('Semaphore', options, ['permits']);
    const { permits } = options;
    if (!Number.isInteger(permits) || permits < 1 || permits > MAX_PERMITS)
      refuseArgument(
        `"permits" must be a whole number from 1 to ${MAX_PERMITS}, not ${describeValue(permits)}.`,
      );
    super(block, { lock: `semaphore ${name}`, permits });
  }
}
