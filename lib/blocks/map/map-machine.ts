import { isDeepStrictEqual } from 'node:util';
import { invariant } from '../../core/errors.js';
import {
  stateFull,
  type Capture,
  type Machine,
  type MachineContext,
  type Result,
} from '../../core/machine.js';
import { inChunks } from '../store/chunks.js';
import { retained, type StoreEntry } from '../store/byte-store.js';
import { defineBlock } from '../../machines/block.js';
import { captureWith, snapshotBy } from '../store/capture.js';
import { createdOf, lifetimeOf, PERMANENT, valueOf, type Lifetime } from './entry.js';
import type { EntryId } from './lifetimes.js';
import { encodeListing } from './listing.js';
import { bytesOfEntry, bytesOfMap, bytesOfStored, Maps, type MapReader } from './maps.js';
import { changeOf, Takeover } from './takeover.js';
import {
  CHECK_FAILED,
  chunkCodec,
  format1ChunkCodec,
  isFormat1Chunk,
  mapCommand,
  mapQuery,
  type MapCommand,
  type StoredChange,
} from './codecs.js';

/** One `advance` deletes at most this many entries, so that a mass expiry does not hold the event loop. */
const EXPIRIES_PER_RUN = 2000;
/** Saving or restoring an entry takes as long as this many bytes do. */
const ENTRY_WORK_BYTES = 48;

type Write = MapCommand['writes'][number];

function matches(current: Buffer | undefined, expected: Buffer | null, json: boolean): boolean {
  if (current === undefined || expected === null) return current === undefined && expected === null;
  if (current.equals(expected)) return true;
  return json && isDeepStrictEqual(JSON.parse(current.toString()), JSON.parse(expected.toString()));
}

const lifetimeFor = ({ ttlMs, ephemeral }: Write, context: MachineContext): Lifetime =>
  ttlMs || ephemeral
    ? { expiresAt: ttlMs && context.expiryTime + ttlMs, session: ephemeral ? context.session : 0 }
    : PERMANENT;

const bytesOfWrite = (map: string, write: Write, context: MachineContext): number =>
  write.value ? bytesOfEntry(map, write.key, write.value.length, lifetimeFor(write, context)) : 0;

const workOf = (entry: StoreEntry | undefined): number =>
  ENTRY_WORK_BYTES + (entry ? entry[0].length + entry[1].length : 0);

function* chunksOf(
  bounds: Iterable<{ map: string; lastKey: string }>,
  maps: Iterable<[string, Iterable<StoreEntry | undefined>]>,
): Iterable<Buffer> {
  for (const chunk of inChunks(bounds, ({ map, lastKey }) => ENTRY_WORK_BYTES + map.length + lastKey.length))
    yield chunkCodec.encode({ type: 'bounds', maps: chunk });
  for (const [map, cursor] of maps) {
    for (const chunk of inChunks(cursor, workOf)) {
      const entries = chunk.filter((one) => one !== undefined).map(([key, entry]) => ({ key, entry }));
      yield chunkCodec.encode({ type: 'entries', map, entries });
    }
  }
}

export const maps = defineBlock({
  name: 'quorate.maps',
  encoding: 'binary',
  machine: () => new MapMachine(),
});

/** All maps of a cluster. */
export class MapMachine implements Machine {
  readonly #maps = new Maps();
  /** Serves reads. It becomes a `Takeover` when a snapshot begins to be restored into the machine that replaces this one. */
  #reader: MapReader = this.#maps;
  /** The takeover from the machine that this one replaces. The reference is weak, so it is freed with that machine. */
  #takeover: WeakRef<Takeover> | undefined;

  get heldBytes(): number {
    return this.#maps.heldBytes;
  }

  /** The result is valid until the next change, and must not be written to. */
  peek(map: string, key: string): Buffer | undefined {
    const entry = this.#reader.get(map, key);
    return entry && valueOf(entry);
  }

