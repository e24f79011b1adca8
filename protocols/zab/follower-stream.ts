import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Applier } from '../../lib/consensus/log/applier.js';
import type { LogIntegrity } from '../../lib/consensus/log/log-integrity.js';
import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import { unpackBatches } from '../../lib/consensus/log/entry-batches.js';
import { snapshotInstaller, type SnapshotReceiver } from '../../lib/consensus/log/snapshot-transfer.js';
import { invariant } from '../../lib/core/errors.js';
import type { Member } from '../../lib/core/member.js';
import type { Epochs } from './epochs.js';
import type { Header, ToFollower } from './messages.js';
import { compareZxids, formatZxid, indexUpTo, lastZxid, NO_ZXID, zxidAt, type Zxid } from './zxid.js';

/**
 * In `aligning`, the log may still hold proposals that the leader lacks. From `receiving` on, the log is
 * a prefix of the leader's. After NEWLEADER the follower stores the history, then stores the epoch, and
 * only then reports that it is synced. In any other order, a crash could lose committed proposals.
 */
type Phase = 'aligning' | 'receiving' | 'storing history' | 'storing epoch' | 'synced' | 'ended';

export interface StreamOptions {
  readonly leader: Member;
  readonly attempt: number;
  /** Called when the stream cannot continue, and the follower must synchronise again. */
  resynchronise(): void;
}

/** A follower's end of one unbroken stream from its leader: the synchronisation, and the broadcast after it. */
export class FollowerStream {
  #phase: Phase = 'aligning';
  /** The last index of the log when NEWLEADER arrived. */
  #historyEnd = 0;
  #acknowledged = -1;
  /**
   * True once the leader is known to hold every entry that we know to be committed. Until then it
   * may not change our log.
   */
  #isLeaderVerified = false;
  readonly #snapshots: SnapshotReceiver;

  constructor(
    private readonly env: NodeEnv,
    private readonly peers: Peers<Header>,
    private readonly epochs: Epochs,
    private readonly log: ReplicatedLog,
    private readonly applier: Pick<Applier, 'committed' | 'commit' | 'snapshotIndex'>,
    private readonly integrity: Pick<LogIntegrity, 'checkLeader' | 'matched'>,
    private readonly options: StreamOptions,
  ) {
    const { leader, attempt } = options;
    this.#snapshots = snapshotInstaller(env, log, {
      stored: ({ transfer, number }) =>
        peers.send(leader, { type: 'snapshotAck', from: peers.from, attempt, transfer, number }),
      installed: (index) => this.#onSnapshotInstalled(index),
    });
  }

  /** Only what is on disk is ever acknowledged. */
  get acknowledgement(): { zxid: Zxid; isSynced: boolean } {
    const { log } = this;
    const zxid = this.#phase === 'aligning' ? NO_ZXID : zxidAt(log, log.durableIndex);
    return { zxid, isSynced: this.#phase === 'synced' };
  }

  receive(header: Exclude<ToFollower, { type: 'leaderInfo' }>, payload: Buffer): void {
    if (header.type === 'termStarts')
      this.#isLeaderVerified = this.integrity.checkLeader(
        this.options.leader.name,
        header.lastIndex,
        payload,
      );
    if (!this.#isLeaderVerified) return this.options.resynchronise();
    switch (header.type) {
      case 'termStarts':
        return;
      case 'diff':
      case 'trunc':
        return this.#alignTo(header.after, header.type);
      case 'snap':
        return this.#snapshots.receive(header.piece, payload);
      case 'newLeader':
        return this.#continues(header.previous) ? this.#onNewLeader() : this.options.resynchronise();
      case 'proposals':
        return this.#continues(header.previous)
          ? this.#onProposals(header, payload)
          : this.options.resynchronise();
      case 'upToDate':
        this.commit(header.commit);
        return this.epochs.setLeader(this.options.leader.name);
      case 'commit':
        return this.commit(header.commit);
    }
  }

  commit(zxid: Zxid): void {
    const { log, applier } = this;
    if (this.#phase === 'aligning') return;
    applier.commit(compareZxids(zxid, lastZxid(log)) >= 0 ? log.last.index : indexUpTo(log, zxid));
  }

  onDurable(): void {
    const { durableIndex } = this.log;
    if (this.#phase === 'storing history' && durableIndex >= this.#historyEnd) this.#storeEpoch();
    if (this.#phase !== 'aligning' && durableIndex > this.#acknowledged) this.#acknowledge();
  }

  end(): void {
    this.#phase = 'ended';
    this.#snapshots.abandon();
  }

  #continues(previous: Zxid): boolean {
    return this.#phase !== 'aligning' && compareZxids(previous, lastZxid(this.log)) === 0;
  }

  #alignTo(after: Zxid, how: 'diff' | 'trunc'): void {
    const { log, applier } = this;
    const index = indexUpTo(log, after);
    // A snapshot from an earlier stream may have landed since we told the leader what we have.
    if (this.#phase !== 'aligning' || compareZxids(zxidAt(log, index), after) !== 0)
      return this.options.resynchronise();
    if (index < log.last.index) {
      if (how === 'diff' || index < applier.snapshotIndex) return this.options.resynchronise();
      invariant(index >= applier.committed, 'The leader lacks a committed proposal.');
      this.env.logger.info({ after: formatZxid(after) }, 'Removing proposals that the leader lacks');
      log.truncateAfter(index);
    }
    this.#phase = 'receiving';
  }

  /** May be called after the stream has ended, because a snapshot that is being committed cannot be abandoned. */
  #onSnapshotInstalled(index: number): void {
    const { log } = this;
    this.applier.commit(index);
    if (this.#phase !== 'aligning') return;
    if (log.last.index !== index) return this.options.resynchronise();
    this.#phase = 'receiving';
    this.onDurable();
  }

  #onProposals({ batches, commit }: Header<'proposals'>, payload: Buffer): void {
    const { log } = this;
    const records = unpackBatches(batches, payload, log.last.index + 1);
    if (!records) return this.env.drop('malformed proposals');
    for (const record of records) log.append(record);
    this.commit(commit);
  }

  #onNewLeader(): void {
    if (this.#phase !== 'receiving') return;
    this.#phase = 'storing history';
    this.#historyEnd = this.log.last.index;
    this.onDurable();
  }

  #storeEpoch(): void {
    this.#phase = 'storing epoch';
    this.epochs.makeAcceptedCurrent();
    this.epochs.whenDurable(() => {
      if (this.#phase === 'ended') return;
      this.#phase = 'synced';
      this.#acknowledge();
    });
  }

  #acknowledge(): void {
    const { leader, attempt } = this.options;
    this.#acknowledged = this.log.durableIndex;
    if (this.#phase === 'synced') this.integrity.matched(this.#acknowledged);
    this.peers.send(leader, { type: 'ack', from: this.peers.from, attempt, ...this.acknowledgement });
  }
}
