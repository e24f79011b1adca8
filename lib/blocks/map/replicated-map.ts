import { checkKeys, refuseArgument } from '../../core/arguments.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import {
  COMMAND_KEYS,
  READ_KEYS,
  type CommandOptions,
  type ReadOptions,
} from '../../machines/call-options.js';
import type { ChangeDetails } from '../../machines/notifications.js';
import { SubscribingEmitter } from '../../util/subscribing-emitter.js';
import { TextBytes } from '../../machines/text-bytes.js';
import { checkName, checkText, describeValue } from '../../core/names.js';
import type { CommandBytes } from '../../core/services/replication.js';
import type { Result } from '../../core/machine.js';
import { Span } from '../store/span.js';
import {
  boundOf,
  checkedKey,
  checkedRevision,
  countOf,
  lifetimeOf,
  pairsOf,
  prefixOf,
  ttlOf,
  windowOf,
  writeOf,
} from './arguments.js';
import type { StoredChange } from './change.js';
import { decodeListing } from './listing.js';
import { maps, type MapMachine } from './map-machine.js';
import { mapQuery } from './codecs.js';
import {
  CHECK_FAILED,
  encodeCommand,
  encodeOperation,
  type Check,
  type ClearStep,
  type RevisionCheck,
  type Write,
} from './command.js';
import { revisionOf, valueOf } from './entry.js';
import { readPage } from './page-reader.js';
import type {
  ClearOptions,
  EntryOptions,
  IncrementOptions,
  ListOptions,
  MapChange,
  MapEntry,
  MapWatch,
  MapOptions,
  MapPage,
  MapUpdate,
  TouchOptions,
  WatchOptions,
  WindowCount,
  WindowOptions,
} from './types.js';
import { valuesOf, type Values } from './values.js';
import { Watch } from './watch.js';

const ENTRY_KEYS = ['ttl', 'ephemeral', 'pinned', ...COMMAND_KEYS];
const UPDATE_KEYS = ['expect', 'expectRevision', 'delete', 'set'];
const LIST_KEYS = ['prefix', 'after', 'limit', ...READ_KEYS];
const TTL_KEYS = ['ttl', ...COMMAND_KEYS];
const WINDOW_KEYS = ['limit', 'penalty', ...TTL_KEYS];
const CLEAR_KEYS = ['prefix', ...COMMAND_KEYS];
const WATCH_KEYS = ['prefix', 'from', 'signal'];
const DEFAULT_LIMIT = 1000;

const NONE: readonly never[] = [];
const ignore = (): undefined => undefined;
const succeeded = (result: Result): boolean => result !== CHECK_FAILED;

function windowCountOf(result: Result): WindowCount {
  const [count, ttl] = JSON.parse(result as string) as [number, number];
  return { count, ttl };
}

/**
 * A map from strings to values that all members share. It emits `'change'` for each entry that changes in
 * this member's copy, whoever changed it. Values are copied in and out.
 */
