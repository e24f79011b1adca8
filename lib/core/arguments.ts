import { Buffer } from 'node:buffer';
import { suggest } from '../util/suggest.js';
import { QuorateError } from './errors.js';
import { limits } from './limits.js';
import type { Member } from './member.js';
import { describeValue } from './names.js';

export function refuseArgument(message: string): never {
  throw new QuorateError('BAD_ARGUMENT', message);
}

/** Refuses unknown options. A misspelt option would otherwise be ignored, and its default apply. */
export function checkKeys(call: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw new QuorateError(
      'BAD_ARGUMENT',
      `The options of ${call} must be an object, not ${describeValue(options)}.`,
    );
  }
  for (const key in options) {
    if (known.includes(key)) continue;
    const nearest = suggest(key, known);
    const cure = nearest ? `Did you mean "${nearest}"?` : `It takes ${known.join(', ')}.`;
    throw new QuorateError('BAD_ARGUMENT', `${call} has no option "${key}". ${cure}`);
  }
}

/** Checks that `work` is a function. `parameter` is what the function is given, for the example in the error. */
export function checkWork(call: string, work: unknown, parameter = '{ token, signal }'): void {
  if (typeof work === 'function') return;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `${call} takes a function such as async (${parameter}) => {}, not ${describeValue(work)}.`,
  );
}

export function payloadBytes(payload: unknown): Uint8Array {
  const bytes = typeof payload === 'string' ? Buffer.from(payload) : payload;
  if (!(bytes instanceof Uint8Array)) {
    const cure = 'Send a string or a Buffer, such as JSON.stringify(value).';
    throw new QuorateError('BAD_ARGUMENT', `Cannot send ${describeValue(payload)}. ${cure}`);
  }
  if (bytes.length > limits.messageBytes) {
    const cure = `The limit is ${limits.messageBytes}: send it in parts.`;
    throw new QuorateError('TOO_LARGE', `The message has ${bytes.length} bytes. ${cure}`);
  }
  return bytes;
}

/** The member in `to`, or undefined for a multicast. `to: undefined` is refused, so a failed lookup never sends to all. */
export function recipientOf(options: { readonly to?: Member }): Member | undefined {
  if (!('to' in options)) return undefined;
  if (typeof (options.to as Member | null | undefined)?.id === 'string') return options.to;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `"to" must be a member from the view, not ${describeValue(options.to)}. Leave it out to send to all.`,
  );
}

export function notAChannel(block: string, given: unknown): never {
  const hint = given instanceof Promise ? ' Await Channel.open.' : '';
  throw new QuorateError(
    'BAD_ARGUMENT',
    `${block} takes a channel first, not ${describeValue(given)}.${hint}`,
  );
}

/** Checks an optional boolean. The text 'false' would otherwise count as true. */
export function flagOf(name: string, value: unknown): boolean | undefined {
  if (value === undefined || typeof value === 'boolean') return value;
  throw new QuorateError('BAD_ARGUMENT', `"${name}" must be true or false, not ${describeValue(value)}.`);
}
