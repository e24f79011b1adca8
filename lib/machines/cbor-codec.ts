import { Buffer } from 'node:buffer';
import { types } from 'node:util';
import { refuseArgument } from '../core/arguments.js';
import { describeValue } from '../core/names.js';
import library from './cbor-library.cjs';
import { MAX_DEPTH } from './json.js';
import type { ValueCodec } from './value-codec.js';

/** The library drops a byte order mark from the start of a long text. */
const isKeptText = (text: string): boolean => text.isWellFormed() && !text.startsWith('\ufeff');

/** The parts of an object, each with the step that leads to it. Undefined for a kind that would not come back. */
function partsOf(value: object): Iterable<readonly [step: string | number, part: unknown]> | undefined {
  // Arrays and plain objects are known by their shape, because test runners make some in another realm.
  const prototype = Object.getPrototypeOf(value) as unknown;
  if (Array.isArray(value) && Array.isArray(prototype)) return (value as unknown[]).entries();
  if (prototype === Map.prototype || prototype === Set.prototype)
    return [...(value as Set<unknown>)].entries();
  // Under fake timers, `Date` is a subclass of the real one.
  const isDate = prototype === Date.prototype || prototype === Object.getPrototypeOf(Date.prototype);
  if (isDate && types.isDate(value)) return Number.isNaN(Number(value)) ? undefined : [];
  if (types.isUint8Array(value)) return [];
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) return undefined;
  const fields = Object.entries(value);
  // The library renames a key `__proto__`.
  return fields.every(([key]) => key !== '__proto__' && isKeptText(key)) ? fields : undefined;
}

/** The library would change some values in silence, such as an instance of a class. */
function check(value: unknown, path: (string | number)[]): void {
  if (path.length > MAX_DEPTH) refuseArgument(`The value is cyclic, or nested over ${MAX_DEPTH} deep.`);
  const isSimple =
    typeof value === 'string' ? isKeptText(value) : Object(value) !== value && typeof value !== 'symbol';
  if (isSimple) return;
  const parts = typeof value === 'object' ? partsOf(value as object) : undefined;
  if (!parts) {
    const place = path.length > 0 ? ` at .${path.join('.').slice(0, 100)}` : '';
    refuseArgument(
      `The value${place} is ${describeValue(value)}, which the cbor codec would change. Use what JSON takes, Date, Map, Set, bigint, Buffer and Uint8Array, with no key "__proto__", and no text that begins with a byte order mark (U+FEFF).`,
    );
  }
  for (const [step, part] of parts) {
    path.push(step);
    check(part, path);
    path.pop();
  }
}

let shared: InstanceType<ReturnType<typeof library.load>['Encoder']> | undefined;

/** Makes a codec for what JSON takes, and for `Date`, `Map`, `Set`, `bigint` and bytes. It stores CBOR (RFC 8949). */
export function cbor<T = unknown>(): ValueCodec<T> {
  const encoder = (shared ??= new (library.load().Encoder)({
    useRecords: false,
    mapsAsObjects: true,
    variableMapSize: true,
    tagUint8Array: true,
    copyBuffers: true,
  }));
  return {
    encode(value) {
      check(value, []);
      // The library's result is a view of a buffer that may be far larger.
      return Buffer.from(encoder.encode(value));
    },
    decode: (bytes) => encoder.decode(bytes) as T,
  };
}
