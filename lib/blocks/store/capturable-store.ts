import { ByteStore, type Place } from './byte-store.js';
import type { OpenCursors, Cursor } from './capture.js';
import { encodeLength } from './lengths.js';
import type { Run } from './page.js';
import { concat, Span } from './span.js';

const ZERO = Span.of('\0');
const EXISTED = Span.of('\x01');
const ABSENT = ZERO;
const NO_CURSORS: readonly StoreCursor[] = [];

/** A store's entries as they were at one moment, to be read once. */
class StoreCursor implements Cursor {
  /** For each key that has changed since and is yet to be read: whether it existed, and its value. */
  #saved: ByteStore | undefined;
  /** The keys below it have been read. */
  #from = Span.EMPTY;
  #unread: number;

  constructor(
    private readonly live: ByteStore,
    readonly close: () => void,
  ) {
    this.#unread = live.size;
  }

  save({ key, value }: Place): void {
    if (key.compare(this.#from) < 0) return;
    const saved = (this.#saved ??= new ByteStore());
    const place = saved.find(key);
    if (!place.value) saved.put(place, value ? EXISTED : ABSENT, value ?? Span.EMPTY);
  }

  *runs(): Iterable<Run> {
    while (this.#unread > 0) {
      const firstSaved = this.#saved?.firstKey();
      const run = this.live.run(this.#from, firstSaved) ?? this.#takeSaved(firstSaved as Span);
      this.#from = Span.of(concat([run.lastKey, ZERO]));
      this.#unread -= run.count;
      yield run;
    }
    this.close();
  }

  #takeSaved(savedKey: Span): Run {
    const saved = this.#saved as ByteStore;
    const key = Span.of(savedKey.toBuffer());
    const place = saved.find(key);
    const image = place.value as Span;
    const value = image.slice(1);
    const parts = image.slice(0, 1).equals(EXISTED)
      ? [Span.of(concat([encodeLength(key.length), key, encodeLength(value.length), value]))]
      : [];
    saved.remove(place);
    return { count: parts.length, parts, lastKey: key };
  }
}

/** A `ByteStore` that can be read as it was at one moment, while it goes on changing. */
export class CapturableStore extends ByteStore {
  #cursors = NO_CURSORS;

  override put(place: Place, head: Span, body: Span): void {
    for (const cursor of this.#cursors) cursor.save(place);
    super.put(place, head, body);
  }

  override remove(place: Place): void {
    for (const cursor of this.#cursors) cursor.save(place);
    super.remove(place);
  }

  /**
   * In key order. Each run is good until the store's next change. A step that passes over a newer key gives an empty
   * run, so that none takes long.
   */
  cursor(open: OpenCursors): Iterable<Run> {
    const cursor: StoreCursor = new StoreCursor(this, () => {
      this.#cursors = this.#cursors.filter((other) => other !== cursor);
      open.delete(cursor);
    });
    this.#cursors = [...this.#cursors, cursor];
    open.add(cursor);
    return cursor.runs();
  }
}
