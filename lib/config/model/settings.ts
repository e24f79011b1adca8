import type { z } from 'zod';
import type { ConfiguredLayer, LayerDefinition } from '../../core/layer.js';
import { isConfidential } from '../../core/options.js';
import { HIDDEN } from '../../core/secret.js';
import { errorAt, isPosition, type Place } from './description.js';
import { typeOf } from './option-facts.js';
import type { FilledSetting } from './placeholders.js';
import { suggest } from '../../util/suggest.js';
import { didYouMean, quote, quoteValue } from './wording.js';

/** An entry whose layer is known and whose placeholders are filled. */
export interface FilledEntry {
  readonly definition: LayerDefinition;
  readonly place: Place;
  readonly settings: readonly FilledSetting[];
}

/** Turns an entry's settings into its layer's options. If one is missing, the error points to a similar unused property. */
export function configure(entry: FilledEntry, unusedProperties: readonly string[]): ConfiguredLayer {
  const { definition } = entry;
  const schemas = new Map(Object.entries(definition.options ?? {}));
  const unknown = entry.settings.find(({ name }) => !schemas.has(name));
  if (unknown) throw unknownOption(definition, unknown, [...schemas.keys()]);

  const settingFor = (name: string) => entry.settings.find((setting) => setting.name === name);

  function valueOf(name: string, schema: z.ZodType): unknown {
    const setting = settingFor(name);
    if (setting?.value !== undefined) return parseSetting(definition.name, setting, schema);
    const unset = schema.safeParse(undefined);
    if (unset.success) return unset.data;
    throw missingOption(entry, name, setting, unusedProperties);
  }

  const values = [...schemas].map(([name, schema]) => [name, valueOf(name, schema)] as const);
  const options = Object.fromEntries(values.filter(([, value]) => value !== undefined));

  const problem = definition.check?.(options);
  if (problem) {
    const setting = settingFor(problem.option);
    const message = `${definition.name} ${problem.option}${origin(setting)}: ${problem.message}`;
    throw errorAt((setting ?? entry).place, 'BAD_OPTION', message);
  }
  return { definition, options };
}

/** A wholly empty value just drops its option. A partly filled one, such as `data/`, is likely a mistake. */
export const partlyFilledWarnings = ({ definition, settings }: FilledEntry): string[] =>
  settings
    .filter(({ value }) => value !== undefined)
    .flatMap(({ name, place, unfilled }) =>
      unfilled.map(
        (property) =>
          `${place}: \${${property}} has no value, so it is left out of ${definition.name} ${name}. ` +
          `Set the property ${property}, or write \${${property}:} if it may be empty.`,
      ),
    );

function origin(setting: FilledSetting | undefined): string {
  return setting?.suppliers.length ? ` (from ${[...new Set(setting.suppliers)].join(', ')})` : '';
}

function unknownOption(layer: LayerDefinition, { name, place }: FilledSetting, known: readonly string[]) {
  const cure = known.length > 0 ? `Its options are ${known.join(', ')}.` : 'It takes no options.';
  const hint = isPosition({ name })
    ? ' That places a layer only in a stack that has "extends".'
    : didYouMean(name, known);
  return errorAt(place, 'UNKNOWN_OPTION', `${layer.name} has no option ${quote(name)}.${hint} ${cure}`);
}

export function parseSetting<Value>(layer: string, setting: FilledSetting, schema: z.ZodType<Value>): Value {
  const result = schema.safeParse(setting.value);
  if (result.success) return result.data;
  const complaint = result.error.issues[0]?.message ?? 'is not valid';
  // Our option types complete the sentence. A plain zod schema's message begins one of its own.
  const ending = /^[A-Z]/.test(complaint) ? `is refused. ${complaint}` : complaint;
  const shown = isConfidential(typeOf(schema)) ? HIDDEN : quoteValue(setting.name, setting.value);
  const subject = `${setting.writtenAs ?? `${layer} ${setting.name}`}=${shown}${origin(setting)}`;
  throw errorAt(setting.place, 'BAD_OPTION', `${subject} ${ending.replace(/\.?$/, '.')}`);
}

function missingOption(
  entry: FilledEntry,
  name: string,
  setting: FilledSetting | undefined,
  unusedProperties: readonly string[],
) {
  const { place } = setting ?? entry;
  const cause = `${entry.definition.name} needs a value for ${name}.`;
  const property = setting?.names[0];
  if (property === undefined) return errorAt(place, 'BAD_OPTION', `${cause} Set that option here.`);

  const misspelt = suggest(property, unusedProperties);
  const hint =
    misspelt === undefined ? '' : ` The property ${quote(misspelt)} is set, but the stack does not use it.`;
  const cure = `Set the property ${property}: in \`properties\`, or with -D${property}=... on the command line.`;
  return errorAt(place, 'BAD_OPTION', `${cause} ${cure}${hint}`);
}
