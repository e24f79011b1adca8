import type { Voter } from '../../lib/consensus/voters.js';
import type { LogSummary } from '../../lib/core/services/consensus.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import { comparePositions } from '../../lib/storage/position.js';
import type { Answer } from './census.js';

/** How a group that has lost its majority would go on. */
export interface Survivors {
  /** Its log has all that any member holds of what was committed, so it leads. */
  readonly best: Answer;
  /** It, and the surviving voters that can follow it. Two recoveries at once would both need those. */
  readonly voters: readonly Answer[];
  /** The voters that are not here. */
  readonly missing: readonly Voter[];
}

const descendsFrom = (a: LogSummary, b: LogSummary): number =>
  Number(a.ancestors.some(({ clusterId }) => clusterId === b.clusterId));

/** Above 0 if `a` is the better one to go on from. */
const compare = (a: LogSummary, b: LogSummary): number =>
  (a.clusterId === b.clusterId
    ? 0
    : descendsFrom(a, b) - descendsFrom(b, a) || Number(b.isEmpty) - Number(a.isEmpty)) ||
  comparePositions(a.lastInCluster, b.lastInCluster) ||
  Number(b.neverVotes) - Number(a.neverVotes) ||
  Number(b.isLeaving) - Number(a.isLeaving);

/** Undefined if every member that holds a cluster has stopped for a rival. */
export function survivorsAmong(answers: readonly Answer[]): Survivors | undefined {
  const [first, ...others] = answers.filter(({ holding }) => holding.seats.length > 0 && !holding.hasStopped);
  if (!first) return undefined;
  const best = others.reduce((a, b) => (compare(b.holding, a.holding) > 0 ? b : a), first);
  const { seats, clusterId } = best.holding;
  const isVoter = ({ holding }: Answer): boolean =>
    [clusterId, ''].includes(holding.clusterId) && seats.some(({ disk }) => disk === holding.disk);
  return {
    best,
    voters: answers.filter((answer) => answer === best || isVoter(answer)),
    // One that has dropped its state since is here under another disk.
    missing: seats.filter(({ disk }) => !answers.some(({ member }) => member.id === ownerOf(disk)?.id)),
  };
}
