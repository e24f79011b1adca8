import { checkKeys, notAChannel } from '../core/arguments.js';
import { QuorateError } from '../core/errors.js';
import type { Machine } from '../core/machine.js';
import { checkName, describeValue } from '../core/names.js';
import type { BinaryHandle } from './binary-handle.js';
import type { MachineHandle } from './machine-handle.js';
import type { BlockMachine } from './state-machine.js';

/** A block whose commands, results and snapshots are JSON values. */
export interface JsonBlock<M extends BlockMachine = BlockMachine> {
  /** Stored with the block's state, so it must never change. Names that start with `quorate.` are reserved. */
  readonly name: string;
  /** Makes a new, empty machine at each call. */
  readonly machine: () => M;
  /** May be left out, since `'json'` is the default. */
  readonly encoding?: 'json';
}

/** A block whose machine takes and saves bytes, as the built-in ones do. Quorate cannot check such a machine's state. */
export interface BinaryBlock<M extends Machine = Machine> {
  /** Stored with the block's state, so it must never change. Names that start with `quorate.` are reserved. */
  readonly name: string;
  /** Makes a new, empty machine at each call. */
  readonly machine: () => M;
  /** Marks this kind of block. */
  readonly encoding: 'binary';
}

/** What `defineBlock` returns. */
export type BlockDefinition = JsonBlock | BinaryBlock;

/** Whatever hands out blocks, such as a `Channel` or a `Client`. */
export interface BlockHost {
  /** The handle of a binary block. */
  block<M extends Machine>(definition: BinaryBlock<M>): BinaryHandle<M>;
  /** The handle of a JSON block. */
  block<M extends BlockMachine>(definition: JsonBlock<M>): MachineHandle<M>;
}

const defined = new WeakSet<object>();

/** Declares a block whose machine works on bytes. */
export function defineBlock<M extends Machine>(declaration: BinaryBlock<M>): BinaryBlock<M>;
/**
 * Declares a block: a replicated state machine that also learns of the end of a session, and can set timers. Pass it to
 * `Channel.open` in `blocks` at every member, and get its handle from `channel.block`.
 */
export function defineBlock<M extends BlockMachine>(declaration: JsonBlock<M>): JsonBlock<M>;
export function defineBlock(declaration: BlockDefinition): BlockDefinition {
  checkKeys('defineBlock', declaration, ['name', 'machine', 'encoding']);
  checkName('The name of a block', declaration.name);
  const encoding: unknown = declaration.encoding ?? 'json';
  if (encoding !== 'json' && encoding !== 'binary') {
    throw new QuorateError(
      'BAD_ARGUMENT',
      `The encoding of block "${declaration.name}" must be "json" or "binary", not ${describeValue(encoding)}.`,
    );
  }
  const definition = Object.freeze({ ...declaration });
  defined.add(definition);
  return definition;
}

export const isBlockDefinition = (value: unknown): value is BlockDefinition => defined.has(value as object);

/** `user` names the class, block or machine that needs replicated state. */
export const noReplication = (user: string): QuorateError =>
  new QuorateError(
    'MISSING_SERVICE',
    `${user} needs replicated state, and this stack has no REPLICA layer. Open the "raft" or "elastic" stack, or "local" in tests.`,
  );

/** Calls `host.block`, after checking `host`, which may come from untyped code. `caller` is named in the errors. */
export function blockAt<M extends Machine>(
  host: BlockHost,
  definition: BinaryBlock<M>,
  caller: string,
): BinaryHandle<M> {
  if (typeof (host as Partial<BlockHost> | undefined)?.block !== 'function') return notAChannel(caller, host);
  try {
    return host.block(definition);
  } catch (error) {
    throw error instanceof QuorateError && error.code === 'MISSING_SERVICE' ? noReplication(caller) : error;
  }
}
