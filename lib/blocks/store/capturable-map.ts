import { Heap } from '../../util/heap.js';
import type { OpenCursors, Cursor } from './capture.js';

export interface Sequenced {
  /** The value's position in its map's order. The map sets it, so a value can be in only one map. */
  sequence: number;
}

type ImageOf<K, V, Image> = (value: V, key: K) => Image;

interface Saved<Image> {
  readonly sequence: number;
  readonly image: Image;
}

/** A map's values as they were at one moment, to be read once. */
class MapCursor<K, V extends Sequenced, Image> implements Cursor {
  /** The images of the values that have changed or gone, and are yet to be read. */
  readonly #saved = new Heap<Saved<Image>>((a, b) => a.sequence < b.sequence);
  readonly #savedSequences = new Set<number>();
  #lastRead = 0;

  constructor(
    private readonly lastSequence: number,
    private readonly imageOf: ImageOf<K, V, Image>,
    readonly close: () => void,
  ) {}

  save(key: K, value: V): void {
    const { sequence } = value;
    if (sequence <= this.#lastRead || sequence > this.lastSequence || this.#savedSequences.has(sequence))
      return;
    this.#savedSequences.add(sequence);
    this.#saved.push({ sequence, image: this.imageOf(value, key) });
  }

  /** A Map's iterator follows changes, and meets the values in the order of their sequence numbers. */
  *images(live: Map<K, V>): Iterable<Image> {
    for (const [key, value] of live) {
      const { sequence } = value;
      if (sequence > this.lastSequence) break;
      while ((this.#saved.first?.sequence ?? Infinity) <= sequence) yield this.#takeSaved();
      if (sequence <= this.#lastRead) continue;
      this.#lastRead = sequence;
      yield this.imageOf(value, key);
    }
    while (this.#saved.length > 0) yield this.#takeSaved();
    this.close();
  }

  #takeSaved(): Image {
    const { sequence, image } = this.#saved.shift() as Saved<Image>;
    this.#savedSequences.delete(sequence);
    this.#lastRead = sequence;
    return image;
  }
}

const NO_CURSORS: readonly never[] = [];

/** A `Map` of objects that can be read as it was at one moment, while it goes on changing by any means but `clear`. */
export class CapturableMap<K, V extends Sequenced> extends Map<K, V> {
  #lastSequence = 0;
  #cursors: readonly Pick<MapCursor<K, V, unknown>, 'save'>[] = NO_CURSORS;

  override set(key: K, value: V): this {
    const previous = this.get(key);
    if (previous) this.willChange(key, previous);
    value.sequence = previous?.sequence ?? ++this.#lastSequence;
    return super.set(key, value);
  }

  override delete(key: K): boolean {
    const previous = this.#cursors.length > 0 ? this.get(key) : undefined;
    if (previous) this.willChange(key, previous);
    return super.delete(key);
  }

  /** Call it before changing a value in place. */
  willChange(key: K, value: V): void {
    for (const cursor of this.#cursors) cursor.save(key, value);
  }

  /** In the map's order. `imageOf` must give something that later changes to the value leave alone. */
  cursor<Image>(open: OpenCursors, imageOf: ImageOf<K, V, Image>): Iterable<Image> {
    const cursor: MapCursor<K, V, Image> = new MapCursor(this.#lastSequence, imageOf, () => {
      this.#cursors = this.#cursors.filter((other) => other !== cursor);
      open.delete(cursor);
    });
    this.#cursors = [...this.#cursors, cursor];
    open.add(cursor);
    return cursor.images(this);
  }
}
