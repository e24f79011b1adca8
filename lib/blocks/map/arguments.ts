import { flagOf, refuseArgument } from '../../core/arguments.js';
import { checkText, describeValue } from '../../core/names.js';
import type { CommandBytes } from '../../core/services/replication.js';
import { TextBytes } from '../../machines/text-bytes.js';
import type { Write } from './command.js';
import type { EntryOptions, Pairs } from './types.js';

export const MAX_TTL_MS = 2 ** 42;

export function pairsOf<V>(field: string, given: Pairs<V> = []): (readonly [string, V])[] {
  const pairs = Symbol.iterator in Object(given) ? [...given] : undefined;
  if (pairs?.every((pair) => Array.isArray(pair) && (pair as unknown[]).length === 2)) return pairs;
  return refuseArgument(
    `"${field}" must be pairs such as [['key', value]], a Map or Object.entries(...), not ${describeValue(given)}.`,
  );
}

export function ttlOf(ttl: number | undefined): number {
  if (ttl === undefined) return 0;
  const isValid = typeof ttl === 'number' && ttl > 0 && ttl <= MAX_TTL_MS;
  return isValid
    ? Math.ceil(ttl)
    : refuseArgument(
        `ttl must be milliseconds, above 0, not ${describeValue(ttl)}. Leave it out for no expiry.`,
      );
}

export function checkedKey(key: unknown): string {
  checkText('A key', key);
  return key;
}

type Lifetime = Pick<Write, 'ttlMs' | 'ephemeral'>;

export const lifetimeOf = (options: EntryOptions | undefined): Lifetime => ({
  ttlMs: ttlOf(options?.ttl),
  ephemeral: flagOf('ephemeral', options?.ephemeral) ?? false,
});

export const writeOf = (
  key: string,
  value: CommandBytes | undefined,
  { ttlMs, ephemeral }: Lifetime,
): Write<CommandBytes> => ({
  key: new TextBytes(checkedKey(key)),
  value,
  ttlMs,
  ephemeral,
});

export function prefixOf(prefix: unknown = ''): string {
  checkText('"prefix"', prefix);
  return prefix;
}

/** Avro's long stops one short of the highest safe integer. */
const isWhole = (value: unknown, least: number): value is number =>
  Number.isInteger(value) && (value as number) >= least && (value as number) < Number.MAX_SAFE_INTEGER;

export const countOf = (name: string, value: unknown): number =>
  isWhole(value, 1)
    ? value
    : refuseArgument(`"${name}" must be a whole number above 0, not ${describeValue(value)}.`);

export const checkedRevision = (name: string, value: unknown): number =>
  isWhole(value, 0)
    ? value
    : refuseArgument(
        `"${name}" takes the revision of an entry, a page or an event, or 0, not ${describeValue(value)}.`,
      );
