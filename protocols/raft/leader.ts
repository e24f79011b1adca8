import { Office } from '../../lib/consensus/office.js';
import type { Voters } from '../../lib/consensus/voters.js';
import type { Member } from '../../lib/core/member.js';
import type { RaftContext } from './context.js';
import type { Header } from './messages.js';
import { Replicator } from './replicator.js';

/** One term of leadership. Every member that it can reach follows it, as a voter or as a learner. */
export class Leader extends Office<Replicator> {
  constructor(
    private readonly raft: RaftContext,
    fork: Voters | undefined,
  ) {
    super(raft, fork, (name) => new Replicator(raft, name));
  }

  receive(name: string, header: Header<'appended' | 'alive' | 'rejected' | 'stored'>): void {
    const replicator = this.heardFrom(name, header.from);
    if (!replicator) return;
    if (header.type === 'rejected') return replicator.onRejected(header);
    if (header.type === 'stored') return replicator.progress.onStored(header.transfer, header.number);
    this.acknowledged(replicator, header.match, header.type === 'alive' ? header.round : 0);
  }

  protected sendHeartbeat(peer: Member, _: Replicator, round: number): void {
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
