import { QuorateError } from '../core/errors.js';
import type { ConfiguredLayer, LayerDefinition } from '../core/layer.js';
import { withDiscovery } from './discovery.js';
import { flatten } from './includes.js';
import { isJGroupsStack, PROTOCOL_NAMES } from './jgroups/names.js';
import { translateStack, type Translation } from './jgroups/translate.js';
import { catalogOf, definitionOf, type Catalog } from './model/catalog.js';
import { checkComposition } from './model/composition.js';
import type { StackDescription } from './model/description.js';
import { Placeholders, type Environment, type Properties } from './model/placeholders.js';
import { configure, partlyFilledWarnings } from './model/settings.js';
import { unusedPropertyWarning, withProperties } from './properties.js';
import { READY_STACKS } from './ready-stacks.js';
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
  /** Likely mistakes in the stack itself. */
  readonly warnings: string[];
  /** How a JGroups stack was translated. Unlike a warning, a note asks for no action. */
  readonly notes: string[];
  /** The properties that were given, and that neither fill a placeholder nor set an option. */
  readonly unusedProperties: string[];
  /** One for each unused property. */
  readonly propertyWarnings: string[];
  /** The properties that the stack has placeholders for, and those that set an option. */
  readonly knownProperties: string[];
}

/** Reads and checks a stack. It reads only the stack's files, opens no socket and resolves no address. */
export function loadStack(source: StackSource, options: LoadOptions): LoadedStack {
  const { definitions, requiredLayers = [], properties = {}, environment = process.env } = options;
  const catalog = catalogOf(definitions);
  const placeholders = new Placeholders(properties, environment);
  const description = flatten(describeStack(source), placeholders, catalog);

  const { name, notes, ...stack } = isJGroupsStack(description.entries, catalog)
    ? translateStack(description, catalog, placeholders, options.name)
    : asWritten(description, catalog, placeholders, options.name);
  const missing = requiredLayers.find(
    (layer) => !stack.entries.some(({ definition }) => definition === layer),
  );
  if (missing) throw layerNotInStack(missing, source);

  const chosen = withDiscovery(stack.entries, placeholders, catalog, description.place);
  const entries = withProperties(chosen, placeholders);
  const { unusedProperties, mentioned: knownProperties } = placeholders;
  const layers = entries.map((entry) => configure(entry, unusedProperties));
  checkComposition(entries, description.place, catalog);

  return {
    layers,
    name,
    warnings: entries.flatMap(partlyFilledWarnings),
    notes,
    unusedProperties,
    propertyWarnings: unusedProperties.map((each) => unusedPropertyWarning(each, entries, knownProperties)),
    knownProperties,
  };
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

function layerNotInStack({ name }: LayerDefinition, source: StackSource): QuorateError {
  const entry = `{ protocol: '${name}' }`;
  const cure =
    typeof source === 'string' && READY_STACKS.has(source)
      ? `In place of '${source}', open { extends: '${source}', protocols: [${entry}] }`
      : `Add ${entry} to its protocols, or <${name}/> in XML`;
  return new QuorateError(
    'BAD_ARGUMENT',
    `The layer ${name} is passed in \`layers\`, but the stack does not name it, so it would never run. ` +
      `${cure}. Or leave it out of \`layers\`.`,
  );
}
