import { BaseNode, type NodeSetup } from '../../lib/consensus/base-node.js';
import type { Votes } from '../../lib/consensus/cluster/election-rules.js';
import type { ControlHeader, SenderInfo } from '../../lib/consensus/io/messages.js';
import type { Configuration, Voter } from '../../lib/consensus/voters/configuration.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { ConsensusStatus } from '../../lib/core/services/consensus.js';
import { Discovery } from './discovery.js';
import { Election } from './election.js';
import { Epochs } from './epochs.js';
import { FollowerStream } from './follower-stream.js';
import { Follower } from './follower.js';
import { Leader } from './leader.js';
import { LearnerHandler } from './learner-handler.js';
import { laneOf, NO_EPOCH, type Header, type ZabHeader } from './messages.js';
import { formatZxid, lastZxid } from './zxid.js';

/** Builds ZAB's roles, moves the member between them, and routes each message to the current role. */
export class ZabNode extends BaseNode<Header> {
  protected readonly state: Epochs;
  /** The current role. Exactly one of these four fields is set. */
  leader: Leader | undefined;
  #discovery: Discovery | undefined;
  #follower: Follower | undefined;
  #election: Election | undefined;
  #rounds = 0;
  #leaderships = 0;
  /** These timeouts grow when they prove too short, so they are kept here, across changes of role. */
  readonly #promiseBackoff = { ticks: 0 };
  readonly #answerBackoff = { ticks: 0 };

  constructor(
    private readonly stack: Stack<ZabHeader>,
    setup: NodeSetup,
    serverId: number,
  ) {
    super(stack, setup);
    this.state = new Epochs(this.env, setup.storage.hardState, this.log, serverId, () =>
      this.leaderChanged(),
    );
    this.start();
    this.#look();
  }

  override status(): ConsensusStatus {
    const following = this.cluster.isVoter ? 'FOLLOWING' : 'OBSERVING';
    return {
      ...super.status(),
      state: this.#election ? 'LOOKING' : this.#follower ? following : 'LEADING',
      zxid: formatZxid(lastZxid(this.log)),
    };
  }

  leadFork(voters: readonly Voter[], after: { term: number; tokenFloor: number }): void {
    this.#leaveRole();
    this.state.accept(Math.max(after.term, this.state.acceptedEpoch) + 1);
    this.cluster.dropUnestablished();
    this.#lead(++this.#leaderships, this.fork(voters, after.tokenFloor));
  }

  protected get isCandidate(): boolean {
    return !this.#follower && this.rules.canCampaign;
  }

  protected send(to: Member, header: Header, payload?: Buffer): void {
    this.stack.send(to, laneOf(header), header, payload);
  }

