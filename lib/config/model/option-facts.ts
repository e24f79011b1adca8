import * as z from 'zod';
import { formatAddress, type Address } from '../../core/address.js';
import { describeDatabase, type DatabaseUrl } from '../../core/database-url.js';
import type { LayerDefinition } from '../../core/layer.js';
import { optionTypes, type OptionType } from '../../core/options.js';
import { HIDDEN } from '../../core/secret.js';

/** What a declaration says about one option. */
export interface OptionFacts {
  readonly name: string;
  readonly schema: z.ZodType;
  /** Undefined for a plain zod schema, as opposed to one from `option`. */
  readonly type: OptionType | undefined;
  readonly description: string | undefined;
  readonly required: boolean;
  /** As a JSON stack would give it. */
  readonly defaultValue: unknown;
}

export function optionFacts(definition: LayerDefinition): OptionFacts[] {
  return Object.entries(definition.options ?? {}).map(([name, schema]) => {
    const wrappers = unwrap(schema);
    const type = typeOf(schema);
    const description = wrappers.map((each) => z.globalRegistry.get(each)?.description).find(Boolean);
    const unset = schema.safeParse(undefined);
    return {
      name,
      schema,
      type,
      description,
      required: !unset.success,
      defaultValue: jsonValue(type, unset.data),
    };
  });
}

export const typeOf = (schema: z.ZodType): OptionType | undefined =>
  unwrap(schema)
    .map((each) => optionTypes.get(each)?.type)
    .find(Boolean);

/** An option's checked value, in a form that its type reads back. Passwords are hidden. */
export function jsonValue(type: OptionType | undefined, value: unknown): unknown {
  if (value === undefined) return undefined;
  if (type?.kind === 'password') return HIDDEN;
  if (type?.kind === 'url') return describeDatabase(value as DatabaseUrl);
  return type?.kind === 'addresses' && Array.isArray(value) ? (value as Address[]).map(formatAddress) : value;
}

/** The schema, then whatever `default`, `prefault`, `optional` and the like have wrapped, outermost first. */
function unwrap(schema: z.core.$ZodType): z.core.$ZodType[] {
  const { innerType } = schema._zod.def as { innerType?: z.core.$ZodType };
  return innerType ? [schema, ...unwrap(innerType)] : [schema];
}
