import type { Properties, StackSource } from '../config/index.js';
import { loadStack } from '../config/load.js';
import { randomId, type Env, type Logger } from '../core/env.js';
import { isLayerDefinition, type ConfiguredLayer, type LayerDefinition } from '../core/layer.js';
import { checkName } from '../core/names.js';
import { realEnv } from '../runtime/env.js';
import { checkVariants } from '../wire/codec.js';
import { checkKeys, refuseArgument } from '../core/arguments.js';
import { checkSharedState, type SharedState } from './state-exchange.js';
import type { BlockDefinition } from '../machines/block.js';
import { MachineRegistry } from '../machines/registry.js';
import type { StateMachines } from '../machines/state-machine.js';

/** The options of `Channel.open`. */
export interface ChannelOptions<Machines extends StateMachines = StateMachines> {
  /** Unique in the cluster. Consensus knows its voters by name. The default is a JGroups file's `raft_id`, or random. */
  readonly name?: string | undefined;
  /** Values for the stack's `${...}` placeholders and its layers' options, such as `{ session_timeout: '3s' }`. */
  readonly properties?: Properties | undefined;
  /** Your state machines, by name. Every member must have the same ones. */
  readonly machines?: Machines | undefined;
  /** What `defineBlock` has returned. Every member must have the same ones. The built-in blocks need no listing. */
  readonly blocks?: readonly BlockDefinition[] | undefined;
  /** State that you build from multicasts. A member that joins gets it before its first view. */
  readonly state?: SharedState | undefined;
  /** Your own layers. The stack must name each of them. */
  readonly layers?: readonly LayerDefinition[] | undefined;
  /** A pino logger. The default writes warnings and errors to stderr. */
  readonly logger?: Logger | undefined;
  /** Clock, randomness, network and disk. The simulator passes its own. */
  readonly env?: Env | undefined;
}

/** What the composition root supplies. */
export interface BuiltIns {
  readonly layers: readonly LayerDefinition[];
  readonly blocks: readonly BlockDefinition[];
}

/** The checked arguments of `Channel.open`. */
export interface ChannelSetup {
  readonly name: string;
  /** False if the name is a random one. */
  readonly isNamed: boolean;
  readonly env: Env;
  readonly layers: readonly ConfiguredLayer[];
  readonly machines: MachineRegistry;
  readonly state: SharedState | undefined;
}

/** For callers that no compiler has checked. */
function checkShapes({ logger, layers }: { logger?: Partial<Logger>; layers?: unknown }): void {
  if (logger && typeof logger.child !== 'function')
    refuseArgument('"logger" must be a pino logger, such as pino().');
  if (layers !== undefined && !(Array.isArray(layers) && layers.every(isLayerDefinition))) {
    refuseArgument('"layers" must be an array of what defineLayer returns.');
  }
}

/** Checks everything that can be checked without touching network or disk. */
export function setUp(source: StackSource, options: ChannelOptions, builtIns: BuiltIns): ChannelSetup {
  checkKeys('Channel.open', options, [
    'name',
    'properties',
    'machines',
    'blocks',
    'state',
    'layers',
    'logger',
    'env',
  ]);
  checkShapes(options);
  if (options.state !== undefined) checkSharedState(options.state);
  const baseEnv = options.env ?? realEnv(options.logger);
  // Checked here as well as below, because the stack may build a path from the name.
  if (options.name !== undefined) checkName('The name of a member', options.name);

  const { layers, warnings, propertyWarnings, ...loaded } = loadStack(source, {
    name: options.name,
    definitions: [...builtIns.layers, ...(options.layers ?? [])],
    requiredLayers: options.layers ?? [],
    properties: options.properties ?? {},
    // A simulated run must not depend on the machine that runs it.
    environment: options.env ? {} : process.env,
  });
  for (const { definition } of layers) {
    if (definition.header && !builtIns.layers.includes(definition)) checkVariants(definition.header);
  }
  const name = loaded.name ?? `member-${randomId(baseEnv.random).slice(0, 8)}`;
  checkName('The name of a member', name);
  const log = (options.logger ?? baseEnv.log).child({ member: name });
  for (const warning of [...warnings, ...propertyWarnings]) log.warn({}, warning);

  const env = { ...baseEnv, log };
  const machines = new MachineRegistry(name, env, builtIns.blocks);
  machines.addMachines(options.machines ?? {});
  machines.addBlocks(options.blocks ?? []);
  return {
    name,
    isNamed: loaded.name !== undefined,
    env,
    layers,
    machines,
    state: options.state,
  };
}
