import type { ReplicatedState } from '../../core/services/consensus.js';
import type { CommonHeader, SenderInfo } from '../io/messages.js';
import type { Applier } from '../log/applier.js';
import type { TermState } from '../log/hard-state.js';
import type { LeaderClock } from '../log/leader-clock.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import type { Lineage } from '../voters/lineage.js';
import type { ClusterState } from './cluster-state.js';

/** One cluster, as one of its members sees it. */
export type ClusterSummary = NonNullable<CommonHeader<'summary'>['cluster']> & { readonly lineage: Lineage };

/** Describes this member's cluster, so that it can be compared with a rival. */
export class ClusterSummarizer {
  /** The id of the cluster whose log this member is copying, having started empty. */
  #source: string | undefined;

  constructor(
    private readonly cluster: Pick<ClusterState, 'lineage' | 'isVoter'>,
    private readonly state: TermState,
    private readonly log: ReplicatedLog,
    private readonly applier: Pick<Applier, 'applied' | 'hasNoUnapplied'>,
    private readonly machines: Pick<ReplicatedState, 'lastCommandIndex' | 'hasCommands'>,
    private readonly leaderClock: Pick<LeaderClock, 'estimate'>,
  ) {}

  /**
   * True while this member copies a log and has not reached the current cluster's first entry. The
   * log then shows an ancestor cluster, to which this member never belonged.
   */
  get isCopying(): boolean {
    if (this.#source === undefined) return false;
    if (this.cluster.isVoter || this.log.configuration?.clusterId === this.#source) this.#source = undefined;
    return this.#source !== undefined;
  }

  get appliedTokenFloor(): number | undefined {
    return this.log.configurationAt(this.applier.applied)?.tokenFloor;
  }

  /** Null unless this member belongs to an established cluster. */
  get summary(): CommonHeader<'summary'>['cluster'] {
    const { log, machines } = this;
    const { configuration } = log;
    if (!configuration || !this.cluster.lineage.established || this.isCopying) return null;
    return {
      hasLeader: this.state.leader() !== undefined,
      foundedAt: configuration.foundedAt,
      bornAt: configuration.bornAt,
      ancestors: configuration.ancestors,
      tokenFloor: this.appliedTokenFloor ?? configuration.foundedAt,
      time: this.leaderClock.estimate(),
      lastCommand: machines.lastCommandIndex(),
      isApplied: this.applier.hasNoUnapplied(log.last.index, (batch) => machines.hasCommands(batch)),
    };
  }

  /** Call for each message from the leader, before the message is handled. */
  heardFromLeader({ lineage }: SenderInfo): void {
    if (this.isCopying || !this.log.configuration) this.#source = lineage.clusterId;
  }
}

/** Two clusters' ages count as equal within this margin, because they are read at different moments. */
const AGE_MARGIN_MS = 10_000;

/** Undefined if the answer is unknown, because the member's log may hold commands that are not yet applied. */
const hasCommandsAfter = ({ lastCommand, isApplied }: ClusterSummary, index: number): boolean | undefined =>
  lastCommand > index ? true : isApplied ? false : undefined;

/** The last index that `fork` inherited from `ancestor`. Undefined if `fork` does not descend from `ancestor`. */
const inherited = (fork: ClusterSummary, ancestor: ClusterSummary): number | undefined =>
  fork.ancestors.find(({ clusterId }) => clusterId === ancestor.lineage.clusterId)?.lastIndex;

/** Each age is measured on its own cluster's clock, so a wrong clock cannot make a new cluster look old. */
function isOlder(a: ClusterSummary, b: ClusterSummary): boolean {
  const lead = a.time - a.bornAt - (b.time - b.bornAt);
  if (Math.abs(lead) > AGE_MARGIN_MS) return lead > 0;
  const order = a.bornAt - b.bornAt || a.foundedAt - b.foundedAt;
  return order === 0 ? a.lineage.clusterId < b.lineage.clusterId : order < 0;
}

/**
 * Why our cluster must yield to theirs, as words that complete "it ...". Undefined if ours need not yield. A
 * cluster with data yields only to a cluster with a leader, so a leftover member of a dead cluster cannot stop it.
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
