import { Buffer } from 'node:buffer';
import { QuorateError } from '../../core/errors.js';
import { checkName, describeValue } from '../../core/names.js';
import type { Result } from '../../core/machine.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import type { CommandOptions, ReadOptions } from '../../machines/call-options.js';
import { CounterCommand, Operation } from './command.js';
import { counters } from './counter-machine.js';

function whole(value: number): number {
  if (Number.isSafeInteger(value)) return value;
  const range = `a whole number within ±${Number.MAX_SAFE_INTEGER}`;
  throw new QuorateError('BAD_ARGUMENT', `A counter takes ${range}, not ${describeValue(value)}.`);
}

const asNumber = (result: Result): number => result as number;

/** A whole number that all members share. It starts at 0, and counters of the same name are the same counter. */
export class Counter {
  readonly #block: BinaryHandle;
  readonly #nameBytes: number;

  /** A handle is cheap, and needs no closing. */
  constructor(
    channel: BlockHost,
    /** The counter's name. */
    readonly name: string,
  ) {
    this.#block = blockAt(channel, counters, 'Counter');
    checkName('The name of a counter', name);
    this.#nameBytes = Buffer.byteLength(name);
  }

  /** Adds a whole number, which may be negative. Resolves to the new value. */
  add(delta = 1, options?: CommandOptions): Promise<number> {
    return this.#submit(Operation.add, delta, 0, asNumber, options);
  }

  /** The value, with every write that finished before this call, unless the read is `local`. */
  get(options?: ReadOptions): Promise<number> {
    return this.#block.call('query', () => Buffer.from(this.name), asNumber, options);
  }

  /** Sets the value, whatever it was. */
  set(value: number, options?: CommandOptions): Promise<void> {
    return this.#submit(Operation.set, value, 0, () => undefined, options);
  }

  /** Resolves to whether the counter was at `expected`, and so has been set. */
  compareAndSet(expected: number, value: number, options?: CommandOptions): Promise<boolean> {
    return this.#submit(Operation.compareAndSet, value, expected, Boolean, options);
  }

  #submit<T>(
    operation: number,
    operand: number,
    expected: number,
    decode: (result: Result) => T,
    options: CommandOptions | undefined,
  ): Promise<T> {
    const encode = (): CounterCommand =>
      new CounterCommand(operation, this.name, this.#nameBytes, whole(operand), whole(expected));
    return this.#block.call('command', encode, decode, options);
  }
}
