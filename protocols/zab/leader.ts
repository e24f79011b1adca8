import type { Peers } from '../../lib/consensus/io/peers.js';
import { BaseLeader, type LeaderOptions } from '../../lib/consensus/leader/base-leader.js';
import type { Member } from '../../lib/core/member.js';
import type { JoiningFollower } from './discovery.js';
import type { Epochs } from './epochs.js';
import type { LearnerHandler } from './learner-handler.js';
import { NO_EPOCH, type Header, type ToLeader } from './messages.js';
import { indexUpTo, lastZxid, MAX_UINT32, zxidAt } from './zxid.js';

/**
 * LEADING, once the epoch is ours: synchronises followers, and broadcasts. Nothing commits until a majority has
 * the history up to the epoch's first record, and has stored the epoch. The commit itself is `BaseLeader.advanceCommit`.
 */
export class Leader extends BaseLeader<LearnerHandler> {
  #ownEpoch: 'behind' | 'storing' | 'current' = 'behind';

  /** `renew` asks for a new epoch, above the one given. */
  constructor(
    private readonly peers: Peers<Header>,
    private readonly epochs: Epochs,
    private readonly leadership: number,
    private readonly renew: (afterEpoch: number) => void,
    options: LeaderOptions,
    createHandler: (name: string) => LearnerHandler,
  ) {
    super(peers, options, createHandler);
  }

  override get isSettled(): boolean {
    return super.isSettled && this.#countersLeft > 0;
  }

  protected override get ownMatch(): number {
    return this.#ownEpoch === 'current' ? super.ownMatch : 0;
  }

  get #countersLeft(): number {
    return MAX_UINT32 - lastZxid(this.log).counter;
  }

  override propose(data: Buffer, count: number): boolean {
    if (count <= this.#countersLeft) return super.propose(data, count);
    this.renew(0);
    return false;
  }

  override tick(): boolean {
    if (this.#countersLeft === 0) this.renew(0);
    return super.tick();
  }

  /** The leader keeps to the order of its followers: history, then epoch, and only then does its copy count. */
  onDurable(): void {
    const { log, epochs } = this;
    if (this.#ownEpoch === 'behind' && zxidAt(log, log.durableIndex).epoch === epochs.acceptedEpoch) {
      this.#ownEpoch = 'storing';
      epochs.makeAcceptedCurrent();
      this.epochs.whenDurable(() => {
        this.#ownEpoch = 'current';
        if (!this.hasResigned) this.advanceCommit();
      });
    }
    this.advanceCommit();
  }

  /** Takes over those who came during discovery. */
  adopt({ member, header, payload, isLost }: JoiningFollower): void {
    const handler = this.replicators.get(member.name);
    const isInformed = header.from.term <= this.epochs.acceptedEpoch;
    if (isInformed) handler?.attach(member, header.attempt);
    if (isInformed && isLost) handler?.restart();
    else if (!isInformed || header.type === 'ackEpoch') this.receive(member, header, payload);
  }

  receive(member: Member, header: ToLeader, payload: Buffer): void {
    const epoch = this.epochs.acceptedEpoch;
    if (header.type === 'followerInfo') {
      // It has promised a later epoch to someone who never came to lead, and so can never follow this one.
      if (header.from.term > epoch) return this.renew(header.from.term);
      this.heardFrom(member.name, header.from)?.attach(member, header.attempt);
      return this.peers.send(member, { type: 'leaderInfo', from: this.peers.from, attempt: header.attempt });
    }
    const handler = this.replicators.get(member.name);
    if (!handler?.isAttached(header.attempt)) return;
    this.heardFrom(member.name, header.from);
    if (header.from.term !== epoch) return;
    if (header.type === 'ackEpoch') return handler.synchronise(header, payload);
    if (header.type === 'snapshotAck')
      return handler.progress.onSnapshotStored(header.transfer, header.number);
    const index = indexUpTo(this.log, header.zxid);
    handler.onAck(index, header.isSynced);
    this.acknowledged(handler, header.isSynced ? index : 0, header.type === 'pong' ? header.round : 0);
  }

  protected sendHeartbeat(peer: Member, { attempt, isLost }: LearnerHandler, round: number): void {
    const { leadership } = this;
    const commit = zxidAt(this.log, this.applier.committed);
    this.peers.send(peer, {
      type: 'ping',
      from: this.peers.from,
      attempt,
      isLost,
      leadership,
      hasEpoch: true,
      succeeds: NO_EPOCH,
      founders: [],
      commit,
      round,
      time: this.clock.now(),
      failuresTolerated: this.failuresTolerated,
    });
  }
}
