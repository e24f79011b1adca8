import { hash } from 'node:crypto';
import { ReplicatedMap } from '../../blocks/map/replicated-map.js';
import type { WindowCount, WindowOptions } from '../../blocks/map/types.js';
import { checkText } from '../../core/names.js';
import type { WaitOptions } from '../../core/wait-options.js';
import type { BlockHost } from '../../machines/block.js';
import { deleteUnder } from './clearing.js';
import { escapeKey } from './keys.js';
import { checkStore, type StoreOptions } from './options.js';
import { clampTtl } from './ttl.js';

/** The options of a store for rate limits. By default its map is `quorate.rate-limits`, and may take 10% of the state's limit. */
export interface RateLimitStoreOptions extends StoreOptions {
  /** Names the limiter. Stores with the same prefix share their counts. So do those with none, if their limit and window are the same. */
  readonly prefix?: string | undefined;
}

/** A key may come from a request's header. Longer ones are hashed, so that a few cannot evict all other counts. */
const LONGEST_KEY = 128;

/** How many limiters with no prefix each channel has, by their path. */
const unnamed = new WeakMap<BlockHost, Map<string, number>>();

/** The counts of one limiter, in a map that it shares with others. */
export class Limiter {
  private constructor(
    private readonly channel: BlockHost,
    private readonly map: ReplicatedMap,
    private readonly wait: WaitOptions,
    /** One JSON array for each level. No array begins another, and a colon ends the last, so limiters share no key. */
    readonly path: string,
  ) {}

  static open(store: string, channel: BlockHost, options: RateLimitStoreOptions): Limiter {
    const wait = checkStore(store, channel, options, ['prefix']);
    const { map = 'quorate.rate-limits', maxBytes = '10%', prefix } = options;
    const root = new Limiter(channel, new ReplicatedMap(channel, map, { maxBytes }), wait, '');
    if (prefix === undefined) return root;
    checkText('"prefix"', prefix);
    return root.child(prefix);
  }

  /** A limiter with counts of its own. */
  child(...name: unknown[]): Limiter {
    return new Limiter(this.channel, this.map, this.wait, this.path + JSON.stringify(name));
  }

  /** The limiter of a store with no prefix. Only its settings are the same at every worker, so they name it. */
  unnamedChild(store: string, ...settings: unknown[]): Limiter {
    const child = this.child(...settings);
    const counts = unnamed.get(this.channel) ?? new Map<string, number>();
    const count = (counts.get(child.path) ?? 0) + 1;
    unnamed.set(this.channel, counts.set(child.path, count));
    if (count === 2)
      process.emitWarning(
        `Two rate limiters have the same limit and window and no prefix, so they count each other's requests. Name each, as in ${store}(channel, { prefix: 'login' }).`,
      );
    return child;
  }

  count(key: unknown, delta: number, { ttl, limit, penalty }: WindowOptions): Promise<WindowCount> {
    const options = { ttl: clampTtl(ttl), limit, penalty, timeout: this.wait.timeout };
    return this.map.incrementWindow(this.#keyOf(key), delta, options);
  }

  async reset(key: unknown): Promise<void> {
    await this.map.delete(this.#keyOf(key), this.wait);
  }

  async resetAll(): Promise<void> {
    await deleteUnder(this.map, `${this.path}:`, this.wait);
  }

  /** A host passes on whatever its user's key generator returns, such as a number or undefined. */
  #keyOf(given: unknown): string {
    const key = escapeKey(String(given));
    // No escaped key begins with two quotes and goes on.
    return `${this.path}:${key.length > LONGEST_KEY ? `""${hash('sha256', key, 'base64url')}` : key}`;
  }
}
