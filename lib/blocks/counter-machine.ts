import { invariant, QuorateError } from '../core/errors.js';
import type { Machine, Result } from '../core/replication.js';
import { recordCodec, variantCodec } from '../wire/codec.js';
import { inChunks } from './chunks.js';

export const COUNTERS = 'quorate.counters';

// A double holds every safe integer, which an Avro long in JavaScript does not.
export const counterCommand = variantCodec({
  add: { name: 'string', delta: 'double' },
  set: { name: 'string', value: 'double' },
  compareAndSet: { name: 'string', expected: 'double', value: 'double' },
});

const chunkCodec = recordCodec({ counters: [{ name: 'string', value: 'double' }] });

/** All counters of a cluster. A query is a counter's name. */
export class CounterMachine implements Machine {
  /** One at 0 is not kept. */
  readonly #values = new Map<string, number>();

  apply(bytes: Buffer): Result {
    const command = counterCommand.decode(bytes);
    invariant(command, 'A counter got a command that it cannot read.');
    const current = this.#values.get(command.name) ?? 0;
    if (command.type === 'compareAndSet' && current !== command.expected) return false;

    const value = command.type === 'add' ? current + command.delta : command.value;
    if (!Number.isSafeInteger(value)) {
      const range = `A counter is exact only within ±${Number.MAX_SAFE_INTEGER}.`;
      throw new QuorateError('OUT_OF_RANGE', `Counter "${command.name}" stays at ${current}. ${range}`);
    }
    if (value === 0) this.#values.delete(command.name);
    else this.#values.set(command.name, value);
    return command.type === 'add' ? value : true;
  }

  query(name: Buffer): Result {
    return this.#values.get(name.toString()) ?? 0;
  }

  *snapshot(): Iterable<Buffer> {
    for (const entries of inChunks(this.#values, ([name]) => name.length)) {
      yield chunkCodec.encode({ counters: entries.map(([name, value]) => ({ name, value })) });
    }
  }

  restore(bytes: Buffer): void {
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk, 'The counters in the snapshot cannot be read.');
    for (const { name, value } of chunk.counters) this.#values.set(name, value);
  }
}
