import { Queue } from '../util/queue.js';
import type { AtomicRecord } from '../storage/types.js';

/** Writes a member's promises to disk, and holds back whatever depends on them. */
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
