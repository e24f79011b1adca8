import type { Errands } from '../../lib/consensus/errands.js';
import { canFollow, describeRift } from '../../lib/consensus/lineage.js';
import type { Verdict } from '../../lib/consensus/voter-changes.js';
import { VACANT, type Seat, type Voters } from '../../lib/consensus/voters.js';
import type { ConsensusStatus, Wish } from '../../lib/core/consensus.js';
import type { Member } from '../../lib/core/member.js';
import type { Message } from '../../lib/core/message.js';
import type { Notice } from '../../lib/core/notice.js';
import type { Storage } from '../../lib/storage/types.js';
import { RaftContext, type RaftSetup } from './context.js';
import { Diagnosis } from './diagnosis.js';
import { Election, type Supporters } from './election.js';
import { Follower } from './follower.js';
import { Leader } from './leader.js';
import type { Header } from './messages.js';
import { ForcedRecovery } from './recovery.js';

/** One life of one member: checks each message's cluster and term, and hands it to the role that it is for. */
export class RaftNode {
  readonly raft: RaftContext;
  readonly recovery: ForcedRecovery;
  leader: Leader | undefined;
  /** Puts the wishes to the leader again. */
  readonly pursueSoon: () => void;
  readonly #election: Election;
  readonly #follower: Follower;
  readonly #diagnosis: Diagnosis;
  #handedOver: (() => void) | undefined;

  constructor(
    setup: RaftSetup,
    storage: Storage,
    private readonly errands: Errands,
  ) {
    const raft = (this.raft = new RaftContext(setup, storage, {
      leaderChanged: () => this.#leaderChanged(),
      votersApplied: () => this.pursueSoon(),
    }));
    const { scope } = raft;
    this.pursueSoon = scope.oncePerTurn(() => this.#pursueWishes());
    this.#election = new Election(raft, {
      termChanged: () => this.#termChanged(),
      won: (supporters) => this.#lead(raft.seated ? undefined : this.#founding(supporters)),
    });
    this.#follower = new Follower(raft);
    this.#diagnosis = new Diagnosis(raft);
    this.recovery = new ForcedRecovery(raft, (seats, afterTerm) =>
      this.leadFork(seats, { term: afterTerm, foundedAt: 0 }),
    );
    storage.log.onDurable = () =>
      scope.run(() => (this.leader ? this.leader.advanceCommit() : this.#follower.acknowledge()));
    scope.every(raft.options.heartbeat_interval, () => this.#tick());
    this.#election.campaignSoon();
  }

  status(): ConsensusStatus {
    const { state, applier, isVoter, history } = this.raft;
    const standing = this.#election.isCampaigning ? 'candidate' : isVoter ? 'follower' : 'learner';
    return {
      role: this.leader ? 'leader' : standing,
      leader: state.leader(),
      term: state.currentTerm(),
      commitIndex: applier.committed,
      appliedIndex: applier.applied,
      snapshotIndex: applier.snapshotIndex,
      voters: history.voters?.seats.filter(({ disk }) => disk !== VACANT).map(({ name }) => name) ?? [],
      clusterId: history.voters?.clusterId,
    };
  }

  /** Leads a new cluster with no election. The caller has made sure that nobody else will. */
  leadFork(seats: readonly Seat[], after: { term: number; foundedAt: number }): void {
    const { state, stack } = this.raft;
    this.#isCurrent(Math.max(after.term, state.currentTerm()) + 1);
    state.setVotedFor(stack.name);
    if (!this.raft.lineage.established) this.#follower.dropUnestablished();
    this.#lead(this.raft.fork(seats, after.foundedAt));
  }

  /** For a closing member. It stays until the next leader is known, because its vote may be needed. */
  handOver(done: () => void): void {
    const { raft, leader } = this;
    raft.isLeaving = true;
    const [successor] = leader?.roll.successors(leader.voters) ?? [];
    if (!leader || !successor) return done();
    this.#handedOver = done;
    leader.handOver(successor.name);
    raft.scope.env.clock.after(raft.options.election_timeout, () => this.#endHandOver());
  }

  receive({ sender, payload }: Message, header: Header): void {
    const { raft } = this;
    if (!raft.link.accepts(sender)) return;
    const theirs = header.from.lineage;
    if (theirs.established && theirs.clusterId !== raft.lineage.clusterId) this.#election.sawCluster = true;

    switch (header.type) {
      case 'knock':
        return;
      case 'survey':
      case 'survivor':
      case 'force':
        return this.recovery.receive(sender, header);
      case 'wish':
        return this.#onWish(sender, header);
      case 'verdict':
        return this.errands.onVerdict(
          header.id,
          header as Verdict,
          header.votersIndex,
          raft.applier.committed,
        );
      case 'refusal':
        return header.foreign ? this.#noteRift(sender, header) : void this.#isCurrent(header.from.term);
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
    else if (notice.type === 'link-reset') {
      this.leader?.linkReset(notice.name);
      this.#election.campaignSoon();
    } else if (notice.type === 'disconnected') {
      // Only a hint. If the others still hear the leader, they turn the pre-vote down.
      if (this.#follower.follows(notice.member) && this.raft.state.leader()) this.#election.leaderLost();
      if (this.leader?.roll.followers.get(notice.member.name)?.isConnected) this.#endHandOver();
    }
  }

  /** The cluster is checked before the term, so that another cluster cannot even unseat our leader. */
  #onRequest(
    sender: Member,
    header: Header<'requestVote' | 'takeOver' | 'append' | 'heartbeat' | 'snapshot'>,
    payload: Buffer,
  ): void {
    const { raft } = this;
    const foreign = !this.#follower.follows(sender) && !this.#mayHeed(header);
    if (foreign) this.#noteRift(sender, header);
    if (foreign || !this.#isCurrent(header.from.term))
      return raft.send(sender, { type: 'refusal', from: raft.from, foreign });

    if (header.type === 'requestVote') return this.#election.onRequest(sender, header);
    if (header.type === 'takeOver') return this.#election.standNow();
    this.#election.heardFromLeader();
    this.#follower.follow(sender, header.from.lineage);
    raft.state.setLeader(sender.name);
    this.#follower.receive(sender, header, payload);
  }

  /** Two forks can have a leader each in the same term, and we keep to the one that we have. */
  #mayHeed({ from }: Header): boolean {
    const { lineage, history, state } = this.raft;
    const isRival =
      from.lineage.clusterId !== lineage.clusterId &&
      from.term === state.currentTerm() &&
      state.leader() !== undefined;
    return !isRival && canFollow(lineage, history.log.last, from.lineage);
  }

  #noteRift({ name }: Member, { from }: Header): void {
    const { lineage, stack } = this.raft;
    const rift = lineage.established && describeRift(name, lineage, from.lineage);
    if (rift) stack.drop(`a message. ${rift}`);
  }

  #isCurrent(term: number): boolean {
    const order = this.raft.state.tryAdvanceTerm(term);
    if (order > 0) this.#termChanged();
    return order >= 0;
  }

  #termChanged(): void {
    this.#election.abandon();
    this.#follower.termChanged();
    this.raft.machines.leaderChanged();
  }

  #founding(supporters: Supporters): Voters {
    return this.raft.fork(this.raft.founders.map((name) => ({ name, disk: supporters.get(name) ?? VACANT })));
  }

