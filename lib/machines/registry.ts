import { Buffer } from 'node:buffer';
import { types } from 'node:util';
import { refuseArgument } from '../core/arguments.js';
import type { Env } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { isReservedName, type Machine, type MachineFactories } from '../core/machine.js';
import { checkName, describeValue } from '../core/names.js';
import { suggest } from '../util/suggest.js';
import { isBlockDefinition, type BlockDefinition } from './block.js';
import { JsonBlockMachine } from './json-block-machine.js';
import { codeOf, JsonMachine, type Code } from './json-machine.js';
import { MAX_VERSION, type BlockMachine, type StateMachine, type StateMachines } from './state-machine.js';

/** `defineBlock` freezes what it returns, but each copy of the package knows only its own definitions. */
const TWO_COPIES =
  'It may come from a second copy of Quorate. Install one version, and load it with either import or require.';
const REQUIRED_METHODS = ['apply', 'snapshot', 'restore'];
/** Quorate's own blocks that not every channel has. They are passed in `blocks`, although their names are reserved. */
const OPTIONAL_BLOCKS = ['quorate.zookeeper'];
const HOOKS = ['sessionEnded', 'dueAt', 'advance'];

/** Tries a machine out at once, so that a mistake shows at start-up and not at the first snapshot. */
function sampleOf<M extends StateMachine | Machine>(
  label: string,
  create: () => M,
  methods: readonly string[],
): M {
  if (typeof create !== 'function' || /^class\b/.test(String(create)))
    refuseArgument(`${label} must be a function that makes a new machine, such as () => new Bank().`);
  const sample = create();
  for (const name of methods) {
    const method: unknown = Reflect.get(Object(sample), name);
    if (method === undefined && HOOKS.includes(name)) continue;
    if (typeof method !== 'function') refuseArgument(`${label} makes a machine that has no ${name} method.`);
    if (types.isAsyncFunction(method))
      refuseArgument(`${label} has an async ${name}. Machines are synchronous.`);
  }
  const { version = 1, holdVersion = version } = sample;
  if (!Number.isInteger(version) || version < 1 || version > MAX_VERSION)
    refuseArgument(`${label} has the version ${describeValue(version)}. Use 1, 2, 3...`);
  if (!Number.isInteger(holdVersion) || holdVersion < 1 || holdVersion > version)
    refuseArgument(
      `${label} has the holdVersion ${describeValue(holdVersion)}. Use a whole number from 1 to its version, ${version}.`,
    );
  if (sample === create())
    refuseArgument(`${label} must make a new machine at every call: a snapshot is restored into a new one.`);
  return sample;
}

function checkBinarySnapshot(label: string, sample: Machine): void {
  try {
    for (const chunk of sample.snapshot(sample.version ?? 1))
      if (!Buffer.isBuffer(chunk)) throw new Error(`It gave ${describeValue(chunk)}.`);
  } catch (error) {
    refuseArgument(
      `${label} cannot be saved. Its snapshot must return an array of Buffers, or yield them. ${messageOf(error)}`,
    );
  }
}

/** The blocks and state machines that one member hosts. Adding one checks it. */
export class MachineRegistry {
  readonly #factories = new Map<string, () => Machine>();
  readonly #blocks = new Set<BlockDefinition>();
  readonly #machineNames: string[] = [];
  readonly #builtInCount: number;

  constructor(
    private readonly member: string,
    private readonly env: Pick<Env, 'log' | 'watchMachine'>,
    builtIn: readonly BlockDefinition[],
  ) {
    this.#builtInCount = builtIn.length;
    for (const block of builtIn) {
      this.#blocks.add(block);
      this.#factories.set(block.name, block.machine as () => Machine);
    }
  }

  /** The factories of all machines, in the form that REPLICA hosts. */
  get factories(): MachineFactories {
    return this.#factories;
  }

