import { Queue } from '../../util/queue.js';
import { keyAfter, type ByteStore, type StoreEntry } from '../store/byte-store.js';
import { Span } from '../store/span.js';
import { changeOf, type StoredChange } from './change.js';
import { valueOf } from './entry.js';
import { bytesOfStored, valueIn, type MapReader, type Maps } from './maps.js';

/** How much more than before the two states may take together, before differences are published early. */
export const TAKEOVER_BYTES = 16 * 2 ** 20;
const MAX_STEPS_PER_CHUNK = 2000;

const TOMBSTONE = Span.EMPTY;
const unlessTombstone = (entry: Span | undefined): Span | undefined => (entry?.length ? entry : undefined);

/** A range of one map's keys that has been restored. Every key that the old store still has in it has changed. */
interface Range {
  readonly map: string;
  readonly from: string;
  /** Not included. Undefined for no end. */
  readonly to?: string;
}

/**
 * The state that a snapshot replaces, while that is restored. Its stores give up each entry that the new state has
 * too, and get a tombstone for each that only the new one has. So they shrink to the difference, and reads of
 * other keys go to the new state.
 *
 * It reads as the old state until that difference grows too large. From then on it moves to the new state key by
 * key, with an event for each.
 */
export class Takeover implements MapReader {
  /** The sizes that readers see, for the maps whose old stores have been changed. */
  readonly #sizes = new Map<string, number>();
  /** The last key in the new state, for each map that both states have. */
  readonly #lastKeys = new Map<string, string>();
  /** The old maps whose keys past the new state's last are yet to be queued. */
  readonly #unqueued: Iterator<string, undefined>;
  readonly #ranges = new Queue<Range>();
  /** The keys restored so far in the map that is being restored. */
  #restoring: Range | undefined;
  #freedBytes = 0;

  constructor(
    private readonly old: Pick<Maps, 'stores' | 'heldBytes'>,
    readonly next: Maps,
    private readonly emit: (change: StoredChange) => void,
  ) {
    this.#unqueued = old.stores.keys();
  }

  get(map: string, key: Span): Span | undefined {
    const store = this.old.stores.get(map);
    return store && unlessTombstone(store.get(key) ?? this.next.get(map, key));
  }

  size(map: string): number {
    return this.#sizes.get(map) ?? this.old.stores.get(map)?.size ?? 0;
  }

  *entries(map: string): Iterable<StoreEntry> {
    const store = this.old.stores.get(map);
    if (!store) return;
    for (const entry of store.entries()) if (unlessTombstone(entry[1])) yield entry;
    for (const entry of this.next.entries(map)) if (!store.get(Span.of(entry[0]))) yield entry;
  }

  /** Called for every map of the new state, before the first `reached`. */
  expect(map: string, lastKey: string): void {
    if (this.old.stores.has(map)) this.#lastKeys.set(map, lastKey);
  }

  /** The new state has just got this value. */
  restored(map: string, key: Span, value: Span): void {
    const store = this.old.stores.get(map);
    if (!store) return;
    if (!this.#sizes.has(map)) this.#sizes.set(map, store.size);
    const entry = store.get(key);
    if (!entry) store.set(key, TOMBSTONE);
    else if (valueOf(entry).equals(value)) this.#drop(store, map, key, entry);
  }

  /** The new state has all keys of this map up to `key`, and all of the maps that came before it. */
  reached(map: string, key: string): void {
    const before = this.#restoring;
    if (before && before.map !== map && this.old.stores.has(before.map)) this.#ranges.push(before);
    const restoring = (this.#restoring = { map, from: '', to: keyAfter(key) });
    for (let left = MAX_STEPS_PER_CHUNK; left > 0 && this.#isOverBudget; left--) {
      const range = this.#ranges.at(0) ?? this.#queuePastLastKey() ?? restoring;
      if (this.#publishFirst(range)) continue;
      if (range === restoring) return;
      this.#ranges.shift();
    }
  }

  #queuePastLastKey(): Range | undefined {
    const map = this.#unqueued.next().value;
    if (map === undefined) return undefined;
    const lastKey = this.#lastKeys.get(map);
    this.#ranges.push({ map, from: lastKey === undefined ? '' : keyAfter(lastKey) });
    return this.#ranges.at(0);
  }

  /** False if the range is empty. */
  #publishFirst({ map, from, to }: Range): boolean {
    const store = this.old.stores.get(map);
    const [text, entry] = store?.entries(from).next().value ?? [];
    if (!store || !entry || text === undefined || (to !== undefined && text >= to)) return false;
    const key = Span.of(text);
    const change = changeOf(map, key, valueIn(this, map, key), valueIn(this.next, map, key)) as StoredChange;
    this.#sizes.set(map, this.size(map) + (change.value ? 1 : 0) - (change.previous ? 1 : 0));
    this.#drop(store, map, key, entry);
    this.emit(change);
    return true;
  }

  get #isOverBudget(): boolean {
    const freed = this.#freedBytes;
    return this.next.heldBytes - freed > TAKEOVER_BYTES && this.old.heldBytes - freed > TAKEOVER_BYTES;
  }

  #drop(store: ByteStore, map: string, key: Span, entry: Span): void {
    this.#freedBytes += bytesOfStored(map, key, unlessTombstone(entry));
    store.delete(key);
  }
}
