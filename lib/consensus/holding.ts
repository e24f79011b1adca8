import type { LogSummary } from '../core/services/consensus.js';
import { rootOf } from './lineage.js';
import type { ConsensusNode } from './steward.js';
import { VACANT, type Voter } from './voters.js';

function seatsOf({ history, lineage, commitMark }: ConsensusNode['context']): Voter[] {
  const { voters } = history;
  const before = history.outgoingVoters(commitMark.heldIndex);
  // Until it commits, a founding is no cluster.
  if (!lineage.established && !before?.seats.length) return [];
  const seats = [...(before?.seats ?? []), ...(voters?.seats ?? [])].filter(({ disk }) => disk !== VACANT);
  return [...new Map(seats.map((seat) => [seat.disk, seat])).values()];
}

/** `tokenFloor` is that of the clusters that this member has discarded. */
export function holdingOf({ context, admin }: ConsensusNode, tokenFloor: number): LogSummary {
  const { lineage, history, state, storage, rivalry, bootstrap, options, commitMark, franchise } = context;
  const { summary } = rivalry;
  const clusterId = rootOf(lineage);
  return {
    clusterId,
    ancestors: history.voters?.ancestors.filter((ancestor) => ancestor.clusterId !== clusterId) ?? [],
    tokenFloor: Math.max(tokenFloor, history.voters?.tokenFloor ?? 0),
    term: state.currentTerm(),
    last: history.log.last,
    lastInCluster: lineage.established ? history.log.last : lineage.forkAt,
    commitIndex: commitMark.heldIndex,
    disk: storage.diskId,
    hasLeader: state.leader() !== undefined,
    leaderlessMs: admin.leaderlessMs,
    hasStopped: rivalry.error !== undefined,
    isEmpty: rivalry.isCopying || (summary?.lastCommand === 0 && summary.isApplied),
    hasSeenCluster: bootstrap.hasSeenCluster,
    neverFounds: options.never_found,
    neverVotes: context.isObserver,
    isLeaving: context.isLeaving,
    isWaived: bootstrap.isWaived,
    seats: seatsOf(context),
    electorate: franchise.mayStand ? context.electorate.seats : [],
  };
}
