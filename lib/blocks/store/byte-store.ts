import { Branch, type Node } from './branch.js';
import { lowerBound, MAX_INLINE_BYTES, Page, SLOT_BYTES, type Run } from './page.js';
import { Span } from './span.js';

export type StoreEntry = readonly [key: string, value: Span];

/** Where a key is, or would be. It is good until the next change. */
export interface Place {
  readonly key: Span;
  readonly value: Span | undefined;
  readonly page: Page;
  /** What `Page.search` gave. */
  readonly found: number;
}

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

/** The least key above this one. */
export const keyAfter = (key: string): string => `${key}\0`;

/**
 * UTF-8 keys to bytes, in the order in which `<` puts the keys' strings, in a B+tree that is outside V8's heap. A span
 * that it gives out is of its own memory: good until the next change, and not to be written to or passed to a change.
 */
export class ByteStore {
  size = 0;
  #root: Node = new Page();
  /** Rises whenever an entry gets another page or index. */
  #version = 0;

  find(key: Span): Place {
    let node = this.#root;
    let known = 0;
    while (node instanceof Branch) {
      const { separators, children }: Branch = node;
      const index = node.indexOf(key, known);
      // All keys between two separators share what those share.
      if (index > 0 && index < separators.count) known = Math.max(known, separators.prefixBytes);
      node = children[index] as Node;
    }
    const found = node.search(key, known);
    return { key, value: found < 0 ? undefined : node.valueAt(found), page: node, found };
  }

  get(key: Span): Span | undefined {
    return this.find(key).value;
  }

  /** The value is a copy of `head`, followed by one of `body`. */
  put({ key, page, found }: Place, head: Span, body: Span): void {
    const wasUnderfull = page.isUnderfull;
    page.put(found, key, head, body);
    if (found < 0) {
      this.size++;
      this.#version++;
    }
    if (page.isOverfull || (page.isUnderfull && !wasUnderfull)) this.#rebalance(key);
  }

  set(key: Span, head = Span.EMPTY, body = Span.EMPTY): void {
    this.put(this.find(key), head, body);
  }

  /** The place must have an entry. */
  remove({ key, page, found }: Place): void {
    page.remove(found);
    this.size--;
    this.#version++;
    if (page.isUnderfull) this.#rebalance(key);
  }

  delete(key: Span): boolean {
    const place = this.find(key);
    if (place.value) this.remove(place);
    return place.value !== undefined;
  }

  firstKey(): Span | undefined {
    const [page, index] = this.#seek(Span.EMPTY) ?? [];
    return page?.keyAt(index as number);
  }

  lastKey(): Span | undefined {
    let node = this.#root;
    while (node instanceof Branch) node = node.children.at(-1) as Node;
    return node.count === 0 ? undefined : node.keyAt(node.count - 1);
  }

  /** The first entries whose keys are not below `from`, and are below `to`. Undefined if there are none. */
  run(from: Span, to?: Span): Run | undefined {
    const [page, index = 0] = this.#seek(from) ?? [];
    if (!page) return undefined;
    const end = to ? lowerBound(page.search(to)) : page.count;
    return index < end ? page.run(index, end) : undefined;
  }

  /** The store may change between steps. Each step then gives the next key that it has at that time. */
  *entries(from = ''): Generator<StoreEntry, undefined> {
    for (let next; (next = this.#seek(Span.of(from)));) {
      const [page, first] = next;
      const version = this.#version;
      let key = '';
      for (let index = first; version === this.#version && index < page.count; index++)
        yield [(key = page.keyAt(index).toString()), page.valueAt(index)];
      from = keyAfter(key);
    }
  }

  /** The first entry whose key is not below `from`. */
  #seek(from: Span): [page: Page, index: number] | undefined {
    for (let key: Span | undefined = from; key; key = this.#nextPageFrom(key)) {
      const { page, found } = this.find(key);
      if (lowerBound(found) < page.count) return [page, lowerBound(found)];
    }
    return undefined;
  }

  /** The separator that ends this key's page. */
  #nextPageFrom(key: Span): Span | undefined {
    let separator: Span | undefined;
    for (let node = this.#root; node instanceof Branch;) {
      const index = node.indexOf(key);
      if (index < node.separators.count) separator = node.separators.keyAt(index);
      node = node.children[index] as Node;
    }
    return separator;
  }

  #rebalance(key: Span): void {
    const root = this.#root;
    if (root instanceof Branch) {
      root.rebalance(key);
      if (root.children.length === 1) this.#root = root.children[0] as Node;
    }
    if (root.isOverfull) {
      const parent = (this.#root = new Branch([root]));
      parent.splitChild(0);
    }
    this.#version++;
  }
}
