import type { Member } from '../../core/member.js';
import type { SenderInfo } from '../io/messages.js';
import type { Peers } from '../io/peers.js';
import type { Bootstrap } from './bootstrap.js';
import type { ClusterState } from './cluster-state.js';
import type { ClusterSummarizer } from './cluster-summary.js';
import type { RivalStop } from './rival-stop.js';
import type { Rivals } from './rivals.js';

/** Sees every message first. It keeps out those that must not be acted on, and sends our summary to other clusters. */
export class MessageFilter {
  /** The ids of those who have had our summary in this tick. */
  readonly #told = new Set<string>();

  /** `heardFromPeer` is called for each message whose sender is of no rival cluster, and goes by its name. */
  constructor(
    private readonly peers: Peers,
    private readonly cluster: Pick<ClusterState, 'lineage'>,
    private readonly bootstrap: Pick<Bootstrap, 'heardFrom' | 'summary'>,
    private readonly summarizer: Pick<ClusterSummarizer, 'summary'>,
    private readonly rivals: Pick<Rivals, 'isFromOtherBranch' | 'isRival'>,
    private readonly rivalStop: Pick<RivalStop, 'error' | 'tell'>,
    private readonly heardFromPeer: (sender: Member, type: string, from: SenderInfo) => void,
  ) {}

  /** False if the message must go no further. */
  admits(sender: Member, type: string, from: SenderInfo): boolean {
    const { rivals, rivalStop } = this;
    const isAccepted = this.peers.accepts(sender);
    this.bootstrap.heardFrom(sender, from);
    if (rivals.isFromOtherBranch(sender, from)) {
      this.sendSummary(sender);
      return false;
    }
    if (rivals.isRival(from)) this.sendSummary(sender);
    else if (isAccepted) this.heardFromPeer(sender, type, from);
    // Two clusters may have members of one name, and those must still learn of each other.
    if (type === 'summary') return true;
    if (rivalStop.error && type !== 'stop' && from.lineage.clusterId === this.cluster.lineage.clusterId)
      rivalStop.tell(sender);
    return isAccepted && !rivalStop.error;
  }

  /** At most once in a tick to each member. */
  sendSummary(to: Member): void {
    if (this.#told.has(to.id)) return;
    this.#told.add(to.id);
    this.peers.send(to, {
      type: 'summary',
      from: this.peers.from,
      ...this.bootstrap.summary,
      cluster: this.summarizer.summary,
      hasStopped: this.rivalStop.error !== undefined,
    });
  }

  tick(): void {
    this.#told.clear();
  }
}
