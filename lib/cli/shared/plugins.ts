import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Properties } from '../../config/index.js';
import { isBlockDefinition, type BlockDefinition } from '../../machines/block.js';
import type { StateMachines } from '../../machines/state-machine.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { isLayerDefinition, type LayerDefinition } from '../../core/layer.js';

export interface Plugins {
  readonly layers: LayerDefinition[];
  readonly blocks: BlockDefinition[];
  readonly machines: StateMachines;
}

/** Takes from each module the layers and blocks that it exports, and its export `machines`. */
async function loadPlugins(files: readonly string[]): Promise<Plugins> {
  const layers = new Set<LayerDefinition>();
  const blocks = new Set<BlockDefinition>();
  let machines: StateMachines = {};
  for (const file of files) {
    const exported = (await import(pathToFileURL(resolve(file)).href).catch((cause: unknown) => {
      throw new QuorateError('BAD_ARGUMENT', `Cannot load ${file}: ${messageOf(cause)}`, { cause });
    })) as Record<string, unknown> & { machines?: StateMachines };
    const found = Object.values(exported).filter(isLayerDefinition);
    const foundBlocks = Object.values(exported).filter(isBlockDefinition);
    if (found.length + foundBlocks.length === 0 && !exported.machines) {
      throw new QuorateError(
        'BAD_ARGUMENT',
        `${file} exports no layer from defineLayer, no block from defineBlock, and no "machines".`,
      );
    }
    for (const layer of found) layers.add(layer);
    for (const block of foundBlocks) blocks.add(block);
    machines = { ...machines, ...exported.machines };
  }
  return { layers: [...layers], blocks: [...blocks], machines };
}

/** As `loadPlugins`, with only the layers that the stack names. One module may hold the layers of several stacks. */
export async function loadPluginsFor(
  stack: string,
  flags: { readonly import?: readonly string[]; readonly D?: Properties; readonly name?: string },
): Promise<Plugins> {
  const { layers, ...rest } = await loadPlugins(flags.import ?? []);
  if (layers.length === 0) return { layers, ...rest };
  const { builtIns } = await import('../../built-in.js');
  const { loadStack } = await import('../../config/load.js');
  const definitions = [...builtIns.layers, ...layers];
  const loaded = loadStack(stack, { definitions, properties: flags.D, name: flags.name });
  const named = layers.filter((layer) => loaded.layers.some(({ definition }) => definition === layer));
  for (const { name } of layers.filter((layer) => !named.includes(layer)))
    console.error(
      `warning: The layer ${name} is imported, but the stack does not name it, so it does not run.`,
    );
  return { layers: named, ...rest };
}
