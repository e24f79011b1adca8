import * as z from 'zod';
import { listItems } from '../util/list-items.js';
import { parseAddress } from './address.js';
import { parseDatabaseUrl } from './database-url.js';
import { parseSecrets, Secret, SECRETS_EXPECTED } from './secret.js';

/*
 * Option types for layer declarations. Each takes a value as JSON gives it, or as text from XML or a
 * placeholder. An issue's message completes the sentence "<option>=<value> ...".
 */

type Units = Readonly<Record<string, number>>;

const DURATION_UNITS: Units = { '': 1, ms: 1, s: 1e3, m: 60e3, min: 60e3, h: 3600e3, d: 86400e3 };

/** K, M and G are decimal, as in JGroups. */
const SIZE_UNITS: Units = {
  ...{ '': 1, b: 1, k: 1e3, kb: 1e3, m: 1e6, mb: 1e6, g: 1e9, gb: 1e9 },
  ...{ kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 },
};

/** Node fires a timer with any longer delay at once. */
const MAX_DURATION_MS = 2 ** 31 - 1;

/** The values that an option accepts. */
interface Range {
  /** The smallest value. */
  min?: number;
  /** The largest value. */
  max?: number;
}

export type Measure = 'duration' | 'size' | 'integer';

export type OptionType =
  | { readonly kind: Measure; readonly min: number; readonly max: number; readonly units: string[] }
  | { readonly kind: 'choice'; readonly choices: string[] }
  | { readonly kind: 'flag' | 'text' | 'names' | 'addresses' | 'secrets' | 'password' | 'url' };

/** Whether the text that is given for such an option must not be shown. */
export const isConfidential = (type: OptionType | undefined): boolean =>
  type?.kind === 'secrets' || type?.kind === 'password' || type?.kind === 'url';

/** What each schema made here stands for: the JSON Schema and the reference page cannot see into a parser. */
export const optionTypes = z.registry<{ type: OptionType }>();

function parsed<Input extends z.ZodType, Output>(
  type: OptionType,
  input: (error: string) => Input,
  expected: string,
  parse: (value: z.output<Input>) => Output | undefined,
) {
  const schema = input(`is not ${expected}`).transform((value, context) => {
    const result = parse(value);
    if (result !== undefined) return result;
    context.addIssue({ code: 'custom', message: `is not ${expected}` });
    // eslint-disable-next-line @typescript-eslint/no-unsafe-never -- zod's way to end a failed transform
    return z.NEVER;
  });
  optionTypes.add(schema, { type });
  return schema;
}

const numberOrText = (error: string) => z.union([z.number(), z.string()], { error });
const listOrText = (error: string) => z.union([z.array(z.string()), z.string()], { error });

function quantity(value: number | string, units: Units): number | undefined {
  if (typeof value === 'number') return Number.isInteger(value) ? value : undefined;
  const [, amount, unit = ''] =
    /^([+-]?(?:\d+(?:\.\d+)?|\.\d+))\s*([a-z]*)$/.exec(value.trim().toLowerCase()) ?? [];
  const factor = Object.hasOwn(units, unit) ? units[unit] : undefined;
  if (amount === undefined || factor === undefined) return undefined;
  // A fraction needs a unit: a bare 1.5 was not meant as 2 ms, nor 60.000 as 60 bytes.
  return unit === '' && amount.includes('.') ? undefined : Math.round(Number(amount) * factor);
}

function measured(kind: Measure, expected: string, units: Units, unit: string, range: Required<Range>) {
  const type = { kind, ...range, units: Object.keys(units) };
  return parsed(type, numberOrText, expected, (value) => quantity(value, units)).refine(
    (amount) => amount >= range.min && amount <= range.max,
    { error: `is out of range: use ${range.min} to ${range.max}${unit}` },
  );
}

