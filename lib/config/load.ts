import type { ConfiguredLayer, LayerDefinition } from '../core/layer.js';
import { catalogOf, definitionOf } from './catalog.js';
import { checkComposition } from './composition.js';
import { Placeholders, type Environment, type Properties } from './placeholders.js';
import { configure, partlyFilledWarnings } from './settings.js';
import { describeStack, type StackSource } from './source.js';

export interface LoadOptions {
  /** Every layer that the stack may name, built in or not. */
  readonly definitions: readonly LayerDefinition[];
  readonly properties?: Properties;
  /** Where a placeholder looks after `properties`. The default is `process.env`. */
  readonly environment?: Environment;
}

export interface LoadedStack {
  /** Bottom first. */
  readonly layers: ConfiguredLayer[];
  readonly warnings: string[];
  /** The properties that were given and that no placeholder mentions. */
  readonly unusedProperties: string[];
  /** The names that the placeholders mention: what an unused property may have been meant as. */
  readonly knownProperties: string[];
}

/** Reads and checks a stack. It reads one file at most, opens no socket and resolves no address. */
export function loadStack(
  source: StackSource,
  { definitions, properties = {}, environment = process.env }: LoadOptions,
): LoadedStack {
  const catalog = catalogOf(definitions);
  const placeholders = new Placeholders(properties, environment);
  const description = describeStack(source);

  const entries = description.entries.map((entry) => ({
    definition: definitionOf(entry, catalog),
    place: entry.place,
    settings: entry.settings.map((setting) => placeholders.fill(setting)),
  }));
  const { unusedProperties, mentioned: knownProperties } = placeholders;
  const layers = entries.map((entry) => configure(entry, unusedProperties));
  checkComposition(entries, description.place, catalog);

  return { layers, warnings: entries.flatMap(partlyFilledWarnings), unusedProperties, knownProperties };
}