  protected onMessage(sender: Member, header: Exclude<Header, ControlHeader>, payload: Buffer): void {
    const follower = this.#follower?.leader.id === sender.id ? this.#follower : undefined;
    switch (header.type) {
      case 'notification':
        // A notification from our own leader shows that it is LOOKING again.
        if (follower) this.#look();
        this.leader?.endPause(sender.name);
        return this.#election ? this.#election.receive(sender, header) : this.#tellDecision(sender);
      case 'decided':
        if (follower && header.leader !== sender.name) this.#look();
        this.#election?.forget(sender.name);
        // `find` starts a search for that leader. The leader pings us once it is connected.
        this.peers.find(header.leader);
        return;
      case 'ping':
        if (follower) this.failuresTolerated = header.failuresTolerated;
        return follower && header.leadership <= follower.leadership
          ? follower.onPing(header)
          : this.#onNewLeadership(sender, header);
      case 'timeoutNow':
        if (
          follower?.isLeaderEstablished &&
          this.cluster.isVoter &&
          header.from.term === this.state.acceptedEpoch
        )
          this.#discover(new Map(), header.from.term);
        return;
      case 'followerInfo':
      case 'ackEpoch':
      case 'snapshotAck':
      case 'ack':
      case 'pong':
        if (header.type === 'followerInfo' && this.#follower) this.#tellDecision(sender);
        return (this.leader ?? this.#discovery)?.receive(sender, header, payload);
      default:
        return follower?.receive(header, payload);
    }
  }

  protected onLinkReset(name: string): void {
    (this.leader ?? this.#discovery ?? this.#election)?.linkReset(name);
    if (this.#follower?.leader.name === name) this.#follower.join();
  }

  /** A disconnect is only a hint that the leader died. If the leader lives, its next ping makes us follow again. */
  protected onDisconnected({ id, name }: Member): void {
    if (this.#follower?.leader.id === id) this.#look();
    this.#election?.forget(name);
  }

  protected onDurable(): void {
    (this.leader ?? this.#follower)?.onDurable();
    this.#election?.reviewSoon();
  }

  protected onTick(): boolean {
    this.#election?.tick();
    if ((this.leader ?? this.#discovery ?? this.#follower)?.tick() === false) this.#look();
    return this.#isLeaderEstablished;
  }

  protected stopServing(): void {
    this.#look();
  }

  get #isLeaderEstablished(): boolean {
    return this.leader !== undefined || (this.#follower?.isLeaderEstablished ?? false);
  }

  /**
   * Whether this member could join the sender's cluster. `founders` is empty unless the sender
   * wants to found a cluster.
   */
  #mayFollow(name: string, { lineage }: SenderInfo, founders: readonly string[]): boolean {
    if (this.cluster.canFollow(lineage))
      return founders.length === 0 || this.bootstrap.mayFoundWith(name, founders);
    this.rivals.reportConflict(name, lineage);
    return false;
  }

  /** A ping from a leadership that we do not follow. */
  #onNewLeadership(
    sender: Member,
    { from, leadership, hasEpoch, handoverEpoch, founders }: Header<'ping'>,
  ): void {
    const epoch = this.state.acceptedEpoch;
    const isFree = this.#election !== undefined || this.#follower?.leader.id === sender.id;
    const supersedes =
      (hasEpoch && from.term > epoch) || (this.#isLeaderEstablished && handoverEpoch === epoch);
    if (this.#mayFollow(sender.name, from, founders) && (isFree || supersedes))
      this.#follow(sender, leadership);
  }

  #tellDecision(to: Member): void {
    const { peers } = this;
    peers.send(to, { type: 'decided', from: peers.from, leader: this.#follower?.leader.name ?? peers.self });
  }

  #leaveRole(): void {
    (this.#election ?? this.#discovery ?? this.#follower)?.end();
    this.leader?.resign();
    this.leader = this.#discovery = this.#follower = this.#election = undefined;
    this.state.setLeader(undefined);
  }

  #look(): void {
    const lostLeader = this.#follower?.leader.name;
    this.#leaveRole();
    this.#election = new Election(
      this.env,
      this.peers,
      this.timeouts,
      this.state,
      this.rules,
      this.bootstrap,
      {
        round: ++this.#rounds,
        lostLeader,
        mayFollow: (name, from, founders) => this.#mayFollow(name, from, founders),
        won: (votes) => this.#discover(votes),
      },
    );
  }

  #follow(leader: Member, leadership: number): void {
    const { env, peers, state, log, cluster } = this;
    this.#leaveRole();
    this.#follower = new Follower(env.random, peers, this.timeouts, state, log, this.leaderClock, {
      leader,
      leadership,
      backoff: this.#answerBackoff,
      lost: () => this.#look(),
      openStream: (from, attempt, resynchronise) => {
        // The leader may have founded a cluster since its first ping.
        if (!this.#mayFollow(leader.name, from, [])) return undefined;
        if (from.lineage.clusterId !== cluster.lineage.clusterId) cluster.dropUnestablished();
        return new FollowerStream(env, peers, state, log, this.applier, this.integrity, {
          leader,
          attempt,
          resynchronise,
        });
      },
    });
  }

  #discover(votes: Votes, handoverEpoch = NO_EPOCH, afterEpoch = 0): void {
    const leadership = ++this.#leaderships;
    this.#leaveRole();
    this.#discovery = new Discovery(
      this.env.logger,
      this.peers,
      this.timeouts,
      this.state,
      this.rules,
      this.leaderClock,
      {
        leadership,
        handoverEpoch,
        afterEpoch,
        backoff: this.#promiseBackoff,
        founders: () => this.bootstrap.proposedFounders,
        succeeded: (promises, followers) => {
          this.#leaveRole();
          const leader = this.#lead(leadership, this.founding(new Map([...votes, ...promises])));
          for (const follower of followers) leader.adopt(follower);
        },
      },
    );
  }

  #lead(leadership: number, fork: Configuration | undefined): Leader {
    const { env, peers, timeouts, cluster, log, applier, state } = this;
    // Deferred, because the layer above may be in the middle of a proposal.
    const renew = (afterEpoch: number): void =>
      env.clock.atTurnEnd(() => this.leader === leader && this.#discover(new Map(), NO_EPOCH, afterEpoch));
    const leader: Leader = (this.leader = new Leader(
      peers,
      state,
      leadership,
      renew,
      this.beginLeadership(fork),
      (name) => new LearnerHandler(name, env, peers, timeouts, cluster, log, applier, state.acceptedEpoch),
    ));
    state.setLeader(peers.self);
    return leader;
  }
}
