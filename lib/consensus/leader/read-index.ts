import { Queue } from '../../util/queue.js';

type Confirmed = (index: number) => void;

/**
 * Confirms reads without writing to the log (ReadIndex: Ongaro's dissertation, section 6.4). Reads
 * are grouped into numbered heartbeat rounds. A follower echoes the number, so its answer confirms
 * only reads that arrived before the heartbeat was sent.
 */
export class ReadIndexQueue {
  latest = 0;
  #awaitingRound: Confirmed[] = [];
  readonly #open = new Queue<{
    readonly round: number;
    readonly index: number;
    readonly reads: Confirmed[];
  }>();

  add(confirmed: Confirmed): void {
    this.#awaitingRound.push(confirmed);
  }

  /** True if a round began, and must be sent to the followers. */
  begin(commitIndex: number): boolean {
    if (this.#awaitingRound.length === 0) return false;
    this.#open.push({ round: ++this.latest, index: commitIndex, reads: this.#awaitingRound });
    this.#awaitingRound = [];
    return true;
  }

  /** A majority has answered this round, or a later one. */
  confirm(round: number): void {
    for (let first; (first = this.#open.at(0)) && first.round <= round;) {
      this.#open.shift();
      for (const confirmed of first.reads) confirmed(first.index);
    }
  }
}
