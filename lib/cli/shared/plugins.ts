import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { StateMachines } from '../../machines/state-machine.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { isLayerDefinition, type LayerDefinition } from '../../core/layer.js';

export interface Plugins {
  readonly layers: LayerDefinition[];
  readonly machines: StateMachines;
}

/** Takes from each module the layers that it exports, and its export `machines`. */
export async function loadPlugins(files: readonly string[]): Promise<Plugins> {
  const layers = new Set<LayerDefinition>();
  let machines: StateMachines = {};
  for (const file of files) {
    const exported = (await import(pathToFileURL(resolve(file)).href).catch((cause: unknown) => {
      throw new QuorateError('BAD_ARGUMENT', `Cannot load ${file}: ${messageOf(cause)}`, { cause });
    })) as Record<string, unknown> & { machines?: StateMachines };
    const found = Object.values(exported).filter(isLayerDefinition);
    if (found.length === 0 && !exported.machines) {
      throw new QuorateError(
        'BAD_ARGUMENT',
        `${file} exports neither a layer from defineLayer nor "machines".`,
      );
    }
    for (const layer of found) layers.add(layer);
    machines = { ...machines, ...exported.machines };
  }
  return { layers: [...layers], machines };
}
