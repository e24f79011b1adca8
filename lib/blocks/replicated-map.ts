import { checkKeys } from '../channel/arguments.js';
import { clientOf, type HostsMachines, type MachineClient } from '../channel/machine-client.js';
import { SubscribingEmitter } from '../channel/subscribing-emitter.js';
import { checkedCodec, type CheckedCodec, type ValueCodec } from '../channel/value-codec.js';
import type { WaitOptions } from '../channel/waits.js';
import { checkName, checkText } from '../core/names.js';
import type { Result } from '../core/replication.js';
import { bytesOf, entriesCodec, mapCommand, mapQuery, MAPS } from './map-machine.js';
import type { MapMachine, Stored, StoredChange } from './map-machine.js';

export interface MapChange<V> {
  readonly key: string;
  /** Undefined if the entry was deleted. */
  readonly value: V | undefined;
  /** Undefined if the entry is new. */
  readonly previous: V | undefined;
}

export interface MapOptions<V> {
  /** The default is JSON. */
  readonly codec?: ValueCodec<V>;
}

/**
 * A map from strings to values that all members share. It emits `'change'` for each entry that changes in
 * this member's copy, whoever changed it. Values are copied in and out.
 */
export class ReplicatedMap<V = unknown> extends SubscribingEmitter<{ change: [MapChange<V>] }> {
  readonly #client: MachineClient;
  readonly #codec: CheckedCodec<V>;
  readonly #isJson: boolean;

  constructor(
    channel: HostsMachines,
    readonly name: string,
    options: MapOptions<V> = {},
  ) {
    super('change');
    this.#client = clientOf(channel, 'ReplicatedMap');
    checkName('The name of a map', name);
    checkKeys('ReplicatedMap', options, ['codec']);
    this.#codec = checkedCodec(options.codec);
    this.#isJson = options.codec === undefined;
  }

  set(key: string, value: V, options?: WaitOptions): Promise<void> {
    const encode = (): Buffer =>
      mapCommand.encode({ type: 'set', ...this.#place(key), value: this.#codec.encode(value) });
    return this.#client.call(MAPS, 'command', encode, () => undefined, options);
  }

  /** Resolves to whether there was such an entry. */
  delete(key: string, options?: WaitOptions): Promise<boolean> {
    const encode = (): Buffer => mapCommand.encode({ type: 'delete', ...this.#place(key) });
    return this.#client.call(MAPS, 'command', encode, Boolean, options);
  }

  /** Resolves to whether the entry equalled `expected`, and so has been set. Undefined stands for no entry. */
  compareAndSet(
    key: string,
    expected: V | undefined,
    value: V | undefined,
    options?: WaitOptions,
  ): Promise<boolean> {
    const orNull = (given: V | undefined): Buffer | null =>
      given === undefined ? null : this.#codec.encode(given);
    const encode = (): Buffer =>
      mapCommand.encode({
        type: 'compareAndSet',
        ...this.#place(key),
        expected: orNull(expected),
        value: orNull(value),
        json: this.#isJson,
      });
    return this.#client.call(MAPS, 'command', encode, Boolean, options);
  }

  get(key: string, options?: WaitOptions): Promise<V | undefined> {
    const encode = (): Buffer => mapQuery.encode({ type: 'get', ...this.#place(key) });
    const decode = (result: Result): V | undefined => this.#decode((result as Stored | null) ?? undefined);
    return this.#client.call(MAPS, 'query', encode, decode, options);
  }

  has(key: string, options?: WaitOptions): Promise<boolean> {
    return this.#client.call(
      MAPS,
      'query',
      () => mapQuery.encode({ type: 'has', ...this.#place(key) }),
      Boolean,
      options,
    );
  }

  size(options?: WaitOptions): Promise<number> {
    return this.#client.call(
      MAPS,
      'query',
      () => mapQuery.encode({ type: 'size', map: this.name }),
      Number,
      options,
    );
  }

  /** All entries at one moment, oldest key first. */
  entries(options?: WaitOptions): Promise<[key: string, value: V][]> {
    const decode = (result: Result): [string, V][] =>
      entriesCodec
        .decode(result as Buffer)
        ?.entries.map(({ key, value }) => [key, this.#codec.decode(value)]) ?? [];
    return this.#client.call(
      MAPS,
      'query',
      () => mapQuery.encode({ type: 'entries', map: this.name }),
      decode,
      options,
    );
  }

  /** From this member's copy, at once. It has this channel's finished writes, but may lack those of others. */
  peek(key: string): V | undefined {
    checkText('A key', key);
    return this.#decode((this.#client.local(MAPS) as MapMachine).entriesOf(this.name).get(key));
  }

  protected subscribe(): () => void {
    return this.#client.subscribe(MAPS, (event) => {
      const { map, key, value, previous } = event as StoredChange;
      if (map === this.name)
        this.emit('change', { key, value: this.#decode(value), previous: this.#decode(previous) });
    });
  }

  #place(key: string): { map: string; key: string } {
    checkText('A key', key);
    return { map: this.name, key };
  }

  #decode(stored: Stored | undefined): V | undefined {
    return stored === undefined ? undefined : this.#codec.decode(bytesOf(stored));
  }
}
