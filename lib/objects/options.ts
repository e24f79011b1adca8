import { QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';

export function checkServiceName(name: unknown): void {
  if (typeof name === 'string' && /^\w[\w.~-]{0,199}$/.test(name)) return;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `The name of an object service is a step of its URL: up to 200 letters, digits, "_", "-" or ".", not ${describeValue(name)}.`,
  );
}

/** Returns the URL without a trailing slash. */
export function checkedUrl(given: unknown): string {
  const url = URL.canParse(String(given)) ? new URL(String(given)) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !(url.search || url.hash || url.username || url.password))
    return (url.origin + url.pathname).replace(/\/$/, '');
  throw new QuorateError(
    'BAD_ARGUMENT',
    "A replica's URL is like http://127.0.0.1:8081, perhaps with a path, and has no query or password.",
  );
}

export function positive(name: string, value: unknown): number {
  if (Number.isSafeInteger(value) && (value as number) > 0 && (value as number) < 2 ** 52)
    return value as number;
  throw new QuorateError(
    'BAD_ARGUMENT',
    `"${name}" must be a whole number above 0, not ${describeValue(value)}.`,
  );
}
