import type { CommandBytes } from '../../core/services/replication.js';
import { readText, writeShortAscii } from '../../util/short-text.js';

/*
 * A command to a counter, a stored format: the operation (u8), a zero, the name as an Avro string, and the operands as
 * doubles. `compareAndSet` has two, the expected value and the new one. It is written and read in place, because the
 * objects and buffers of a general codec would cost more than all else that is done for the command.
 */

export const Operation = { add: 0, set: 1, compareAndSet: 2 } as const;

/** Avro doubles a length, and writes seven bits of it in a byte. A name has at most 255 bytes, so two are enough. */
const ONE_BYTE_LENGTHS = 64;

export class CounterCommand implements CommandBytes {
  constructor(
    readonly operation: number,
    readonly name: string,
    private readonly nameBytes: number,
    /** What to add or to set. */
    readonly operand: number,
    readonly expected = 0,
  ) {}

  /** Undefined unless the bytes from `start` to `end` are exactly one command. */
  static read(bytes: Buffer, start: number, end: number): CounterCommand | undefined {
    const operation = bytes[start] ?? Infinity;
    const low = bytes[start + 2] ?? 0;
    const nameBytes =
      low < 0x80 ? low >> 1 : ((low & 0x7f) >> 1) + ONE_BYTE_LENGTHS * (bytes[start + 3] ?? 0);
    const nameAt = start + nameOffset(nameBytes);
    const nameEnd = nameAt + nameBytes;
    if (operation > Operation.compareAndSet || nameEnd + operandBytes(operation) !== end) return undefined;
    const expected = operation === Operation.compareAndSet ? bytes.readDoubleLE(nameEnd) : 0;
    const name = readText(bytes, nameAt, nameEnd);
    return new CounterCommand(operation, name, nameBytes, bytes.readDoubleLE(end - 8), expected);
  }

  get length(): number {
    return nameOffset(this.nameBytes) + this.nameBytes + operandBytes(this.operation);
  }

  copy(target: Buffer, at: number): void {
    const { operation, name, nameBytes } = this;
    target[at] = operation;
    target[at + 1] = 0;
    if (nameBytes < ONE_BYTE_LENGTHS) target[at + 2] = 2 * nameBytes;
    else target.set([(2 * nameBytes) | 0x80, nameBytes / ONE_BYTE_LENGTHS], at + 2);
    at += nameOffset(nameBytes);
    if (!writeShortAscii(name, target, at)) target.write(name, at);
    at += nameBytes;
    if (operation === Operation.compareAndSet) at = target.writeDoubleLE(this.expected, at);
    target.writeDoubleLE(this.operand, at);
  }
}

const nameOffset = (nameBytes: number): number => (nameBytes < ONE_BYTE_LENGTHS ? 3 : 4);

const operandBytes = (operation: number): number => (operation === Operation.compareAndSet ? 16 : 8);
