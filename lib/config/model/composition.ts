import type { LayerDefinition, ServiceName } from '../../core/layer.js';
import type { Catalog } from './catalog.js';
import { errorAt, type Place } from './description.js';
import { anyOf } from './wording.js';

interface PlacedLayer {
  readonly definition: LayerDefinition;
  readonly place: Place;
}

const provides = (definition: LayerDefinition, service: ServiceName) =>
  definition.provides?.includes(service) ?? false;

/** Checks that the layers, bottom first, make a stack that can run. */
export function checkComposition(layers: readonly PlacedLayer[], stackPlace: Place, catalog: Catalog): void {
  function add(service: ServiceName, where: string): string {
    const providers = [...catalog.values()].filter((definition) => provides(definition, service));
    if (providers.length === 0)
      return `No known layer provides it: pass one in \`layers\`, and add it ${where}.`;
    return `Add ${anyOf(providers.map(({ name }) => name))} ${where}.`;
  }

  /** For a service that nothing under `layer` provides, so that any provider in the stack is above it. */
  function supply(service: ServiceName, layer: PlacedLayer): string {
    const where = `before ${layer.definition.name}`;
    const above = layers.find((other) => other !== layer && provides(other.definition, service));
    if (!above) return add(service, where);
    return `${above.definition.name} provides it, but is above. A stack is listed bottom first: move it ${where}.`;
  }

  checkNoRepeats(layers);
  const [bottom] = layers;
  if (!bottom)
    throw errorAt(stackPlace, 'BAD_STACK', `The stack has no layers. ${add('transport', 'to begin with')}`);
  if (!provides(bottom.definition, 'transport')) {
    const cause = `The first layer must provide transport, and ${bottom.definition.name} does not.`;
    throw errorAt(bottom.place, 'MISSING_SERVICE', `${cause} ${supply('transport', bottom)}`);
  }

  const below = new Set<ServiceName>();
  for (const layer of layers) {
    const { name, requires = [], provides: provided = [] } = layer.definition;
    const missing = requires.find((service) => !below.has(service));
    if (missing !== undefined) {
      const cause = `${name} needs the ${missing} service, and no layer below it provides that.`;
      throw errorAt(layer.place, 'MISSING_SERVICE', `${cause} ${supply(missing, layer)}`);
    }
    for (const service of provided) below.add(service);
  }

  checkProvidersAreUsed(layers);
  if (!below.has('membership')) {
    const cause = 'No layer provides membership, so the channel would never get a view.';
    throw errorAt(stackPlace, 'MISSING_SERVICE', `${cause} ${add('membership', 'to the stack')}`);
  }
}

/** A member has one address and one log. */
const SINGLE_SERVICES: readonly ServiceName[] = ['transport', 'consensus'];

/** A second provider that nothing uses would seem to work: a member would, for one, search in the wrong place and found a cluster of its own. */
function checkProvidersAreUsed(layers: readonly PlacedLayer[]): void {
  const definitions = layers.map(({ definition }) => definition);
  for (const [height, { definition, place }] of layers.entries()) {
    for (const service of definition.provides ?? []) {
      const requiresIt = (layer: LayerDefinition) => layer.requires?.includes(service);
      const [below, above] = [definitions.slice(0, height), definitions.slice(height + 1)];
      const first = below.findLast((layer) => provides(layer, service));
      if (!first) continue;
      if (SINGLE_SERVICES.includes(service) && !requiresIt(definition)) {
        const cure = `Keep one of them. To replace a layer of a ready stack, write a whole stack.`;
        throw errorAt(
          place,
          'BAD_STACK',
          `${first.name} and ${definition.name} both provide ${service}. ${cure}`,
        );
      }
      if (service === 'discovery' && !above.some(requiresIt)) {
        const cause = `${definition.name} provides discovery, but is above every layer that uses it.`;
        throw errorAt(place, 'BAD_STACK', `${cause} Put it directly above ${first.name}.`);
      }
    }
  }
}

/** A header is found by its layer, so two of one layer would take each other's messages. */
function checkNoRepeats(layers: readonly PlacedLayer[]): void {
  const places = new Map<LayerDefinition, Place>();
  for (const { definition, place } of layers) {
    const first = places.get(definition);
    if (first !== undefined) throw repeatedLayer(definition.name, place, first);
    places.set(definition, place);
  }
}

export const repeatedLayer = (name: string, place: Place, first: Place) =>
  errorAt(place, 'BAD_STACK', `${name} is already in the stack (${first}). Keep one of them.`);
