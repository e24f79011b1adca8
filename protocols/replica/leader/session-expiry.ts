import { SMALL_GROUP } from '../../../lib/core/group-size.js';
import type { Consensus, EntryBatch } from '../../../lib/core/services/consensus.js';
import type { Clock } from '../../../lib/util/clock.js';
import { ExpiryTracker } from '../../../lib/util/expiry-tracker.js';
import { KEEPALIVES_PER_TIMEOUT, TICK_MS } from '../common/timing.js';
import { parseProposal, proposalOf } from '../state/entries.js';
import { Sessions, type Session } from '../state/sessions.js';

const MAX_REMEMBERED_ENDS = 100;
/** A renewal may wait for the next tick only if that is a small part of the session's timeout. */
const PATIENT_TIMEOUT_MS = 40 * TICK_MS;

/** The sessions that will be open once these batches have been applied. */
function sessionsAfter(applied: Sessions, batches: Iterable<EntryBatch>): Sessions {
  const sessions = new Sessions(applied);
  for (const batch of batches) {
    // Only commands come several to a batch.
    if (batch.count > 1) continue;
    const header = parseProposal(batch)?.header;
    // A newer release may have written this unreadable entry, which might end any session.
    if (!header) return new Sessions();
    if ('settings' in header) sessions.register(batch.index, header.settings);
    else if (header.type === 'end') sessions.end(header.session);
  }
  return sessions;
}

/**
 * For one term of this leader, renews leases and ends the sessions that stay silent. Every session starts the term with
 * a full timeout.
 */
export class SessionExpiry {
  /** By nonce, because a member that is slow to apply does not know its session's id yet. */
  readonly #tracker = new ExpiryTracker<string>();
  /** The sessions in the tracker. `isHeard` is true once this leader has had a keepalive from the session. */
  readonly #tracked = new Map<string, { readonly timeoutMs: number; isHeard: boolean }>();
  #tickedAt: number | undefined;
  /**
   * The ids of the sessions whose end this leader has proposed, by nonce. A late registration can open a second session
   * with the same nonce.
   */
  readonly #ended = new Map<string, number>();
  /** Every `end` entry that is not in `#ended` lies at or before this index. */
  #barrier: number | undefined;
  /** The sessions that are open at the barrier. Unknown while a snapshot hides part of the log. */
  #openAtBarrier: Sessions | undefined;
  /**
   * No session expires until a quorum has confirmed this leader. Before that, followers may still be synchronising, and
   * cannot send keepalives.
   */
  #hasQuorum = false;
  /** The renewals that wait for the next tick, so that one round of heartbeats confirms them all. */
  readonly #deferred: (() => void)[] = [];

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly consensus: Pick<Consensus, 'confirmRead' | 'propose' | 'status' | 'unappliedBatches'>,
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
    const tracked = this.#tracked.get(nonce);
    // The lease of an overdue session may be about to end.
    const mayWait =
      this.#tracked.size > SMALL_GROUP &&
      tracked !== undefined &&
      tracked.timeoutMs >= PATIENT_TIMEOUT_MS &&
      !this.#isOverdue(nonce);
    if (tracked) {
      tracked.isHeard = true;
      this.#tracker.touch(nonce, tracked.timeoutMs);
    }
    const confirm = (): void => this.consensus.confirmRead((index) => renewed(this.#indexFor(nonce, index)));
    if (mayWait) this.#deferred.push(confirm);
    else confirm();
  }

  /** The sessions that have missed a keepalive, or have sent none to this leader. */
  *overdue(): Iterable<Session> {
    for (const session of this.applied()) if (this.#isOverdue(session.settings.nonce)) yield session;
  }

  /** The `end` entry is never forwarded or queued, because the decision is valid only while this member leads. */
  end({ id, settings }: Session): void {
    const { data, count } = proposalOf({ type: 'end', session: id });
    if (this.#ended.get(settings.nonce) !== id && this.consensus.propose(data, count))
      this.#ended.set(settings.nonce, id);
  }

  tick(): void {
    for (const confirm of this.#deferred.splice(0)) confirm();
    if (!this.#hasQuorum) return this.#askForQuorum();
    const now = this.clock.now();
    const sessions = this.applied();
    this.#track(sessions);
    // After a stall, timers run before input is read. So only a session's silence up to the previous tick counts.
    const expired = new Set(this.#tracker.expired());
    for (const session of sessions) if (expired.has(session.settings.nonce)) this.end(session);
    this.#tracker.advance(now - (this.#tickedAt ?? now));
    this.#tickedAt = now;

    if (this.#ended.size <= MAX_REMEMBERED_ENDS) return;
    for (const nonce of this.#ended.keys()) if (!sessions.withNonce(nonce)) this.#ended.delete(nonce);
    this.#barrier = this.#openAtBarrier = undefined;
  }

  #isOverdue(nonce: string): boolean {
    const tracked = this.#tracked.get(nonce);
    if (!tracked) return false;
    const allowedMs = tracked.timeoutMs / KEEPALIVES_PER_TIMEOUT + TICK_MS;
    return !tracked.isHeard || this.#tracker.silentMs(nonce) > allowedMs;
  }

  /** Brings the tracker up to date with the sessions that have begun or ended. */
  #track(sessions: Sessions): void {
    for (const nonce of this.#tracked.keys()) {
      if (sessions.withNonce(nonce)) continue;
      this.#tracked.delete(nonce);
      this.#tracker.delete(nonce);
    }
    for (const { settings } of sessions) {
      const { nonce, timeoutMs } = settings;
      if (this.#tracked.has(nonce)) continue;
      this.#tracked.set(nonce, { timeoutMs, isHeard: false });
      this.#tracker.touch(nonce, timeoutMs);
    }
  }

  /**
   * The index that a member must apply before its renewal counts. If the session is open at the barrier, the member
   * need only reach its registration, whose index is the session's id. By then the member has seen the end of any
   * earlier session with its nonce. Any other member must apply up to the barrier.
   */
  #indexFor(nonce: string, readIndex: number): number {
    // The read index may be from before an `end` entry that has since been applied and dropped from `#ended`.
    this.#barrier ??= Math.max(readIndex, this.consensus.status().appliedIndex);
    if (!this.#openAtBarrier) {
      const batches = this.consensus.unappliedBatches(this.#barrier);
      this.#openAtBarrier = batches && sessionsAfter(this.applied(), batches);
    }
    return this.#openAtBarrier?.withNonce(nonce)?.id ?? this.#barrier;
  }

  #askForQuorum(): void {
    this.consensus.confirmRead(() => (this.#hasQuorum = true));
  }
}
