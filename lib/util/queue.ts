/** First in, first out, in constant time per item. `Array.shift` is linear on long arrays. */
export class Queue<T> {
  #items: (T | undefined)[] = [];
  #head = 0;

  get length(): number {
    return this.#items.length - this.#head;
  }

  push(item: T): void {
    this.#items.push(item);
  }

  /** The item `offset` places behind the first. */
  at(offset: number): T | undefined {
    return offset < 0 ? undefined : this.#items[this.#head + offset];
  }

  /** Replaces an item that is there. */
  set(offset: number, item: T): void {
    this.#items[this.#head + offset] = item;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.#items[this.#head];
    this.#items[this.#head++] = undefined;
    this.#shrinkIfSparse();
    return item;
  }

  /** Removes the first `count` items, which must be there. */
  dropFirst(count: number): void {
    this.#items.fill(undefined, this.#head, (this.#head += count));
    this.#shrinkIfSparse();
  }

  /** Takes out the items that match, and returns them. */
  remove(matches: (item: T) => boolean): T[] {
    const removed: T[] = [];
    const items = this.#items;
    let end = this.#head;
    for (let index = end; index < items.length; index++) {
      const item = items[index] as T;
      if (matches(item)) removed.push(item);
      else items[end++] = item;
    }
    items.length = end;
    return removed;
  }

  /** Puts these ahead of the first. It takes time in proportion to the whole queue. */
  prepend(items: readonly T[]): void {
    this.#items = [...items, ...this];
    this.#head = 0;
  }

  /** Empties the queue and returns what it held. */
  takeAll(): T[] {
    const all = [...this];
    this.#items = [];
    this.#head = 0;
    return all;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (let offset = 0; offset < this.length; offset++) yield this.at(offset) as T;
  }

  #shrinkIfSparse(): void {
    if (this.#head < 256 || this.#head < this.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }
}
