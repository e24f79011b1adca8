import { hasDirectoryVoter } from '../../lib/consensus/voters/directory-voter.js';
import { isQuorum } from '../../lib/consensus/voters/configuration.js';
import type { LogSummary } from '../../lib/core/services/consensus.js';
import type { Member } from '../../lib/core/member.js';
import { comparePositions } from '../../lib/storage/position.js';

/** One member's reply to the coordinator's poll. */
export interface PollReply {
  readonly member: Member;
  readonly summary: LogSummary;
  /** The member's process was stalled long enough to be excluded from the view, and has had no leader since. */
  readonly wasStalled: boolean;
}

/** The state of the group, derived from the replies of all members of one view. */
export type GroupState =
  /** A cluster has a leader. `strays` are the members that hold a different cluster, which has no leader. */
  | { readonly kind: 'serving'; readonly strays: readonly PollReply[] }
  /** There is no leader yet, but enough voters to elect one, or a shared directory whose next holder will lead. */
  | { readonly kind: 'electing' }
  /** Some members hold a cluster, but too few of its voters are here. */
  | { readonly kind: 'quorumLost'; readonly holders: readonly PollReply[] }
  /** Nobody holds state, except perhaps a restored backup. */
  | { readonly kind: 'empty'; readonly restored: PollReply | undefined };

/** The members whose state a reset would drop. */
export const leaderlessIn = (state: GroupState): readonly PollReply[] =>
  state.kind === 'serving' ? state.strays : state.kind === 'quorumLost' ? state.holders : [];

/**
 * The members that can discard their state at no loss. Either their cluster is empty and has lost
 * to a rival, or a recovered cluster has inherited every entry that they know to be committed.
 */
export function dispensableAmong(replies: readonly PollReply[]): PollReply[] {
  const serving = replies.map(({ summary }) => summary).filter(({ hasLeader }) => hasLeader);
  const inherited = serving.flatMap(({ ancestors }) => ancestors);
  return replies.filter(({ summary: { clusterId, hasLeader, hasStopped, isEmpty, commitIndex } }) => {
    if (hasLeader || clusterId === '') return false;
    if (isEmpty) return hasStopped || serving.some((other) => other.clusterId !== clusterId);
    return inherited.some(
      (ancestor) => ancestor.clusterId === clusterId && commitIndex <= ancestor.lastIndex,
    );
  });
}

/**
 * Whether this member could win an election. A voter votes only for a log that is at least as up to date as its own.
 */
const couldWin = ({ quorumVoters, last }: LogSummary, replies: readonly PollReply[]): boolean =>
  isQuorum({ voters: quorumVoters }, (voter) =>
    replies.some(
      ({ summary }) =>
        summary.disk === voter.disk && !summary.hasStopped && comparePositions(summary.last, last) <= 0,
    ),
  );

/** `replies` has one reply for each member of the view, oldest member first. */
export function groupStateOf(replies: readonly PollReply[]): GroupState {
  const holders = replies.filter(({ summary }) => summary.clusterId !== '');
  const serving = holders.filter(({ summary }) => summary.hasLeader).map(({ summary }) => summary.clusterId);
  // A cluster in a shared directory has lost nothing, so it is never recovered or reset.
  const inMemory = holders.filter(({ summary }) => !hasDirectoryVoter(summary.voters));
  if (serving.length > 0)
    return {
      kind: 'serving',
      strays: inMemory.filter(({ summary }) => !serving.includes(summary.clusterId)),
    };
  if (inMemory.length < holders.length || replies.some(({ summary }) => summary.hasLeader))
    return { kind: 'electing' };
  const founded = holders.filter(({ summary }) => summary.voters.length > 0);
  if (founded.length === 0) return { kind: 'empty', restored: holders[0] };
  return founded.some(({ summary }) => couldWin(summary, replies))
    ? { kind: 'electing' }
    : { kind: 'quorumLost', holders };
}
