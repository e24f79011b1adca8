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
    let place = items.length;
    for (; place > 0 && this.precedes(item, items[(place - 1) >> 1] as T); place = (place - 1) >> 1) {
      items[place] = items[(place - 1) >> 1] as T;
    }
    items[place] = item;
  }

  shift(): T | undefined {
    const items = this.#items;
    const first = items[0];
    const last = items.pop() as T;
    if (items.length === 0) return first;
    let place = 0;
    for (let child = 1; child < items.length; place = child, child = 2 * child + 1) {
      if (child + 1 < items.length && this.precedes(items[child + 1] as T, items[child] as T)) child++;
      if (!this.precedes(items[child] as T, last)) break;
      items[place] = items[child] as T;
    }
    items[place] = last;
    return first;
  }
}
