import { flagOf, refuseArgument } from '../../core/arguments.js';
import { checkText, describeValue } from '../../core/names.js';
import type { CommandBytes } from '../../core/services/replication.js';
import { TextBytes } from '../../machines/text-bytes.js';
import { PENALTIES, type Write } from './command.js';
import type { EntryOptions, Pairs, WindowOptions } from './types.js';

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

type Lifetime = Pick<Write, 'ttlMs' | 'ephemeral' | 'pinned'>;

export const lifetimeOf = (options: EntryOptions | undefined): Lifetime => ({
  ttlMs: ttlOf(options?.ttl),
  ephemeral: flagOf('ephemeral', options?.ephemeral) ?? false,
  pinned: flagOf('pinned', options?.pinned) ?? false,
});

export const writeOf = (
  key: string,
  value: CommandBytes | undefined,
  { ttlMs, ephemeral, pinned }: Lifetime,
): Write<CommandBytes> => ({
  key: new TextBytes(checkedKey(key)),
  value,
  ttlMs,
  ephemeral,
  pinned,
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

/** `maxBytes` as a command has it. */
export function boundOf(maxBytes: unknown): number {
  if (maxBytes === undefined) return 0;
  if (typeof maxBytes !== 'string') return countOf('maxBytes', maxBytes);
  return /^([1-9]\d?|100)%$/.test(maxBytes)
    ? -parseInt(maxBytes)
    : refuseArgument(
        `"maxBytes" must be a number of bytes, or a whole percentage from '1%' to '100%', not ${describeValue(maxBytes)}.`,
      );
}

export function windowOf(
  delta: number,
  options: Partial<WindowOptions> = {},
): { ttlMs: number; limit: number; penalty: number } {
  if (!Number.isInteger(delta) || Math.abs(delta) >= 2 ** 52)
    refuseArgument(`incrementWindow takes a whole number after the key, not ${describeValue(delta)}.`);
  const ttlMs =
    ttlOf(options.ttl) ||
    refuseArgument(
      'incrementWindow needs a ttl in milliseconds, as in incrementWindow(key, 1, { ttl: 60_000 }).',
    );
  const penalty = PENALTIES.indexOf(options.penalty);
  if (penalty < 0)
    refuseArgument(`"penalty" must be 'restart' or 'double', not ${describeValue(options.penalty)}.`);
  if (!options.penalty) return { ttlMs, limit: Infinity, penalty };
  const { limit } = options;
  return typeof limit === 'number' && limit >= 0
    ? { ttlMs, limit, penalty }
    : refuseArgument(`A penalty needs a "limit" of 0 or more, not ${describeValue(limit)}.`);
}

export const checkedRevision = (name: string, value: unknown): number =>
  isWhole(value, 0)
    ? value
    : refuseArgument(
        `"${name}" takes the revision of an entry, a page or an event, or 0, not ${describeValue(value)}.`,
      );
