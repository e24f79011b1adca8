import { isQuorum } from '../../lib/consensus/voters.js';
import type { LogSummary } from '../../lib/core/services/consensus.js';
import type { Member } from '../../lib/core/member.js';
import { comparePositions } from '../../lib/storage/position.js';

export interface Answer {
  readonly member: Member;
  readonly holding: LogSummary;
  /** Its process has stood still for long enough to be left out, and it has had no leader since. */
  readonly hasSlept: boolean;
}

/** What the members of one view hold, all told. */
export type Finding =
  /** `strays` hold other clusters, and have no leader. */
  | { readonly kind: 'serving'; readonly strays: readonly Answer[] }
  /** There is no leader yet, but enough voters to elect one. */
  | { readonly kind: 'electing' }
  | { readonly kind: 'stranded'; readonly holders: readonly Answer[] }
  /** Nobody holds state, except perhaps a restored backup. */
  | { readonly kind: 'empty'; readonly restored: Answer | undefined };

/** Those whose state a reset would drop. */
export const leaderlessIn = (finding: Finding): readonly Answer[] =>
  finding.kind === 'serving' ? finding.strays : finding.kind === 'stranded' ? finding.holders : [];

/**
 * Those who may drop their state at no loss: it is empty and has lost to a rival, or a recovery has taken along all
 * that they know to be committed.
 */
export function dispensableAmong(answers: readonly Answer[]): Answer[] {
  const serving = answers.map(({ holding }) => holding).filter(({ hasLeader }) => hasLeader);
  const inherited = serving.flatMap(({ ancestors }) => ancestors);
  return answers.filter(({ holding: { clusterId, hasLeader, hasStopped, isEmpty, commitIndex } }) => {
    if (hasLeader || clusterId === '') return false;
    if (isEmpty) return hasStopped || serving.some((other) => other.clusterId !== clusterId);
    return inherited.some(
      (ancestor) => ancestor.clusterId === clusterId && commitIndex <= ancestor.lastIndex,
    );
  });
}

/** A voter backs a candidate whose log is no shorter than its own. */
const couldWin = ({ electorate, last }: LogSummary, answers: readonly Answer[]): boolean =>
  isQuorum({ seats: electorate }, (seat) =>
    answers.some(
      ({ holding }) =>
        holding.disk === seat.disk && !holding.hasStopped && comparePositions(holding.last, last) <= 0,
    ),
  );

/** `answers` has one for each member of the view, oldest first. */
export function findingOf(answers: readonly Answer[]): Finding {
  const holders = answers.filter(({ holding }) => holding.clusterId !== '');
  const serving = holders.filter(({ holding }) => holding.hasLeader).map(({ holding }) => holding.clusterId);
  if (serving.length > 0)
    return { kind: 'serving', strays: holders.filter(({ holding }) => !serving.includes(holding.clusterId)) };
  if (answers.some(({ holding }) => holding.hasLeader)) return { kind: 'electing' };
  const founded = holders.filter(({ holding }) => holding.seats.length > 0);
  if (founded.length === 0) return { kind: 'empty', restored: holders[0] };
  return founded.some(({ holding }) => couldWin(holding, answers))
    ? { kind: 'electing' }
    : { kind: 'stranded', holders };
}
