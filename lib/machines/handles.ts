import { BinaryHandle } from './binary-handle.js';
import { noReplication, type BlockDefinition } from './block.js';
import type { MachineClient } from './machine-client.js';
import { MachineHandle } from './machine-handle.js';
import type { MachineRegistry } from './registry.js';

type AnyHandle = BinaryHandle | MachineHandle;

/** The handles of a channel or a client, one for each block and machine. */
export class Handles {
  readonly #byName = new Map<string, AnyHandle>();

  constructor(
    private readonly registry: Pick<MachineRegistry, 'added' | 'checkBlock' | 'checkMachine'>,
    private readonly client: MachineClient | undefined,
  ) {
    const [name] = registry.added;
    if (name !== undefined && !client) throw noReplication(`Machine "${name}"`);
  }

  block(definition: BlockDefinition): AnyHandle {
    this.registry.checkBlock(definition);
    return this.#handle(definition.name, definition.encoding === 'binary' ? BinaryHandle : MachineHandle);
  }

  machine(name: string): MachineHandle {
    this.registry.checkMachine(name);
    return this.#handle(name, MachineHandle) as MachineHandle;
  }

  #handle(name: string, Handle: new (client: MachineClient, name: string) => AnyHandle): AnyHandle {
    if (!this.client) throw noReplication(`The block "${name}"`);
    let handle = this.#byName.get(name);
    if (!handle) this.#byName.set(name, (handle = new Handle(this.client, name)));
    return handle;
  }
}
