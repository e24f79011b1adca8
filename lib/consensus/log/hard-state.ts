import { nullable } from '../../core/schema.js';
import { recordCodec } from '../../wire/codec.js';
import { Queue } from '../../util/queue.js';
import type { AtomicRecord } from '../../storage/types.js';

/*
 * The hard state is what a member has promised, and must remember across a crash. It is kept in the file "ballot".
 * The codecs are here because `quorate log` reads that file with no layer running.
 */

/** RAFT's hard state. */
export const hardStateCodec = recordCodec({ term: 'long', vote: nullable('string') });

/** ZAB's hard state. */
export const epochsCodec = recordCodec({ acceptedEpoch: 'long', currentEpoch: 'long' });

/** The part of RAFT's state, or ZAB's, that the shared code reads. */
export interface TermState {
  /** The term, or the accepted epoch. */
  currentTerm(): number;
  /** The leader's name, if one is known. */
  leader(): string | undefined;
}

/** Writes the hard state to disk, and delays the actions that depend on a write until that write is durable. */
export class HardStateWriter {
  #writesBegun = 0;
  #writesDurable = 0;
  readonly #waiting = new Queue<{ readonly write: number; action(): void }>();

  constructor(private readonly hardState: AtomicRecord) {}

  get isDurable(): boolean {
    return this.#writesDurable === this.#writesBegun;
  }

  write(value: Buffer): void {
    const write = ++this.#writesBegun;
    this.hardState.write(value, () => {
      this.#writesDurable = write;
      while ((this.#waiting.at(0)?.write ?? Infinity) <= write) this.#waiting.shift()?.action();
    });
  }

  /** Runs once all that has been written so far is on disk. Actions run in the order given. */
  whenDurable(action: () => void): void {
    if (this.isDurable && this.#waiting.length === 0) action();
    else this.#waiting.push({ write: this.#writesBegun, action });
  }
}
