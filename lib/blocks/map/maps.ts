import { entryBytes, type StoreEntry } from '../store/byte-store.js';
import { CapturableMap } from '../store/capturable-map.js';
import { CapturableStore } from '../store/capturable-store.js';
import { stringBytes } from '../store/heap-bytes.js';
import { createdOf, headerBytes, headerOf, lifetimeOf, type Lifetime } from './entry.js';
import { indexBytes, Lifetimes } from './lifetimes.js';

/** Measured: what a map takes beside its name and entries. */
const MAP_BYTES = 600;

export const bytesOfMap = (map: string): number => MAP_BYTES + stringBytes(map);

export function bytesOfEntry(map: string, key: string, valueBytes: number, lifetime: Lifetime): number {
  const keyBytes = Buffer.byteLength(key);
  return entryBytes(keyBytes, headerBytes(lifetime) + valueBytes) + indexBytes(map, keyBytes, lifetime);
}

export function bytesOfStored(map: string, key: string, entry: Buffer | undefined): number {
  if (!entry) return 0;
  const lifetime = lifetimeOf(entry);
  return bytesOfEntry(map, key, entry.length - headerBytes(lifetime), lifetime);
}

/** Entries are as entry.ts describes them, and good until the next change. */
export interface MapReader {
  get(map: string, key: string): Buffer | undefined;
  size(map: string): number;
  entries(map: string): Iterable<StoreEntry>;
}

/** The entries of one map. */
class MapStore extends CapturableStore {
  sequence = 0;
}

/** The entries of all maps, with the indexes of their lifetimes. */
export class Maps implements MapReader {
  /** By the map's name. An empty map has no store. */
  readonly stores = new CapturableMap<string, MapStore>();
  readonly lifetimes = new Lifetimes();
  heldBytes = 0;
  #lastCreated = 0;

  get(map: string, key: string): Buffer | undefined {
    return this.stores.get(map)?.get(key);
  }

  size(map: string): number {
    return this.stores.get(map)?.size ?? 0;
  }

  entries(map: string): Iterable<StoreEntry> {
    return this.stores.get(map)?.entries() ?? [];
  }

  /** `current` is what `get` gives for that key. An entry that is overwritten keeps its place in the order of creation. */
  set(
    map: string,
    key: string,
    current: Buffer | undefined,
    value: Buffer,
    lifetime: Lifetime,
    created = current ? createdOf(current) : this.#lastCreated + 1,
  ): void {
    let store = this.stores.get(map);
    if (store) this.stores.willChange(map, store);
    else {
      this.stores.set(map, (store = new MapStore()));
      this.heldBytes += bytesOfMap(map);
    }
    if (current) this.#unindex(map, key, current);
    this.#lastCreated = Math.max(this.#lastCreated, created);
    store.set(key, headerOf(created, lifetime), value);
    this.lifetimes.add(map, key, lifetime);
    this.heldBytes += bytesOfEntry(map, key, value.length, lifetime);
  }

  delete(map: string, key: string, current: Buffer): void {
    const store = this.stores.get(map) as MapStore;
    this.stores.willChange(map, store);
    this.#unindex(map, key, current);
    store.delete(key);
    if (store.size > 0) return;
    this.stores.delete(map);
    this.heldBytes -= bytesOfMap(map);
  }

  #unindex(map: string, key: string, entry: Buffer): void {
    this.heldBytes -= bytesOfStored(map, key, entry);
    this.lifetimes.remove(map, key, lifetimeOf(entry));
  }
}
