import { isQuorum } from '../../lib/consensus/voters.js';
import type { Holding } from '../../lib/core/consensus.js';
import type { Member } from '../../lib/core/member.js';

export const holdingSchema = {
  clusterId: 'string',
  parentId: 'string',
  foundedAt: 'long',
  term: 'long',
  lastIndex: 'long',
  disk: 'string',
  hasLeader: 'boolean',
  seats: [{ name: 'string', disk: 'string' }],
} as const;

export interface Answer {
  readonly member: Member;
  readonly holding: Holding;
}

/** What the members of one view hold, all told. */
export type Finding =
  | { readonly kind: 'serving'; readonly strays: readonly Answer[]; readonly superseded: readonly Answer[] }
  /** There is no leader yet, but enough voters to elect one. */
  | { readonly kind: 'electing' }
  | { readonly kind: 'stranded'; readonly holders: readonly Answer[] }
  /** Nobody holds state, except perhaps a restored backup. */
  | { readonly kind: 'empty'; readonly founder: Answer };

/** `answers` has one for each member of the view, oldest first. */
export function findingOf(answers: readonly Answer[]): Finding {
  const holders = answers.filter(({ holding }) => holding.clusterId !== '');
  const [newest] = holders
    .filter(({ holding }) => holding.hasLeader)
    .sort((a, b) => b.holding.foundedAt - a.holding.foundedAt);
  if (newest) {
    const { clusterId, parentId, foundedAt } = newest.holding;
    const strays = holders.filter(
      ({ holding }) => holding.clusterId !== clusterId && holding.foundedAt <= foundedAt,
    );
    return {
      kind: 'serving',
      strays,
      superseded: strays.filter(({ holding }) => holding.clusterId === parentId && !holding.hasLeader),
    };
  }
  if (answers.some(({ holding }) => holding.hasLeader)) return { kind: 'electing' };

  const founded = holders.filter(({ holding }) => holding.seats.length > 0);
  if (founded.length === 0) return { kind: 'empty', founder: holders[0] ?? (answers[0] as Answer) };
  const isPresent = (seat: Holding['seats'][number]): boolean =>
    answers.some(({ member, holding }) => member.name === seat.name && holding.disk === seat.disk);
  // Only the longest log's voters can be elected by.
  const { holding: latest } = founded.reduce((a, b) => (b.holding.lastIndex > a.holding.lastIndex ? b : a));
  return isQuorum(latest, isPresent) ? { kind: 'electing' } : { kind: 'stranded', holders };
}
