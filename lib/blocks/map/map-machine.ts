import { isDeepStrictEqual } from 'node:util';
import { invariant } from '../../core/errors.js';
import {
  stateFull,
  type Capture,
  type Machine,
  type MachineContext,
  type Result,
} from '../../core/machine.js';
import { defineBlock } from '../../machines/block.js';
import { captureWith, snapshotBy } from '../store/capture.js';
import { inChunks } from '../store/chunks.js';
import type { Run } from '../store/page.js';
import { Span } from '../store/span.js';
import { changeOf, type StoredChange } from './change.js';
import {
  BAD_CHUNK,
  chunkCodec,
  encodeEntriesChunk,
  format1ChunkCodec,
  isEntriesChunk,
  isFormat1Chunk,
  readEntriesChunk,
  readQuery,
} from './codecs.js';
import { CHECK_FAILED, readCommand, type MapCommand, type Write } from './command.js';
import { createdOf, isEntry, lifetimeOf, PERMANENT, valueOf, type Lifetime } from './entry.js';
import type { EntryId } from './lifetimes.js';
import { encodeListing } from './listing.js';
import {
  bytesOfEntry,
  bytesOfMap,
  bytesOfStored,
  Maps,
  mostBytesOfMap,
  valueIn,
  type MapReader,
} from './maps.js';
import { Takeover } from './takeover.js';

/** One `advance` deletes at most this many entries, so that a mass expiry does not hold the event loop. */
const EXPIRIES_PER_RUN = 2000;
/** Saving or restoring an entry takes as long as this many bytes do. */
const ENTRY_WORK_BYTES = 48;

function matches(current: Span | undefined, expected: Span | undefined, json: boolean): boolean {
  if (!current || !expected) return current === expected;
  if (current.equals(expected)) return true;
  return json && isDeepStrictEqual(JSON.parse(current.toString()), JSON.parse(expected.toString()));
}

const lifetimeFor = ({ ttlMs, ephemeral }: Write, context: MachineContext): Lifetime =>
  ttlMs || ephemeral
    ? { expiresAt: ttlMs && context.expiryTime + ttlMs, session: ephemeral ? context.session : 0 }
    : PERMANENT;

const bytesOfWrite = (map: string, write: Write, context: MachineContext): number =>
  write.value ? bytesOfEntry(map, write.key, write.value.length, lifetimeFor(write, context)) : 0;

const workOf = ({ count, parts }: Run): number =>
  parts.reduce((sum, { length }) => sum + length, ENTRY_WORK_BYTES * Math.max(count, 1));

function* chunksOf(
  bounds: Iterable<{ map: string; lastKey: string }>,
  maps: Iterable<[string, Iterable<Run>]>,
): Iterable<Buffer> {
  for (const chunk of inChunks(bounds, ({ map, lastKey }) => ENTRY_WORK_BYTES + map.length + lastKey.length))
    yield chunkCodec.encode({ type: 'bounds', maps: chunk });
  for (const [map, cursor] of maps)
    for (const runs of inChunks(cursor, workOf)) yield encodeEntriesChunk(map, runs);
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
  peek(map: string, key: string): Span | undefined {
    return valueIn(this.#reader, map, Span.of(key));
  }

  apply(bytes: Buffer, context: MachineContext): Result {
    return this.applyInPlace(bytes, 0, bytes.length, context);
  }

  applyInPlace(batch: Buffer, start: number, end: number, context: MachineContext): Result {
    const command = readCommand(batch, start, end);
    const { map, json, checks, writes } = command;
    for (const { key, value } of checks)
      if (!matches(valueIn(this.#maps, map, key), value, json)) return CHECK_FAILED;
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
    const { type, map, key } = readQuery(bytes);
    switch (type) {
      case 'get':
        return valueIn(this.#reader, map, key)?.toBuffer() ?? null;
      case 'getText':
        return valueIn(this.#reader, map, key)?.toString() ?? null;
      case 'has':
        return this.#reader.get(map, key) !== undefined;
      case 'size':
        return this.#reader.size(map);
      case 'entries':
        return encodeListing(this.#reader, map);
    }
  }

  capture(): Capture {
    const { stores } = this.#maps;
    return captureWith((cursors) =>
      chunksOf(
        stores.cursor(cursors, (store, map) => ({ map, lastKey: String(store.lastKey()) })),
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
    if (isEntriesChunk(bytes)) return this.#restoreEntries(bytes);
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk?.type === 'bounds', BAD_CHUNK);
    for (const { map, lastKey } of chunk.maps) this.#takeover?.deref()?.expect(map, lastKey);
  }

  /** Listeners that follow the changes end up with this state, although they skip the steps between. */
  *replaces(before: MapMachine): Iterable<StoredChange | undefined> {
    const [old, now] = [before.#reader, this.#maps];
    // A takeover has left nothing in the old stores but the keys that differ.
    const differing = old instanceof Takeover && old.next === now ? before.#maps : undefined;
    for (const map of before.#maps.stores.keys()) {
      for (const [text] of (differing ?? old).entries(map)) {
        const key = Span.of(text);
        yield now.get(map, key) ? undefined : changeOf(map, key, valueIn(old, map, key), undefined);
      }
    }
    for (const [map, store] of now.stores) {
      for (const [text] of (differing?.stores.get(map) ?? store).entries()) {
        const key = Span.of(text);
        const entry = store.get(key);
        yield entry && changeOf(map, key, valueIn(old, map, key), valueOf(entry));
      }
    }
  }

  /** Whether the state has room for the writes. Only near the limit does it look up what they replace. */
  #fits({ map, writes }: MapCommand, context: MachineContext): boolean {
    let most = 0;
    for (const write of writes) most += bytesOfWrite(map, write, context);
    if (most === 0 || context.hasRoomFor(most + mostBytesOfMap(map))) return true;

    const before = this.#maps.size(map);
    let [growth, size] = [0, before];
    for (const lastWrite of new Map(writes.map((write) => [write.key.toString(), write])).values()) {
      const { key } = lastWrite;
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
    key: Span,
    value: Span | undefined,
    lifetime: Lifetime,
    context: MachineContext,
  ): boolean {
    const change = context.hasListeners && changeOf(map, key, valueIn(this.#maps, map, key), value);
    const existed = value ? this.#maps.set(map, key, value, lifetime) : this.#maps.delete(map, key);
    if (change) context.emit(change);
    return existed;
  }

  #deleteAll(ids: readonly EntryId[], context: MachineContext): void {
    for (const { map, key } of ids) this.#write(map, key, undefined, PERMANENT, context);
  }

  #restoreEntries(bytes: Buffer): void {
    const { map, entries } = readEntriesChunk(bytes);
    const takeover = this.#takeover?.deref();
    for (const { key, entry } of entries) {
      invariant(isEntry(entry), BAD_CHUNK);
      const value = valueOf(entry);
      this.#maps.set(map, key, value, lifetimeOf(entry), createdOf(entry));
      takeover?.restored(map, key, value);
    }
    const last = entries.at(-1);
    if (last) takeover?.reached(map, last.key.toString());
  }

  #restoreFormat1(bytes: Buffer): void {
    const chunk = format1ChunkCodec.decode(bytes);
    invariant(chunk, BAD_CHUNK);
    const takeover = this.#takeover?.deref();
    for (const entry of chunk.entries) {
      const [key, value] = [Span.of(entry.key), Span.of(entry.value)];
      this.#maps.set(chunk.map, key, value, entry);
      takeover?.restored(chunk.map, key, value);
    }
  }
}
