import type { StackBase } from '../../core/layer.js';
import type { Member } from '../../core/member.js';
import type { CommonHeader, SenderInfo } from '../io/messages.js';
import type { Peers } from '../io/peers.js';
import type { TermState } from '../log/hard-state.js';
import { describeConflict, type Lineage } from '../voters/lineage.js';
import type { ClusterState } from './cluster-state.js';
import { whyOutranked, type ClusterSummarizer } from './cluster-summary.js';
import type { RivalStop } from './rival-stop.js';

/** A member with no leader seeks none for this long after it has heard a cluster that outranks its own. */
const OUTRANKED_MS = 5000;

/** When two clusters of one name meet, sees to it that at most one goes on serving, and that no token falls. */
export class Rivals {
  #outrankedAt = -Infinity;
  #outrankedBy = '';
  #requiredFloor = 0;

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'cluster' | 'drop'>,
    private readonly peers: Pick<Peers, 'accepts'>,
    private readonly cluster: ClusterState,
    private readonly state: TermState,
    private readonly summarizer: Pick<ClusterSummarizer, 'summary' | 'appliedTokenFloor'>,
    private readonly rivalStop: RivalStop,
  ) {}

  get isOutranked(): boolean {
    return (
      this.rivalStop.error !== undefined || this.stack.env.clock.now() - this.#outrankedAt < OUTRANKED_MS
    );
  }

  /** Why this member seeks no leader, if another cluster is the reason. */
  get whyYielding(): string | undefined {
    const { error, cure } = this.rivalStop;
    if (error || !this.isOutranked) return error?.message;
    return `${this.#outrankedBy} This member seeks no leader, and still holds its data. ${cure}`;
  }

  /** What the log's token floor must still be raised to. It is asked of each leader until it has been applied. */
  get wantedTokenFloor(): number | undefined {
    const applied = this.summarizer.appliedTokenFloor ?? 0;
    return this.#requiredFloor > applied && !this.rivalStop.error ? this.#requiredFloor : undefined;
  }

  requireTokenFloor(floor: number): void {
    this.#requiredFloor = Math.max(this.#requiredFloor, floor);
  }

  /**
   * Only a lone voter can change its configuration, so one that lacks such a change has gone back to an older copy. If
   * it has led meanwhile, it is a second cluster under the same id, and stops. True if the message must be ignored.
   */
  isFromOtherBranch({ name }: Member, from: SenderInfo): boolean {
    const { cluster } = this;
    const { configuration } = cluster;
    if (!configuration || from.lineage.clusterId !== configuration.clusterId) return false;
    if (from.leadsAlone) return from.revision < cluster.committedRevision;
    if (!cluster.isOnlyVoter || from.revision <= configuration.revision) return false;
    if (this.state.leader() !== cluster.self.name) return false;
    this.rivalStop.stopAlone(
      `This member has served as the only voter, but ${name} knows of voters that were added since. Its data directory must have gone back to an older copy.`,
    );
    return true;
  }

  isRival({ lineage: theirs }: SenderInfo): boolean {
    const { lineage, configuration } = this.cluster;
    return theirs.established && theirs.clusterId !== lineage.clusterId && configuration !== undefined;
  }

  /** Tells the operator of a member that we cannot follow, unless that will mend by itself. */
  reportConflict(name: string, theirs: Lineage): void {
    const { lineage } = this.cluster;
    const conflict = lineage.established && describeConflict(name, lineage, theirs);
    if (conflict) this.stack.drop(`a message. ${conflict}`);
  }

  onSummary(sender: Member, { from, cluster: theirs, hasStopped }: CommonHeader<'summary'>): void {
    const { cluster, stack, rivalStop } = this;
    const { lineage } = cluster;
    const ours = this.summarizer.summary;
    if (!ours || !theirs || !this.isRival(from)) return;
    if (rivalStop.error) return theirs.tokenFloor > ours.tokenFloor ? rivalStop.closeOnceMarked() : undefined;
    // We can follow its leader, and nothing is lost by that.
    if (cluster.canFollow(from.lineage) && this.peers.accepts(sender)) return;

    const why = hasStopped
      ? undefined
      : whyOutranked({ ...ours, lineage }, { ...theirs, lineage: from.lineage });
    if (!why) {
      if (theirs.tokenFloor >= ours.tokenFloor)
        this.requireTokenFloor(Math.max(theirs.tokenFloor + 1, theirs.time));
      return;
    }
    const meeting = `Two clusters named "${stack.cluster}" have met. ${sender.name} belongs to ${from.lineage.clusterId}, which goes on because it ${why}.`;
    if (ours.hasLeader)
      return rivalStop.stop(`${meeting} This one, ${lineage.clusterId}, has stopped serving.`);
    this.#outrankedAt = stack.env.clock.now();
    this.#outrankedBy = meeting;
  }
}
