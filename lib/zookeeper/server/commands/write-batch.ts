import type { QuorateError } from '../../../core/errors.js';
import type { Result } from '../../../core/machine.js';
import type { CommandBytes } from '../../../core/services/replication.js';
import { XID_BYTES } from '../../protocol/codes.js';
import { JuteReader } from '../../protocol/jute.js';
import { Command } from '../../state/commands.js';

/** It bounds how long one command holds up a replica's event loop. */
const MAX_BATCH_BYTES = 32 * 1024;
const LENGTH_BYTES = 4;
const KIND_BYTES = 4;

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
export class WriteBatch implements CommandBytes {
  readonly #writes: Write[];

  constructor(
    private readonly owner: WriteOwner,
    private readonly header: Buffer,
    private readonly first: Write,
  ) {
    this.#writes = [first];
  }

  /** It encodes itself, straight from the input. No write may join once this has been read. */
  get bytes(): CommandBytes {
    return this;
  }

  get length(): number {
    return (
      KIND_BYTES + this.header.length + this.#last.end - this.#start + (this.first.appendix?.length ?? 0)
    );
  }

  get #isAlone(): boolean {
    return this.#writes.length === 1;
  }

  /** A `write` has its request from the opcode on, and a `batch` has whole frames. */
  get #start(): number {
    return this.first.start + (this.#isAlone ? XID_BYTES : -LENGTH_BYTES);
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

  copy(target: Buffer, at: number): void {
    const { header, first } = this;
    const headerAt = target.writeInt32BE(this.#isAlone ? Command.write : Command.batch, at);
    target.set(header, headerAt);
    const requestsAt = headerAt + header.length;
    const copied = first.source.copy(target, requestsAt, this.#start, this.#last.end);
    if (first.appendix) target.set(first.appendix, requestsAt + copied);
  }

  resolve(result: Result): void {
    const replies = new JuteReader(result as Buffer);
    if (this.#isAlone) this.first.settle(replies);
    else for (const write of this.#writes) write.settle(replies.frame());
    this.owner.advance();
  }

  reject(error: QuorateError): void {
    this.owner.abort(error.message);
  }
}
