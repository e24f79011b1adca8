import { BaseLeader } from '../../lib/consensus/office.js';
import type { Configuration } from '../../lib/consensus/voters.js';
import type { Member } from '../../lib/core/member.js';
import type { ZabContext } from './context.js';
import type { Applicant } from './discovery.js';
import { LearnerHandler } from './learner-handler.js';
import { NO_EPOCH, type ToLeader } from './messages.js';
import { indexUpTo, lastZxid, MAX_UINT32, zxidAt } from './zxid.js';

/**
 * LEADING, once the epoch is ours: synchronises followers, and broadcasts. Nothing commits until a majority has
 * the history up to the epoch's first record, and has stored the epoch.
 */
export class Leader extends BaseLeader<LearnerHandler> {
  #ownEpoch: 'behind' | 'storing' | 'current' = 'behind';

  /** `renew` asks for a new epoch, above the one given. */
  constructor(
    private readonly zab: ZabContext,
    private readonly office: number,
    fork: Configuration | undefined,
    private readonly renew: (afterEpoch: number) => void,
  ) {
    super(zab, fork, (name) => new LearnerHandler(zab, name));
  }

  override get isSettled(): boolean {
    return super.isSettled && this.#countersLeft > 0;
  }

  protected override get ownMatch(): number {
    return this.#ownEpoch === 'current' ? super.ownMatch : 0;
  }

  get #countersLeft(): number {
    return MAX_UINT32 - lastZxid(this.zab.history).counter;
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

  /** The leader keeps to the order of its followers: history, then epoch, then its voice counts. */
  onDurable(): void {
    const { zab } = this;
    const { history, state } = zab;
    if (
      this.#ownEpoch === 'behind' &&
      zxidAt(history, history.log.durableIndex).epoch === state.acceptedEpoch
    ) {
      this.#ownEpoch = 'storing';
      state.makeAcceptedCurrent();
      zab.whenEpochsDurable(() => {
        this.#ownEpoch = 'current';
        if (!this.hasResigned) this.advanceCommit();
      });
    }
    this.advanceCommit();
  }

  /** Takes over those who came during discovery. */
  adopt({ member, header, payload, isLost }: Applicant): void {
    const handler = this.feeds.get(member.name);
    const isInformed = header.from.term <= this.zab.state.acceptedEpoch;
    if (isInformed) handler?.attach(member, header.attempt);
    if (isInformed && isLost) handler?.restart();
    else if (!isInformed || header.type === 'ackEpoch') this.receive(member, header, payload);
  }

  receive(member: Member, header: ToLeader, payload: Buffer): void {
    const { zab } = this;
    const epoch = zab.state.acceptedEpoch;
    if (header.type === 'followerInfo') {
      // It has promised a later epoch to someone who never came to lead, and so can never follow this one.
      if (header.from.term > epoch) return this.renew(header.from.term);
      this.heardFrom(member.name, header.from)?.attach(member, header.attempt);
      return zab.send(member, { type: 'leaderInfo', from: zab.from, attempt: header.attempt });
    }
    const handler = this.feeds.get(member.name);
    if (!handler?.isAttached(header.attempt)) return;
    this.heardFrom(member.name, header.from);
    if (header.from.term !== epoch) return;
    if (header.type === 'ackEpoch') return handler.synchronise(header, payload);
    if (header.type === 'stored') return handler.progress.onStored(header.transfer, header.number);
    const index = indexUpTo(zab.history, header.zxid);
    handler.onAck(index, header.isSynced);
    this.acknowledged(handler, header.isSynced ? index : 0, header.type === 'pong' ? header.round : 0);
  }

  protected sendHeartbeat(peer: Member, { attempt, isLost }: LearnerHandler, round: number): void {
    const { zab, office } = this;
    const commit = zxidAt(zab.history, zab.applier.committed);
    const standing = { office, hasEpoch: true, succeeds: NO_EPOCH, founders: [] };
    zab.send(peer, {
      type: 'ping',
      from: zab.from,
      attempt,
      isLost,
      ...standing,
      commit,
      round,
      time: this.clock.now(),
      failuresTolerated: this.failuresTolerated,
    });
  }
}
