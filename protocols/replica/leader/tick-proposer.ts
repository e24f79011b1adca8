import type { Consensus } from '../../../lib/core/services/consensus.js';
import type { Clock, Timer } from '../../../lib/util/clock.js';
import { proposalOf } from '../state/entries.js';

/** The wall clock may jump, so it is read again at least this often. */
const LONGEST_SLEEP_MS = 250;
const SHORTEST_SLEEP_MS = 5;

/**
 * Proposes a `tick` entry when a machine is due and nothing else is being written. Machines learn the time only from
 * the log.
 */
export class TickProposer {
  #timer: Timer | undefined;
  #setFor = Infinity;
  #isTickInLog = false;

  constructor(
    private readonly clock: Clock,
    private readonly consensus: Pick<Consensus, 'propose' | 'time'>,
    private readonly dueAt: () => number,
  ) {}

  /** Call it whenever entries have been applied. */
  review(): void {
    this.#isTickInLog = false;
    if (this.dueAt() < this.#setFor) this.#set();
  }

  cancel(): void {
    this.#timer?.cancel();
  }

  #set(): void {
    this.cancel();
    this.#setFor = this.dueAt();
    if (this.#setFor === Infinity) return;
    const sleepMs = Math.min(
      LONGEST_SLEEP_MS,
      Math.max(SHORTEST_SLEEP_MS, this.#setFor - this.consensus.time()),
    );
    this.#timer = this.clock.after(sleepMs, () => {
      if (!this.#isTickInLog && this.dueAt() <= this.consensus.time()) {
        const { data, count } = proposalOf({ type: 'tick' });
        this.#isTickInLog = this.consensus.propose(data, count);
      }
      this.#set();
    });
  }
}
