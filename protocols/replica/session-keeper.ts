import type { Consensus } from '../../lib/core/consensus.js';
import { proposalOf } from './entries.js';
import type { Sessions } from './sessions.js';

export const TICK_MS = 250;
const MAX_REMEMBERED_ENDS = 100;

/** One leadership's watch over the sessions. A new leader gives each a full timeout. */
export class SessionKeeper {
  /** By nonce, because a member that is slow to apply does not know its session's id yet. */
  #silentTicks = new Map<string, number>();
  /** The sessions whose end we have proposed. */
  readonly #ended = new Set<string>();
  /** Every end that we do not know of lies at or before this index. */
  #barrier: number | undefined;

  /** Until then the followers may still be synchronising, and have nobody to send a keepalive to. */
  #hasQuorum = false;

  constructor(private readonly consensus: Consensus) {
    this.#askForQuorum();
  }

  /**
   * `renewed` is called once a quorum has confirmed that we still lead. The session then lasts a full timeout
   * from when the keepalive was sent, unless the log has ended it by the index given.
   */
  renew(nonce: string, renewed: (index: number) => void): void {
    if (this.#ended.has(nonce)) return;
    if (this.#silentTicks.has(nonce)) this.#silentTicks.set(nonce, 0);
    this.consensus.confirmRead((index) => renewed((this.#barrier ??= index)));
  }

  /** Silence is counted in ticks, so that neither a stall nor a step of the clock ends a session. */
  tick(sessions: Sessions): void {
    if (!this.#hasQuorum) return this.#askForQuorum();
    const before = this.#silentTicks;
    this.#silentTicks = new Map();
    for (const { id, terms } of sessions) {
      // The tick that is under way when a keepalive arrives does not count.
      const ticks = (before.get(terms.nonce) ?? 0) + 1;
      const isDue = (ticks - 1) * TICK_MS >= terms.timeoutMs;
      const isEnded = isDue && this.#proposeEnd(id);
      if (isEnded) this.#ended.add(terms.nonce);
      this.#silentTicks.set(terms.nonce, isEnded ? 0 : ticks);
    }
    if (this.#ended.size <= MAX_REMEMBERED_ENDS) return;
    for (const nonce of this.#ended) if (!sessions.withNonce(nonce)) this.#ended.delete(nonce);
    this.#barrier = undefined;
  }

  #askForQuorum(): void {
    this.consensus.confirmRead(() => (this.#hasQuorum = true));
  }

  /** Never forwarded or kept for later: the decision is good only for as long as we lead. */
  #proposeEnd(session: number): boolean {
    const { data, count } = proposalOf({ type: 'end', session });
    return this.consensus.propose(data, count);
  }
}
