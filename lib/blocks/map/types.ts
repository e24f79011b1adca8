import type { CommandOptions, ReadOptions } from '../../machines/call-options.js';
import type { ValueCodec } from '../../machines/value-codec.js';

/** One entry's change, as a `'change'` listener gets it. */
export interface MapChange<V> {
  /** The entry's key. */
  readonly key: string;
  /** Undefined if the entry was deleted, or has ended. */
  readonly value: V | undefined;
  /** Undefined if the entry is new. */
  readonly previous: V | undefined;
}

/** The options of a `ReplicatedMap`. */
export interface MapOptions<V> {
  /** How values are stored. The default is JSON. */
  readonly codec?: ValueCodec<V>;
  /**
   * The memory that the map's entries may take: bytes, or a whole percentage of the state's limit, such as `'25%'`. A
   * write through this handle evicts the least recently written to fit.
   */
  readonly maxBytes?: number | `${number}%` | undefined;
}

/** How long the entries of one write last. A later write to the key replaces this too. */
export interface EntryOptions extends CommandOptions {
  /** In milliseconds, by the leader's clock. */
  readonly ttl?: number | undefined;
  /** The entry ends with this channel's session: when it closes, or has been unreachable for `session_timeout`. */
  readonly ephemeral?: boolean | undefined;
  /** A map with `maxBytes` never evicts the entry. It still expires. */
  readonly pinned?: boolean | undefined;
}

/** Pairs of key and value, such as a `Map` or what `Object.entries` gives. */
export type Pairs<V> = Iterable<readonly [string, V]>;

/** Changes to several entries, which `update` makes at one moment. */
export interface MapUpdate<V> {
  /** The values that these keys must have. Undefined stands for no entry. */
  readonly expect?: Pairs<V | undefined>;
  /** The revisions that these keys must have. 0 stands for no entry. */
  readonly expectRevision?: Pairs<number>;
  /** The keys to delete. */
  readonly delete?: readonly string[];
  /** The entries to set. */
  readonly set?: Pairs<V>;
}

/** An entry, as `getEntry` and `list` give it. */
export interface MapEntry<V> {
  /** The entry's key. */
  readonly key: string;
  /** The entry's value. */
  readonly value: V;
  /** The revision of the write that set it. */
  readonly revision: number;
}

/** Which entries `list` gives. */
export interface ListOptions extends ReadOptions {
  /** Only keys that begin with this. */
  readonly prefix?: string | undefined;
  /** Only keys above this one. For the next page, pass the last key of the page before. */
  readonly after?: string | undefined;
  /** The most entries to give. The default is 1,000. A page also ends once it has 1 MiB. */
  readonly limit?: number | undefined;
}

/** One page of a `list`, all from one moment. */
export interface MapPage<V> {
  /** In key order. */
  readonly entries: MapEntry<V>[];
  /** That moment. A `watch` from it gives every later change. */
  readonly revision: number;
  /** Whether more entries match, after these. */
  readonly more: boolean;
}

/** Which changes `watch` gives. */
export interface WatchOptions {
  /** Only keys that begin with this. */
  readonly prefix?: string | undefined;
  /** The revision of a page or an event. The watch gives the changes after it. The default is the present. */
  readonly from?: number | undefined;
  /** Ends the watch, with no error. */
  readonly signal?: AbortSignal | undefined;
}

/** One entry's change, as `watch` gives it. */
export interface MapEvent<V> extends MapChange<V> {
  /** No other change has it, and later changes have higher ones. */
  readonly revision: number;
}

/** What `watch` returns. */
export interface MapWatch<V> extends AsyncIterableIterator<MapEvent<V>, undefined> {
  /** The watch has given all its changes up to this revision, so another can resume from it. Undefined until it has begun. */
  readonly revision: number | undefined;
}

/** The options of `increment`. */
export interface IncrementOptions extends CommandOptions {
  /** In milliseconds. It applies only if this call creates the entry. */
  readonly ttl?: number | undefined;
}

/** The options of `incrementWindow`. */
export interface WindowOptions extends CommandOptions {
  /** The length of a window that this call begins, in milliseconds. */
  readonly ttl: number;
  /** The highest count that brings no `penalty`. */
  readonly limit?: number | undefined;
  /**
   * What an increment to above `limit` does to the window. With `'restart'` it ends `ttl` from now. `'double'` does the
   * same at the first count above the limit, and doubles that time with each further count.
   */
  readonly penalty?: 'restart' | 'double' | undefined;
}

/** What `incrementWindow` resolves to. */
export interface WindowCount {
  /** The count, with this call's increment. */
  readonly count: number;
  /** The milliseconds until the window ends. 0 if there is none. */
  readonly ttl: number;
}

/** The options of `touch`. */
export interface TouchOptions extends CommandOptions {
  /** In milliseconds, from now. */
  readonly ttl: number;
}

/** The options of `clear`. The timeout applies to each of its steps. */
export interface ClearOptions extends CommandOptions {
  /** Only keys that begin with this. */
  readonly prefix?: string | undefined;
}
