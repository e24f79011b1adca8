import { entryBytes, type Place, type StoreEntry } from '../store/byte-store.js';
import { CapturableMap } from '../store/capturable-map.js';
import { CapturableStore } from '../store/capturable-store.js';
import { stringBytes } from '../store/heap-bytes.js';
import { Span } from '../store/span.js';
import { Ages, AGES_BYTES } from './ages.js';
import {
  createdOf,
  headerBytes,
  headerOf,
  lifetimeOf,
  PERMANENT,
  revisionOf,
  valueOf,
  type Lifetime,
} from './entry.js';
import { History } from './history.js';
import { indexBytes, Lifetimes } from './lifetimes.js';

/** Measured: what a map takes beside its name and entries. */
const MAP_BYTES = 600;

export const bytesOfMap = (map: string): number => MAP_BYTES + stringBytes(map);

/** No less than a map takes, even a bounded one, and quicker than `bytesOfMap`. */
export const mostBytesOfMap = (map: string): number => MAP_BYTES + AGES_BYTES + 2 * map.length;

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
  /** The sum of `bytesOfStored`. */
  bytes = 0;
  /** Undefined until a write with `maxBytes` comes. */
  ages: Ages | undefined;
}

/** The entries of all maps, with their indexes and the history of their changes. */
export class Maps implements MapReader {
  /** By the map's name. An empty map has no store. */
  readonly stores = new CapturableMap<string, MapStore>();
  readonly lifetimes = new Lifetimes();
  history = new History();
  /** The history has a fixed bound, and is not counted. */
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
  set(map: string, key: Span, value: Span, lifetime: Lifetime, isBounded = false): boolean {
    const store = this.#storeToChange(map);
    if (isBounded) this.#agesOf(store);
    const place = store.find(key);
    const current = place.value;
    const revision = this.history.record(map, key, value, current && valueOf(current));
    const created = current ? createdOf(current) : ++this.#lastCreated;
    this.#put(map, store, place, headerOf(created, lifetime, revision), value, lifetime);
    return current !== undefined;
  }

  /** Gives an entry, which must exist, another lifetime. That is no change: its revision stays. */
  renew(map: string, key: Span, lifetime: Lifetime): void {
    const store = this.#storeToChange(map);
    const place = store.find(key);
    const entry = place.value as Span;
    const header = headerOf(createdOf(entry), lifetime, revisionOf(entry));
    this.#put(map, store, place, header, Span.of(valueOf(entry).toBuffer()), lifetime);
  }

  /** True if there was such an entry. */
  delete(map: string, key: Span): boolean {
    const store = this.stores.get(map);
    const place = store?.find(key);
    if (!store || !place?.value) return false;
    this.stores.willChange(map, store);
    this.history.record(map, key, undefined, valueOf(place.value));
    this.lifetimes.change(map, key, lifetimeOf(place.value), PERMANENT);
    this.#subtract(map, store, key, place.value);
    store.remove(place);
    if (store.size > 0) return true;
    this.stores.delete(map);
    this.heldBytes -= bytesOfMap(map) + (store.ages ? AGES_BYTES : 0);
    return true;
  }

  /** Takes one step towards a whole index of the map's ages. */
  indexAges(map: string): void {
    const store = this.stores.get(map);
    if (!store || store.ages?.isWhole) return;
    this.stores.willChange(map, store);
    const ages = this.#agesOf(store);
    this.heldBytes += ages.extend(store);
  }

  restore(map: string, key: Span, entry: Span): void {
    const store = this.#storeToChange(map);
    const value = valueOf(entry);
    this.#lastCreated = Math.max(this.#lastCreated, createdOf(entry));
    this.#put(
      map,
      store,
      store.find(key),
      entry.slice(0, entry.length - value.length),
      value,
      lifetimeOf(entry),
    );
  }

  /** Call it before the map's entries are restored. */
  restoreBound(map: string, indexedTo: string | null): void {
    this.#agesOf(this.#storeToChange(map), indexedTo);
  }

  #storeToChange(map: string): MapStore {
    let store = this.stores.get(map);
    if (store) this.stores.willChange(map, store);
    else {
      this.stores.set(map, (store = new MapStore()));
      this.heldBytes += bytesOfMap(map);
    }
    return store;
  }

  #agesOf(store: MapStore, indexedTo: string | null = store.size === 0 ? null : ''): Ages {
    if (!store.ages) this.heldBytes += AGES_BYTES;
    return (store.ages ??= new Ages(indexedTo));
  }

  #put(map: string, store: MapStore, place: Place, header: Span, value: Span, lifetime: Lifetime): void {
    const { key } = place;
    this.lifetimes.change(map, key, place.value ? lifetimeOf(place.value) : PERMANENT, lifetime);
    if (place.value) this.#subtract(map, store, key, place.value);
    store.put(place, header, value);
    const bytes =
      entryBytes(key.length, header.length + value.length) + indexBytes(map, key.length, lifetime);
    store.bytes += bytes;
    this.heldBytes += bytes + (store.ages?.add(key, header) ?? 0);
  }

  #subtract(map: string, store: MapStore, key: Span, entry: Span): void {
    const bytes = bytesOfStored(map, key, entry);
    store.bytes -= bytes;
    this.heldBytes -= bytes + (store.ages?.remove(key, entry) ?? 0);
  }
}
