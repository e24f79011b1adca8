import { checkKeys, flagOf, refuseArgument } from '../../core/arguments.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import { COMMAND_KEYS, type CommandOptions, type ReadOptions } from '../../machines/call-options.js';
import type { ChangeDetails } from '../../machines/notifications.js';
import { SubscribingEmitter } from '../../util/subscribing-emitter.js';
import { TextBytes } from '../../machines/text-bytes.js';
import type { ValueCodec } from '../../machines/value-codec.js';
import { checkName, checkText, describeValue } from '../../core/names.js';
import type { CommandBytes } from '../../core/services/replication.js';
import type { Result } from '../../core/machine.js';
import { Span } from '../store/span.js';
import type { StoredChange } from './change.js';
import { decodeListing } from './listing.js';
import { maps, type MapMachine } from './map-machine.js';
import { mapQuery } from './codecs.js';
import { CHECK_FAILED, encodeCommand, type Check, type Write } from './command.js';
import { valuesOf, type Values } from './values.js';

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
}

/** How long the entries of one write last. A later write to the key replaces this too. */
export interface EntryOptions extends CommandOptions {
  /** In milliseconds, by the leader's clock. */
  readonly ttl?: number | undefined;
  /** The entry ends with this channel's session: when it closes, or has been unreachable for `session_timeout`. */
  readonly ephemeral?: boolean | undefined;
}

/** Pairs of key and value, such as a `Map` or what `Object.entries` gives. */
export type Pairs<V> = Iterable<readonly [string, V]>;

/** Changes to several entries, which `update` makes at one moment. */
export interface MapUpdate<V> {
  /** The values that these keys must have. Undefined stands for no entry. */
  readonly expect?: Pairs<V | undefined>;
  /** The keys to delete. */
  readonly delete?: readonly string[];
  /** The entries to set. */
  readonly set?: Pairs<V>;
}

const ENTRY_KEYS = ['ttl', 'ephemeral', ...COMMAND_KEYS];
const UPDATE_KEYS = ['expect', 'delete', 'set'];
export const MAX_TTL_MS = 2 ** 42;

function pairsOf<V>(field: string, given: Pairs<V> = []): (readonly [string, V])[] {
  const pairs = Symbol.iterator in Object(given) ? [...given] : undefined;
  if (pairs?.every((pair) => Array.isArray(pair) && (pair as unknown[]).length === 2)) return pairs;
  return refuseArgument(
    `"${field}" must be pairs such as [['key', value]], a Map or Object.entries(...), not ${describeValue(given)}.`,
  );
}

function ttlOf(ttl: number | undefined): number {
  if (ttl === undefined) return 0;
  const isValid = typeof ttl === 'number' && ttl > 0 && ttl <= MAX_TTL_MS;
  return isValid
    ? Math.ceil(ttl)
    : refuseArgument(
        `ttl must be milliseconds, above 0, not ${describeValue(ttl)}. Leave it out for no expiry.`,
      );
}

function checkedKey(key: unknown): string {
  checkText('A key', key);
  return key;
}

type Lifetime = Pick<Write, 'ttlMs' | 'ephemeral'>;

const lifetimeOf = (options: EntryOptions | undefined): Lifetime => ({
  ttlMs: ttlOf(options?.ttl),
  ephemeral: flagOf('ephemeral', options?.ephemeral) ?? false,
});

const writeOf = (
  key: string,
  value: CommandBytes | undefined,
  { ttlMs, ephemeral }: Lifetime,
): Write<CommandBytes> => ({
  key: new TextBytes(checkedKey(key)),
  value,
  ttlMs,
  ephemeral,
});

const NONE: readonly never[] = [];
const ignore = (): undefined => undefined;
const succeeded = (result: Result): boolean => result !== CHECK_FAILED;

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
    checkKeys('ReplicatedMap', options, ['codec']);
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

  /** The value, or undefined if there is no such entry. */
  get(key: string, options?: ReadOptions): Promise<V | undefined> {
    const { query: type, fromResult } = this.#values;
    const encode = (): Buffer => mapQuery.encode({ type, map: this.name, key: checkedKey(key) });
    return this.#block.call('query', encode, fromResult, options);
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
    const writes = deleted.map((key: string) => writeOf(key, undefined, lifetime));
    for (const [key, value] of pairsOf('set', update.set))
      writes.push(writeOf(key, values.encode(value), lifetime));
    return this.#command(checks, writes);
  }

  /**
   * Encodes at once. The parts take more memory than a waiting call is counted for: a key may be a slice that keeps a
   * long string alive. And the application may write to what its codec has returned.
   */
  #command(checks: readonly Check<CommandBytes>[], writes: readonly Write<CommandBytes>[]): Buffer {
    return encodeCommand(this.#nameBytes, this.#values.isJson, checks, writes);
  }

  #decode(stored: Buffer | undefined): V | undefined {
    return stored && this.#values.fromShared(Span.of(stored));
  }
}
