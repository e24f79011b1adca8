import { ByteStore, keyAfter, retained, type StoreEntry } from './byte-store.js';
import type { OpenCursors, Cursor } from './capture.js';

const EXISTED = Buffer.of(1);
const ABSENT = Buffer.of(0);
const NO_CURSORS: readonly StoreCursor[] = [];

/** A store's entries as they were at one moment, to be read once. */
class StoreCursor implements Cursor {
  /** For each key that has changed since and is yet to be read: whether it existed, and its value. */
  #saved: ByteStore | undefined;
  #firstSaved: string | undefined;
  /** The keys below it have been read. */
  #from = '';
  #unread: number;

  constructor(
    private readonly live: ByteStore,
    readonly close: () => void,
  ) {
    this.#unread = live.size;
  }

  save(key: string): void {
    if (key < this.#from || this.#saved?.has(key)) return;
    const value = this.live.get(key);
    (this.#saved ??= new ByteStore()).set(key, value ? EXISTED : ABSENT, value);
    if (this.#firstSaved === undefined || key < this.#firstSaved) this.#firstSaved = key;
  }

  *entries(): Iterable<StoreEntry | undefined> {
    for (let live = this.live.entries(); this.#unread > 0;) {
      let entry = live.next().value;
      const key = this.#firstSaved;
      if (key !== undefined && (!entry || key <= entry[0])) {
        this.#from = keyAfter(key);
        live = this.live.entries(this.#from);
        entry = this.#takeSaved(this.#saved as ByteStore, key);
      } else this.#from = keyAfter((entry as StoreEntry)[0]);
      if (entry) this.#unread--;
      yield entry;
    }
    this.close();
  }

  #takeSaved(saved: ByteStore, key: string): StoreEntry | undefined {
    const image = saved.get(key) as Buffer;
    const entry = image[0] === EXISTED[0] ? ([key, retained(image.subarray(1))] as const) : undefined;
    saved.delete(key);
    this.#firstSaved = saved.firstKey();
    return entry;
  }
}

/** A `ByteStore` that can be read as it was at one moment, while it goes on changing. */
export class CapturableStore extends ByteStore {
  #cursors = NO_CURSORS;

  override set(key: string, head: Uint8Array, body?: Uint8Array): void {
    for (const cursor of this.#cursors) cursor.save(key);
    super.set(key, head, body);
  }

  override delete(key: string): boolean {
    for (const cursor of this.#cursors) cursor.save(key);
    return super.delete(key);
  }

  /** In key order. A step that passes over a newer key gives undefined, so that none takes long. */
  cursor(open: OpenCursors): Iterable<StoreEntry | undefined> {
    const cursor: StoreCursor = new StoreCursor(this, () => {
      this.#cursors = this.#cursors.filter((other) => other !== cursor);
      open.delete(cursor);
    });
    this.#cursors = [...this.#cursors, cursor];
    open.add(cursor);
    return cursor.entries();
  }
}
