import type { Consensus } from '../../lib/core/consensus.js';
import { Queue } from '../../lib/core/queue.js';
import { proposalOf, type Proposal } from './entries.js';
import type { Sessions } from './sessions.js';

/** More is dropped. Its senders send it again. */
const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

/** What REPLICA does only while this member leads: takes proposals, and ends sessions that have gone silent. */
export class LeaderDuties {
  #leading = false;
  /** What consensus could not take yet. */
  readonly #backlog = new Queue<Proposal>();
  #backlogBytes = 0;
  /** Counted in ticks, so that neither a stall nor a step of the clock ends a session. */
  #silentTicks = new Map<number, number>();

  constructor(
    private readonly consensus: Consensus,
    private readonly timeoutTicks: number,
  ) {}

  /** A new leader gives every session a full timeout. */
  leaderChanged(leading: boolean): void {
    this.#leading = leading;
    this.#silentTicks.clear();
    if (leading) return this.drainBacklog();
    this.#backlog.takeAll();
    this.#backlogBytes = 0;
  }

  propose(proposal: Proposal): void {
    if (!this.#leading || this.#backlogBytes >= MAX_BACKLOG_BYTES) return;
    this.#backlog.push(proposal);
    this.#backlogBytes += proposal.data.length;
    this.drainBacklog();
  }

  drainBacklog(): void {
    for (
      let next;
      (next = this.#backlog.at(0)) && this.consensus.propose(next.data, next.count);
      this.#backlog.shift()
    ) {
      this.#backlogBytes -= next.data.length;
    }
  }

  heardFrom(session: number): void {
    if (this.#silentTicks.has(session)) this.#silentTicks.set(session, 0);
  }

  tick(sessions: Sessions): void {
    if (!this.#leading) return;
    const before = this.#silentTicks;
    this.#silentTicks = new Map();
    for (const { id } of sessions) {
      const ticks = (before.get(id) ?? 0) + 1;
      const ended = ticks > this.timeoutTicks && this.#proposeEnd(id);
      this.#silentTicks.set(id, ended ? 0 : ticks);
    }
  }

  /** Never through the backlog: the decision is good only for as long as we lead. */
  #proposeEnd(session: number): boolean {
    const { data, count } = proposalOf({ type: 'end', session });
    return this.consensus.propose(data, count);
  }
}
