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

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly host: Pick<ReplicationHost, 'recovered'>,
  ) {
    this.#startedAt = clock.now();
  }

  get isUndecided(): boolean {
    return this.#keptUntil !== null;
  }

  configure({ foundedAt, keptUntil }: AppliedConfiguration, hasJoined: boolean): void {
    if (foundedAt <= this.#foundedAt) return;
    this.#foundedAt = foundedAt;
    this.#keptUntil = keptUntil;
    if (hasJoined) this.appliedSinceJoining(foundedAt);
  }

  /**
   * Reports the recovery if it is younger than this member. `time` is that of a fresh entry. Ages are compared, because
   * the log's clock may be far from this member's.
   */
  appliedSinceJoining(time: number): void {
    const keptUntil = this.#keptUntil;
    if (keptUntil === null) return;
    this.#keptUntil = null;
    if (time - this.#foundedAt <= this.clock.now() - this.#startedAt) this.host.recovered(keptUntil);
  }
}
