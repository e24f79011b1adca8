import { unpackRuns } from '../../lib/consensus/runs.js';
import { SnapshotReceiver } from '../../lib/consensus/snapshot-transfer.js';
import { invariant } from '../../lib/core/errors.js';
import type { Member } from '../../lib/core/member.js';
import type { SnapshotInfo } from '../../lib/storage/types.js';
import type { ZabContext } from './context.js';
import type { Header, ToFollower } from './messages.js';
import { compareZxids, formatZxid, indexUpTo, lastZxid, NO_ZXID, zxidAt, type Zxid } from './zxid.js';

/**
 * `aligning`: the log may still hold what the leader lacks. From `receiving` on, it is a prefix of the leader's.
 * NEWLEADER then takes it through the three steps whose order keeps committed data safe.
 */
type Phase = 'aligning' | 'receiving' | 'storing history' | 'storing epoch' | 'synced' | 'ended';

/** A follower's end of one unbroken stream from its leader: the synchronisation, and the broadcast after it. */
export class Stream {
  #phase: Phase = 'aligning';
  /** The end of the history that NEWLEADER was sent after. */
  #historyEnd = 0;
  #acknowledged = -1;
  /** The leader is known to hold all that we know to be committed. Until then it changes nothing here. */
  #isChecked = false;
  #receiver: SnapshotReceiver | undefined;

  /** After `broke`, only a new synchronisation helps. */
  constructor(
    private readonly zab: ZabContext,
    private readonly leader: Member,
    private readonly attempt: number,
    private readonly broke: () => void,
  ) {}

  /** Only what is on disk is ever acknowledged. */
  get standing(): { zxid: Zxid; isSynced: boolean } {
    const { history } = this.zab;
    const zxid = this.#phase === 'aligning' ? NO_ZXID : zxidAt(history, history.log.durableIndex);
    return { zxid, isSynced: this.#phase === 'synced' };
  }

  receive(header: Exclude<ToFollower, { type: 'leaderInfo' }>, payload: Buffer): void {
    if (header.type === 'history')
      this.#isChecked = this.zab.integrity.checkLeader(this.leader.name, header.lastIndex, payload);
    if (!this.#isChecked) return this.broke();
    switch (header.type) {
      case 'history':
        return;
      case 'diff':
      case 'trunc':
        return this.#alignTo(header.after, header.type);
      case 'snap':
        return this.#onPiece(header, payload);
      case 'newLeader':
        return this.#continues(header.previous) ? this.#onNewLeader() : this.broke();
      case 'proposals':
        return this.#continues(header.previous) ? this.#onProposals(header, payload) : this.broke();
      case 'upToDate':
        this.commit(header.commit);
        return this.zab.state.setLeader(this.leader.name);
      case 'commit':
        return this.commit(header.commit);
    }
  }

  commit(zxid: Zxid): void {
    const { history, applier } = this.zab;
    if (this.#phase === 'aligning') return;
    applier.commit(
      compareZxids(zxid, lastZxid(history)) >= 0 ? history.log.last.index : indexUpTo(history, zxid),
    );
  }

  onDurable(): void {
    const { zab } = this;
    const { durableIndex } = zab.history.log;
    if (this.#phase === 'storing history' && durableIndex >= this.#historyEnd) this.#storeEpoch();
    if (this.#phase !== 'aligning' && durableIndex > this.#acknowledged) this.#acknowledge();
  }

  end(): void {
    this.#phase = 'ended';
    this.#receiver?.abandon();
  }

  #continues(previous: Zxid): boolean {
    return this.#phase !== 'aligning' && compareZxids(previous, lastZxid(this.zab.history)) === 0;
  }

  #alignTo(after: Zxid, how: 'diff' | 'trunc'): void {
    const { history, applier, stack } = this.zab;
    const index = indexUpTo(history, after);
    // A snapshot from an earlier stream may have landed since we told the leader what we have.
    if (this.#phase !== 'aligning' || compareZxids(zxidAt(history, index), after) !== 0) return this.broke();
    if (index < history.log.last.index) {
      if (how === 'diff' || index < applier.snapshotIndex) return this.broke();
      invariant(index >= applier.committed, 'The leader lacks a committed proposal.');
      stack.log.info({ after: formatZxid(after) }, 'Removing proposals that the leader lacks');
      history.truncateAfter(index);
    }
    this.#phase = 'receiving';
  }

  #onPiece({ piece }: Header<'snap'>, payload: Buffer): void {
    const { zab, leader, attempt } = this;
    this.#receiver ??= new SnapshotReceiver(zab.scope, zab.storage.snapshots, piece, {
      stored: ({ transfer, number }) =>
        zab.send(leader, { type: 'stored', from: zab.from, attempt, transfer, number }),
      complete: (snapshot) => this.#install(snapshot),
    });
    this.#receiver.add(piece, payload);
  }

  /** Even after the stream has ended, the log must follow the snapshot that is on disk. */
  #install(snapshot: SnapshotInfo): void {
    const { history, applier, stack } = this.zab;
    const { index } = snapshot.position;
    stack.log.info({ index }, "Installed the leader's snapshot");
    history.install(snapshot);
    applier.commit(index);
    if (this.#phase !== 'aligning') return;
    if (history.log.last.index !== index) return this.broke();
    this.#phase = 'receiving';
    this.onDurable();
  }

  #onProposals({ runs, commit }: Header<'proposals'>, payload: Buffer): void {
    const { history, stack } = this.zab;
    const records = unpackRuns(runs, payload, history.log.last.index + 1);
    if (!records) return stack.drop('malformed proposals');
    for (const record of records) history.append(record);
    this.commit(commit);
  }

  #onNewLeader(): void {
    if (this.#phase !== 'receiving') return;
    this.#phase = 'storing history';
    this.#historyEnd = this.zab.history.log.last.index;
    this.onDurable();
  }

  #storeEpoch(): void {
    this.#phase = 'storing epoch';
    this.zab.state.makeAcceptedCurrent();
    this.zab.whenEpochsDurable(() => {
      if (this.#phase === 'ended') return;
      this.#phase = 'synced';
      this.#acknowledge();
    });
  }

  #acknowledge(): void {
    const { zab, attempt } = this;
    this.#acknowledged = zab.history.log.durableIndex;
    if (this.#phase === 'synced') zab.integrity.matched(this.#acknowledged);
    zab.send(this.leader, { type: 'ack', from: zab.from, attempt, ...this.standing });
  }
}
