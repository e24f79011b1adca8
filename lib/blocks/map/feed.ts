import type { BinaryHandle } from '../../machines/binary-handle.js';
import { ALL_MAPS } from './history.js';
import { readPage } from './page-reader.js';
import type { Page } from './pages.js';

export type WatchPort = Pick<BinaryHandle, 'call' | 'submit' | 'onNotify' | 'env'>;

/** What a watch gives next. With `more`, it must then read for itself. */
export type Changes = Pick<Page, 'items' | 'revision' | 'more'>;

/** A watch that has had all its changes up to `from`. */
export interface Waiter {
  readonly prefix: string;
  readonly from: number;
  wake(changes: Changes): void;
}

type Item = Page['items'][number];

const readOn = (revision: number): Changes => ({ items: [], revision, more: true });

/** It never ends inside a surrogate pair. */
function commonPrefix(one: string, other: string): string {
  let length = 0;
  for (const character of one) {
    if (!other.startsWith(character, length)) break;
    length += character.length;
  }
  return one.slice(0, length);
}

const feeds = new WeakMap<WatchPort, Map<string, Feed>>();

/**
 * Reads one map's changes once for all of a channel's watches that have caught up, so that a write costs nothing for
 * each watch that it does not match. Invariant: no waiter lacks a change up to `#revision`.
 */
export class Feed {
  #revision = 0;
  /** Common to all waiters. */
  #prefix = '';
  /** By the length of their prefix, and then by the prefix. */
  readonly #waiters = new Map<number, Map<string, Set<Waiter>>>();
  /** The map may have changed since `#revision`. */
  #hasNews = true;
  #isReading = false;
  #users = 0;
  readonly #stopListening: (() => void)[];

  /** Call `release` when done. */
  static acquire(block: WatchPort, map: string): Feed {
    const byMap = feeds.get(block) ?? new Map<string, Feed>();
    const feed = byMap.get(map) ?? new Feed(block, map);
    feeds.set(block, byMap.set(map, feed));
    feed.#users++;
    return feed;
  }

  private constructor(
    private readonly block: WatchPort,
    private readonly map: string,
  ) {
    this.#stopListening = [map, ALL_MAPS].map((subject) =>
      block.onNotify(subject, () => {
        this.#hasNews = true;
        void this.#read();
      }),
    );
  }

  release(): void {
    if (--this.#users > 0) return;
    for (const stop of this.#stopListening) stop();
    feeds.get(this.block)?.delete(this.map);
  }

  /** The revision up to which a waiter lacks nothing. */
  revisionOf({ from }: Waiter): number {
    return Math.max(from, this.#revision);
  }

  /** Wakes the waiter once: with changes, or because the feed cannot serve it. */
  add(waiter: Waiter): void {
    const { prefix, from } = waiter;
    if (this.#waiters.size === 0) {
      this.#hasNews ||= from !== this.#revision;
      [this.#revision, this.#prefix] = [from, prefix];
    } else if (from < this.#revision) return waiter.wake(readOn(from));
    this.#prefix = commonPrefix(this.#prefix, prefix);
    const byPrefix = this.#waiters.get(prefix.length) ?? new Map<string, Set<Waiter>>();
    byPrefix.set(prefix, (byPrefix.get(prefix) ?? new Set<Waiter>()).add(waiter));
    this.#waiters.set(prefix.length, byPrefix);
    void this.#read();
  }

  /** Wakes a waiter with no changes. */
  dismiss(waiter: Waiter): void {
    this.#wake(waiter, readOn(this.revisionOf(waiter)));
  }

  #wake(waiter: Waiter, changes: Changes): void {
    const { prefix } = waiter;
    const byPrefix = this.#waiters.get(prefix.length);
    const waiters = byPrefix?.get(prefix);
    if (!byPrefix || !waiters?.delete(waiter)) return;
    if (waiters.size === 0) byPrefix.delete(prefix);
    if (byPrefix.size === 0) this.#waiters.delete(prefix.length);
    waiter.wake(changes);
  }

  async #read(): Promise<void> {
    if (this.#isReading) return;
    this.#isReading = true;
    try {
      while (this.#hasNews && this.#waiters.size > 0) {
        this.#hasNews = false;
        const [map, prefix, from] = [this.map, this.#prefix, this.#revision];
        // Unless some waiter wants them all, most of the values might travel for nothing.
        const isKeysOnly = !this.#waiters.get(prefix.length)?.has(prefix);
        const query = { type: 'changes', map, prefix, from, isKeysOnly } as const;
        const page = await readPage(this.block, query, { local: true, timeout: Infinity });
        // A waiter that has come meanwhile may need more than was asked for.
        const isEnough = query.from === this.#revision && this.#prefix.startsWith(query.prefix);
        if (!isEnough || page.more) this.#hasNews = true;
        if (isEnough) this.#deliver(page, isKeysOnly);
      }
    } catch {
      // Each watch reads for itself, and so gets the error if it applies to that watch.
      this.#hasNews = true;
      for (const byPrefix of this.#waiters.values())
        for (const waiters of byPrefix.values()) for (const waiter of waiters) this.dismiss(waiter);
    }
    this.#isReading = false;
  }

  #deliver({ items, revision }: Page, isKeysOnly: boolean): void {
    const matches = new Map<Waiter, Item[]>();
    for (const item of items) {
      for (const [length, byPrefix] of this.#waiters) {
        if (length > item.key.length) continue;
        for (const waiter of byPrefix.get(item.key.slice(0, length)) ?? []) {
          if (item.revision <= waiter.from) continue;
          const matched = matches.get(waiter);
          if (matched) matched.push(item);
          else matches.set(waiter, [item]);
        }
      }
    }
    this.#revision = revision;
    for (const [waiter, matched] of matches) {
      const before = (matched[0] as Item).revision - 1;
      const changes = isKeysOnly ? readOn(before) : { items: matched, revision, more: false };
      this.#wake(waiter, changes);
    }
  }
}
