import type { Consensus } from '../../lib/core/consensus.js';
import { Queue } from '../../lib/core/queue.js';
import { parseProposal, proposalOf, type CommandsHead, type Proposal } from './entries.js';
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
  #silentTicks = new Map<string, number>();
  /** By session, the latest unbroken range of command numbers that we have taken while leading. */
  readonly #taken = new Map<number, { first: number; last: number }>();

  constructor(
    private readonly consensus: Consensus,
    private readonly timeoutTicks: number,
  ) {}

  /** A new leader gives every session a full timeout. */
  leaderChanged(leading: boolean): void {
    this.#leading = leading;
    this.#silentTicks.clear();
    this.#taken.clear();
    if (leading) return this.drainBacklog();
    this.#backlog.takeAll();
    this.#backlogBytes = 0;
  }

  /** False if it is malformed. Once in the log, it would stop every member. */
  propose(proposal: Proposal): boolean {
    const head = parseProposal(proposal)?.head;
    if (!head || !this.#leading || this.#backlogBytes >= MAX_BACKLOG_BYTES) return head !== undefined;
    if (head.type === 'commands' && !this.#take(head, proposal.count)) return true;
    this.#backlog.push(proposal);
    this.#backlogBytes += proposal.data.length;
    this.drainBacklog();
    return true;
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

  /** By nonce, because a member that is slow to apply does not know its session's id yet. */
  heardFrom(nonce: string): void {
    if (this.#silentTicks.has(nonce)) this.#silentTicks.set(nonce, 0);
  }

  tick(sessions: Sessions): void {
    if (!this.#leading) return;
    const before = this.#silentTicks;
    this.#silentTicks = new Map();
    for (const { id, nonce } of sessions) {
      const ticks = (before.get(nonce) ?? 0) + 1;
      const ended = ticks > this.timeoutTicks && this.#proposeEnd(id);
      this.#silentTicks.set(nonce, ended ? 0 : ticks);
    }
    for (const id of this.#taken.keys()) if (!sessions.get(id)) this.#taken.delete(id);
  }

  /**
   * False for a copy of what is already on its way. Copies would do no harm in the log, but they come when
   * the disks are slow, and would slow them further.
   */
  #take({ session, firstSeq }: CommandsHead, count: number): boolean {
    const range = this.#taken.get(session);
    const last = firstSeq + count - 1;
    if (range && firstSeq >= range.first && last <= range.last) return false;
    this.#taken.set(session, { first: range?.last === firstSeq - 1 ? range.first : firstSeq, last });
    return true;
  }

  /** Never through the backlog: the decision is good only for as long as we lead. */
  #proposeEnd(session: number): boolean {
    const { data, count } = proposalOf({ type: 'end', session });
    return this.consensus.propose(data, count);
  }
}
