import type { Member } from '../../core/member.js';
import type { SenderInfo } from '../io/messages.js';
import type { Peers } from '../io/peers.js';
import type { Bootstrap } from './bootstrap.js';
import type { ClusterState } from './cluster-state.js';
import type { ClusterSummarizer } from './cluster-summary.js';
import type { RivalStop } from './rival-stop.js';
import type { Rivals } from './rivals.js';

/**
 * Sees every incoming message first. Drops those that must not be acted on, and sends our summary to other clusters.
 */
export class MessageFilter {
  /** The ids of the members that have been sent our summary in this tick. */
  readonly #told = new Set<string>();

  /** `heardFromPeer` is called for each message, unless the sender is in a rival cluster or claims a name in use. */
  constructor(
    private readonly peers: Peers,
    private readonly cluster: Pick<ClusterState, 'lineage'>,
    private readonly bootstrap: Pick<Bootstrap, 'heardFrom' | 'summary'>,
    private readonly summarizer: Pick<ClusterSummarizer, 'summary'>,
    private readonly rivals: Pick<Rivals, 'detectRolledBackVoter' | 'isRival'>,
    private readonly rivalStop: Pick<RivalStop, 'error' | 'tell'>,
    private readonly heardFromPeer: (sender: Member, type: string, from: SenderInfo) => void,
  ) {}

  /** False if the message must go no further. */
  admits(sender: Member, type: string, from: SenderInfo): boolean {
    const { rivals, rivalStop } = this;
    const isAccepted = this.peers.accepts(sender);
    this.bootstrap.heardFrom(sender, from);
    if (rivals.detectRolledBackVoter(sender, from)) {
      this.sendSummary(sender);
      return false;
    }
    if (rivals.isRival(from)) this.sendSummary(sender);
    else if (isAccepted) this.heardFromPeer(sender, type, from);
    // A summary passes even if its sender's name is in use, because two rival clusters may have
    // members of the same name.
    if (type === 'summary') return true;
    if (rivalStop.error && type !== 'stop' && from.lineage.clusterId === this.cluster.lineage.clusterId)
      rivalStop.tell(sender);
    return isAccepted && !rivalStop.error;
  }

  /** Sends our summary, at most once per tick to each member. */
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
