import { invariant, QuorateError } from '../../core/errors.js';
import {
  stateFull,
  type Capture,
  type Machine,
  type MachineContext,
  type Result,
} from '../../core/machine.js';
import { defineBlock } from '../../machines/block.js';
import { readText } from '../../util/short-text.js';
import { recordCodec } from '../../wire/codec.js';
import { inChunks } from '../store/chunks.js';
import { CapturableMap } from '../store/capturable-map.js';
import { captureWith, snapshotBy } from '../store/capture.js';
import { stringBytes } from '../store/heap-bytes.js';
import { CounterCommand, Operation } from './command.js';

export const counters = defineBlock({
  name: 'quorate.counters',
  encoding: 'binary',
  machine: () => new CounterMachine(),
});

const chunkCodec = recordCodec({ counters: [{ name: 'string', value: 'double' }] });

/** Measured: what a counter takes beside its name. */
const COUNTER_BYTES = 120;
/** Saving or restoring a counter takes as long as this many bytes do. */
const COUNTER_WORK_BYTES = 32;

const bytesOf = (name: string): number => COUNTER_BYTES + stringBytes(name);

function* chunksOf(all: Iterable<{ name: string; value: number }>): Iterable<Buffer> {
  for (const counters of inChunks(all, ({ name }) => name.length + COUNTER_WORK_BYTES))
    yield chunkCodec.encode({ counters });
}

type Counters = CapturableMap<string, { value: number; sequence: number }>;

/** All counters of a cluster. A query is a counter's name. */
export class CounterMachine implements Machine {
  heldBytes = 0;
  /** A counter at 0 is not kept. */
  readonly #counters: Counters = new CapturableMap();
  /** The counters of the machine that takes over from this one. They include those that this one has given up. */
  #successor: Counters | undefined;
  #previous: WeakRef<Counters> | undefined;

  apply(bytes: Buffer, context: MachineContext): Result {
    return this.applyInPlace(bytes, 0, bytes.length, context);
  }

  applyInPlace(batch: Buffer, start: number, end: number, context: MachineContext): Result {
    const command = CounterCommand.read(batch, start, end);
    invariant(command, 'A counter got a command that it cannot read.');
    const { operation, name, operand } = command;
    const counter = this.#counters.get(name);
    const current = counter?.value ?? 0;
    if (operation === Operation.compareAndSet && current !== command.expected) return false;

    const value = operation === Operation.add ? current + operand : operand;
    if (!Number.isSafeInteger(value)) {
      const range = `A counter is exact only within ±${Number.MAX_SAFE_INTEGER}.`;
      throw new QuorateError('OUT_OF_RANGE', `Counter "${name}" stays at ${current}. ${range}`);
    }
    if (value === 0) {
      if (this.#counters.delete(name)) this.heldBytes -= bytesOf(name);
    } else if (counter) {
      this.#counters.willChange(name, counter);
      counter.value = value;
    } else if (context.hasRoomFor(bytesOf(name))) this.#create(name, value);
    else throw stateFull();
    return operation === Operation.add ? value : true;
  }

  query(bytes: Buffer): Result {
    const name = readText(bytes, 0, bytes.length);
    const counter = this.#counters.get(name) ?? this.#successor?.get(name);
    return counter?.value ?? 0;
  }

  capture(): Capture {
    return captureWith((cursors) =>
      chunksOf(this.#counters.cursor(cursors, ({ value }, name) => ({ name, value }))),
    );
  }

  snapshot(): Iterable<Buffer> {
    return snapshotBy(this);
  }

  takeOver(previous: CounterMachine): void {
    // After a restore that was given up, part of its state is in that restore's machine.
    if (previous.#successor) return;
    previous.#successor = this.#counters;
    this.#previous = new WeakRef(previous.#counters);
  }

  restore(bytes: Buffer): void {
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk, 'The counters in the snapshot cannot be read.');
    const previous = this.#previous?.deref();
    for (const { name, value } of chunk.counters) {
      this.#create(name, value);
      previous?.delete(name);
    }
  }

  #create(name: string, value: number): void {
    this.#counters.set(name, { value, sequence: 0 });
    this.heldBytes += bytesOf(name);
  }
}
