import { Buffer } from 'node:buffer';
import { QuorateError } from '../../core/errors.js';
import { Queue } from '../../util/queue.js';
import type { OpenCursors } from '../store/capture.js';
import { inChunks } from '../store/chunks.js';
import type { Span } from '../store/span.js';
import type { Extra } from './codecs.js';
import { FIRST_REVISION } from './entry.js';
import { mostBytesOfChange, Segment, SEGMENT_BYTES, type Change } from './segment.js';

/** What is kept beside the newest segment. */
export const HISTORY_BYTES = 8 * 2 ** 20;
export const MAX_DROPPED_MAPS = 10_000;
/** The subject under which all watches are told to read on. No map has this name. */
export const ALL_MAPS = '';
const MAX_GAPS = 64;

/** A cluster that makes fewer changes than this, on average, never reaches the revisions of one that is founded later. */
const REVISIONS_PER_MS = 1000;
/** Even a clock that is centuries ahead leaves room to count in safe integers. */
const HIGHEST_START = 2 ** 53 - 2 ** 48;

/** The revisions between these two are not this cluster's. An ancestor or a rival may have given them out. */
interface Gap {
  readonly after: number;
  readonly before: number;
}

/** The revisions, and the latest changes of all maps. It is replicated state: every replica keeps and drops the same. */
export class History {
  /** The last that was given out. 0 until revisions begin, with the first command that is not of format 1. */
  revision = 0;
  /** Changes of any map up to this revision may be missing. */
  #floor = 0;
  #gaps: readonly Gap[] = [];
  /** The last revision that has been dropped, by map. The map that lost one longest ago comes first. */
  readonly #dropped = new Map<string, number>();
  readonly #segments = new Queue<Segment>();
  #newest: Segment | undefined;
  /** Of all segments but the newest. */
  #bytes = 0;
  /** The memory of a dropped segment. Every 64 MB of garbage outside the heap would cost a full collection. */
  #spare: Buffer | undefined;
  #hasWarning = false;

  get hasBegun(): boolean {
    return this.revision > 0;
  }

  /** True if the floor may soon rise. Watches of quiet maps must then read on, or it would pass them. */
  takeWarning(): boolean {
    const hasWarning = this.#hasWarning;
    this.#hasWarning = false;
    return hasWarning;
  }

  /** From here on, revisions are those of the cluster that was founded at this time. */
  enter(foundedAt: number, hasEntries: boolean): void {
    const start = Math.min(Math.max(foundedAt * REVISIONS_PER_MS, FIRST_REVISION), HIGHEST_START);
    if (start <= this.revision) return;
    if (!this.hasBegun && hasEntries) this.#floor = start;
    const gaps = [...this.#gaps, { after: this.revision, before: start }];
    if (gaps.length > MAX_GAPS) this.#floor = Math.max(this.#floor, (gaps.shift() as Gap).before);
    this.#gaps = gaps;
    this.revision = start;
  }

  /** Returns the change's revision. It copies the spans. */
  record(map: string, key: Span, value: Span | undefined, previous: Span | undefined): number {
    if (!this.hasBegun) return FIRST_REVISION;
    const bytes = mostBytesOfChange(map, key, value, previous);
    let segment = this.#newest;
    if (segment?.last !== this.revision || !segment.hasRoomFor(bytes)) {
      this.#closeNewest();
      this.#segments.push((segment = this.#newest = new Segment(this.revision + 1, this.#memoryFor(bytes))));
    }
    segment.append(map, key, value, previous);
    return ++this.revision;
  }

  /**
   * Calls `visit` for the changes after this revision, until it returns false. They include all of this map, and may
   * include others. Throws `COMPACTED` if any may be missing.
   */
  scan(map: string, after: number, visit: (change: Change, revision: number) => boolean): void {
    this.#checkKept(map, after);
    const segments = this.#segments;
    let index = segments.length;
    while (index > 0 && (segments.at(index - 1) as Segment).last > after) index--;
    for (let segment; (segment = segments.at(index)); index++)
      if (segment.lastRevisionOf(map) > after && !segment.scan(after, visit)) return;
  }

  /** The history as it is now, to be read later. */
  capture(open: OpenCursors): Iterable<Extra> {
    if (!this.hasBegun) return [];
    const head = {
      type: 'revisions',
      revision: this.revision,
      floor: this.#floor,
      gaps: [...this.#gaps],
    } as const;
    const dropped = Array.from(this.#dropped, ([map, revision]) => ({ map, revision }));
    const unread = new Queue<{ segment: Segment; image: () => Extra }>();
    for (const segment of this.#segments) {
      segment.readers++;
      unread.push({ segment, image: segment.capture() });
    }
    const passFirst = (): void => {
      const first = unread.shift();
      if (first) first.segment.readers--;
    };
    open.add({
      close() {
        while (unread.length > 0) passFirst();
      },
    });
    return (function* () {
      yield head;
      for (const maps of inChunks(dropped, ({ map }) => map.length)) yield { type: 'dropped', maps };
      for (let first; (first = unread.at(0)); passFirst()) yield first.image();
    })();
  }

  restore(extra: Exclude<Extra, { type: 'bounded' }>): void {
    switch (extra.type) {
      case 'revisions':
        ({ revision: this.revision, floor: this.#floor, gaps: this.#gaps } = extra);
        return;
      case 'dropped':
        for (const { map, revision } of extra.maps) this.#dropped.set(map, revision);
        return;
      case 'segment':
        this.#closeNewest();
        this.#segments.push((this.#newest = Segment.from(extra)));
    }
  }

  #checkKept(map: string, from: number): void {
    const oldest = Math.max(this.#floor, this.#dropped.get(map) ?? 0);
    const isForeign =
      from > this.revision || this.#gaps.some(({ after, before }) => after < from && from < before);
    if (from >= oldest && !isForeign) return;
    const cause = isForeign
      ? `Revision ${from} is not in this cluster's history. It may have been lost in a reset, a restore or a forced recovery.`
      : `The changes of map "${map}" after revision ${from} are no longer kept, only those after ${oldest}.`;
    throw new QuorateError(
      'COMPACTED',
      `${cause} List the map again, and watch from the revision of that list.`,
    );
  }

  #closeNewest(): void {
    this.#bytes += this.#newest?.bytes ?? 0;
    while (this.#bytes > HISTORY_BYTES) this.#drop(this.#segments.shift() as Segment);
  }

  #drop(segment: Segment): void {
    const dropped = this.#dropped;
    this.#bytes -= segment.bytes;
    if (segment.readers === 0) this.#spare = segment.memory;
    for (const map of segment.maps) {
      dropped.delete(map);
      dropped.set(map, segment.lastRevisionOf(map));
    }
    this.#hasWarning = dropped.size > MAX_DROPPED_MAPS / 2;
    for (const [map, revision] of dropped) {
      if (dropped.size <= MAX_DROPPED_MAPS) break;
      this.#floor = Math.max(this.#floor, revision);
      dropped.delete(map);
    }
  }

  #memoryFor(changeBytes: number): Buffer {
    const [bytes, spare] = [Math.max(changeBytes, SEGMENT_BYTES), this.#spare];
    this.#spare = undefined;
    return spare && spare.length >= bytes && spare.length <= 1.125 * bytes
      ? spare
      : Buffer.allocUnsafeSlow(bytes);
  }
}
