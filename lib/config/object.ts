import {
  errorAt,
  EXTENDS_KEY,
  LAYER_KEY,
  type Entry,
  type Place,
  type StackDescription,
} from './model/description.js';
import { didYouMean, quote } from './model/wording.js';

/**
 * A stack as an object. It has the same shape as a JSON stack file.
 *
 * @example
 * ```js
 * await Channel.open({ extends: 'elastic', protocols: [{ protocol: 'COMPRESS', above: 'FRAG' }] });
 * ```
 */
export interface StackObject {
  /** Where an editor finds the JSON Schema. Quorate ignores it. */
  readonly $schema?: string;
  /** The stack to start from: the name of a ready stack, or the path of a file. */
  readonly extends?: string | URL | undefined;
  /** The layers, bottom first. With `extends`, only those that you add or set options of. */
  readonly protocols: readonly {
    /** The layer's name, such as `'TCP'`. */
    readonly protocol: string;
    /** With `extends`: adds this layer directly above the one named. With no position, it goes above the last layer that provides the same service, or else on top. */
    readonly above?: string | undefined;
    /** With `extends`: adds this layer directly below the one named. */
    readonly below?: string | undefined;
    /** Every other key is an option of the layer. */
    readonly [option: string]: unknown;
  }[];
}

export type Path = readonly (string | number)[];

const STACK_KEYS = ['protocols', EXTENDS_KEY, '$schema'];
const ENTRY_SHAPE = '{ "protocol": "TCP", "bind_port": 7800 }';
const STACK_SHAPE = `Write { "protocols": [${ENTRY_SHAPE}, ...] }, bottom first.`;

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A misplaced entry may hold a secret, so only what looks like a layer's name is shown. */
function nameOf(entry: unknown): string {
  if (Array.isArray(entry)) return 'An array';
  if (typeof entry === 'string') return /^[A-Z][A-Z_]{0,13}\d?$/.test(entry) ? quote(entry) : 'A string';
  return entry === null || entry === undefined ? String(entry) : `A ${typeof entry}`;
}

const placeInObject = ([, index]: Path): Place =>
  index === undefined ? 'stack object' : `stack object, protocols[${index}]`;

export function describeObject(stack: unknown, placeOf = placeInObject): StackDescription {
  const refuse = (path: Path, message: string) => errorAt(placeOf(path), 'BAD_STACK', message);

  function describeEntry(entry: unknown, index: number): Entry {
    const path = ['protocols', index];
    if (!isRecord(entry)) throw refuse(path, `${nameOf(entry)} is not a layer. Write ${ENTRY_SHAPE}.`);
    const name = entry[LAYER_KEY];
    if (typeof name !== 'string') {
      throw refuse(path, `This entry does not name its layer in a "${LAYER_KEY}" key. Write ${ENTRY_SHAPE}.`);
    }
    const settings = Object.entries(entry)
      .filter(([key]) => key !== LAYER_KEY)
      .map(([key, value]) => ({ name: key, value, place: placeOf([...path, key]) }));
    return { name: name.trim(), place: placeOf([...path, LAYER_KEY]), settings };
  }

  if (!isRecord(stack)) throw refuse([], `This is not a stack. ${STACK_SHAPE}`);
  const stray = Object.keys(stack).find((key) => !STACK_KEYS.includes(key));
  if (stray !== undefined) {
    throw refuse(
      [stray],
      `A stack has no key ${quote(stray)}.${didYouMean(stray, STACK_KEYS)} ${STACK_SHAPE}`,
    );
  }
  const { protocols } = stack;
  if (!Array.isArray(protocols))
    throw refuse(['protocols'], `A stack needs a "protocols" array. ${STACK_SHAPE}`);
  const given = stack[EXTENDS_KEY];
  const value = given instanceof URL ? given.href : given;
  const base = value === undefined ? undefined : { name: EXTENDS_KEY, value, place: placeOf([EXTENDS_KEY]) };
  // Unlike `map`, `Array.from` also visits the holes that a doubled comma leaves.
  return { place: placeOf([]), base, entries: Array.from(protocols, describeEntry) };
}
