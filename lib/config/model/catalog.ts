import { QuorateError } from '../../core/errors.js';
import type { LayerDefinition } from '../../core/layer.js';
import { errorAt, LAYER_KEY, type Entry } from './description.js';
import { didYouMean, quote } from './wording.js';

/** The layers that a stack may name. */
export type Catalog = ReadonlyMap<string, LayerDefinition>;

export function catalogOf(definitions: readonly LayerDefinition[]): Catalog {
  const catalog = new Map<string, LayerDefinition>();
  for (const definition of definitions) {
    const { name, options = {} } = definition;
    if ((catalog.get(name) ?? definition) !== definition) {
      throw new QuorateError(
        'BAD_ARGUMENT',
        `Two layers are named ${name}. Give your layer a name that no built-in layer and no other of yours has.`,
      );
    }
    if (Object.hasOwn(options, LAYER_KEY)) {
      throw new QuorateError(
        'BAD_ARGUMENT',
        `${name} declares an option "${LAYER_KEY}", but in JSON that key names the layer. Rename the option.`,
      );
    }
    catalog.set(name, definition);
  }
  return catalog;
}

/** Throws if there is no such layer. The error's spelling hint also considers `otherNames`. */
export function definitionOf(
  { name, place }: Pick<Entry, 'name' | 'place'>,
  catalog: Catalog,
  otherNames: readonly string[],
): LayerDefinition {
  const definition = catalog.get(name);
  if (definition) return definition;
  throw errorAt(
    place,
    'UNKNOWN_LAYER',
    `There is no layer named ${quote(name)}.${didYouMean(name, [...catalog.keys(), ...otherNames])} ` +
      `The layers are ${[...catalog.keys()].join(', ')}. Pass one of your own in \`layers\`.`,
  );
}
