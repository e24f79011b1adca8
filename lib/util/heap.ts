/** A binary heap: the first item is the one that precedes all others. */
export class Heap<T> {
  readonly #items: T[] = [];

  constructor(private readonly precedes: (a: T, b: T) => boolean) {}

  get length(): number {
    return this.#items.length;
  }

  get first(): T | undefined {
    return this.#items[0];
  }

  push(item: T): void {
    const items = this.#items;
    let index = items.length;
    for (; index > 0 && this.precedes(item, items[(index - 1) >> 1] as T); index = (index - 1) >> 1) {
      items[index] = items[(index - 1) >> 1] as T;
    }
    items[index] = item;
  }

  shift(): T | undefined {
    const items = this.#items;
    const first = items[0];
    const last = items.pop() as T;
    if (items.length === 0) return first;
    let index = 0;
    for (let child = 1; child < items.length; index = child, child = 2 * child + 1) {
      if (child + 1 < items.length && this.precedes(items[child + 1] as T, items[child] as T)) child++;
      if (!this.precedes(items[child] as T, last)) break;
      items[index] = items[child] as T;
    }
    items[index] = last;
    return first;
  }
}