  /** The names of the blocks and machines that are not built in. */
  get added(): string[] {
    return [...this.#factories.keys()].slice(this.#builtInCount);
  }

  addMachines(machines: StateMachines): void {
    for (const [name, create] of Object.entries(machines)) {
      checkName('The name of a machine', name);
      if (isReservedName(name))
        refuseArgument(`Rename machine "${name}": the blocks use names that start so.`);
      if (isBlockDefinition(create)) refuseArgument(`machines.${name} is a block. Pass it in "blocks".`);
      const label = `machines.${name}`;
      // A plain machine gets no hooks, since it may have methods with those names for its own use.
      this.#addJson(name, label, create, sampleOf(label, create, REQUIRED_METHODS), JsonMachine);
      this.#machineNames.push(name);
    }
  }

  addBlocks(blocks: unknown): void {
    if (!Array.isArray(blocks) || !blocks.every(isBlockDefinition))
      refuseArgument('"blocks" must be an array of what defineBlock returns.');
    for (const block of blocks) if (!this.#blocks.has(block)) this.#addBlock(block);
  }

  /** Throws unless the block is hosted here. */
  checkBlock(block: unknown): void {
    if (!isBlockDefinition(block)) {
      const hint = block && typeof block === 'object' && Object.isFrozen(block) ? ` ${TWO_COPIES}` : '';
      refuseArgument(`channel.block takes what defineBlock returns, not ${describeValue(block)}.${hint}`);
    }
    if (this.#blocks.has(block)) return;
    const cure = this.#factories.has(block.name)
      ? 'It has another of that name. Call defineBlock once, and use what it returns everywhere.'
      : 'Pass it to Channel.open in "blocks".';
    throw new QuorateError(
      'UNKNOWN_MACHINE',
      `This channel does not have the block "${block.name}". ${cure}`,
    );
  }

  /** Throws unless a machine with this name was passed in `machines`. */
  checkMachine(name: string): void {
    if (this.#machineNames.includes(name)) return;
    const nearest = suggest(name, this.#machineNames);
    const hint = nearest ? `Did you mean "${nearest}"?` : 'Pass it to Channel.open in "machines".';
    const cure = this.#factories.has(name) ? 'It is a block: pass its definition to channel.block.' : hint;
    throw new QuorateError('UNKNOWN_MACHINE', `This channel has no machine "${name}". ${cure}`);
  }

  #addBlock(block: BlockDefinition): void {
    const { name } = block;
    if (this.#factories.has(name))
      refuseArgument(`Two blocks or machines are named "${name}". Rename one of them.`);
    if (isReservedName(name) && !OPTIONAL_BLOCKS.includes(name))
      refuseArgument(`Rename block "${name}": Quorate's own blocks use names that start so.`);
    const label = `The "machine" of block "${name}"`;
    const required = block.encoding === 'binary' ? [...REQUIRED_METHODS, 'query'] : REQUIRED_METHODS;
    const sample = sampleOf<BlockMachine | Machine>(label, block.machine, [...required, ...HOOKS]);
    if (!sample.dueAt !== !sample.advance)
      refuseArgument(
        `${label} has only one of dueAt and advance. A timer takes both: one says when, and the other acts.`,
      );
    this.#blocks.add(block);
    if (block.encoding !== 'binary')
      return this.#addJson(name, label, block.machine, sample as BlockMachine, JsonBlockMachine);
    checkBinarySnapshot(label, sample as Machine);
    this.#factories.set(name, block.machine);
  }

  #addJson(
    name: string,
    label: string,
    create: () => BlockMachine,
    sample: BlockMachine,
    Adapter: typeof JsonMachine,
  ): void {
    let code: Code;
    try {
      code = codeOf(create, sample, sample.version ?? 1);
    } catch (error) {
      refuseArgument(`${label} cannot be saved. ${messageOf(error)}`);
    }
    this.#factories.set(name, () => {
      const machine = new Adapter(name, create(), code, this.env.log);
      this.env.watchMachine?.(this.member, name, machine, code.shape.format);
      return machine;
    });
  }
}
