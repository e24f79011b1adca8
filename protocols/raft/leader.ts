import { BaseLeader } from '../../lib/consensus/office.js';
import type { Configuration } from '../../lib/consensus/voters.js';
import type { Member } from '../../lib/core/member.js';
import type { RaftContext } from './context.js';
import type { Header } from './messages.js';
import { RaftReplicator } from './replicator.js';

/** One term of leadership. Every member that it can reach follows it, as a voter or as a learner. */
export class Leader extends BaseLeader<RaftReplicator> {
  constructor(
    private readonly raft: RaftContext,
    fork: Configuration | undefined,
  ) {
    super(raft, fork, (name) => new RaftReplicator(raft, name));
  }

  receive(name: string, header: Header<'appended' | 'alive' | 'rejected' | 'stored'>): void {
    const replicator = this.heardFrom(name, header.from);
    if (!replicator) return;
    if (header.type === 'rejected') return replicator.onRejected(header);
    if (header.type === 'stored') return replicator.progress.onStored(header.transfer, header.number);
    this.acknowledged(replicator, header.match, header.type === 'alive' ? header.round : 0);
  }

  protected sendHeartbeat(peer: Member, _: RaftReplicator, round: number): void {
    const { raft } = this;
    raft.send(peer, {
      type: 'heartbeat',
      from: raft.from,
      commit: raft.applier.committed,
      round,
      time: this.clock.now(),
      failuresTolerated: this.failuresTolerated,
    });
  }
}
