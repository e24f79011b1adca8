import type { AppliedConfiguration } from '../../lib/core/services/consensus.js';
import type { Clock } from '../../lib/util/clock.js';
import type { ReplicationHost } from '../../lib/core/services/replication.js';

/** Tells the application, once, that its cluster has gone on without a lost majority. */
export class RecoveryNotice {
  readonly #startedAt: number;
  #foundedAt = 0;
  /**
   * Set while a replayed recovery is unreported. The recovery is reported only if it happened after this member
   * started.
   */
  #keptUntil: number | null = null;
  /** This member has applied entries since it joined, so it has lived through any recovery that comes next. */
  #isPastReplay = false;

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly host: Pick<ReplicationHost, 'recovered'>,
  ) {
    this.#startedAt = clock.now();
  }

  get isUndecided(): boolean {
    return this.#keptUntil !== null;
  }

  configure({ foundedAt, keptUntil, time }: AppliedConfiguration, hasJoined: boolean): void {
    if (foundedAt > this.#foundedAt) {
      this.#foundedAt = foundedAt;
      this.#keptUntil = keptUntil;
    }
    if (!hasJoined) this.#isPastReplay = false;
    // A member can find its registration in a snapshot. No entry need follow, so this is the moment to decide.
    else this.appliedSinceJoining(this.#isPastReplay ? foundedAt : time);
  }

  /**
   * Reports the recovery if it is younger than this member. `time` is that of a fresh entry. Ages are compared, because
   * the log's clock may be far from this member's.
   */
  appliedSinceJoining(time: number): void {
    this.#isPastReplay = true;
    const keptUntil = this.#keptUntil;
    if (keptUntil === null) return;
    this.#keptUntil = null;
    if (time - this.#foundedAt <= this.clock.now() - this.#startedAt) this.host.recovered(keptUntil);
  }
}
