import type { Voter } from '../../lib/consensus/voters/configuration.js';
import type { LogSummary } from '../../lib/core/services/consensus.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import { comparePositions } from '../../lib/storage/position.js';
import type { PollReply } from './group-state.js';

/** How a group that has lost its majority would go on. */
export interface Survivors {
  /** The survivor with the most up-to-date log, which leads the recovered cluster. */
  readonly best: PollReply;
  /** `best`, and the surviving voters that can follow it. Two concurrent recoveries would both need these voters. */
  readonly voters: readonly PollReply[];
  /** The voters that are not here. */
  readonly missing: readonly Voter[];
}

const descendsFrom = (a: LogSummary, b: LogSummary): number =>
  Number(a.ancestors.some(({ clusterId }) => clusterId === b.clusterId));

/** Above 0 if `a` is the better log to recover from. */
const compare = (a: LogSummary, b: LogSummary): number =>
  (a.clusterId === b.clusterId
    ? 0
    : descendsFrom(a, b) - descendsFrom(b, a) || Number(b.isEmpty) - Number(a.isEmpty)) ||
  comparePositions(a.lastInCluster, b.lastInCluster) ||
  Number(b.neverVotes) - Number(a.neverVotes) ||
  Number(b.isLeaving) - Number(a.isLeaving);

/** Undefined if every member that holds a cluster has stopped for a rival. */
export function survivorsAmong(replies: readonly PollReply[]): Survivors | undefined {
  const [first, ...others] = replies.filter(
    ({ summary }) => summary.voters.length > 0 && !summary.hasStopped,
  );
  if (!first) return undefined;
  const best = others.reduce((a, b) => (compare(b.summary, a.summary) > 0 ? b : a), first);
  const { voters, clusterId } = best.summary;
  const isVoter = ({ summary }: PollReply): boolean =>
    [clusterId, ''].includes(summary.clusterId) && voters.some(({ disk }) => disk === summary.disk);
  return {
    best,
    voters: replies.filter((reply) => reply === best || isVoter(reply)),
    // Match by member id, because a voter that has discarded its state is present under a new disk id.
    missing: voters.filter(({ disk }) => !replies.some(({ member }) => member.id === ownerOf(disk)?.id)),
  };
}