  #lead(fork: Voters | undefined): void {
    this.leader = new Leader(this.raft, fork);
    this.raft.state.setLeader(this.raft.stack.name);
  }

  #leaderChanged(): void {
    const { state, stack, machines } = this.raft;
    stack.log.info({ leader: state.leader(), term: state.currentTerm() }, 'Leader changed');
    if (state.leader() !== stack.name) {
      this.leader?.resign();
      this.leader = undefined;
    }
    if (state.leader()) this.#endHandOver();
    else this.#election.campaignLater();
    machines.leaderChanged();
    this.pursueSoon();
  }

  #endHandOver(): void {
    const done = this.#handedOver;
    this.#handedOver = undefined;
    if (done) this.raft.stack.env.clock.atTurnEnd(done);
  }

  #pursueWishes(): void {
    const { raft, errands, leader } = this;
    const name = raft.state.leader();
    const peer = name === undefined || leader ? undefined : raft.link.peer(name);
    const ask = (id: number, wish: Wish): void => {
      if (leader) errands.onVerdict(id, leader.changes.pursue(wish), 0, 0);
      else if (peer && raft.link.hasRoom(peer.name))
        raft.send(peer, { type: 'wish', from: raft.from, id, ...wish });
    };
    errands.pursue(
      name !== undefined && (leader ?? peer) ? { leader: name, ask } : undefined,
      raft.applier.committed,
    );
  }

  #onWish(sender: Member, { from, id, kind, name }: Header<'wish'>): void {
    const { raft, leader } = this;
    if (!leader || from.term !== raft.state.currentTerm()) return;
    leader.roll.followers.get(sender.name)?.heardFrom(from.disk, from.leaving);
    const verdict = leader.changes.pursue({ kind, name } as Wish);
    raft.send(sender, {
      type: 'verdict',
      from: raft.from,
      id,
      ...verdict,
      votersIndex: raft.history.votersIndex,
    });
    leader.review();
  }

  #tick(): void {
    this.#election.tick();
    if (this.leader && !this.leader.tick()) this.raft.state.setLeader(undefined);
    this.#pursueWishes();
    this.recovery.tick();
    this.#diagnosis.tick(this.#election.sawCluster);
  }
}
