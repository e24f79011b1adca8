import { Buffer } from 'node:buffer';
import { invariant } from '../../core/errors.js';
import { writeLength } from '../store/lengths.js';
import type { Span } from '../store/span.js';
import { BAD_CHUNK, type Extra } from './codecs.js';
import { Reader } from './reader.js';

/*
 * A segment has changes with consecutive revisions. Each is this record in Avro, in memory and in snapshots:
 *
 *   map: int, a place in the segment's list of names
 *   key: string
 *   value: null | bytes
 *   previous: null | bytes
 */

export const SEGMENT_BYTES = 64 * 1024;
/** What a name takes on the heap, beside its characters. */
const NAME_BYTES = 96;
/** No less than a record takes beside its key and values. */
const FRAMING_BYTES = 20;
const RECORDS_PER_MARK = 32;

export type SegmentImage = Extract<Extra, { type: 'segment' }>;

/** Its spans are good until the next change. */
export interface Change {
  readonly map: string;
  readonly key: Span;
  readonly value: Span | undefined;
  readonly previous: Span | undefined;
}

/** No less than `append` counts for a change. */
export const mostBytesOfChange = (map: string, key: Span, value?: Span, previous?: Span): number =>
  FRAMING_BYTES + NAME_BYTES + 2 * map.length + key.length + (value?.length ?? 0) + (previous?.length ?? 0);

function writeNullable(span: Span | undefined, bytes: Buffer, at: number): number {
  const end = writeLength(span ? 1 : 0, bytes, at);
  return span ? span.copyTo(bytes, writeLength(span.length, bytes, end)) : end;
}

function readChange(reader: Reader, maps: readonly string[]): Change {
  const map = maps[reader.number()];
  invariant(map !== undefined, BAD_CHUNK);
  return { map, key: reader.span(), value: reader.nullableSpan(), previous: reader.nullableSpan() };
}

/** A part of the history. It only grows, so a capture need only note how long it is. */
export class Segment {
  /** How many captures have yet to read it. */
  readers = 0;
  #count = 0;
  #end = 0;
  #nameBytes = 0;
  readonly #maps: string[] = [];
  readonly #places = new Map<string, number>();
  /** By the map's place: how far its last change is from the first of the segment. */
  readonly #lastChanges: number[] = [];
  #lastPlace = 0;
  /** Where every `RECORDS_PER_MARK`th record begins. */
  readonly #marks: number[] = [];

  /** `memory` must have room for `SEGMENT_BYTES`, and for the first change. */
  constructor(
    /** The revision of its first change. */
    readonly first: number,
    readonly memory: Buffer,
  ) {}

  static from({ first, maps, records }: SegmentImage): Segment {
    const segment = new Segment(first, Buffer.allocUnsafeSlow(Math.max(SEGMENT_BYTES, records.length)));
    for (const reader = new Reader(BAD_CHUNK, records); !reader.isAtEnd;) {
      const { map, key, value, previous } = readChange(reader, maps);
      segment.append(map, key, value, previous);
    }
    return segment;
  }

  get last(): number {
    return this.first + this.#count - 1;
  }

  /** What it counts for. That follows from its contents, and so is the same at every replica. */
  get bytes(): number {
    return Math.max(SEGMENT_BYTES, this.#end + this.#nameBytes);
  }

  hasRoomFor(bytes: number): boolean {
    return this.#end + this.#nameBytes + bytes <= SEGMENT_BYTES;
  }

  append(map: string, key: Span, value: Span | undefined, previous: Span | undefined): void {
    const { memory } = this;
    const place = this.#maps[this.#lastPlace] === map ? this.#lastPlace : this.#placeOf(map);
    if (this.#count % RECORDS_PER_MARK === 0) this.#marks.push(this.#end);
    this.#lastChanges[place] = this.#count++;
    const keyEnd = key.copyTo(memory, writeLength(key.length, memory, writeLength(place, memory, this.#end)));
    this.#end = writeNullable(previous, memory, writeNullable(value, memory, keyEnd));
  }

  /** 0 if it has no change of this map. */
  lastRevisionOf(map: string): number {
    const place = this.#places.get(map);
    return place === undefined ? 0 : this.first + (this.#lastChanges[place] as number);
  }

  get maps(): readonly string[] {
    return this.#maps;
  }

  /** Calls `visit` for each change of any map after this revision. False if `visit` has stopped that, by returning false. */
  scan(after: number, visit: (change: Change, revision: number) => boolean): boolean {
    const mark = Math.floor(Math.max(0, after + 1 - this.first) / RECORDS_PER_MARK);
    const reader = new Reader(BAD_CHUNK, this.memory, this.#marks[mark] ?? this.#end, this.#end);
    for (let revision = this.first + mark * RECORDS_PER_MARK; !reader.isAtEnd; revision++) {
      const change = readChange(reader, this.#maps);
      if (revision > after && !visit(change, revision)) return false;
    }
    return true;
  }

  /** Returns a function that gives the segment as it is now. Its memory must not be reused before that is called. */
  capture(): () => SegmentImage {
    const [end, names] = [this.#end, this.#maps.length];
    return () => ({
      type: 'segment',
      first: this.first,
      maps: this.#maps.slice(0, names),
      records: this.memory.subarray(0, end),
    });
  }

  #placeOf(map: string): number {
    let place = this.#places.get(map);
    if (place === undefined) {
      this.#places.set(map, (place = this.#maps.push(map) - 1));
      this.#nameBytes += NAME_BYTES + 2 * map.length;
    }
    return (this.#lastPlace = place);
  }
}
