import { QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';

/** Deeper values are refused, which also ends the walk through a cyclic one. */
export const MAX_DEPTH = 200;

interface NonJsonPart {
  readonly path: string;
  readonly what: string;
}

const within = (step: string, misfit: NonJsonPart): NonJsonPart => ({ ...misfit, path: step + misfit.path });

/** Finds a part of a value that would not come back from JSON as it went in. */
function findMisfit(value: unknown, depth: number): NonJsonPart | undefined {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return undefined;
  if (typeof value === 'number' && Number.isFinite(value)) return undefined;
  if (typeof value !== 'object') return { path: '', what: describeValue(value) };
  if (depth > MAX_DEPTH) return { path: '', what: `cyclic, or nested over ${MAX_DEPTH} deep` };

  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const misfit = findMisfit(value[index], depth + 1);
      if (misfit) return within(`[${index}]`, misfit);
    }
    return undefined;
  }
  // Compared by shape, because test runners make plain objects in another realm.
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype && prototype !== Object.prototype && Object.getPrototypeOf(prototype) !== null) {
    return { path: '', what: `an instance of ${prototype.constructor.name}` };
  }
  // Unlike `Object.keys`, this loop makes no array, and V8 reads the fields without looking them up.
  for (const key in value) {
    if (!Object.prototype.hasOwnProperty.call(value, key)) continue;
    const field = (value as Record<string, unknown>)[key];
    // An undefined property is left out, and so reads back as undefined.
    const misfit = field === undefined ? undefined : findMisfit(field, depth + 1);
    if (misfit) return within(`.${key}`, misfit);
  }
  return undefined;
}

/** Throws for any value that JSON would change. `what` names the value in the error. */
export function toJson(what: string, value: unknown): string {
  const misfit = findMisfit(value, 0);
  if (!misfit) return JSON.stringify(value);
  const place = misfit.path && ` at ${misfit.path.slice(0, 100)}`;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `${what}${place} is ${misfit.what}, which JSON would change. Use plain objects, arrays, strings, finite numbers, booleans and null.`,
  );
}

/** JSON has no undefined, so empty text stands for it. */
export const toText = (what: string, value: unknown): string =>
  value === undefined ? '' : toJson(what, value);
export const fromText = (text: string): never => (text === '' ? undefined : JSON.parse(text)) as never;
