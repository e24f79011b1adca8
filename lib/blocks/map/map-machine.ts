import { invariant } from '../../core/errors.js';
import type { Capture, Machine, MachineContext, Result } from '../../core/machine.js';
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
  encodeExtraChunk,
  format1ChunkCodec,
  isEntriesChunk,
  isExtraChunk,
  isFormat1Chunk,
  readEntriesChunk,
  readExtraChunk,
  readQuery,
  type Extra,
} from './codecs.js';
import { readCommand } from './command.js';
import { isEntry, valueOf } from './entry.js';
import { History } from './history.js';
import { encodeListing } from './listing.js';
import { Maps, valueIn, type MapReader } from './maps.js';
import { changesPage, listPage } from './pages.js';
import { Takeover } from './takeover.js';
import { BYTES_PER_STEP, ENTRIES_PER_STEP } from './step.js';
import { Writer } from './writer.js';

/** Saving or restoring an entry takes as long as this many bytes do. */
const ENTRY_WORK_BYTES = 48;

const workOf = ({ count, parts }: Run): number =>
  parts.reduce((sum, { length }) => sum + length, ENTRY_WORK_BYTES * Math.max(count, 1));

interface MapImage {
  readonly map: string;
  readonly runs: Iterable<Run>;
  /** Undefined unless the map has been bounded. */
  readonly indexedTo: string | null | undefined;
}

function* chunksOf(
  history: Iterable<Extra>,
  bounds: Iterable<{ map: string; lastKey: string }>,
  maps: Iterable<MapImage>,
): Iterable<Buffer> {
  for (const extra of history) yield encodeExtraChunk(extra);
  for (const chunk of inChunks(bounds, ({ map, lastKey }) => ENTRY_WORK_BYTES + map.length + lastKey.length))
    yield chunkCodec.encode({ type: 'bounds', maps: chunk });
  for (const { map, runs, indexedTo } of maps) {
    if (indexedTo !== undefined) yield encodeExtraChunk({ type: 'bounded', map, indexedTo });
    for (const chunk of inChunks(runs, workOf)) yield encodeEntriesChunk(map, chunk);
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
  readonly #writer = new Writer(this.#maps);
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
    return this.#writer.apply(readCommand(batch, start, end), context);
  }

  dueAt(): number {
    return this.#maps.lifetimes.dueAt;
  }

  advance(context: MachineContext): void {
    if (this.dueAt() > context.expiryTime) return;
    const expired = this.#maps.lifetimes.expiredBy(context.expiryTime, ENTRIES_PER_STEP);
    // Commands of format 1 must see the entries that they first saw.
    this.#writer.end(expired, context, this.#maps.history.hasBegun ? BYTES_PER_STEP : Infinity);
  }

  sessionEnded(context: MachineContext): void {
    for (let ids; (ids = this.#maps.lifetimes.ofSession(context.session, ENTRIES_PER_STEP)).length > 0;)
      this.#writer.end(ids, context);
  }

  query(bytes: Buffer): Result {
    const query = readQuery(bytes);
    // No query runs during a restore, so a page never meets a takeover.
    if (query.type === 'list') return listPage(this.#maps, query);
    if (query.type === 'changes') return changesPage(this.#maps, query);
    const { type, map, key } = query;
    switch (type) {
      case 'getEntry':
        return this.#reader.get(map, key)?.toBuffer() ?? null;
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
    const { stores, history } = this.#maps;
    return captureWith((cursors) =>
      chunksOf(
        history.capture(cursors),
        stores.cursor(cursors, (store, map) => ({ map, lastKey: String(store.lastKey()) })),
        stores.cursor(cursors, (store, map) => ({
          map,
          runs: store.cursor(cursors),
          indexedTo: store.ages?.indexedTo,
        })),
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
    previous.#maps.history = new History();
    this.#takeover = new WeakRef(takeover);
  }

  restore(bytes: Buffer): void {
    if (isFormat1Chunk(bytes)) return this.#restoreFormat1(bytes);
    if (isEntriesChunk(bytes)) return this.#restoreEntries(bytes);
    if (isExtraChunk(bytes)) return this.#restoreExtra(readExtraChunk(bytes));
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

  #restoreExtra(extra: Extra): void {
    if (extra.type === 'bounded') this.#maps.restoreBound(extra.map, extra.indexedTo);
    else this.#maps.history.restore(extra);
  }

  #restoreEntries(bytes: Buffer): void {
    const { map, entries } = readEntriesChunk(bytes);
    const takeover = this.#takeover?.deref();
    for (const { key, entry } of entries) {
      invariant(isEntry(entry), BAD_CHUNK);
      this.#maps.restore(map, key, entry);
      takeover?.restored(map, key, valueOf(entry));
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
