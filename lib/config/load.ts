import type { ConfiguredLayer, LayerDefinition } from '../core/layer.js';
import { suggest } from '../util/suggest.js';
import { catalogOf, definitionOf, type Catalog } from './model/catalog.js';
import { checkComposition } from './model/composition.js';
import type { StackDescription } from './model/description.js';
import { spliceIncludes } from './includes.js';
import { isJGroupsStack, PROTOCOL_NAMES } from './jgroups/names.js';
import { translateStack, type Translation } from './jgroups/translate.js';
import { Placeholders, type Environment, type Properties } from './model/placeholders.js';
import { configure, partlyFilledWarnings, type FilledEntry } from './model/settings.js';
import { describeStack, type StackSource } from './source.js';

export interface LoadOptions {
  /** Every layer that the stack may name, built in or not. */
  readonly definitions: readonly LayerDefinition[];
  /** Those of `definitions` that the stack must name, since the caller expects them to run. */
  readonly requiredLayers?: readonly LayerDefinition[];
  readonly properties?: Properties;
  /** Where a placeholder looks after `properties`. The default is `process.env`. */
  readonly environment?: Environment;
  /** The member's name, if the caller has one. */
  readonly name?: string | undefined;
}

export interface LoadedStack {
  /** Bottom first. */
  readonly layers: ConfiguredLayer[];
  /** The name that was passed, or else the one that the stack gives. */
  readonly name: string | undefined;
  readonly warnings: string[];
  /** How a JGroups stack was translated. Unlike a warning, a note asks for no action. */
  readonly notes: string[];
  /** The properties that were given and that the stack does not read. */
  readonly unusedProperties: string[];
  /** One for each unused property. */
  readonly propertyWarnings: string[];
  /** The properties that the stack reads: what an unused one may have been meant as. */
  readonly knownProperties: string[];
}

/** Options that the property of the same name sets in any stack, so that no file needs editing for them. */
const UNIVERSAL_OPTIONS = ['allow_insecure', 'secret', 'tls_cert', 'tls_key', 'tls_ca'];
/** Counts where neither the file nor a property gives a secret. */
export const SECRET_VARIABLE = 'QUORATE_SECRET';

/** Reads and checks a stack. It reads only the stack's files, opens no socket and resolves no address. */
export function loadStack(
  source: StackSource,
  { definitions, properties = {}, environment = process.env, name: passedName }: LoadOptions,
): LoadedStack {
  const catalog = catalogOf(definitions);
  const placeholders = new Placeholders(properties, environment);
  const description = spliceIncludes(describeStack(source), placeholders);

  const { name, notes, ...stack } = isJGroupsStack(description.entries, catalog)
    ? translateStack(description, catalog, placeholders, passedName)
    : asWritten(description, catalog, placeholders, passedName);
  const entries = stack.entries.map((entry) => withUniversalOptions(entry, placeholders));
  const { unusedProperties, mentioned: knownProperties } = placeholders;
  const layers = entries.map((entry) => configure(entry, unusedProperties));
  checkComposition(entries, description.place, catalog);

  const warnings = entries.flatMap(partlyFilledWarnings);
  const propertyWarnings = unusedProperties.map((property) => {
    const nearest = suggest(property, knownProperties);
    const hint = nearest ? ` Did you mean "${nearest}"?` : '';
    return `The stack has no placeholder for the property "${property}", so it has no effect.${hint}`;
  });
  return { layers, name, warnings, propertyWarnings, notes, unusedProperties, knownProperties };
}

function asWritten(
  description: StackDescription,
  catalog: Catalog,
  placeholders: Placeholders,
  name: string | undefined,
): Translation {
  const entries = description.entries.map((entry) => ({
    definition: definitionOf(entry, catalog, PROTOCOL_NAMES),
    place: entry.place,
    settings: placeholders.fillAll(entry),
  }));
  return { entries, notes: [], name };
}

function withUniversalOptions(entry: FilledEntry, placeholders: Placeholders): FilledEntry {
  const options = UNIVERSAL_OPTIONS.filter((option) => Object.hasOwn(entry.definition.options ?? {}, option));
  const properties = Object.fromEntries(options.map((option) => [option, option]));
  const settings = placeholders.override(entry.settings, properties, entry.place);
  const lacksSecret =
    options.includes('secret') &&
    !settings.some(({ name, value }) => name === 'secret' && value !== undefined);
  if (!lacksSecret) return { ...entry, settings };
  const secret = placeholders.fill({ name: 'secret', value: `\${${SECRET_VARIABLE}}`, place: entry.place });
  return { ...entry, settings: [...settings.filter(({ name }) => name !== 'secret'), secret] };
}
