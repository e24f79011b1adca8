import { BaseNode, type NodeSetup } from '../../lib/consensus/base-node.js';
import type { ControlHeader } from '../../lib/consensus/io/messages.js';
import type { Configuration, Voter } from '../../lib/consensus/voters/configuration.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { Election } from './election.js';
import { Follower } from './follower.js';
import { Leader } from './leader.js';
import { laneOf, type Header, type RaftHeader } from './messages.js';
import { RaftState } from './raft-state.js';
import { RaftReplicator } from './replicator.js';

/** Builds RAFT's roles, checks each message's cluster and term, and routes the message to its role. */
export class RaftNode extends BaseNode<Header> {
  leader: Leader | undefined;
  protected readonly state: RaftState;
  readonly #election: Election;
  readonly #follower: Follower;

  constructor(
    private readonly stack: Stack<RaftHeader>,
    setup: NodeSetup,
  ) {
    super(stack, setup);
    const { env, peers, log } = this;
    this.state = new RaftState(setup.storage.hardState, () => this.#onLeaderChanged());
    // A crash can keep a term's entries and lose the write of the term. No vote was sent in that
    // term, so adopting it is safe.
    this.state.tryAdvanceTerm(log.last.term);
    this.#election = new Election(
      env,
      peers,
      this.timeouts,
      this.state,
      this.rules,
      this.bootstrap,
      this.leaderClock,
      {
        termChanged: () => this.#onTermChanged(),
        won: (votes) => this.#becomeLeader(this.founding(votes)),
      },
    );
    this.#follower = new Follower(env, peers, log, this.applier, this.integrity);
    this.start();
    this.#election.campaignSoon();
  }

  leadFork(voters: readonly Voter[], after: { term: number; tokenFloor: number }): void {
    this.#claimTermAfter(after.term);
    this.cluster.dropUnestablished();
    this.#becomeLeader(this.fork(voters, after.tokenFloor));
  }

  /** A fork that is not established is kept too, because learners may have seen it commit. */
  override takeSeat(afterTerm: number): void {
    const configuration = this.log.configuration as Configuration;
    const { name, disk } = this.cluster.self;
    this.#claimTermAfter(afterTerm);
    this.#becomeLeader({ ...configuration, revision: configuration.revision + 1, voters: [{ name, disk }] });
  }

  protected get isCandidate(): boolean {
    return this.#election.isCampaigning;
  }

  /** Every message goes through here, so none leaves before the term and vote are on disk (Raft paper, figure 2). */
  protected send(to: Member, header: Header, payload?: Buffer): void {
    this.state.whenDurable(() => this.env.run(() => this.stack.send(to, laneOf(header), header, payload)));
  }

  protected onMessage(sender: Member, header: Exclude<Header, ControlHeader>, payload: Buffer): void {
    switch (header.type) {
      case 'hello':
        return this.leader?.endPause(sender.name);
      case 'refusal':
        return header.foreign
          ? this.rivals.reportConflict(sender.name, header.from.lineage)
          : void this.#acceptTerm(header.from.term);
      case 'vote':
        return this.#acceptTerm(header.from.term) ? this.#election.onVote(sender, header) : undefined;
      case 'appended':
      case 'heartbeatResponse':
      case 'rejected':
      case 'snapshotAck':
        return this.#acceptTerm(header.from.term) ? this.leader?.receive(sender.name, header) : undefined;
      default:
        return this.#onRequest(sender, header, payload);
    }
  }

  protected onLinkReset(name: string): void {
    this.leader?.linkReset(name);
    this.#election.campaignSoon();
  }

  /** A disconnect is only a hint that the leader died. Voters that still hear the leader refuse the pre-vote. */
  protected onDisconnected(member: Member): void {
    if (this.#follower.follows(member) && this.hasLeader) this.#election.leaderLost();
  }

  protected onDurable(): void {
    if (this.leader) this.leader.advanceCommit();
    else this.#follower.acknowledge();
  }

  protected onTick(): boolean {
    this.#election.tick();
    if (this.leader && !this.leader.tick()) this.state.setLeader(undefined);
    return this.hasLeader;
  }

  protected stopServing(): void {
    this.#onTermChanged();
    this.state.setLeader(undefined);
  }

  /** The cluster is checked before the term, so that another cluster's higher term cannot depose our leader. */
  #onRequest(
    sender: Member,
    header: Header<'requestVote' | 'timeoutNow' | 'termStarts' | 'append' | 'heartbeat' | 'snapshot'>,
    payload: Buffer,
  ): void {
    const { peers, cluster } = this;
    const { lineage, term } = header.from;
    const foreign = !this.#follower.follows(sender) && !this.#mayFollow(header);
    if (foreign) this.rivals.reportConflict(sender.name, lineage);
    if (foreign || !this.#acceptTerm(term))
      return peers.send(sender, { type: 'refusal', from: peers.from, foreign });

    if (header.type === 'requestVote') return this.#election.onRequestVote(sender, header);
    if (header.type === 'timeoutNow') return cluster.isVoter ? this.#election.campaignNow() : undefined;
    this.#election.heardFromLeader();
    if (!this.#follower.follows(sender)) {
      this.#follower.follow(sender, lineage.clusterId);
      if (cluster.lineage.clusterId !== lineage.clusterId) cluster.dropUnestablished();
    }
    if (header.type === 'heartbeat') {
      this.failuresTolerated = header.failuresTolerated;
      this.#election.expectPause(header.pauseMs);
    }
    this.state.setLeader(sender.name);
    if (header.type === 'heartbeat') this.leaderClock.heardFromLeader(header.time);
    this.#follower.receive(sender, header, payload);
  }

  /** Two forks can each have a leader in the same term. This member stays with the leader that it has. */
  #mayFollow({ from }: Header): boolean {
    const clusterId = this.#follower.leaderClusterId ?? this.cluster.lineage.clusterId;
    const isRival =
      from.lineage.clusterId !== clusterId && from.term === this.state.currentTerm() && this.hasLeader;
    return !isRival && this.cluster.canFollow(from.lineage);
  }

  /** Adopts a higher term. False for a lower one. */
  #acceptTerm(term: number): boolean {
    const order = this.state.tryAdvanceTerm(term);
    if (order > 0) this.#onTermChanged();
    return order >= 0;
  }

  #claimTermAfter(term: number): void {
    this.#acceptTerm(Math.max(term, this.state.currentTerm()) + 1);
    this.state.setVotedFor(this.peers.self);
  }

  #becomeLeader(fork: Configuration | undefined): void {
    const { env, peers, timeouts, cluster, log, applier } = this;
    this.leader = new Leader(
      peers,
      this.beginLeadership(fork),
      (name) => new RaftReplicator(name, env, peers, timeouts, cluster, log, applier),
    );
    this.state.setLeader(peers.self);
  }

  #onTermChanged(): void {
    this.#election.abandon();
    this.#follower.termChanged();
    this.machines.leaderChanged();
  }

  #onLeaderChanged(): void {
    if (this.state.leader() !== this.peers.self) {
      this.leader?.resign();
      this.leader = undefined;
    }
    if (!this.hasLeader) this.#election.campaignLater();
    this.leaderChanged();
  }
}
