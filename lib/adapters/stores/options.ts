import { checkKeys, notAChannel } from '../../core/arguments.js';
import { checkWaitOptions, type WaitOptions } from '../../core/wait-options.js';
import type { MapOptions } from '../../blocks/map/types.js';
import type { BlockHost } from '../../machines/block.js';

/** Outlasts an election, and ends well before a browser or a proxy gives up. */
const DEFAULT_TIMEOUT_MS = 5000;

/** The options that the stores for caches, sessions and rate limits have in common. */
export interface StoreOptions {
  /** The name of the replicated map that holds the store's entries. Stores with the same map share its `maxBytes`. */
  readonly map?: string | undefined;
  /** The memory that the map may take at each member: bytes, or a percentage of the state's limit, such as `'25%'`. */
  readonly maxBytes?: MapOptions<unknown>['maxBytes'];
  /** The milliseconds after which a call rejects, if the cluster does not answer. The default is 5,000. */
  readonly timeout?: number | undefined;
}

/** Checks a store's arguments at once, so that a mistake stops the start and not a request. Returns its calls' options. */
export function checkStore(
  store: string,
  channel: BlockHost,
  options: StoreOptions,
  ownKeys: readonly string[],
): Pick<WaitOptions, 'timeout'> {
  if (typeof (channel as Partial<BlockHost> | undefined)?.block !== 'function') notAChannel(store, channel);
  checkKeys(store, options, ['map', 'maxBytes', 'timeout', ...ownKeys]);
  const wait = { timeout: options.timeout ?? DEFAULT_TIMEOUT_MS };
  checkWaitOptions(store, wait);
  return wait;
}