export class ReplicatedMap<V = unknown> extends SubscribingEmitter<{
  change: [MapChange<V>, ChangeDetails];
}> {
  readonly #block: BinaryHandle<MapMachine>;
  readonly #values: Values<V>;
  readonly #nameBytes: TextBytes;
  /** As a command has it. */
  readonly #maxBytes: number;

  /** Handles of one name are the same map. A handle is cheap, and needs no closing. */
  constructor(
    channel: BlockHost,
    /** The map's name. */
    readonly name: string,
    options: MapOptions<V> = {},
  ) {
    super('change');
    this.#block = blockAt(channel, maps, 'ReplicatedMap');
    checkName('The name of a map', name);
    checkKeys('ReplicatedMap', options, ['codec', 'maxBytes']);
    this.#maxBytes = boundOf(options.maxBytes);
    this.#values = valuesOf(options.codec);
    this.#nameBytes = new TextBytes(name);
  }

  /** Sets an entry, whether or not it exists. */
  set(key: string, value: V, options?: EntryOptions): Promise<void> {
    const encode = (): Buffer =>
      this.#command(NONE, [writeOf(key, this.#values.encode(value), lifetimeOf(options))]);
    return this.#block.call('command', encode, ignore, options, ENTRY_KEYS);
  }

  /** Resolves to whether there was such an entry. */
  delete(key: string, options?: CommandOptions): Promise<boolean> {
    const encode = (): Buffer => this.#command(NONE, [writeOf(key, undefined, lifetimeOf(options))]);
    return this.#block.call('command', encode, Boolean, options, ENTRY_KEYS);
  }

  /** Resolves to whether the entry equalled `expected`, and so has been set. Undefined stands for no entry. */
  compareAndSet(
    key: string,
    expected: V | undefined,
    value: V | undefined,
    options?: EntryOptions,
  ): Promise<boolean> {
    const write = value === undefined ? { delete: [key] } : { set: [[key, value] as const] };
    return this.update({ expect: [[key, expected]], ...write }, options);
  }

  /** Deletes and then sets, all at one moment, if all that is expected holds. Resolves to whether it did. */
  update(update: MapUpdate<V>, options?: EntryOptions): Promise<boolean> {
    return this.#block.call(
      'command',
      () => this.#commandOf(update, options),
      succeeded,
      options,
      ENTRY_KEYS,
    );
  }

  /** Adds to a JSON number, and resolves to the sum. No entry counts as 0. An entry that exists keeps its lifetime. */
  increment(key: string, delta = 1, options?: IncrementOptions): Promise<number> {
    const encode = (): Buffer => {
      this.#checkIsJson('increment');
      if (!Number.isFinite(delta))
        refuseArgument(
          `increment takes a finite number and then its options, as in increment(key, 1, { ttl }), not ${describeValue(delta)}.`,
        );
      const [ttlMs, maxBytes] = [ttlOf(options?.ttl), this.#maxBytes];
      return encodeOperation(this.#nameBytes, {
        type: 'increment',
        key: checkedKey(key),
        delta,
        ttlMs,
        maxBytes,
      });
    };
    return this.#block.call('command', encode, Number, options, TTL_KEYS);
  }

  /**
   * Counts in a fixed window, as a rate limiter does, and resolves to the count and the time that is left. Only a
   * `delta` above 0 begins a window. A negative one gives counts back, down to 0, and a `delta` of 0 only reads.
   */
  incrementWindow(key: string, delta: number, options: WindowOptions): Promise<WindowCount> {
    const encode = (): Buffer => {
      this.#checkIsJson('incrementWindow');
      const { ttlMs, limit, penalty } = windowOf(delta, options);
      return encodeOperation(this.#nameBytes, {
        type: 'incrementWindow',
        key: checkedKey(key),
        delta,
        ttlMs,
        limit,
        penalty,
        maxBytes: this.#maxBytes,
      });
    };
    return this.#block.call('command', encode, windowCountOf, options, WINDOW_KEYS);
  }

  /** Gives an entry a new `ttl`, and resolves to whether there was one. Its revision stays, and there is no event. */
  touch(key: string, options: TouchOptions): Promise<boolean> {
    const encode = (): Buffer => {
      const ttlMs =
        ttlOf((options as TouchOptions | undefined)?.ttl) ||
        refuseArgument('touch needs a ttl in milliseconds, as in touch(key, { ttl: 60_000 }).');
      return encodeOperation(this.#nameBytes, {
        type: 'touch',
        key: checkedKey(key),
        ttlMs,
        maxBytes: this.#maxBytes,
      });
    };
    return this.#block.call('command', encode, Boolean, options, TTL_KEYS);
  }

  /**
   * Deletes all entries, or those with a prefix, and resolves to their number. Many entries take several steps. It
   * spares entries that are written after the first.
   */
  async clear(options: ClearOptions = {}): Promise<number> {
    checkKeys('clear', options, CLEAR_KEYS);
    const { prefix: given, ...first } = options;
    const prefix = prefixOf(given);
    const take = (from: string, upTo: number, callOptions: CommandOptions): Promise<ClearStep> =>
      this.#block.call(
        'command',
        () => encodeOperation(this.#nameBytes, { type: 'clear', prefix, from, upTo }),
        (result) => JSON.parse(result as string) as ClearStep,
        callOptions,
      );
    // Only the first step needs the idempotency key. It fixes `upTo`, and with that the others can be repeated.
    let step = await take(prefix, 0, first);
    let { deleted } = step;
    try {
      for (; step.next !== undefined; deleted += step.deleted)
        step = await take(step.next, step.upTo, { signal: first.signal, timeout: first.timeout });
    } catch (cause) {
      const message = `clear stopped after deleting at least ${deleted} entries. Call it again for the rest. A step failed with: ${messageOf(cause)}`;
      throw new QuorateError('OUTCOME_UNKNOWN', message, { cause });
    }
    return deleted;
  }

  /** The value, or undefined if there is no such entry. */
  get(key: string, options?: ReadOptions): Promise<V | undefined> {
    const { query: type, fromResult } = this.#values;
    const encode = (): Buffer => mapQuery.encode({ type, map: this.name, key: checkedKey(key) });
    return this.#block.call('query', encode, fromResult, options);
  }

  /** The entry with its revision, or undefined if there is none. */
  getEntry(key: string, options?: ReadOptions): Promise<MapEntry<V> | undefined> {
    const encode = (): Buffer => mapQuery.encode({ type: 'getEntry', map: this.name, key: checkedKey(key) });
    const decode = (result: Result): MapEntry<V> | undefined => {
      if (result === null) return undefined;
      const entry = Span.of(result as Buffer);
      return { key, value: this.#values.fromShared(valueOf(entry)), revision: revisionOf(entry) };
    };
    return this.#block.call('query', encode, decode, options);
  }

  /** Whether there is such an entry. */
  has(key: string, options?: ReadOptions): Promise<boolean> {
    const encode = (): Buffer => mapQuery.encode({ type: 'has', map: this.name, key: checkedKey(key) });
    return this.#block.call('query', encode, Boolean, options);
  }

  /** The number of entries. */
  size(options?: ReadOptions): Promise<number> {
    return this.#block.call(
      'query',
      () => mapQuery.encode({ type: 'size', map: this.name }),
      Number,
      options,
    );
  }

  /** All entries at one moment, oldest key first. Rejects with `TOO_LARGE` if the heap has no room for them. */
  entries(options?: ReadOptions): Promise<[key: string, value: V][]> {
    const decode = (result: Result): [string, V][] =>
      decodeListing(result as Buffer, this.#values.fromShared, this.#block.env.memory);
    return this.#block.call(
      'query',
      () => mapQuery.encode({ type: 'entries', map: this.name }),
      decode,
      options,
    );
  }

  /** A page of entries in key order, with the revision at which they were read. */
  async list(options: ListOptions = {}): Promise<MapPage<V>> {
    checkKeys('list', options, LIST_KEYS);
    const { prefix, after, limit = DEFAULT_LIMIT, ...readOptions } = options;
    if (after !== undefined) checkText('"after"', after);
    const { items, revision, more } = await readPage(
      this.#block,
      {
        type: 'list',
        map: this.name,
        prefix: prefixOf(prefix),
        after: after ?? null,
        limit: countOf('limit', limit),
      },
      readOptions,
    );
    const entries = items.map((item) => ({
      key: item.key,
      value: this.#decode(item.value) as V,
      revision: item.revision,
    }));
    return { entries, revision, more };
  }

  /**
   * Gives every change after a revision, once and in order. It ends when the signal aborts or the channel is closed,
   * and throws `COMPACTED` if the cluster no longer keeps a change that it needs.
   */
  watch(options: WatchOptions = {}): MapWatch<V> {
    checkKeys('watch', options, WATCH_KEYS);
    const { signal } = options;
    if (signal !== undefined && !(signal instanceof AbortSignal))
      refuseArgument(`signal must be an AbortSignal, not ${describeValue(signal)}.`);
    const from = options.from === undefined ? undefined : checkedRevision('from', options.from);
    const request = { map: this.name, prefix: prefixOf(options.prefix), from, signal };
    return new Watch(this.#block, request, ({ key, value, previous, revision }) => ({
      key,
      value: this.#decode(value),
      previous: this.#decode(previous),
      revision,
    }));
  }

  /** From this member's copy, at once. It has this channel's finished writes, but may lack those of others. */
  peek(key: string): V | undefined {
    const stored = this.#block.local().peek(this.name, checkedKey(key));
    return stored && this.#values.fromShared(stored);
  }

  protected subscribe(): () => void {
    return this.#block.subscribe((event, details) => {
      const { map, key, value, previous } = event as StoredChange;
      if (map === this.name)
        this.emit('change', { key, value: this.#decode(value), previous: this.#decode(previous) }, details);
    });
  }

  #checkIsJson(call: string): void {
    if (!this.#values.isJson)
      refuseArgument(
        `${call} works on JSON numbers, and this map has a codec. Keep the numbers in a map with none.`,
      );
  }

  #commandOf(update: MapUpdate<V>, options: EntryOptions | undefined): Buffer {
    checkKeys('update', update, UPDATE_KEYS);
    const { delete: deleted = NONE } = update;
    if (!Array.isArray(deleted))
      refuseArgument(`"delete" must be an array of keys, not ${describeValue(deleted)}.`);
    const values = this.#values;
    const lifetime = lifetimeOf(options);
    const checks = pairsOf('expect', update.expect).map(([key, value]) => ({
      key: new TextBytes(checkedKey(key)),
      value: value === undefined ? undefined : values.encode(value),
    }));
    const revisions = pairsOf('expectRevision', update.expectRevision).map(([key, revision]) => ({
      key: new TextBytes(checkedKey(key)),
      revision: checkedRevision('expectRevision', revision),
    }));
    const writes = deleted.map((key: string) => writeOf(key, undefined, lifetime));
    for (const [key, value] of pairsOf('set', update.set))
      writes.push(writeOf(key, values.encode(value), lifetime));
    return this.#command(checks, writes, revisions);
  }

  /**
   * Encodes at once. The parts take more memory than a waiting call is counted for: a key may be a slice that keeps a
   * long string alive. And the application may write to what its codec has returned.
   */
  #command(
    checks: readonly Check<CommandBytes>[],
    writes: readonly Write<CommandBytes>[],
    revisions: readonly RevisionCheck<CommandBytes>[] = NONE,
  ): Buffer {
    return encodeCommand(this.#nameBytes, this.#values.isJson, checks, writes, this.#maxBytes, revisions);
  }

  #decode(stored: Buffer | null | undefined): V | undefined {
    return stored ? this.#values.fromShared(Span.of(stored)) : undefined;
  }
}
