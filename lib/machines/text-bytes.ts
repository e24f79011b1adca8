import { Buffer } from 'node:buffer';
import { bufferOf, type CommandBytes } from '../core/services/replication.js';
import { writeShortAscii } from '../util/short-text.js';

/** Text may take twice its bytes on the heap. Up to this length, the allowance for a call's overhead covers that. */
const MAX_DEFERRED_BYTES = 256;

/** Text that is encoded straight into its place, with no buffer of its own. */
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

/** A long text is encoded at once, so that it waits outside the heap. It must not be a slice of a longer one. */
export function commandOfText(text: string): CommandBytes {
  const bytes = new TextBytes(text);
  return bytes.length <= MAX_DEFERRED_BYTES ? bytes : bufferOf(bytes);
}