  apply(bytes: Buffer, context: MachineContext): Result {
    const command = mapCommand.decode(bytes);
    invariant(command, 'A map got a command that it cannot read.');
    const { map, json, checks, writes } = command;
    if (!checks.every(({ key, value }) => matches(this.peek(map, key), value, json))) return CHECK_FAILED;
    if (!this.#fits(command, context)) throw stateFull();

    let existed = 0;
    for (const write of writes)
      if (this.#write(map, write.key, write.value, lifetimeFor(write, context), context)) existed++;
    return existed;
  }

  dueAt(): number {
    return this.#maps.lifetimes.dueAt;
  }

  advance(context: MachineContext): void {
    if (this.dueAt() <= context.expiryTime)
      this.#deleteAll(this.#maps.lifetimes.expiredBy(context.expiryTime, EXPIRIES_PER_RUN), context);
  }

  sessionEnded(context: MachineContext): void {
    for (let ids; (ids = this.#maps.lifetimes.ofSession(context.session, EXPIRIES_PER_RUN)).length > 0;)
      this.#deleteAll(ids, context);
  }

  query(bytes: Buffer): Result {
    const query = mapQuery.decode(bytes);
    invariant(query, 'A map got a query that it cannot read.');
    switch (query.type) {
      case 'get': {
        const value = this.peek(query.map, query.key);
        return value ? retained(value) : null;
      }
      case 'has':
        return this.#reader.get(query.map, query.key) !== undefined;
      case 'size':
        return this.#reader.size(query.map);
      case 'entries':
        return encodeListing(this.#reader, query.map);
    }
  }

  capture(): Capture {
    const { stores } = this.#maps;
    return captureWith((cursors) =>
      chunksOf(
        stores.cursor(cursors, (store, map) => ({ map, lastKey: store.lastKey() as string })),
        stores.cursor(cursors, (store, map) => [map, store.cursor(cursors)]),
      ),
    );
  }

  snapshot(): Iterable<Buffer> {
    return snapshotBy(this);
  }

  takeOver(previous: MapMachine, emit: (change: StoredChange) => void): void {
    // An earlier restore was abandoned, and part of the previous machine's state is in that restore's machine.
    if (previous.#reader !== previous.#maps) return;
    const takeover = new Takeover(previous.#maps, this.#maps, emit);
    previous.#reader = takeover;
    this.#takeover = new WeakRef(takeover);
  }

  restore(bytes: Buffer): void {
    if (isFormat1Chunk(bytes)) return this.#restoreFormat1(bytes);
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk, 'A map in the snapshot cannot be read.');
    const takeover = this.#takeover?.deref();
    if (chunk.type === 'bounds') {
      for (const { map, lastKey } of chunk.maps) takeover?.expect(map, lastKey);
      return;
    }
    const { map, entries } = chunk;
    for (const { key, entry } of entries) {
      const value = valueOf(entry);
      this.#maps.set(map, key, undefined, value, lifetimeOf(entry), createdOf(entry));
      takeover?.restored(map, key, value);
    }
    const last = entries.at(-1);
    if (last) takeover?.reached(map, last.key);
  }

  /** Listeners that follow the changes end up with this state, although they skip the steps between. */
  *replaces(before: MapMachine): Iterable<StoredChange | undefined> {
    const [old, now] = [before.#reader, this.#maps];
    // A takeover has left nothing in the old stores but the keys that differ.
    const differing = old instanceof Takeover && old.next === now ? before.#maps : undefined;
    for (const map of before.#maps.stores.keys()) {
      for (const [key] of (differing ?? old).entries(map))
        yield now.get(map, key) ? undefined : changeOf(map, key, old.get(map, key), undefined);
    }
    for (const [map, store] of now.stores) {
      for (const [key] of (differing?.stores.get(map) ?? store).entries()) {
        const entry = store.get(key);
        yield entry && changeOf(map, key, old.get(map, key), entry);
      }
    }
  }

  /** Whether the state has room for the writes. Only near the limit does it look up what they replace. */
  #fits({ map, writes }: MapCommand, context: MachineContext): boolean {
    let most = 0;
    for (const write of writes) most += bytesOfWrite(map, write, context);
    if (most === 0 || context.hasRoomFor(most + bytesOfMap(map))) return true;

    const before = this.#maps.size(map);
    let [growth, size] = [0, before];
    for (const [key, lastWrite] of new Map(writes.map((write) => [write.key, write]))) {
      const current = this.#maps.get(map, key);
      growth += bytesOfWrite(map, lastWrite, context) - bytesOfStored(map, key, current);
      size += (lastWrite.value ? 1 : 0) - (current ? 1 : 0);
    }
    growth += (Math.sign(size) - Math.sign(before)) * bytesOfMap(map);
    return growth <= 0 || context.hasRoomFor(growth);
  }

  /** True if there was such an entry. */
  #write(
    map: string,
    key: string,
    value: Buffer | null,
    lifetime: Lifetime,
    { emit }: MachineContext,
  ): boolean {
    const current = this.#maps.get(map, key);
    const previous = current && retained(valueOf(current));
    if (value) this.#maps.set(map, key, current, value, lifetime);
    else if (current) this.#maps.delete(map, key, current);
    if (value ? !previous?.equals(value) : previous)
      emit({ map, key, value: value ?? undefined, previous } satisfies StoredChange);
    return current !== undefined;
  }

  #deleteAll(ids: readonly EntryId[], context: MachineContext): void {
    for (const { map, key } of ids) this.#write(map, key, null, PERMANENT, context);
  }

  #restoreFormat1(bytes: Buffer): void {
    const chunk = format1ChunkCodec.decode(bytes);
    invariant(chunk, 'A map in the snapshot cannot be read.');
    const takeover = this.#takeover?.deref();
    for (const { key, value, ...lifetime } of chunk.entries) {
      this.#maps.set(chunk.map, key, undefined, value, lifetime);
      takeover?.restored(chunk.map, key, value);
    }
  }
}
