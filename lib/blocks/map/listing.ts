import { constants } from 'node:buffer';
import { bisect } from '../../util/bisect.js';
import { QuorateError } from '../../core/errors.js';
import type { Memory } from '../../core/env.js';
import { Span } from '../store/span.js';
import { createdOf, valueOf } from './entry.js';
import type { MapReader } from './maps.js';

/*
 * The result of the query `entries`, which never leaves its member: the count, and then for each entry its place
 * in the order of creation, the lengths of its key and value (all u32), the key and the value.
 */

const COUNT_BYTES = 4;
const HEAD_BYTES = 12;
/** What V8 takes for an array of two, and for its slot in another. */
const PAIR_BYTES = 72;
/** The heap is looked at once for this much decoded, so a small map is never refused. */
const BYTES_PER_CHECK = 128 * 1024;
/** Shares of the heap's limit. V8 may give up above the lower one. The gap keeps collections few. */
const HEAP = { collectAbove: 0.88, refuseAbove: 0.8 };

const CURE = 'Read them in pages with list()';

/** The index of the first element that is not below `number`. */
const lowerBound = (sorted: Float64Array, number: number): number =>
  bisect(sorted.length, (index) => (sorted[index] as number) < number);

/** It allocates outside V8's heap, so a large map cannot fill that. */
export function encodeListing(reader: MapReader, map: string): Buffer {
  const created = new Float64Array(reader.size(map));
  let count = 0;
  let bytes = COUNT_BYTES;
  for (const [key, entry] of reader.entries(map)) {
    created[count++] = createdOf(entry);
    bytes += HEAD_BYTES + Buffer.byteLength(key) + valueOf(entry).length;
  }
  if (bytes > constants.MAX_LENGTH)
    throw new QuorateError('TOO_LARGE', `The entries of map "${map}" do not fit in one buffer. ${CURE}.`);
  created.sort();

  // In a takeover, entries come from two states, whose numbers may coincide.
  const ties = new Uint8Array(count);
  const listing = Buffer.allocUnsafe(bytes);
  let at = listing.writeUInt32LE(count);
  for (const [key, entry] of reader.entries(map)) {
    const value = valueOf(entry);
    const first = lowerBound(created, createdOf(entry));
    const keyBytes = Buffer.byteLength(key);
    at = listing.writeUInt32LE(first + (ties[first] as number)++, at);
    at = listing.writeUInt32LE(keyBytes, at);
    at = listing.writeUInt32LE(value.length, at);
    at += listing.write(key, at, keyBytes);
    at = value.copyTo(listing, at);
  }
  return listing;
}

function hasRoom(memory: Memory, bytes: number): boolean {
  const limit = memory.heapLimit();
  if (bytes > HEAP.refuseAbove * limit) return false;
  if (memory.heapUsed() + bytes <= HEAP.collectAbove * limit) return true;
  memory.collectGarbage();
  return memory.heapUsed() + bytes <= HEAP.refuseAbove * limit;
}

/** Oldest key first. Only decoding shows what a codec's values take, so it watches the heap as it goes. */
export function decodeListing<V>(
  listing: Buffer,
  decode: (value: Span) => V,
  memory?: Memory,
): [string, V][] {
  const count = listing.readUInt32LE();
  const checkRoom = (bytes: number): void => {
    if (!memory || hasRoom(memory, bytes)) return;
    throw new QuorateError(
      'TOO_LARGE',
      `The ${count} entries of this map do not fit in the heap that this process has left. ${CURE}, or raise --max-old-space-size.`,
    );
  };
  if (listing.length > BYTES_PER_CHECK) checkRoom(count * PAIR_BYTES);

  const pairs = new Array<[string, V]>(count);
  for (let at = COUNT_BYTES, checkedAt = 0; at < listing.length;) {
    const keyAt = at + HEAD_BYTES;
    const valueAt = keyAt + listing.readUInt32LE(at + 4);
    const end = valueAt + listing.readUInt32LE(at + 8);
    if (end - checkedAt > BYTES_PER_CHECK) {
      checkRoom(end - at);
      checkedAt = end;
    }
    const key = listing.toString('utf8', keyAt, valueAt);
    pairs[listing.readUInt32LE(at)] = [key, decode(new Span(listing, valueAt, end))];
    at = end;
  }
  return pairs;
}
