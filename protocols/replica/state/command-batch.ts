import type { CommandBytes } from '../../../lib/core/services/replication.js';
import { BufferView } from '../../../lib/util/buffer-view.js';

/* The body of a `commands` entry, a stored format. Each command is its length (u32), a tag (u8) and that many bytes. */

const PREFIX_BYTES = 5;

/** `readUInt32LE` without the checks of its argument, which would take longer than the rest of a short command. */
const lengthAt = (body: Buffer, at: number): number =>
  (body[at] as number) +
  ((body[at + 1] as number) << 8) +
  ((body[at + 2] as number) << 16) +
  (body[at + 3] as number) * 2 ** 24;

/** Collects commands, and writes each only once, straight into its entry. */
export class CommandBatch implements CommandBytes {
  length = 0;
  readonly #commands: CommandBytes[] = [];
  readonly #tags: number[] = [];

  get count(): number {
    return this.#commands.length;
  }

  lengthWith(command: CommandBytes): number {
    return this.length + PREFIX_BYTES + command.length;
  }

  add(tag: number, command: CommandBytes): void {
    this.length = this.lengthWith(command);
    this.#commands.push(command);
    this.#tags.push(tag);
  }

  copy(target: Buffer, at: number): void {
    for (let place = 0, command; (command = this.#commands[place]); place++) {
      const { length } = command;
      for (let byte = 0; byte < 4; byte++) target[at + byte] = length >>> (8 * byte);
      target[at + 4] = this.#tags[place] as number;
      command.copy(target, at + PREFIX_BYTES);
      at += PREFIX_BYTES + length;
    }
  }
}

/** Whether the body is exactly `count` commands, each with a tag below `tags`. */
export function isCommandBatch(body: Buffer, count: number, tags: number): boolean {
  let at = 0;
  for (let left = count; left > 0; left--) {
    if (at + PREFIX_BYTES > body.length || (body[at + 4] as number) >= tags) return false;
    at += PREFIX_BYTES + lengthAt(body, at);
  }
  return at === body.length;
}

/** Points at one command after another, in a body that `isCommandBatch` has accepted. It allocates nothing. */
export class CommandCursor {
  tag = 0;
  start = 0;
  end = 0;
  readonly #memory: ArrayBufferLike;
  readonly #base: number;

  constructor(readonly body: Buffer) {
    this.#memory = body.buffer;
    this.#base = body.byteOffset;
  }

  /** Points at all of `command`, which is no batch. */
  static on(command: Buffer): CommandCursor {
    const cursor = new CommandCursor(command);
    cursor.end = command.length;
    return cursor;
  }

  next(): void {
    this.start = this.end + PREFIX_BYTES;
    this.tag = this.body[this.start - 1] as number;
    this.end = this.start + lengthAt(this.body, this.end);
  }

  /** The current command. */
  view(): Buffer {
    return new BufferView(this.#memory, this.#base + this.start, this.end - this.start);
  }
}
