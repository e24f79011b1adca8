import type { Digest } from '../core/machine.js';

const mix = (hash: number, value: number): number => {
  const product = Math.imul(hash ^ value, 0x9e3779b1);
  return product ^ (product >>> 15);
};

export function hashOfText(text: string): number {
  let hash = 2;
  for (let at = 0; at < text.length; at++) hash = mix(hash, text.charCodeAt(at));
  return mix(hash, text.length);
}

/** The bytes that each value counts for, in addition to the length of a string. */
const VALUE_BYTES = 8;
/** Each field with its own digest takes room in every checkpoint. Further fields are hashed with the rest of the state. */
const MAX_FIELDS = 16;

const scratch = new DataView(new ArrayBuffer(8));

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function hashOfScalar(value: unknown): number {
  if (typeof value === 'string') return hashOfText(value);
  if (typeof value !== 'number') return mix(3, value === null ? 0 : value ? 1 : 2);
  // JSON has no -0.
  scratch.setFloat64(0, value + 0);
  return mix(mix(1, scratch.getInt32(0)), scratch.getInt32(4));
}

/** Two hashes of one part of a state: with and without the order of array items. The order of keys never counts. */
class Part {
  ordered = 0;
  unordered = 0;
}

/**
 * Hashes the JSON chunks of a state. Each named top-level field is hashed separately, and the rest together. The hashes
 * are stored in logs, so the algorithm must not change.
 */
export class StateDigest {
  /** Roughly the size of what has been added. */
  bytes = 0;
  readonly #rest = new Part();
  readonly #fields: ReadonlyMap<string, Part>;
  /** `#of` returns the unordered hash, and leaves the ordered hash here. That saves an object for each value. */
  #ordered = 0;

  constructor(
    fields: readonly string[],
    private readonly maxBytes = Infinity,
  ) {
    this.#fields = new Map(fields.map((name) => [name, new Part()]));
  }

  get parts(): readonly Part[] {
    return [this.#rest, ...this.#fields.values()];
  }

  /** Throws once `maxBytes` is exceeded. The hashes do not depend on how a list of items is split into chunks. */
  add(chunk: unknown): void {
    const rest = this.#rest;
    if (!isRecord(chunk)) return this.#addItems(rest, chunk);
    let ordered = 0;
    let unordered = 0;
    for (const key of Object.keys(chunk)) {
      const value = chunk[key];
      const field = this.#fields.get(key);
      if (value === undefined) continue;
      if (field) {
        this.#addItems(field, value);
      } else if (Array.isArray(value)) {
        const [name, items] = [this.#of(key), new Part()];
        this.#addItems(items, value);
        rest.unordered = (rest.unordered + Math.imul(name | 1, items.unordered)) | 0;
        ordered = (ordered + mix(mix(5, name), items.ordered)) | 0;
      } else {
        const name = mix(5, this.#of(key));
        unordered = (unordered + mix(name, this.#of(value))) | 0;
        ordered = (ordered + mix(name, this.#ordered)) | 0;
      }
    }
    rest.unordered = (rest.unordered + mix(0, unordered)) | 0;
    if (ordered !== 0) rest.ordered = mix(rest.ordered, ordered);
  }

  #addItems(part: Part, value: unknown): void {
    for (const item of Array.isArray(value) ? value : [value]) {
      part.unordered = (part.unordered + this.#of(item)) | 0;
      part.ordered = mix(part.ordered + 1, this.#ordered);
    }
  }

  #of(value: unknown): number {
    this.bytes += VALUE_BYTES + (typeof value === 'string' ? value.length : 0);
    if (this.bytes > this.maxBytes) throw new RangeError('The state is too large to digest.');
    if (typeof value !== 'object' || value === null) return (this.#ordered = hashOfScalar(value));
    let ordered = 0;
    let unordered = 0;
    if (Array.isArray(value)) {
      for (const item of value) {
        unordered = (unordered + this.#of(item)) | 0;
        ordered = mix(ordered + 1, this.#ordered);
      }
    } else {
      for (const key of Object.keys(value)) {
        const field = (value as Record<string, unknown>)[key];
        if (field === undefined) continue;
        const name = mix(5, this.#of(key));
        unordered = (unordered + mix(name, this.#of(field))) | 0;
        ordered = (ordered + mix(name, this.#ordered)) | 0;
      }
    }
    const kind = Array.isArray(value) ? mix(4, value.length) : 6;
    this.#ordered = mix(kind, ordered);
    return mix(kind, unordered);
  }
}

/**
 * How a machine's code lays out its snapshot, as seen on a machine that has had no command. Code with another version,
 * or with another initial value of a field, may save the same state differently. Its digests therefore get another
 * format.
 */
export class StateShape {
  readonly fields: readonly string[];
  /** A hash of the version and the names of the fields. */
  readonly format: number;
  readonly #first: readonly Part[];
  readonly #formats: readonly number[];

  /** `orderedBy` is a hash of the code that decides in which order items are saved. */
  constructor(
    private readonly newChunks: () => Iterable<unknown>,
    version: number,
    private readonly orderedBy: number,
  ) {
    const keys = Array.from(newChunks(), (chunk) => (isRecord(chunk) ? Object.keys(chunk) : [])).flat();
    this.fields = [...new Set(keys)].slice(0, MAX_FIELDS);
    this.format = mix(version, hashOfText(JSON.stringify(this.fields.toSorted())));
    const names = [this.format, ...this.fields.map((name) => mix(version, hashOfText(name)))];
    this.#first = this.#readNew();
    this.#formats = this.#first.map(({ ordered }, place) => mix(names[place] as number, ordered));
  }

  /** Call this once the state has been read. `keepsOrder` says for each part whether its order can be compared. */
  digestsOf({ parts }: StateDigest, keepsOrder: (place: number) => boolean): Digest[] {
    const now = this.#readNew();
    return parts.flatMap(({ ordered, unordered }, place) => {
      // A part that changes without a command, such as the time of saving, is not state.
      if (now[place]?.ordered !== this.#first[place]?.ordered) return [];
      const format = this.#formats[place] as number;
      const digest = { format, value: unordered };
      return keepsOrder(place) ? [digest, { format: mix(format, this.orderedBy), value: ordered }] : digest;
    });
  }

  #readNew(): readonly Part[] {
    const digest = new StateDigest(this.fields);
    for (const chunk of this.newChunks()) digest.add(chunk);
    return digest.parts;
  }
}
