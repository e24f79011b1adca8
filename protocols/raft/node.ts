import type { Setup } from '../../lib/consensus/context.js';
import { canFollow } from '../../lib/consensus/lineage.js';
import { isSideHeader } from '../../lib/consensus/messages.js';
import { NodeAdmin, type ConsensusNode } from '../../lib/consensus/steward.js';
import type { Voter, Configuration } from '../../lib/consensus/voters.js';
import type { ConsensusStatus } from '../../lib/core/services/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Notice } from '../../lib/core/notice.js';
import { RaftContext } from './context.js';
import { Election } from './election.js';
import { Follower } from './follower.js';
import { Leader } from './leader.js';
import type { Header, RaftHeader } from './messages.js';

/** One life of one member: checks each message's cluster and term, and hands it to the role that it is for. */
export class RaftNode implements ConsensusNode {
  readonly context: RaftContext;
  readonly admin: NodeAdmin;
  leader: Leader | undefined;
  readonly #election: Election;
  readonly #follower: Follower;

  constructor(stack: Stack<RaftHeader>, setup: Setup) {
    const raft = (this.context = new RaftContext(stack, setup, {
      leaderChanged: () => this.#leaderChanged(),
      votersApplied: () => this.admin.pursueSoon(),
      stopped: () => this.#stop(),
    }));
    const { scope } = raft;
    this.admin = new NodeAdmin(this);
    this.#election = new Election(raft, {
      termChanged: () => this.#termChanged(),
      won: (supporters) => this.#lead(raft.franchise.founding(supporters)),
    });
    this.#follower = new Follower(raft);
    raft.history.log.onDurable = () =>
      scope.run(() => (this.leader ? this.leader.advanceCommit() : this.#follower.acknowledge()));
    scope.every(raft.options.heartbeat_interval, () => this.#tick());
    this.#election.campaignSoon();
  }

  status(): ConsensusStatus {
    return this.admin.status(this.#election.isCampaigning);
  }

  leadFork(seats: readonly Voter[], after: { term: number; tokenFloor: number }): void {
    const { state, stack } = this.context;
    this.#isCurrent(Math.max(after.term, state.currentTerm()) + 1);
    state.setVotedFor(stack.name);
    this.context.dropUnestablished();
    this.#lead(this.context.fork(seats, after.tokenFloor));
  }

  receive({ sender, payload }: Message, header: Header): void {
    const raft = this.context;
    if (!this.admin.admits(sender, header)) return;
    if (isSideHeader(header)) return this.admin.receive(sender, header);

    switch (header.type) {
      case 'knock':
        return;
      case 'refusal':
        return header.foreign
          ? raft.noteRift(sender.name, header.from.lineage)
          : void this.#isCurrent(header.from.term);
      case 'vote':
        return this.#isCurrent(header.from.term) ? this.#election.onVote(sender, header) : undefined;
      case 'appended':
      case 'alive':
      case 'rejected':
      case 'stored':
        return this.#isCurrent(header.from.term) ? this.leader?.receive(sender.name, header) : undefined;
      default:
        return this.#onRequest(sender, header, payload);
    }
  }

  notice(notice: Notice): void {
    if (notice.type === 'room') this.leader?.wake();
    else if (notice.type === 'found') this.admin.found(notice.member);
    else if (notice.type === 'link-reset') {
      this.leader?.linkReset(notice.name);
      this.#election.campaignSoon();
    } else if (notice.type === 'disconnected') {
      // Only a hint. If the others still hear the leader, they turn the pre-vote down.
      if (this.#follower.follows(notice.member) && this.context.state.leader()) this.#election.leaderLost();
      this.admin.disconnected(notice.member);
    }
  }

  /** The cluster is checked before the term, so that another cluster cannot even unseat our leader. */
  #onRequest(
    sender: Member,
    header: Header<'requestVote' | 'takeOver' | 'history' | 'append' | 'heartbeat' | 'snapshot'>,
    payload: Buffer,
  ): void {
    const raft = this.context;
    const foreign = !this.#follower.follows(sender) && !this.#mayHeed(header);
    if (foreign) raft.noteRift(sender.name, header.from.lineage);
    if (foreign || !this.#isCurrent(header.from.term))
      return raft.send(sender, { type: 'refusal', from: raft.from, foreign });

    if (header.type === 'requestVote') return this.#election.onRequest(sender, header);
    if (header.type === 'takeOver') return this.#election.standNow();
    this.#election.heardFromLeader();
    this.#follower.follow(sender, header.from.lineage);
    if (header.type === 'heartbeat') this.admin.failuresTolerated = header.failuresTolerated;
    raft.state.setLeader(sender.name);
    this.#follower.receive(sender, header, payload);
  }

  /** Two forks can have a leader each in the same term, and we keep to the one that we have. */
  #mayHeed({ from }: Header): boolean {
    const { lineage, history, state } = this.context;
    const isRival =
      from.lineage.clusterId !== this.#follower.clusterId &&
      from.term === state.currentTerm() &&
      state.leader() !== undefined;
    return !isRival && canFollow(lineage, history.log.last, from.lineage);
  }

  #isCurrent(term: number): boolean {
    const order = this.context.state.tryAdvanceTerm(term);
    if (order > 0) this.#termChanged();
    return order >= 0;
  }

  #termChanged(): void {
    this.#election.abandon();
    this.#follower.termChanged();
    this.context.machines.leaderChanged();
  }

  #stop(): void {
    this.#termChanged();
    this.context.state.setLeader(undefined);
  }

  #lead(fork: Configuration | undefined): void {
    this.leader = new Leader(this.context, fork);
    this.context.state.setLeader(this.context.stack.name);
  }

  #leaderChanged(): void {
    const { state, stack } = this.context;
    if (state.leader() !== stack.name) {
      this.leader?.resign();
      this.leader = undefined;
    }
    if (!state.leader()) this.#election.campaignLater();
    this.admin.leaderChanged();
  }

  #tick(): void {
    const { state } = this.context;
    this.#election.tick();
    if (this.leader && !this.leader.tick()) state.setLeader(undefined);
    this.admin.tick(state.leader() !== undefined);
  }
}
