import { EventEmitter } from 'node:events';
import { ReplicatedMap } from '../blocks/map/replicated-map.js';
import { flagOf } from '../core/arguments.js';
import { QuorateError } from '../core/errors.js';
import type { WaitOptions } from '../core/wait-options.js';
import type { BlockHost } from '../machines/block.js';
import type { ReadOptions } from '../machines/call-options.js';
import { escapeKey } from './stores/keys.js';
import { Namespaces } from './stores/keyv-namespaces.js';
import { keyvValues } from './stores/keyv-values.js';
import { checkStore, type StoreOptions } from './stores/options.js';
import { entriesUnder, reread } from './stores/reads.js';
import { clampTtl } from './stores/ttl.js';

export type { StoreOptions };

/** The options of a `KeyvStore`. By default its map is `quorate.keyv`, and may take 25% of the state's limit. */
export interface KeyvStoreOptions extends StoreOptions {
  /** Reads this member's copy, which is much faster and needs no majority, but may be out of date. */
  readonly localReads?: boolean | undefined;
}

/** One entry of `setMany`. */
export interface KeyvStoreEntry {
  /** The entry's key. */
  readonly key: string;
  /** The value, as Keyv has serialized it. */
  readonly value: unknown;
  /** In milliseconds. */
  readonly ttl?: number | undefined;
}

/** The calls of a bulk operation that wait at once. Many more would fill the channel's queue. */
const CALLS_AT_ONCE = 1000;

async function eachOf<T, R>(items: readonly T[], call: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (let at = 0; at < items.length; at += CALLS_AT_ONCE)
    results.push(...(await Promise.all(items.slice(at, at + CALLS_AT_ONCE).map(call))));
  return results;
}

const isOutOfRoom = (error: unknown): boolean =>
  error instanceof QuorateError && (error.code === 'TOO_LARGE' || error.code === 'STATE_FULL');

/**
 * A store for Keyv 5 and 6, and so for cache-manager: `new Keyv({ store: new KeyvStore(channel) })`. When it is full, it
 * evicts the entries that were written longest ago. Give each Keyv a store of its own.
 */
export class KeyvStore extends EventEmitter {
  /** Keyv 5 iterates only over stores whose dialect is on its own list. */
  readonly opts = { dialect: 'etcd' };
  readonly #map: ReplicatedMap;
  readonly #wait: WaitOptions;
  readonly #read: ReadOptions;
  readonly #namespaces = new Namespaces();

  /** Takes a `Channel` or a `Client`. */
  constructor(channel: BlockHost, options: KeyvStoreOptions = {}) {
    super();
    this.#wait = checkStore('KeyvStore', channel, options, ['localReads']);
    const { map = 'quorate.keyv', maxBytes = '25%', localReads } = options;
    this.#read = { ...this.#wait, local: flagOf('localReads', localReads) };
    this.#map = new ReplicatedMap(channel, map, { codec: keyvValues, maxBytes });
    // Keyv 5 subscribes to a store's errors just before it assigns its namespace.
    this.on('newListener', () => this.#namespaces.keyv5Attaches());
  }

  /** Keyv 6 reads this once, when it takes the store. With none, it passes each `ttl` as Keyv 5 does. */
  get capabilities(): undefined {
    this.#namespaces.keyv6Attaches();
    return undefined;
  }

  /** Keyv assigns its namespace here. */
  get namespace(): string | undefined {
    return this.#namespaces.current;
  }

  set namespace(namespace: string | undefined) {
    this.#namespaces.assign(namespace);
  }

  /** Gives the namespace's keys and values, in key order. Keyv 5 takes this function once, with the store. */
  get iterator(): () => AsyncGenerator<[key: string, value: unknown], void> {
    const { epoch } = this.#namespaces;
    return () => entriesUnder(this.#map, this.#namespaces.prefixSince(epoch), this.#read);
  }

  /** The value, or undefined if there is none. A failure is also emitted as `'error'`, since Keyv 5 reports it as a miss. */
  async get(key: string): Promise<unknown> {
    try {
      return await this.#get(key);
    } catch (error) {
      if (!this.#namespaces.isKeyv6) this.emit('error', error);
      throw error;
    }
  }

  /** The value of each key, or undefined. */
  getMany(keys: readonly string[]): Promise<unknown[]> {
    return eachOf(keys, (key) => this.#get(key));
  }

  /** Whether there is such an entry. */
  async has(key: string): Promise<boolean> {
    return reread(() => this.#map.has(this.#keyOf(key), this.#read));
  }

  /** Whether there is an entry for each key. */
  hasMany(keys: readonly string[]): Promise<boolean[]> {
    return eachOf(keys, (key) => this.has(key));
  }

  /**
   * Sets an entry. `ttl` is in milliseconds. With 0 or none the entry does not expire, and a negative one deletes it.
   * If the value does not fit, it deletes the old one and rejects.
   */
  async set(key: string, value: unknown, ttl?: number): Promise<boolean> {
    try {
      if (ttl && ttl < 0) await this.delete(key);
      else
        await this.#map.set(
          this.#keyOf(key),
          value,
          ttl ? { ttl: clampTtl(ttl), ...this.#wait } : this.#wait,
        );
    } catch (error) {
      // Keyv 5 and cache-manager hide the failure, and would go on giving the old value.
      if (isOutOfRoom(error)) await this.delete(key);
      throw error;
    }
    return true;
  }

  /** Sets each entry. If it rejects, some of them may have been set. */
  setMany(entries: readonly KeyvStoreEntry[]): Promise<boolean[]> {
    return eachOf(entries, ({ key, value, ttl }) => this.set(key, value, ttl));
  }

  /** Resolves to whether there was such an entry. */
  async delete(key: string): Promise<boolean> {
    return this.#map.delete(this.#keyOf(key), this.#wait);
  }

  /** Resolves to whether there was an entry: for each key on Keyv 6, and for any of them on Keyv 5. */
  async deleteMany(keys: readonly string[]): Promise<boolean | boolean[]> {
    const deleted = await eachOf(keys, (key) => this.delete(key));
    return this.#namespaces.isKeyv6 ? deleted : deleted.includes(true);
  }

  /** Deletes the namespace's entries. */
  async clear(): Promise<void> {
    await this.#map.clear({ prefix: this.#namespaces.prefixSince(0), ...this.#wait });
  }

  #get(key: string): Promise<unknown> {
    return reread(() => this.#map.get(this.#keyOf(key), this.#read));
  }

  /** Keyv 6 passes on a key that is a number. */
  #keyOf(given: unknown): string {
    const key = String(given);
    return this.#namespaces.prefixOfKey(key) + escapeKey(key);
  }
}
