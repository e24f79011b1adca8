import { recordCodec } from '../wire/codec.js';
import type { Context } from './context.js';

const SAVE_INTERVAL_MS = 1000;

const codec = recordCodec({ clusterId: 'string', term: 'long', index: 'long' });

/** Remembers how far the log is committed, so that a restarted member can apply that much with no leader. */
export class CommitMark {
  #savedIndex = 0;
  #savedAt = -Infinity;

  constructor(private readonly context: Context) {
    const { storage, history, applier, scope } = context;
    const stored = storage.commitMark.read();
    const mark = stored && codec.decode(stored);
    // Two logs of one cluster that share a position share all before it.
    const holds = mark && mark.clusterId === history.voters?.clusterId && history.contains(mark);
    if (holds) scope.env.clock.atTurnEnd(() => history.contains(mark) && applier.commit(mark.index));
  }

  tick(): void {
    if (this.context.scope.env.clock.now() - this.#savedAt >= SAVE_INTERVAL_MS) this.save();
  }

  save(): void {
    const { storage, history, applier, scope } = this.context;
    const index = Math.min(applier.committed, history.log.durableIndex);
    const term = history.termAt(index);
    if (index === this.#savedIndex || term === undefined || !history.voters) return;
    this.#savedIndex = index;
    this.#savedAt = scope.env.clock.now();
    storage.commitMark.write(
      codec.encode({ clusterId: history.voters.clusterId, term, index }),
      () => undefined,
    );
  }
}
