const MIN_SLOTS = 4;
const MAX_EMPTY_SLOTS = 256;

/**
 * A queue for a steady flow of items that hold large buffers. A `Queue` keeps moving to a new array. If the one that it
 * leaves is in V8's old generation, that keeps its items alive until a full collection. A ring stays in one array.
 */
export class Ring<T> {
  length = 0;
  /** Their number is a power of two. */
  #slots: (T | undefined)[] = [];
  #head = 0;

  push(item: T): void {
    if (this.length === this.#slots.length) this.#grow();
    this.set(this.length++, item);
  }

  /** The item `offset` places behind the first. */
  at(offset: number): T | undefined {
    return offset >= 0 && offset < this.length ? this.#slots[this.#placeOf(offset)] : undefined;
  }

  /** Replaces an item that is there. */
  set(offset: number, item: T): void {
    this.#slots[this.#placeOf(offset)] = item;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.#slots[this.#head];
    this.#slots[this.#head] = undefined;
    this.#head = this.#placeOf(1);
    if (--this.length === 0 && this.#slots.length > MAX_EMPTY_SLOTS) this.#slots = [];
    return item;
  }

  #placeOf(offset: number): number {
    return (this.#head + offset) & (this.#slots.length - 1);
  }

  #grow(): void {
    const slots = new Array<T | undefined>(Math.max(MIN_SLOTS, 2 * this.length));
    for (let offset = 0; offset < this.length; offset++) slots[offset] = this.at(offset);
    this.#slots.fill(undefined);
    this.#slots = slots;
    this.#head = 0;
  }
}
