import type { ConsensusHistograms } from '../../core/services/consensus.js';
import type { Clock } from '../../util/clock.js';
import { Histogram } from '../../util/histogram.js';

/** From a write to a fast SSD, up to a call's default timeout. */
const WRITE_BOUNDS_MS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];
const ELECTION_BOUNDS_MS = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000];

/** How long commits, syncs and elections take. The layer owns it, so it outlasts a change of node. */
export class Timings implements ConsensusHistograms {
  readonly commits = new Histogram(WRITE_BOUNDS_MS);
  readonly syncs = new Histogram(WRITE_BOUNDS_MS);
  readonly elections = new Histogram(ELECTION_BOUNDS_MS);
  #last: { readonly leader: string; readonly term: number; lostAt?: number } | undefined;

  constructor(private readonly clock: Pick<Clock, 'now'>) {}

  leaderLost(): void {
    if (this.#last) this.#last.lostAt ??= this.clock.now();
  }

  /** The wait for a first leader is no election, and nor is finding the same leader again in the same term. */
  leaderFound(leader: string, term: number): void {
    const [last, now] = [this.#last, this.clock.now()];
    if (last && (last.leader !== leader || last.term !== term))
      this.elections.observe(now - (last.lostAt ?? now));
    this.#last = { leader, term };
  }
}
