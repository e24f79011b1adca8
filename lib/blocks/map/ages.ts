import { ByteStore } from '../store/byte-store.js';
import { Span } from '../store/span.js';
import { isPinned, revisionOf } from './entry.js';
import { bytesOfIndexKey, entryIdIn, indexKeyOf } from './index-key.js';
import { ENTRIES_PER_STEP } from './step.js';

/** What an empty index takes. */
export const AGES_BYTES = 500;

export const bytesOfAge = (key: Span): number => bytesOfIndexKey(0, key.length);

/**
 * The keys of one bounded map, in the order in which they were last written. A map may be large when it first gets a
 * bound, so its index is built in steps, in key order. A restore builds it from the entries. A pinned entry is
 * counted like any other, but left out, so that a search for entries to evict never passes over it.
 */
export class Ages {
  /** The sum of `bytesOfAge`. */
  bytes = 0;
  readonly #index = new ByteStore();
  /** The index has exactly the keys below this one. Undefined once it has all. */
  #end: Span | undefined;

  constructor(indexedTo: string | null) {
    this.#end = indexedTo === null ? undefined : Span.of(indexedTo);
  }

  get indexedTo(): string | null {
    return this.#end?.toString() ?? null;
  }

  get isWhole(): boolean {
    return this.#end === undefined;
  }

  /** What the index takes for this key, if the map has it. */
  bytesOf(key: Span): number {
    return !this.#end || key.compare(this.#end) < 0 ? bytesOfAge(key) : 0;
  }

  /** Returns the bytes that it has added. */
  add(key: Span, entry: Span): number {
    const bytes = this.bytesOf(key);
    if (bytes > 0 && !isPinned(entry)) this.#index.set(indexKeyOf(revisionOf(entry), '', key));
    this.bytes += bytes;
    return bytes;
  }

  /** Returns the bytes that it has freed. */
  remove(key: Span, entry: Span): number {
    const bytes = this.bytesOf(key);
    if (bytes > 0 && !isPinned(entry)) this.#index.delete(indexKeyOf(revisionOf(entry), '', key));
    this.bytes -= bytes;
    return bytes;
  }

  /** Takes in one step's entries of the map. Returns the bytes that it has added. */
  extend(store: ByteStore): number {
    const entries = store.entries(this.#end?.toString());
    this.#end = undefined;
    let [count, bytes] = [0, 0];
    for (const [key, entry] of entries) {
      if (count++ === ENTRIES_PER_STEP) {
        this.#end = Span.of(key);
        break;
      }
      bytes += this.add(Span.of(key), entry);
    }
    return bytes;
  }

  *oldestFirst(): Iterable<Span> {
    for (const [indexKey] of this.#index.entries()) yield entryIdIn(indexKey).key;
  }
}
