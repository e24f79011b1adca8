import { isDeepStrictEqual } from 'node:util';
import { invariant } from '../core/errors.js';
import type { ApplyContext, Machine, Result } from '../core/replication.js';
import { nullable } from '../core/schema.js';
import { recordCodec, variantCodec } from '../wire/codec.js';
import { inChunks } from './chunks.js';

export const MAPS = 'quorate.maps';

const place = { map: 'string', key: 'string' } as const;

export const mapCommand = variantCodec({
  set: { ...place, value: 'bytes' },
  delete: place,
  /** Null stands for no entry. With `json`, the order of an object's keys does not matter. */
  compareAndSet: { ...place, expected: nullable('bytes'), value: nullable('bytes'), json: 'boolean' },
});

export const mapQuery = variantCodec({
  get: place,
  has: place,
  entries: { map: 'string' },
  size: { map: 'string' },
});

export const entriesCodec = recordCodec({ map: 'string', entries: [{ key: 'string', value: 'bytes' }] });

/** An encoded value, one character for each byte. It takes a fraction of a Buffer's memory, and cannot change. */
export type Stored = string;

const store = (bytes: Buffer): Stored => bytes.toString('latin1');
export const bytesOf = (stored: Stored): Buffer => Buffer.from(stored, 'latin1');

export interface StoredChange {
  readonly map: string;
  readonly key: string;
  readonly value: Stored | undefined;
  readonly previous: Stored | undefined;
}

const NO_ENTRIES: ReadonlyMap<string, Stored> = new Map();

const encodeEntries = (map: string, entries: Iterable<[string, Stored]>): Buffer =>
  entriesCodec.encode({
    map,
    entries: Array.from(entries, ([key, stored]) => ({ key, value: bytesOf(stored) })),
  });

function matches(current: Stored | undefined, expected: Buffer | null, json: boolean): boolean {
  if (current === undefined || expected === null) return current === undefined && expected === null;
  if (current === store(expected)) return true;
  return json && isDeepStrictEqual(JSON.parse(bytesOf(current).toString()), JSON.parse(expected.toString()));
}

/** All maps of a cluster. */
export class MapMachine implements Machine {
  /** An empty one is not kept. */
  readonly #maps = new Map<string, Map<string, Stored>>();

  entriesOf(map: string): ReadonlyMap<string, Stored> {
    return this.#maps.get(map) ?? NO_ENTRIES;
  }

  apply(bytes: Buffer, { emit }: ApplyContext): Result {
    const command = mapCommand.decode(bytes);
    invariant(command, 'A map got a command that it cannot read.');
    const { map, key } = command;
    const previous = this.entriesOf(map).get(key);
    if (command.type === 'compareAndSet' && !matches(previous, command.expected, command.json)) return false;

    const value = command.type !== 'delete' && command.value ? store(command.value) : undefined;
    if (value !== previous) {
      this.#put(map, key, value);
      emit({ map, key, value, previous } satisfies StoredChange);
    }
    return command.type !== 'delete' || previous !== undefined;
  }

  query(bytes: Buffer): Result {
    const query = mapQuery.decode(bytes);
    invariant(query, 'A map got a query that it cannot read.');
    const entries = this.entriesOf(query.map);
    switch (query.type) {
      case 'get':
        return entries.get(query.key) ?? null;
      case 'has':
        return entries.has(query.key);
      case 'size':
        return entries.size;
      case 'entries':
        return encodeEntries(query.map, entries);
    }
  }

  *snapshot(): Iterable<Buffer> {
    for (const [map, entries] of this.#maps) {
      for (const chunk of inChunks(entries, ([key, value]) => key.length + value.length))
        yield encodeEntries(map, chunk);
    }
  }

  restore(bytes: Buffer): void {
    const chunk = entriesCodec.decode(bytes);
    invariant(chunk, 'A map in the snapshot cannot be read.');
    for (const { key, value } of chunk.entries) this.#put(chunk.map, key, store(value));
  }

  /** Listeners that follow the changes end up with this state, although they skip the steps between. */
  replaces(before: MapMachine, emit: (change: StoredChange) => void): void {
    for (const [map, entries] of before.#maps) {
      const now = this.entriesOf(map);
      for (const [key, previous] of entries)
        if (!now.has(key)) emit({ map, key, value: undefined, previous });
    }
    for (const [map, entries] of this.#maps) {
      const then = before.entriesOf(map);
      for (const [key, value] of entries) {
        const previous = then.get(key);
        if (value !== previous) emit({ map, key, value, previous });
      }
    }
  }

  #put(map: string, key: string, value: Stored | undefined): void {
    let entries = this.#maps.get(map);
    if (!entries) this.#maps.set(map, (entries = new Map<string, Stored>()));
    if (value !== undefined) entries.set(key, value);
    else if (entries.delete(key) && entries.size === 0) this.#maps.delete(map);
  }
}
