import type { StackBase } from '../../core/layer.js';
import type { Member } from '../../core/member.js';
import type { CommonHeader, SenderInfo } from '../io/messages.js';
import type { Peers } from '../io/peers.js';
import type { TermState } from '../log/hard-state.js';
import { describeConflict, type Lineage } from '../voters/lineage.js';
import type { ClusterState } from './cluster-state.js';
import { whyOutranked, type ClusterSummarizer } from './cluster-summary.js';
import type { RivalStop } from './rival-stop.js';

/** How long a leaderless member refrains from campaigning after it has heard a cluster that outranks its own. */
const OUTRANKED_MS = 5000;

/**
 * When two clusters of the same name meet, ensures that at most one goes on serving, and that
 * fencing tokens never fall.
 */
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

  /** The token floor to request from each leader. Undefined once the applied configuration has reached that floor. */
  get wantedTokenFloor(): number | undefined {
    const applied = this.summarizer.appliedTokenFloor ?? 0;
    return this.#requiredFloor > applied && !this.rivalStop.error ? this.#requiredFloor : undefined;
  }

  requireTokenFloor(floor: number): void {
    this.#requiredFloor = Math.max(this.#requiredFloor, floor);
  }

  /**
   * Detects a lone voter whose data directory went back to an older copy. No configuration change can bypass
   * a lone voter, so a peer with a later revision proves the rollback. If that voter leads, it is a second
   * cluster with the same id: its peers ignore it, and it stops. True if the message must be ignored.
   */
  detectRolledBackVoter({ name }: Member, from: SenderInfo): boolean {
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

  /** Tells the operator of a member that we cannot follow, unless the conflict will resolve itself. */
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
    // A stopped member may close early once the rival has raised its token floor above ours.
    if (rivalStop.error) return theirs.tokenFloor > ours.tokenFloor ? rivalStop.closeOnceMarked() : undefined;
    // No conflict: this member can follow the other cluster's leader and lose no committed entry.
    if (cluster.canFollow(from.lineage) && this.peers.accepts(sender)) return;

    const why = hasStopped
      ? undefined
      : whyOutranked({ ...ours, lineage }, { ...theirs, lineage: from.lineage });
    if (!why) {
      // Our cluster goes on, so its fencing tokens must exceed any that the rival has handed out.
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
