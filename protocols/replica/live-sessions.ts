import type { EntryBatch } from '../../lib/core/services/consensus.js';
import { parseProposal } from './state/entries.js';
import type { Sessions } from './state/sessions.js';

/** The id, by nonce, of each session that will be alive once these runs have been applied. It follows `Executor`'s rules. */
export function liveSessionsAfter(applied: Sessions, runs: Iterable<EntryBatch>): Map<string, number> {
  const ids = new Map(Array.from(applied, ({ id, terms }) => [terms.nonce, id]));
  const nonces = new Map(Array.from(ids, ([nonce, id]) => [id, nonce]));
  for (const run of runs) {
    // Only commands come several to a run.
    if (run.count > 1) continue;
    const head = parseProposal(run)?.head;
    // A newer release may have written it, and it may end any session.
    if (!head) return new Map();
    if ('terms' in head && !ids.has(head.terms.nonce)) {
      ids.set(head.terms.nonce, run.index);
      nonces.set(run.index, head.terms.nonce);
    } else if (head.type === 'end') {
      const nonce = nonces.get(head.session);
      if (nonce !== undefined) ids.delete(nonce);
      nonces.delete(head.session);
    }
  }
  return ids;
}
