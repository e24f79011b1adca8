const mix = (hash: number, value: number): number => {
  const product = Math.imul(hash ^ value, 0x9e3779b1);
  return product ^ (product >>> 15);
};

/** What a value counts for, beside the length of its text. */
const VALUE_BYTES = 8;

const scratch = new DataView(new ArrayBuffer(8));

/**
 * A hash of the JSON chunks of a state. The order of an object's keys never counts, and that of an array's items only
 * if `isOrdered`, because a restored machine may list the same things in another order. Logs hold these hashes.
 */
export class StateDigest {
  value = 0;
  /** Roughly the size of what has been added. */
  bytes = 0;

  constructor(
    private readonly isOrdered: boolean,
    private readonly maxBytes = Infinity,
  ) {}

  /** Throws past `maxBytes`, which also ends the walk through a cyclic value. */
  add(chunk: unknown): void {
    // Where one chunk of items ends and the next begins does not count either.
    this.value = this.#withItems(this.value, Array.isArray(chunk) ? chunk : [chunk]);
  }

  #withItems(hash: number, items: readonly unknown[]): number {
    for (const item of items) hash = this.isOrdered ? mix(hash, this.#of(item)) : (hash + this.#of(item)) | 0;
    return hash;
  }

  #of(value: unknown): number {
    this.bytes += VALUE_BYTES + (typeof value === 'string' ? value.length : 0);
    if (this.bytes > this.maxBytes) throw new RangeError('The state is too large to digest.');
    if (typeof value === 'number') {
      // JSON has no -0.
      scratch.setFloat64(0, value + 0);
      return mix(mix(1, scratch.getInt32(0)), scratch.getInt32(4));
    }
    if (typeof value === 'string') {
      let hash = 2;
      for (let at = 0; at < value.length; at++) hash = mix(hash, value.charCodeAt(at));
      return mix(hash, value.length);
    }
    if (typeof value !== 'object' || value === null) return mix(3, value === null ? 0 : value ? 1 : 2);
    if (Array.isArray(value)) return mix(mix(4, this.#withItems(0, value)), value.length);
    let sum = 0;
    for (const key of Object.keys(value)) {
      const field = (value as Record<string, unknown>)[key];
      if (field !== undefined) sum = (sum + mix(mix(5, this.#of(key)), this.#of(field))) | 0;
    }
    return mix(6, sum);
  }
}
