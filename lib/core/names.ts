import { Buffer } from 'node:buffer';
import { inspect } from 'node:util';
import { QuorateError } from './errors.js';
import { limits } from './limits.js';

export const describeValue = (value: unknown): string =>
  inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 5, breakLength: Infinity });

/** UTF-8 turns every lone surrogate into one character, so two such texts could become the same. */
export function checkText(what: string, text: unknown): asserts text is string {
  if (typeof text === 'string' && text.isWellFormed()) return;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `${what} must be a string of whole characters, not ${describeValue(text)}.`,
  );
}

export function checkName(what: string, name: unknown): asserts name is string {
  checkText(what, name);
  if (name !== '' && Buffer.byteLength(name) <= limits.nameBytes) return;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `${what} must have 1 to ${limits.nameBytes} bytes, not ${describeValue(name)}.`,
  );
}
