import type { Heartbeat } from '../../lib/consensus/io/messages.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import { BaseLeader, type LeaderOptions } from '../../lib/consensus/leader/base-leader.js';
import type { Member } from '../../lib/core/member.js';
import type { Header } from './messages.js';
import type { RaftReplicator } from './replicator.js';

/**
 * RAFT's leader for one term. It replicates to every member that it can reach, voter or learner.
 * The commit rule is shared with ZAB: see `advanceCommit` in lib/consensus/leader/base-leader.ts.
 */
export class Leader extends BaseLeader<RaftReplicator> {
  constructor(
    private readonly peers: Peers<Header>,
    options: LeaderOptions,
    createReplicator: (name: string) => RaftReplicator,
  ) {
    super(peers, options, createReplicator);
  }

  receive(name: string, header: Header<'appended' | 'heartbeatResponse' | 'rejected' | 'snapshotAck'>): void {
    const replicator = this.heardFrom(name, header.from);
    if (!replicator) return;
    if (header.type === 'rejected') return replicator.onRejected(header);
    if (header.type === 'snapshotAck')
      return replicator.progress.onSnapshotStored(header.transfer, header.number);
    this.acknowledged(replicator, header.match, header.type === 'heartbeatResponse' ? header.round : 0);
  }

  protected sendHeartbeat(peer: Member, _: RaftReplicator, heartbeat: Heartbeat): void {
    this.peers.send(peer, {
      type: 'heartbeat',
      from: this.peers.from,
      commit: this.applier.committed,
      ...heartbeat,
    });
  }
}
