import type { WindowCount } from '../../blocks/map/types.js';
import { refuseArgument } from '../../core/arguments.js';
import { messageOf } from '../../core/errors.js';
import type { BlockHost } from '../../machines/block.js';
import { Limiter, type RateLimitStoreOptions } from './limiter.js';

/** A client's count, as express-rate-limit takes it. */
export interface RateLimitInfo {
  /** The client's requests in this window. */
  totalHits: number;
  /** When the window ends, by this process's clock. */
  resetTime: Date;
}

const infoOf = ({ count, ttl }: WindowCount): RateLimitInfo => ({
  totalHits: count,
  resetTime: new Date(Date.now() + ttl),
});

const warn = (error: unknown): void =>
  process.emitWarning(`A call to the rate-limit store failed: ${messageOf(error)}`);

/** A store for express-rate-limit: `rateLimit({ store: new RateLimitStore(channel) })`. Each limiter needs its own. */
export class RateLimitStore {
  /** Tells express-rate-limit that other processes share the counts. */
  readonly localKeys = false;
  /** By this, express-rate-limit tells two limiters apart. It is the option `prefix`, or else made from the limit and window. */
  prefix: string;
  readonly #root: Limiter;
  readonly #isNamed: boolean;
  #ready: { readonly limiter: Limiter; readonly ttl: number } | undefined;

  /** Takes a `Channel` or a `Client`. */
  constructor(channel: BlockHost, options: RateLimitStoreOptions = {}) {
    this.#root = Limiter.open('RateLimitStore', channel, options);
    this.#isNamed = options.prefix !== undefined;
    this.prefix = options.prefix ?? '';
  }

  /** express-rate-limit calls this with its options. */
  init({ windowMs, limit }: { readonly windowMs: number; readonly limit?: unknown }): void {
    const limiter = this.#isNamed
      ? this.#root
      : this.#root.unnamedChild('new RateLimitStore', windowMs, typeof limit === 'number' ? limit : null);
    if (!this.#isNamed) this.prefix = limiter.path;
    this.#ready = { limiter, ttl: windowMs };
  }

  /** Counts a request, in one command. */
  async increment(key: string): Promise<RateLimitInfo> {
    return infoOf(await this.#count(key, 1));
  }

  /** Takes a request off the count, which never goes below 0. A failure is only a warning of the process. */
  async decrement(key: string): Promise<void> {
    // express-rate-limit 7 calls this after the response, where a rejection would end the process.
    await this.#count(key, -1).catch(warn);
  }

  /** The count, or undefined if the client has no window. */
  async get(key: string): Promise<RateLimitInfo | undefined> {
    const window = await this.#count(key, 0);
    return window.ttl > 0 ? infoOf(window) : undefined;
  }

  /** Forgets one client's count. A failure is also a warning of the process. */
  resetKey(key: string): Promise<void> {
    const reset = (async () => this.#initialized().limiter.reset(key))();
    // The host declares that its `resetKey` returns nothing, so callers drop the promise.
    reset.catch(warn);
    return reset;
  }

  /** Forgets all counts of this limiter. */
  async resetAll(): Promise<void> {
    await this.#initialized().limiter.resetAll();
  }

  #count(key: string, delta: number): Promise<WindowCount> {
    const window = this.#initialized();
    return window.limiter.count(key, delta, window);
  }

  #initialized(): { readonly limiter: Limiter; readonly ttl: number } {
    return (
      this.#ready ??
      refuseArgument(
        'This RateLimitStore has no window yet. Pass it to rateLimit({ store }), or call init({ windowMs }).',
      )
    );
  }
}
