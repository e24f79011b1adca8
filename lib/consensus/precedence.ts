import type { Lineage } from './lineage.js';
import type { CommonHeader } from './messages.js';

/** One cluster, as one of its members sees it. */
export type ClusterSummary = NonNullable<CommonHeader<'summary'>['cluster']> & { readonly lineage: Lineage };

/** Ages that are closer than this may have been read at different moments. */
const AGE_MARGIN_MS = 10_000;

/** Undefined where its log may hold commands that it has not applied. */
const hasCommandsAfter = ({ lastCommand, isApplied }: ClusterSummary, index: number): boolean | undefined =>
  lastCommand > index ? true : isApplied ? false : undefined;

/** The last index that `fork` has from `ancestor`, if it was forced out of that one, at once or in steps. */
const inherited = (fork: ClusterSummary, ancestor: ClusterSummary): number | undefined =>
  fork.ancestors.find(({ clusterId }) => clusterId === ancestor.lineage.clusterId)?.lastIndex;

/** Each age is measured on its own cluster's clock, so a clock that is wrong makes no newcomer old. */
function isOlder(a: ClusterSummary, b: ClusterSummary): boolean {
  const lead = a.time - a.bornAt - (b.time - b.bornAt);
  if (Math.abs(lead) > AGE_MARGIN_MS) return lead > 0;
  const order = a.bornAt - b.bornAt || a.foundedAt - b.foundedAt;
  return order === 0 ? a.lineage.clusterId < b.lineage.clusterId : order < 0;
}

/**
 * Why our cluster must leave the serving to theirs, completing "it ...". Undefined if it need not. One that holds
 * data gives way only to one that has a leader, so a member that is left over from a dead cluster does not stop it.
 */
export function whyOutranked(ours: ClusterSummary, theirs: ClusterSummary): string | undefined {
  const [ourShare, theirShare] = [inherited(ours, theirs), inherited(theirs, ours)];
  const fork = ourShare !== undefined ? ours : theirShare !== undefined ? theirs : undefined;
  const shared = ourShare ?? theirShare ?? 0;
  const [weHave, theyHave] = [hasCommandsAfter(ours, shared), hasCommandsAfter(theirs, shared)];
  if (weHave === false && theyHave === true && (theirs.hasLeader || !fork))
    return fork ? 'has taken writes since the forced recovery' : 'holds data, while this one is empty';
  if (!fork && weHave === false && theyHave === undefined && !theirs.hasLeader && isOlder(theirs, ours))
    return 'is older, while this one is empty';
  if (!theirs.hasLeader || weHave === undefined || weHave !== theyHave) return undefined;
  if (fork) return fork === theirs ? 'was forced to go on without this one' : undefined;
  return isOlder(theirs, ours) ? 'is older' : undefined;
}
