import { isDeepStrictEqual } from 'node:util';
import { invariant } from '../../core/errors.js';
import type { Machine, MachineContext, Result } from '../../core/replication.js';
import { inChunks } from '../chunks.js';
import { Lifetimes } from './lifetimes.js';
import { bytesOf, CHECK_FAILED, entriesCodec, mapCommand, mapQuery, store } from './wire.js';
import type { Stored, StoredChange } from './wire.js';

/** More wait for the next run, so that many entries that expire together do not hold the event loop. */
const EXPIRIES_PER_RUN = 2000;

const NO_ENTRIES: ReadonlyMap<string, Stored> = new Map();

function matches(current: Stored | undefined, expected: Buffer | null, json: boolean): boolean {
  if (current === undefined || expected === null) return current === undefined && expected === null;
  if (current === store(expected)) return true;
  return json && isDeepStrictEqual(JSON.parse(bytesOf(current).toString()), JSON.parse(expected.toString()));
}

/** All maps of a cluster. */
export class MapMachine implements Machine {
  /** An empty one is not kept. */
  readonly #maps = new Map<string, Map<string, Stored>>();
  readonly #lifetimes = new Lifetimes();

  entriesOf(map: string): ReadonlyMap<string, Stored> {
    return this.#maps.get(map) ?? NO_ENTRIES;
  }

  apply(bytes: Buffer, context: MachineContext): Result {
    const command = mapCommand.decode(bytes);
    invariant(command, 'A map got a command that it cannot read.');
    const { map, json, checks, writes } = command;
    if (!checks.every(({ key, value }) => matches(this.entriesOf(map).get(key), value, json)))
      return CHECK_FAILED;

    let existed = 0;
    for (const { key, value, ttlMs, ephemeral } of writes) {
      if (this.#write(map, key, value ? store(value) : undefined, context)) existed++;
      if (value)
        this.#lifetimes.add({
          map,
          key,
          expiresAt: ttlMs && context.expiryTime + ttlMs,
          session: ephemeral ? context.session : 0,
        });
    }
    return existed;
  }

  dueAt(): number {
    return this.#lifetimes.dueAt;
  }

  advance(context: MachineContext): void {
    for (
      let left = EXPIRIES_PER_RUN, expired;
      left > 0 && (expired = this.#lifetimes.expiredBy(context.expiryTime));
      left--
    ) {
      this.#write(expired.map, expired.key, undefined, context);
    }
  }

  sessionEnded(context: MachineContext): void {
    for (const { map, key } of this.#lifetimes.ofSession(context.session))
      this.#write(map, key, undefined, context);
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
        return this.#encode(query.map, entries);
    }
  }

  *snapshot(): Iterable<Buffer> {
    for (const [map, entries] of this.#maps) {
      for (const chunk of inChunks(entries, ([key, value]) => key.length + value.length))
        yield this.#encode(map, chunk);
    }
  }

  restore(bytes: Buffer): void {
    const chunk = entriesCodec.decode(bytes);
    invariant(chunk, 'A map in the snapshot cannot be read.');
    const { map } = chunk;
    for (const { key, value, expiresAt, session } of chunk.entries) {
      this.#put(map, key, store(value));
      this.#lifetimes.add({ map, key, expiresAt, session });
    }
  }

  /** Listeners that follow the changes end up with this state, although they skip the steps between. */
  *replaces(before: MapMachine): Iterable<StoredChange | undefined> {
    for (const [map, entries] of before.#maps) {
      const now = this.entriesOf(map);
      for (const [key, previous] of entries)
        yield now.has(key) ? undefined : { map, key, value: undefined, previous };
    }
    for (const [map, entries] of this.#maps) {
      const then = before.entriesOf(map);
      for (const [key, value] of entries) {
        const previous = then.get(key);
        yield value === previous ? undefined : { map, key, value, previous };
      }
    }
  }

  /** A write ends the lifetime of the entry before it. True if there was such an entry. */
  #write(map: string, key: string, value: Stored | undefined, { emit }: MachineContext): boolean {
    const previous = this.entriesOf(map).get(key);
    this.#lifetimes.remove(map, key);
    if (value !== previous) {
      this.#put(map, key, value);
      emit({ map, key, value, previous } satisfies StoredChange);
    }
    return previous !== undefined;
  }

  #put(map: string, key: string, value: Stored | undefined): void {
    let entries = this.#maps.get(map);
    if (!entries) this.#maps.set(map, (entries = new Map<string, Stored>()));
    if (value !== undefined) entries.set(key, value);
    else if (entries.delete(key) && entries.size === 0) this.#maps.delete(map);
  }

  #encode(map: string, entries: Iterable<[string, Stored]>): Buffer {
    const encoded = Array.from(entries, ([key, stored]) => {
      const { expiresAt = 0, session = 0 } = this.#lifetimes.of(map, key) ?? {};
      return { key, value: bytesOf(stored), expiresAt, session };
    });
    return entriesCodec.encode({ map, entries: encoded });
  }
}
