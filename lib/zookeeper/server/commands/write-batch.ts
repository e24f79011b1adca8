import type { QuorateError } from '../../../core/errors.js';
import type { Result } from '../../../core/machine.js';
import { XID_BYTES } from '../../protocol/codes.js';
import { JuteReader, type JuteWriter } from '../../protocol/jute.js';
import { Command } from '../../state/commands.js';

/** It bounds how long one command holds up a replica's event loop. */
const MAX_BATCH_BYTES = 32 * 1024;
const LENGTH_BYTES = 4;

/** A client's write that has been read to its end. */
export interface Write {
  /** The input that it arrived in. */
  readonly source: Buffer;
  /** Where its xid begins. */
  readonly start: number;
  /** Where its last field ends. */
  readonly end: number;
  /** Its frame holds more than that, which is not logged. */
  readonly hasTrailingBytes: boolean;
  /** What the server adds to it for the replicas. */
  readonly appendix: Buffer | undefined;
  /** It has been applied. The reply is given from its zxid on. */
  settle(reply: JuteReader): void;
}

const isVerbatim = (write: Write): boolean => !write.hasTrailingBytes && !write.appendix;

/** Whoever waits for the replies. */
export interface WriteOwner {
  /** Some of its requests have come back from the log. */
  advance(): void;
  abort(reason: string): void;
}

/**
 * Writes that a client sent back to back, which go through the log as one command. Nothing lies between them in the
 * input, so no read has to see the tree between two of them, and they are copied in one piece.
 */
export class WriteBatch {
  readonly #writes: Write[];

  constructor(
    private readonly owner: WriteOwner,
    private readonly header: Buffer,
    private readonly first: Write,
  ) {
    this.#writes = [first];
  }

  get #last(): Write {
    return this.#writes[this.#writes.length - 1] as Write;
  }

  /** False if the write needs a command of its own. */
  join(header: Buffer, write: Write): boolean {
    const last = this.#last;
    const isNext = write.source === last.source && write.start === last.end + LENGTH_BYTES;
    const fits = write.end - this.first.start <= MAX_BATCH_BYTES;
    if (!isNext || !fits || header !== this.header || !isVerbatim(write) || !isVerbatim(last)) return false;
    this.#writes.push(write);
    return true;
  }

  encode(writer: JuteWriter): void {
    const { source, start, end, appendix } = this.first;
    const isAlone = this.#writes.length === 1;
    writer.int(isAlone ? Command.write : Command.batch).raw(this.header);
    if (isAlone) writer.range(source, start + XID_BYTES, end);
    else writer.range(source, start - LENGTH_BYTES, this.#last.end);
    if (appendix) writer.raw(appendix);
  }

  resolve(result: Result): void {
    // A refusal is no result, and the machine gives nothing else to a write.
    const replies = new JuteReader(result as Buffer);
    if (this.#writes.length === 1) this.first.settle(replies);
    else for (const write of this.#writes) write.settle(replies.frame());
    this.owner.advance();
  }

  reject(error: QuorateError): void {
    this.owner.abort(error.message);
  }
}
