import type { WindowOptions } from '../../blocks/map/types.js';
import type { BlockHost } from '../../machines/block.js';
import { Limiter, type RateLimitStoreOptions } from './limiter.js';

/** One call of @fastify/rate-limit to its store. `ttl` is the milliseconds until the window ends. */
export type FastifyStoreCall = (
  key: string,
  callback: (error: Error | null, result?: { current: number; ttl: number }) => void,
  timeWindow?: number,
  max?: number,
) => void;

/** The store of one limiter of @fastify/rate-limit. */
export interface FastifyStore {
  /** Counts a request, in one command. */
  readonly incr: FastifyStoreCall;
  /** Gives the count, and leaves it as it is. */
  readonly read: FastifyStoreCall;
  /** Takes a request off the count, which never goes below 0. */
  readonly decr: FastifyStoreCall;
  /** The store of a route or a limiter that has options of its own. */
  child(options: object): FastifyStore;
}

/** What the plugin gives to a store and its children. Its own types declare little of this. */
interface Settings {
  readonly max?: unknown;
  readonly timeWindow?: unknown;
  readonly continueExceeding?: boolean;
  readonly exponentialBackoff?: boolean;
  readonly groupId?: string;
  readonly routeInfo?: { readonly method?: unknown; readonly url?: string; readonly constraints?: object };
}

function penaltyOf({ continueExceeding, exponentialBackoff }: Settings): WindowOptions['penalty'] {
  if (continueExceeding) return 'restart';
  return exponentialBackoff ? 'double' : undefined;
}

/** It must be the same in every worker, and for a limiter that a handler makes anew for each request. */
function nameOf({ groupId, routeInfo, max, timeWindow }: Settings): unknown[] {
  // A count has one window, so a route with a short one would end it early for the rest of its group.
  if (groupId) return ['group', groupId, timeWindow];
  if (routeInfo?.url === undefined) return [max, timeWindow];
  return [routeInfo.method, routeInfo.url, ...Object.entries(routeInfo.constraints ?? {}).map(String)];
}

class Store implements FastifyStore {
  readonly #limiter: Limiter;
  readonly #penalty: WindowOptions['penalty'];

  constructor(limiter: Limiter, settings: Settings) {
    this.#limiter = limiter;
    this.#penalty = penaltyOf(settings);
  }

  readonly incr = this.#callOf(1);
  readonly read = this.#callOf(0);
  readonly decr = this.#callOf(-1);

  child(settings: Settings): FastifyStore {
    return new Store(this.#limiter.child(...nameOf(settings)), settings);
  }

  #callOf(delta: number): FastifyStoreCall {
    return (key, callback, ttl = NaN, max) => {
      this.#limiter
        .count(key, delta, { ttl, limit: Math.max(0, Number(max)), penalty: this.#penalty })
        .then((window) => callback(null, { current: window.count, ttl: window.ttl }), callback);
    };
  }
}

/**
 * Makes the store class for @fastify/rate-limit: `app.register(rateLimit, { store: fastifyStore(channel) })`. It takes a
 * `Channel` or a `Client`. Give each registration of the plugin its own, with a `prefix`.
 */
export function fastifyStore(
  channel: BlockHost,
  options: RateLimitStoreOptions = {},
): new (settings: object) => FastifyStore {
  const limiter = Limiter.open('fastifyStore', channel, options);
  return class extends Store {
    constructor(settings: Settings) {
      super(
        options.prefix === undefined
          ? limiter.unnamedChild('fastifyStore', 'fastify', settings.max, settings.timeWindow)
          : limiter.child('fastify'),
        settings,
      );
    }
  };
}
