import type { WindowOptions } from '../../blocks/map/types.js';
import { refuseArgument } from '../../core/arguments.js';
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

class Store implements FastifyStore {
  readonly #limiter: Limiter;
  readonly #penalty: WindowOptions['penalty'];
  /** How many children with no route there are, by their max and window. All stores of one plugin share this. */
  readonly #family: { readonly unrouted: Map<string, number>; isServing: boolean };

  constructor(limiter: Limiter, settings: Settings, parent?: Store) {
    this.#limiter = limiter;
    this.#penalty = penaltyOf(settings);
    this.#family = parent ? parent.#family : { unrouted: new Map(), isServing: false };
  }

  readonly incr = this.#callOf(1);
  readonly read = this.#callOf(0);
  readonly decr = this.#callOf(-1);

  child(settings: Settings): FastifyStore {
    return new Store(this.#limiter.child(...this.#nameOf(settings)), settings, this);
  }

  /** It must be the same in every worker. */
  #nameOf({ groupId, routeInfo, max, timeWindow }: Settings): unknown[] {
    if (groupId) return ['group', groupId];
    if (routeInfo?.url !== undefined)
      return [routeInfo.method, routeInfo.url, ...Object.entries(routeInfo.constraints ?? {}).map(String)];
    // Only their order tells the others apart. But one that is made in a handler is made anew for each request.
    const { unrouted, isServing } = this.#family;
    const kind = JSON.stringify([max, timeWindow]);
    if (isServing) return [max, timeWindow];
    unrouted.set(kind, (unrouted.get(kind) ?? 0) + 1);
    return unrouted.get(kind) === 1 ? [max, timeWindow] : [max, timeWindow, unrouted.get(kind)];
  }

  #callOf(delta: number): FastifyStoreCall {
    return (key, callback, ttl = NaN, max) => {
      this.#family.isServing = true;
      this.#limiter
        .count(key, delta, { ttl, limit: Math.max(0, Number(max)), penalty: this.#penalty })
        .then((window) => callback(null, { current: window.count, ttl: window.ttl }), callback);
    };
  }
}

/**
 * Makes the store class for @fastify/rate-limit: `app.register(rateLimit, { store: fastifyStore(channel) })`. It takes a
 * `Channel` or a `Client`. Each registration of the plugin needs its own.
 */
export function fastifyStore(
  channel: BlockHost,
  options: RateLimitStoreOptions = {},
): new (settings: object) => FastifyStore {
  const limiter = Limiter.open('fastifyStore', channel, options);
  let isRegistered = false;
  return class extends Store {
    constructor(settings: Settings) {
      if (isRegistered && options.prefix === undefined)
        refuseArgument(
          "Two registrations of @fastify/rate-limit have one store, and would count each other's requests. Give each its own, as in fastifyStore(channel, { prefix: 'login' }).",
        );
      isRegistered = true;
      // Another program in the cluster may have a store with no prefix too.
      const kind = options.prefix === undefined ? [settings.max, settings.timeWindow] : [];
      super(limiter.child('fastify', ...kind), settings);
    }
  };
}
