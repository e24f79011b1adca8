import type { Heartbeat } from '../../lib/consensus/io/messages.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import { BaseLeader, type LeaderOptions } from '../../lib/consensus/leader/base-leader.js';
import type { Member } from '../../lib/core/member.js';
import type { JoiningFollower } from './discovery.js';
import type { Epochs } from './epochs.js';
import type { LearnerHandler } from './learner-handler.js';
import { NO_EPOCH, type Header, type ToLeader } from './messages.js';
import { indexUpTo, lastZxid, MAX_UINT32, zxidAt } from './zxid.js';

/**
 * The LEADING state after discovery: ZAB's synchronisation and broadcast phases. Nothing commits until a majority has
 * stored the history up to the epoch's first record, and then the epoch. The commit rule is `BaseLeader.advanceCommit`.
 */
export class Leader extends BaseLeader<LearnerHandler> {
  #ownEpoch: 'behind' | 'storing' | 'current' = 'behind';

  /** `renew` starts discovery again, for an epoch above `afterEpoch`. */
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
    // The 32-bit counter of the zxid would overflow, so a new epoch must begin.
    this.renew(0);
    return false;
  }

  override tick(): boolean {
    if (this.#countersLeft === 0) this.renew(0);
    return super.tick();
  }

  /**
   * Like a follower, the leader stores the history and then the epoch. Only then does its own log
   * count towards a commit.
   */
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

  /** Takes over a follower that joined during discovery. */
  adopt({ member, header, payload, mustRejoin }: JoiningFollower): void {
    const handler = this.replicators.get(member.name);
    const isInformed = header.from.term <= this.epochs.acceptedEpoch;
    if (isInformed) handler?.attach(member, header.attempt);
    if (isInformed && mustRejoin) handler?.restart();
    else if (!isInformed || header.type === 'ackEpoch') this.receive(member, header, payload);
  }

  receive(member: Member, header: ToLeader, payload: Buffer): void {
    const epoch = this.epochs.acceptedEpoch;
    if (header.type === 'followerInfo') {
      // The follower has promised a later epoch to a failed candidate. It can follow us only in a still later epoch.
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

  protected sendHeartbeat(peer: Member, { attempt, mustRejoin }: LearnerHandler, heartbeat: Heartbeat): void {
    const { leadership } = this;
    const commit = zxidAt(this.log, this.applier.committed);
    this.peers.send(peer, {
      type: 'ping',
      from: this.peers.from,
      attempt,
      mustRejoin,
      leadership,
      hasEpoch: true,
      handoverEpoch: NO_EPOCH,
      founders: [],
      commit,
      ...heartbeat,
    });
  }
}
