import { Buffer } from 'node:buffer';
import { checkKeys, refuseArgument } from '../core/arguments.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { checkName, describeValue } from '../core/names.js';
import { objectLimits, refusal, RETIRE_METHOD, type Answer, type Invocation } from './protocol.js';
import { toJson } from '../machines/json.js';

export const TOO_LARGE = refusal(
  'TOO_LARGE',
  `A request may have ${objectLimits.requestBytes} bytes. Send less at a time.`,
);

const KEYS = ['clientId', 'handle', 'params', 'attempt', 'version', 'since', 'instance'];

const countOf = (name: string, value: unknown): number =>
  Number.isSafeInteger(value) && (value as number) >= 0 && (value as number) < 2 ** 52
    ? (value as number)
    : refuseArgument(`"${name}" must be a whole number from 0 on, not ${describeValue(value)}.`);

function decoded(step: string): string {
  try {
    return decodeURIComponent(step);
  } catch {
    return refuseArgument(
      `${describeValue(step)} in the path is not percent-encoded UTF-8. Use encodeURIComponent.`,
    );
  }
}

function parsed(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch (error) {
    return refuseArgument(
      `The body is not JSON: ${messageOf(error)}. Send { "clientId": ..., "handle": ..., "params": [...] }.`,
    );
  }
}

/** `path` is what follows the service's name, and `body` is text, or what a framework has made of it. */
export function invocationOf(path: string, body: unknown): Invocation | Answer {
  const steps = path.split('/');
  try {
    const [objId, method] = steps.length === 1 ? ['', decoded(path)] : steps.map(decoded);
    const isRetire = objId === '' && method === RETIRE_METHOD;
    if (method === undefined || (!isRetire && (steps.length !== 2 || !objId || !method)))
      return refusal(
        'NOT_FOUND',
        'The path must end in /{service}/{objId}/{method}. Write a slash in an id as %2F.',
      );
    if (!isRetire) checkName('The id of an object', objId);

    if (typeof body === 'string' && Buffer.byteLength(body) > objectLimits.requestBytes) return TOO_LARGE;
    const fields = typeof body === 'string' ? parsed(body) : body;
    if (typeof fields !== 'object' || !fields || Array.isArray(fields))
      refuseArgument(`The body must be a JSON object, not ${describeValue(fields)}.`);
    checkKeys('The request', fields, KEYS);
    const {
      clientId,
      handle = method.startsWith('$') ? 0 : undefined,
      attempt = 0,
      version = 0,
      since = 0,
      params = [],
      instance = '-',
    } = fields as Record<string, unknown>;
    checkName('"clientId"', clientId);
    checkName('"instance"', instance);
    if (!Array.isArray(params))
      return refuseArgument(
        `"params" must be an array of the method's arguments, not ${describeValue(params)}.`,
      );
    // JSON.parse turns a huge number into Infinity, and allows any depth. `toJson` refuses both.
    if (Buffer.byteLength(toJson('"params"', params)) > objectLimits.requestBytes) return TOO_LARGE;
    return {
      clientId,
      instance,
      objId,
      method,
      params,
      handle: countOf('handle', handle),
      attempt: countOf('attempt', attempt),
      version: countOf('version', version),
      since: countOf('since', since),
    };
  } catch (error) {
    if (error instanceof QuorateError) return refusal('BAD_REQUEST', error.message);
    throw error;
  }
}
