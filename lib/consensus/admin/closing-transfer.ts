import type { Clock } from '../../util/clock.js';
import type { NodeEnv } from '../io/node-env.js';
import type { Timeouts } from '../io/timeouts.js';
import type { BaseLeader } from '../leader/base-leader.js';

/**
 * Transfers leadership before a leader closes. The member stays open until the next leader is
 * known, because the successor may need its vote.
 */
export class ClosingTransfer {
  #done: (() => void) | undefined;

  /** `memberClock` outlasts the node, so that the close goes on even if the node stops in the same turn. */
  constructor(
    private readonly env: Pick<NodeEnv, 'clock'>,
    private readonly memberClock: Pick<Clock, 'atTurnEnd'>,
    private readonly timeouts: Pick<Timeouts, 'electionMs' | 'roundTripMs'>,
  ) {}

  /** Calls `done` when the transfer ends or times out. With no leader role or no successor, calls `done` at once. */
  begin(leader: BaseLeader | undefined, done: () => void): void {
    const [successor] = leader?.tracker.successors(leader.configuration) ?? [];
    if (!leader || !successor) return done();
    this.#done = done;
    leader.transferLeadership(successor.name);
    this.env.clock.after(this.timeouts.electionMs + 4 * this.timeouts.roundTripMs, () => this.end());
  }

  end(): void {
    const done = this.#done;
    this.#done = undefined;
    if (done) this.memberClock.atTurnEnd(done);
  }
}
