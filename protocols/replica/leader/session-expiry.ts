import type { Consensus } from '../../../lib/core/services/consensus.js';
import { proposalOf } from '../state/entries.js';
import type { Clock } from '../../../lib/util/clock.js';
import { liveSessionsAfter } from '../live-sessions.js';
import type { Session, Sessions } from '../state/sessions.js';

export const TICK_MS = 250;
const MAX_REMEMBERED_ENDS = 100;
/** A longer gap between two ticks counts only as this share of a timeout: the whole host may have stood still. */
const LONGEST_STEP = 1 / 4;
export const KEEPALIVES_PER_TIMEOUT = 8;

interface Silence {
  ms: number;
  isHeard: boolean;
}

/** One leadership's watch over the sessions. A new leader gives each a full timeout. */
export class SessionKeeper {
  /** By nonce, because a member that is slow to apply does not know its session's id yet. */
  #silences = new Map<string, Silence>();
  #tickedAt: number | undefined;
  /** The sessions whose end we have proposed, by nonce. A late registration can open a second with the same one. */
  readonly #ended = new Map<string, number>();
  /** Every end that we do not know of lies at or before this index. */
  #barrier: number | undefined;
  /** The ids, by nonce, of the sessions that are alive at the barrier. Unknown while a snapshot hides part of the log. */
  #live: Map<string, number> | undefined;

  /** Until then the followers may still be synchronising, and have nobody to send a keepalive to. */
  #hasQuorum = false;

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly consensus: Consensus,
    private readonly applied: () => Sessions,
  ) {
    this.#askForQuorum();
  }

  /**
   * `renewed` is called once a quorum has confirmed that we still lead. The session then lasts a full timeout
   * from when the keepalive was sent, unless the log has ended it by the index given.
   */
  renew(nonce: string, renewed: (index: number) => void): void {
    if (this.#ended.has(nonce)) return;
    if (this.#silences.has(nonce)) this.#silences.set(nonce, { ms: -Infinity, isHeard: true });
    this.consensus.confirmRead((index) => renewed(this.#indexFor(nonce, index)));
  }

  /** Those that have missed a keepalive, or have sent none to this leader. */
  *overdue(sessions: Sessions): Iterable<Session> {
    for (const session of sessions) {
      const { nonce, timeoutMs } = session.terms;
      const silence = this.#silences.get(nonce);
      if (silence && (!silence.isHeard || silence.ms > timeoutMs / KEEPALIVES_PER_TIMEOUT + TICK_MS))
        yield session;
    }
  }

  /** Never forwarded or kept for later: the decision is good only for as long as we lead. */
  end({ id, terms }: Session): void {
    const { data, count } = proposalOf({ type: 'end', session: id });
    if (this.#ended.get(terms.nonce) !== id && this.consensus.propose(data, count))
      this.#ended.set(terms.nonce, id);
  }

  /** After a stall, timers run before input is read. So a session ends only for the silence up to the tick before. */
  tick(sessions: Sessions): void {
    if (!this.#hasQuorum) return this.#askForQuorum();
    const now = this.clock.now();
    const stepMs = now - (this.#tickedAt ?? now);
    this.#tickedAt = now;
    const before = this.#silences;
    this.#silences = new Map();
    for (const session of sessions) {
      const { nonce, timeoutMs } = session.terms;
      const { ms, isHeard } = before.get(nonce) ?? { ms: -Infinity, isHeard: false };
      if (ms >= timeoutMs) this.end(session);
      // The step that is under way when a keepalive arrives does not count.
      this.#silences.set(nonce, {
        ms: Math.max(0, ms + Math.min(stepMs, timeoutMs * LONGEST_STEP)),
        isHeard,
      });
    }
    if (this.#ended.size <= MAX_REMEMBERED_ENDS) return;
    for (const nonce of this.#ended.keys()) if (!sessions.withNonce(nonce)) this.#ended.delete(nonce);
    this.#barrier = this.#live = undefined;
  }

  /**
   * A member whose session is alive at the barrier need not apply a backlog to learn that. It must only have reached
   * the registration, which is the session's id: by then it has seen the end of any earlier one with its nonce.
   */
  #indexFor(nonce: string, readIndex: number): number {
    // The read may have begun before an end that has since been applied and forgotten.
    this.#barrier ??= Math.max(readIndex, this.consensus.status().appliedIndex);
    if (!this.#live) {
      const runs = this.consensus.unappliedBatches(this.#barrier);
      this.#live = runs && liveSessionsAfter(this.applied(), runs);
    }
    return this.#live?.get(nonce) ?? this.#barrier;
  }

  #askForQuorum(): void {
    this.consensus.confirmRead(() => (this.#hasQuorum = true));
  }
}
