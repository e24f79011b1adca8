import type { CommandBytes } from '../../../lib/core/services/replication.js';
import { ENTRY_PREFIX_BYTES, writeEntryPrefix } from '../../../lib/wire/batch.js';

/** The body of a `commands` entry, which is a batch. It collects commands, and writes each only once, straight into its entry. */
export class CommandBatch implements CommandBytes {
  length = 0;
  readonly #commands: CommandBytes[] = [];
  readonly #tags: number[] = [];

  get count(): number {
    return this.#commands.length;
  }

  lengthWith(command: CommandBytes): number {
    return this.length + ENTRY_PREFIX_BYTES + command.length;
  }

  add(tag: number, command: CommandBytes): void {
    this.length = this.lengthWith(command);
    this.#commands.push(command);
    this.#tags.push(tag);
  }

  copy(target: Buffer, at: number): void {
    for (let place = 0, command; (command = this.#commands[place]); place++) {
      const { length } = command;
      at = writeEntryPrefix(target, at, this.#tags[place] as number, length);
      command.copy(target, at);
      at += length;
    }
  }
}
