import { NO_BYTES } from '../../core/message.js';
import { Branch, type Node } from './branch.js';
import { MAX_INLINE_BYTES, Page, SLOT_BYTES } from './page.js';

export type StoreEntry = readonly [key: string, value: Buffer];

/** Measured: what pages take beyond their contents, and what an allocation takes beyond its bytes. */
const PAGE_OVERHEAD = 1.15;
const ALLOCATION_BYTES = 320;
/** A key this long may fill a page nearly alone, and so be a separator too. */
const LONG_KEY_BYTES = 4096;

/** An estimate of the memory that an entry takes, from the lengths alone. */
export function entryBytes(keyBytes: number, valueBytes: number): number {
  const isLarge = valueBytes > MAX_INLINE_BYTES;
  const inPage = SLOT_BYTES + (keyBytes > LONG_KEY_BYTES ? 2 : 1) * keyBytes + (isLarge ? 0 : valueBytes);
  return Math.ceil(inPage * PAGE_OVERHEAD) + (isLarge ? valueBytes + ALLOCATION_BYTES : 0);
}

/** Makes a value from a store, or part of one, safe to keep after the store changes. It must not be written to. */
export function retained(value: Buffer): Buffer {
  if (value.length > MAX_INLINE_BYTES) return value;
  const copy = Buffer.allocUnsafe(value.length);
  copy.set(value);
  return copy;
}

/** The least key above this one. */
export const keyAfter = (key: string): string => `${key}\0`;

/**
 * Strings to bytes, in the order of `<`, in a B+tree whose leaves are outside V8's heap. A value that it gives out
 * is a view of its own memory: good until the next change, and not to be written to or passed back to it.
 */
export class ByteStore {
  size = 0;
  #root: Node;
  /** Rises whenever an entry gets another page or index. */
  #version = 0;
  /** The last search, because a write mostly follows a read of its key. */
  #key: string | undefined;
  #page: Page;
  #index = 0;

  constructor() {
    this.#root = this.#page = new Page();
  }

  has(key: string): boolean {
    return this.#search(key) >= 0;
  }

  get(key: string): Buffer | undefined {
    const index = this.#search(key);
    return index < 0 ? undefined : this.#page.valueAt(index);
  }

  /** The value is a copy of `head`, followed by one of `body`. */
  set(key: string, head: Uint8Array, body: Uint8Array = NO_BYTES): void {
    const found = this.#search(key);
    const page = this.#page;
    const wasUnderfull = page.isUnderfull;
    if (found < 0) {
      page.insert(~found, key, head.length + body.length);
      this.size++;
      this.#moved();
    }
    page.write(found < 0 ? ~found : found, head, body);
    if (page.isOverfull || (page.isUnderfull && !wasUnderfull)) this.#rebalance(key);
  }

  delete(key: string): boolean {
    const index = this.#search(key);
    if (index < 0) return false;
    this.#page.remove(index);
    this.size--;
    this.#moved();
    if (this.#page.isUnderfull) this.#rebalance(key);
    return true;
  }

  /** The least key that is not below `from`. */
  firstKey(from = ''): string | undefined {
    return this.size === 0 ? undefined : this.entries(from).next().value?.[0];
  }

  lastKey(): string | undefined {
    let node = this.#root;
    while (node instanceof Branch) node = node.children.at(-1) as Node;
    return node.count === 0 ? undefined : node.keyAt(node.count - 1);
  }

  /** The store may change between steps. Each step then gives the next key that it has at that time. */
  *entries(from = ''): Generator<StoreEntry, undefined> {
    for (let next: string | undefined = from; next !== undefined;) {
      const found = this.#search(next);
      const [page, version] = [this.#page, this.#version];
      next = this.#nextPageFrom(next);
      for (let index = found < 0 ? ~found : found; index < page.count; index++) {
        const key = page.keyAt(index);
        yield [key, page.valueAt(index)];
        if (version === this.#version) continue;
        next = keyAfter(key);
        break;
      }
    }
  }

  #search(key: string): number {
    if (key === this.#key) return this.#index;
    let node = this.#root;
    while (node instanceof Branch) node = node.children[node.indexOf(key)] as Node;
    this.#key = key;
    this.#page = node;
    return (this.#index = node.search(key));
  }

  /** The separator that ends this key's page. */
  #nextPageFrom(key: string): string | undefined {
    let separator: string | undefined;
    for (let node = this.#root; node instanceof Branch;) {
      const index = node.indexOf(key);
      separator = node.separators[index] ?? separator;
      node = node.children[index] as Node;
    }
    return separator;
  }

  #moved(): void {
    this.#version++;
    this.#key = undefined;
  }

  #rebalance(key: string): void {
    const root = this.#root;
    if (root instanceof Branch) {
      root.rebalance(key);
      if (root.children.length === 1) this.#root = root.children[0] as Node;
    }
    if (root.isOverfull) {
      const [separator, upper] = root.split();
      this.#root = new Branch([separator], [root, upper]);
    }
    this.#moved();
  }
}
