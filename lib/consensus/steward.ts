import type { ConsensusStatus, AdminRequest } from '../core/services/consensus.js';
import type { Member } from '../core/member.js';
import type { Context } from './context.js';
import { Diagnosis } from './diagnosis.js';
import type { CommonHeader, Sender, SideHeader } from './messages.js';
import type { BaseLeader } from './office.js';
import { ForcedRecovery } from './recovery.js';
import type { AdminReply } from './voter-changes.js';
import { VACANT, vacantNamesOf, type Voter } from './voters.js';

/** One life of one member, as each protocol implements it. */
export interface ConsensusNode {
  readonly context: Context;
  readonly admin: NodeAdmin;
  /** Set while this member leads. */
  readonly leader: BaseLeader | undefined;
  status(): ConsensusStatus;
  /** Leads a new cluster with no election. The caller has made sure that nobody else will. */
  leadFork(seats: readonly Voter[], after: { term: number; tokenFloor: number }): void;
}

/** What a member does beside agreeing on the log: the operator's wishes, forced recovery, and its own leaving. */
export class NodeAdmin {
  readonly recovery: ForcedRecovery;
  /** Puts the wishes to the leader again. */
  readonly pursueSoon: () => void;
  readonly #context: Context;
  readonly diagnosis: Diagnosis;
  /** As the leader last said. */
  failuresTolerated = 0;
  /** The ids of those who have had our summary in this tick. */
  readonly #told = new Set<string>();
  #leaderChangedAt: number;
  #handedOver: (() => void) | undefined;

