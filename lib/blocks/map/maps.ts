import { entryBytes, type StoreEntry } from '../store/byte-store.js';
import { CapturableMap } from '../store/capturable-map.js';
import { CapturableStore } from '../store/capturable-store.js';
import { stringBytes } from '../store/heap-bytes.js';
import type { Span } from '../store/span.js';
import { createdOf, headerBytes, headerOf, lifetimeOf, valueOf, type Lifetime } from './entry.js';
import { indexBytes, Lifetimes } from './lifetimes.js';

/** Measured: what a map takes beside its name and entries. */
const MAP_BYTES = 600;

export const bytesOfMap = (map: string): number => MAP_BYTES + stringBytes(map);

/** No less than `bytesOfMap`, and quicker. */
export const mostBytesOfMap = (map: string): number => MAP_BYTES + 2 * map.length;

export const bytesOfEntry = (map: string, key: Span, valueBytes: number, lifetime: Lifetime): number =>
  entryBytes(key.length, headerBytes(lifetime) + valueBytes) + indexBytes(map, key.length, lifetime);

export const bytesOfStored = (map: string, key: Span, entry: Span | undefined): number =>
  entry ? entryBytes(key.length, entry.length) + indexBytes(map, key.length, lifetimeOf(entry)) : 0;

/** Entries are as entry.ts describes them, and good until the next change. */
export interface MapReader {
  get(map: string, key: Span): Span | undefined;
  size(map: string): number;
  entries(map: string): Iterable<StoreEntry>;
}

export function valueIn(reader: MapReader, map: string, key: Span): Span | undefined {
  const entry = reader.get(map, key);
  return entry && valueOf(entry);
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

  get(map: string, key: Span): Span | undefined {
    return this.stores.get(map)?.get(key);
  }

  size(map: string): number {
    return this.stores.get(map)?.size ?? 0;
  }

  entries(map: string): Iterable<StoreEntry> {
    return this.stores.get(map)?.entries() ?? [];
  }

  /** True if there was such an entry. That keeps its place in the order of creation. */
  set(map: string, key: Span, value: Span, lifetime: Lifetime, created = this.#lastCreated + 1): boolean {
    let store = this.stores.get(map);
    if (store) this.stores.willChange(map, store);
    else {
      this.stores.set(map, (store = new MapStore()));
      this.heldBytes += bytesOfMap(map);
    }
    const place = store.find(key);
    const current = place.value;
    if (current) this.#unindex(map, key, current);
    else this.#lastCreated = Math.max(this.#lastCreated, created);
    store.put(place, headerOf(current ? createdOf(current) : created, lifetime), value);
    this.lifetimes.add(map, key, lifetime);
    this.heldBytes += bytesOfEntry(map, key, value.length, lifetime);
    return current !== undefined;
  }

  /** True if there was such an entry. */
  delete(map: string, key: Span): boolean {
    const store = this.stores.get(map);
    const place = store?.find(key);
    if (!store || !place?.value) return false;
    this.stores.willChange(map, store);
    this.#unindex(map, key, place.value);
    store.remove(place);
    if (store.size > 0) return true;
    this.stores.delete(map);
    this.heldBytes -= bytesOfMap(map);
    return true;
  }

  #unindex(map: string, key: Span, entry: Span): void {
    this.heldBytes -= bytesOfStored(map, key, entry);
    this.lifetimes.remove(map, key, lifetimeOf(entry));
  }
}
