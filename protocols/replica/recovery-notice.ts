import type { Setting } from '../../lib/core/consensus.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { ReplicationHost } from '../../lib/core/replication.js';

/** Tells the application, once, that its cluster has gone on without a lost majority. */
export class RecoveryNotice {
  readonly #startedAt: number;
  #foundedAt = 0;

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'log'>,
    private readonly host: Pick<ReplicationHost, 'recovered'>,
  ) {
    this.#startedAt = stack.env.clock.wallTime();
  }

  /** A recovery that a member only replays, from before its start, is no news. */
  configure({ foundedAt, keptUntil }: Setting, hasJoined: boolean): void {
    if (foundedAt <= this.#foundedAt) return;
    this.#foundedAt = foundedAt;
    if (keptUntil === 0 || (!hasJoined && foundedAt < this.#startedAt)) return;
    this.stack.log.warn(
      { keptUntil },
      `The cluster has lost its majority, and goes on with what the survivors held. Writes that were acknowledged after ${new Date(keptUntil).toISOString()} may be lost.`,
    );
    this.host.recovered(keptUntil);
  }
}