  constructor(private readonly node: Pick<ConsensusNode, 'context' | 'leader' | 'leadFork'>) {
    const context = (this.#context = node.context);
    this.pursueSoon = context.scope.oncePerTurn(() => this.#pursueWishes());
    this.diagnosis = new Diagnosis(context);
    this.#leaderChangedAt = context.stack.env.clock.now();
    context.bootstrap.search();
    this.recovery = new ForcedRecovery(context, (seats, term) =>
      node.leadFork(seats, { term, tokenFloor: 0 }),
    );
  }

  get leaderlessMs(): number {
    const { state, stack } = this.#context;
    return state.leader() === undefined ? stack.env.clock.now() - this.#leaderChangedAt : 0;
  }

  status(isCandidate: boolean): ConsensusStatus {
    const { state, applier, isVoter, history, storage } = this.#context;
    const standing = isCandidate ? 'candidate' : isVoter ? 'follower' : 'learner';
    return {
      role: this.node.leader ? 'leader' : standing,
      leader: state.leader(),
      term: state.currentTerm(),
      commitIndex: applier.committed,
      appliedIndex: applier.applied,
      snapshotIndex: applier.snapshotIndex,
      snapshotBytes: storage.snapshots.latest?.bytes ?? 0,
      logBytes: history.log.bytesAfter(history.log.base.index),
      voters: history.voters?.seats.filter(({ disk }) => disk !== VACANT).map(({ name }) => name) ?? [],
      vacantSeats: history.voters ? vacantNamesOf(history.voters) : [],
      failuresTolerated:
        state.leader() === undefined ? undefined : (this.node.leader ?? this).failuresTolerated,
      clusterId: history.voters?.clusterId,
    };
  }

  /** For a closing member. It stays until the next leader is known, because its vote may be needed. */
  handOver(done: () => void): void {
    const context = this.#context;
    const { leader } = this.node;
    context.isLeaving = true;
    context.commitMark.save();
    const [successor] = leader?.roll.successors(leader.voters) ?? [];
    if (!leader || !successor) return done();
    this.#handedOver = done;
    leader.handOver(successor.name);
    const patienceMs = context.options.election_timeout + 4 * context.roundTripMs;
    context.scope.env.clock.after(patienceMs, () => this.#endHandOver());
  }

  /** Takes note of any message. False if it must go no further. */
  admits(sender: Member, { type, from }: { readonly type: string; readonly from: Sender }): boolean {
    const context = this.#context;
    const { link, bootstrap, rivalry, commitMark, leaderClock, lineage } = context;
    const isAccepted = link.accepts(sender);
    bootstrap.heardFrom(sender, from);
    if (sender.name === context.state.leader()) rivalry.heardFromLeader(from);
    if (rivalry.isFromOtherBranch(sender, from)) {
      this.#sendSummary(sender);
      return false;
    }
    if (rivalry.isRival(from)) this.#sendSummary(sender);
    else if (isAccepted) {
      commitMark.heardFrom(from);
      leaderClock.heardWallTime(sender.name, from.wallTime);
      this.diagnosis.heardFrom(sender.name, from);
      const index = commitMark.acknowledgements.lostBy(from);
      if (index !== undefined && type !== 'behind')
        context.send(sender, { type: 'behind', from: context.from, index });
    }
    // Two clusters may have members of one name, and those must still learn of each other.
    if (type === 'summary') return true;
    if (rivalry.error && type !== 'stop' && from.lineage.clusterId === lineage.clusterId)
      rivalry.remind(sender);
    return isAccepted && !rivalry.error;
  }

  receive(sender: Member, header: SideHeader): void {
    const { errands, applier, bootstrap, rivalry, lineage, commitMark, integrity } = this.#context;
    const isOurs = header.from.lineage.clusterId === lineage.clusterId;
    switch (header.type) {
      case 'request':
        return this.#onWish(sender, header);
      case 'verdict':
        return errands.onVerdict(header.id, header as AdminReply, header.votersIndex, applier.committed);
      case 'acknowledged':
        return isOurs ? commitMark.acknowledgements.add(header.list) : undefined;
      case 'behind':
        return integrity.onBehind(sender.name, header.index);
      case 'summary':
        bootstrap.onSummary(sender, header);
        rivalry.onSummary(sender, header);
        return this.#pursueTokenFloor();
      case 'waiver':
        return bootstrap.onWaiver();
      case 'raiseTokenFloor':
        return isOurs ? this.#requireTokenFloor(header.floor) : undefined;
      case 'stop':
        return isOurs ? rivalry.stop(header.reason) : undefined;
      default:
        return this.recovery.receive(sender, header);
    }
  }

  found(member: Member): void {
    this.#context.bootstrap.onFound(member);
    this.#sendSummary(member);
  }

  disconnected({ name }: Member): void {
    if (this.node.leader?.roll.followers.get(name)?.isConnected) this.#endHandOver();
  }

  leaderChanged(): void {
    const { state, stack, machines } = this.#context;
    stack.log.info({ leader: state.leader(), term: state.currentTerm() }, 'Leader changed');
    this.#leaderChangedAt = stack.env.clock.now();
    if (state.leader()) this.#endHandOver();
    this.#pursueTokenFloor();
    machines.leaderChanged();
    this.pursueSoon();
  }

  tick(isLed: boolean): void {
    this.#pursueWishes();
    this.recovery.tick();
    const { commitMark, integrity, leaderClock, bootstrap } = this.#context;
    for (const part of [commitMark, integrity, leaderClock, bootstrap]) part.tick();
    this.#told.clear();
    this.#pursueTokenFloor();
    this.diagnosis.tick(isLed);
  }

  #requireTokenFloor(floor: number): void {
    this.#context.rivalry.requireTokenFloor(floor);
    this.#pursueTokenFloor();
  }

  #pursueTokenFloor(): void {
    const context = this.#context;
    const floor = context.rivalry.wantedTokenFloor;
    const name = context.state.leader();
    if (floor === undefined || name === undefined) return;
    if (this.node.leader) return this.node.leader.raiseTokenFloor(floor);
    const peer = context.link.peer(name);
    if (peer) context.send(peer, { type: 'raiseTokenFloor', from: context.from, floor });
  }

  #sendSummary(to: Member): void {
    const context = this.#context;
    const { bootstrap, rivalry, from } = context;
    if (this.#told.has(to.id)) return;
    this.#told.add(to.id);
    const hasStopped = rivalry.error !== undefined;
    context.send(to, { type: 'summary', from, ...bootstrap.summary, cluster: rivalry.summary, hasStopped });
  }

  #endHandOver(): void {
    const done = this.#handedOver;
    this.#handedOver = undefined;
    if (done) this.#context.stack.env.clock.atTurnEnd(done);
  }

  #pursueWishes(): void {
    const context = this.#context;
    const { errands, link } = context;
    const { leader } = this.node;
    const name = context.state.leader();
    const peer = name === undefined || leader ? undefined : link.peer(name);
    const ask = (id: number, request: AdminRequest): void => {
      if (leader) errands.onVerdict(id, leader.changes.pursue(request), 0, 0);
      else if (peer && link.hasRoom(peer.name))
        context.send(peer, { type: 'request', from: context.from, id, ...request });
    };
    errands.pursue(
      name !== undefined && (leader ?? peer) ? { leader: name, ask } : undefined,
      context.applier.committed,
    );
  }

  #onWish(sender: Member, { from, id, kind, name }: CommonHeader<'request'>): void {
    const context = this.#context;
    const { leader } = this.node;
    if (!leader || from.term !== context.state.currentTerm()) return;
    leader.roll.followers.get(sender.name)?.heardFrom(from);
    const verdict = leader.changes.pursue({ kind, name } as AdminRequest);
    const { votersIndex } = context.history;
    context.send(sender, { type: 'verdict', from: context.from, id, ...verdict, votersIndex });
    leader.review();
  }
}
