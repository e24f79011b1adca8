import { hash } from 'node:crypto';
import { ReplicatedMap } from '../../blocks/map/replicated-map.js';
import type { WindowCount, WindowOptions } from '../../blocks/map/types.js';
import { refuseArgument } from '../../core/arguments.js';
import { checkText } from '../../core/names.js';
import type { WaitOptions } from '../../core/wait-options.js';
import type { BlockHost } from '../../machines/block.js';
import { escapeKey } from './keys.js';
import { checkStore, type StoreOptions } from './options.js';
import { clampTtl } from './ttl.js';

/** The options of a store for rate limits. By default its map is `quorate.rate-limits`, and may take 10% of the state's limit. */
export interface RateLimitStoreOptions extends StoreOptions {
  /** Names the limiter. Stores with the same prefix share their counts. Of the stores on one channel, only one may have none. */
  readonly prefix?: string | undefined;
}

/** A key may come from a request's header. Longer ones are hashed, so that a few cannot evict all other counts. */
const LONGEST_KEY = 128;

/** The kinds of store that each channel has one of with no prefix. */
const unnamed = new WeakMap<BlockHost, Set<string>>();

function claimDefaultPrefix(store: string, channel: BlockHost): void {
  const stores = unnamed.get(channel) ?? new Set();
  if (stores.has(store))
    refuseArgument(
      `This channel already has a ${store} with no prefix, and two limiters could count each other's requests. Name this one, as in ${store}(channel, { prefix: 'login' }).`,
    );
  unnamed.set(channel, stores.add(store));
}

/** The counts of one limiter, in a map that it shares with others. */
export class Limiter {
  private constructor(
    private readonly map: ReplicatedMap,
    private readonly wait: WaitOptions,
    /** One JSON array for each level. No array begins another, and a colon ends the last, so limiters share no key. */
    private readonly path: string,
  ) {}

  static open(store: string, channel: BlockHost, options: RateLimitStoreOptions): Limiter {
    const wait = checkStore(store, channel, options, ['prefix']);
    const { map = 'quorate.rate-limits', maxBytes = '10%', prefix } = options;
    const root = new Limiter(new ReplicatedMap(channel, map, { maxBytes }), wait, '');
    if (prefix === undefined) claimDefaultPrefix(store, channel);
    else checkText('"prefix"', prefix);
    return prefix === undefined ? root : root.child(prefix);
  }

  /** A limiter with counts of its own. */
  child(...name: unknown[]): Limiter {
    return new Limiter(this.map, this.wait, this.path + JSON.stringify(name));
  }

  count(key: unknown, delta: number, { ttl, limit, penalty }: WindowOptions): Promise<WindowCount> {
    const options = { ttl: clampTtl(ttl), limit, penalty, timeout: this.wait.timeout };
    return this.map.incrementWindow(this.#keyOf(key), delta, options);
  }

  async reset(key: unknown): Promise<void> {
    await this.map.delete(this.#keyOf(key), this.wait);
  }

  async resetAll(): Promise<void> {
    await this.map.clear({ prefix: `${this.path}:`, ...this.wait });
  }

  /** A host passes on whatever its user's key generator returns, such as a number or undefined. */
  #keyOf(given: unknown): string {
    const key = escapeKey(String(given));
    // No escaped key begins with two quotes and goes on.
    return `${this.path}:${key.length > LONGEST_KEY ? `""${hash('sha256', key, 'base64url')}` : key}`;
  }
}