/**
 * Types for the options of a layer. Each function returns a zod schema that accepts the value as JSON or as text.
 * An option is required, unless you add `.default(value)` or `.optional()`.
 *
 * @example
 * ```js
 * const options = { max_age: option.duration().default(5000).describe('Older messages are dropped.') };
 * ```
 */
export const option = {
  /** A time such as `250`, `250ms`, `1.5s` or `2m`. The layer gets milliseconds: at least 1, unless `min` says otherwise. */
  duration: ({ min = 1, max = MAX_DURATION_MS }: Range = {}) =>
    measured('duration', 'a duration such as 250, 250ms, 1.5s or 2m', DURATION_UNITS, ' ms', { min, max }),

  /** A size such as `60000`, `60K` or `4MiB`. The layer gets bytes: at least 1, unless `min` says otherwise. */
  size: ({ min = 1, max = 2 ** 40 }: Range = {}) =>
    measured('size', 'a size such as 60000, 60K or 4MiB', SIZE_UNITS, ' bytes', { min, max }),

  /** A whole number, by default from 0 to 2,147,483,647. */
  integer: ({ min = 0, max = 2 ** 31 - 1 }: Range = {}) =>
    measured('integer', 'a whole number', { '': 1 }, '', { min, max }),

  /** `true` or `false`. It also accepts `yes` and `no`, `on` and `off`, and `1` and `0` as text. */
  flag: () =>
    parsed(
      { kind: 'flag' },
      (error) => z.union([z.boolean(), z.string()], { error }),
      'true or false',
      (value) => (typeof value === 'boolean' ? value : z.stringbool().safeParse(value.trim()).data),
    ),

  /** Text without control characters. Spaces around it are removed. */
  text: () =>
    parsed({ kind: 'text' }, numberOrText, 'text', (value) => String(value).trim())
      // In JSON, "C:\temp\node" is well-formed, and holds a tab and a line break.
      .refine((text) => !/\p{Cc}/u.test(text), {
        error: 'holds a control character: remove it or, if a backslash was meant, double that',
      }),

  /** One of the given words, in any case. The layer gets it as it is spelt here. */
  choice: <const Choice extends string>(...choices: Choice[]) =>
    parsed(
      { kind: 'choice', choices },
      (error) => z.string({ error }),
      `one of ${choices.join(', ')}`,
      (value) => choices.find((choice) => choice.toLowerCase() === value.trim().toLowerCase()),
    ),

  /** A list of different names, with commas between them or as an array. */
  names: () =>
    parsed({ kind: 'names' }, listOrText, 'a list of different names such as A,B,C', (value) => {
      const names = listItems(value);
      return new Set(names).size === names.length ? names : undefined;
    }),

  /**
   * One or more secrets of at least 16 characters, with commas or line breaks between them or as an array. No log or
   * error shows them. The layer calls `reveal()` on each to get its text.
   */
  secrets: () => parsed({ kind: 'secrets' }, listOrText, SECRETS_EXPECTED, parseSecrets),

  /** A list of `host:port`, with commas between them or as an array. The layer gets `{ host, port }` objects. */
  addresses: () =>
    parsed({ kind: 'addresses' }, listOrText, 'a list of host:port such as db1:7800,db2:7800', (value) => {
      const addresses = listItems(value).map(parseAddress);
      return addresses.every((address) => address !== undefined) ? addresses : undefined;
    }),
};

/** Another system's password, of any length and taken as it is. */
export const passwordOption = () =>
  parsed({ kind: 'password' }, numberOrText, 'text', (value) => new Secret(String(value)));

/** The URL of a database. */
export function databaseOption() {
  const schema = z.string({ error: 'is not a URL' }).transform((text, context) => {
    const url = parseDatabaseUrl(text.trim());
    if (typeof url !== 'string') return url;
    context.addIssue({ code: 'custom', message: url });
    // eslint-disable-next-line @typescript-eslint/no-unsafe-never -- zod's way to end a failed transform
    return z.NEVER;
  });
  optionTypes.add(schema, { type: { kind: 'url' } });
  return schema;
}
