import type { Member } from '../../core/member.js';
import type { AdminRequest } from '../../core/services/consensus.js';
import type { CommonHeader } from '../io/messages.js';
import type { NodeEnv } from '../io/node-env.js';
import type { Peers } from '../io/peers.js';
import type { BaseLeader } from '../leader/base-leader.js';
import type { AdminReply } from '../leader/voter-changes.js';
import type { Applier } from '../log/applier.js';
import type { TermState } from '../log/hard-state.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import type { AdminRequests } from './admin-requests.js';

/** Sends this member's admin requests to the leader. At the leader, answers the requests of other members. */
export class NodeAdmin {
  /** Sends the pending requests again, at the end of the turn. */
  readonly resendSoon: () => void;

  /** `ownLeader` returns this member's leader role, or undefined while this member does not lead. */
  constructor(
    env: Pick<NodeEnv, 'oncePerTurn'>,
    private readonly peers: Peers,
    private readonly state: TermState,
    private readonly log: Pick<ReplicatedLog, 'configurationIndex'>,
    private readonly applier: Pick<Applier, 'committed'>,
    private readonly requests: AdminRequests,
    private readonly ownLeader: () => BaseLeader | undefined,
  ) {
    this.resendSoon = env.oncePerTurn(() => this.resend());
  }

  resend(): void {
    const { peers, requests } = this;
    const leader = this.ownLeader();
    const name = this.state.leader();
    const peer = name === undefined || leader ? undefined : peers.find(name);
    const send = (id: number, request: AdminRequest): void => {
      if (leader) requests.onReply(id, leader.voterChanges.advance(request), 0, 0);
      else if (peer && peers.hasRoom(peer.name))
        peers.send(peer, { type: 'adminRequest', from: peers.from, id, ...request });
    };
    const route = name !== undefined && (leader ?? peer) ? { leader: name, send } : undefined;
    requests.resend(route, this.applier.committed);
  }

  onRequest(sender: Member, { from, id, kind, name }: CommonHeader<'adminRequest'>): void {
    const { peers } = this;
    const leader = this.ownLeader();
    if (!leader || from.term !== this.state.currentTerm()) return;
    leader.tracker.followers.get(sender.name)?.heardFrom(from);
    const reply = leader.voterChanges.advance({ kind, name } as AdminRequest);
    const { configurationIndex } = this.log;
    peers.send(sender, { type: 'adminReply', from: peers.from, id, ...reply, configurationIndex });
    leader.reviewVoters();
  }

  onReply(header: CommonHeader<'adminReply'>): void {
    this.requests.onReply(header.id, header as AdminReply, header.configurationIndex, this.applier.committed);
  }

  /** Asks the leader, if one is known, to count fencing tokens from this floor. */
  raiseTokenFloor(floor: number): void {
    const { peers } = this;
    const name = this.state.leader();
    if (name === undefined) return;
    const leader = this.ownLeader();
    if (leader) return leader.raiseTokenFloor(floor);
    const peer = peers.find(name);
    if (peer) peers.send(peer, { type: 'raiseTokenFloor', from: peers.from, floor });
  }
}
