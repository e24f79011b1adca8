import { bufferOf, type CommandBytes } from '../core/services/replication.js';
import { writeShortAscii } from '../util/short-text.js';

/** Text may take twice its bytes on the heap. Up to this length, the allowance for a call's overhead covers that. */
const MAX_DEFERRED_BYTES = 256;

/** Text that is encoded straight into its batch. */
export class TextBytes implements CommandBytes {
  readonly length: number;

  constructor(private readonly text: string) {
    this.length = Buffer.byteLength(text);
  }

  copy(target: Buffer, at: number): void {
    const { text, length } = this;
    if (length !== text.length) target.write(text, at, length);
    else if (!writeShortAscii(text, target, at)) target.write(text, at, length, 'latin1');
  }
}

/** A long command that is made of text is encoded at once, so that it waits outside the heap. */
export const deferredIfShort = (command: CommandBytes): CommandBytes =>
  command.length <= MAX_DEFERRED_BYTES ? command : bufferOf(command);
