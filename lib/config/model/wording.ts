import { inspect } from 'node:util';
import { HIDDEN, mayHoldPassword } from '../../core/secret.js';
import { suggest } from '../../util/suggest.js';

const MAX_SHOWN_CHARACTERS = 200;

/** A user's name or value as a message shows it: on one line, and cut short if need be. A URL's password never shows. */
export function quote(value: unknown): string {
  const text = typeof value === 'string' ? JSON.stringify(value) : inspect(value, { breakLength: Infinity });
  if (mayHoldPassword(text)) return HIDDEN;
  return text.length > MAX_SHOWN_CHARACTERS ? `${text.slice(0, MAX_SHOWN_CHARACTERS)}...` : text;
}

/** As `quote`, unless the name suggests that the value is a secret. */
export const quoteValue = (name: string, value: unknown): string =>
  /(^|[._-])(secret|password|url)s?$/i.test(name) && !name.startsWith('require') ? HIDDEN : quote(value);

/** A sentence with its leading space, or nothing. */
export function didYouMean(name: string, candidates: Iterable<string>): string {
  const nearest = suggest(name, candidates);
  return nearest === undefined ? '' : ` Did you mean ${nearest}?`;
}

/** "A", "A or B", "A, B or C". */
export const anyOf = (names: readonly string[]): string =>
  names.length > 1 ? `${names.slice(0, -1).join(', ')} or ${names.slice(-1).join('')}` : names.join('');

/** A JSON stack's value as an XML attribute would give it. */
export function settingText(value: unknown): string {
  if (Array.isArray(value)) return value.map(settingText).join(',');
  return typeof value === 'string' ? value : JSON.stringify(value);
}
