import type { Setting } from '../../lib/core/consensus.js';
import type { Clock } from '../../lib/core/env.js';
import type { ReplicationHost } from '../../lib/core/replication.js';

/** Tells the application, once, that its cluster has gone on without a lost majority. */
export class RecoveryNotice {
  readonly #startedAt: number;
  #foundedAt = 0;

  constructor(
    clock: Pick<Clock, 'wallTime'>,
    private readonly host: Pick<ReplicationHost, 'recovered'>,
  ) {
    this.#startedAt = clock.wallTime();
  }

  /** A recovery that a member only replays, from before its start, is no news. */
  configure({ foundedAt, keptUntil }: Setting, hasJoined: boolean): void {
    if (foundedAt <= this.#foundedAt) return;
    this.#foundedAt = foundedAt;
    if (keptUntil === 0 || (!hasJoined && foundedAt < this.#startedAt)) return;
    this.host.recovered(keptUntil);
  }
}
