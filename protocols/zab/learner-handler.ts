import type { Replicator } from '../../lib/consensus/office.js';
import { Progress } from '../../lib/consensus/progress.js';
import { nextRecords, packRuns } from '../../lib/consensus/runs.js';
import { SNAPSHOT_STALL_MS, SnapshotSender } from '../../lib/consensus/snapshot-transfer.js';
import type { Member } from '../../lib/core/member.js';
import type { ZabContext } from './context.js';
import { epochEndsCodec, NO_ATTEMPT, type Header } from './messages.js';
import { compareZxids, lastCommonIndex, oldestIndex, zxidAt } from './zxid.js';

/** `announced`: NEWLEADER is sent. `synced`: it is acknowledged. `serving`: UPTODATE is sent. */
type Phase = 'absent' | 'discovery' | 'syncing' | 'announced' | 'synced' | 'serving';

/**
 * The leader's FIFO queue to one follower or observer. The queue is a cursor in the log, so the history
 * and live proposals are one stream, with no seam at which one could be missed.
 */
export class LearnerHandler implements Replicator {
  readonly progress: Progress;
  attempt = NO_ATTEMPT;
  #member: Member | undefined;
  #phase: Phase = 'absent';
  /** How much of the stream is on its disk, whether or not that counts yet. */
  #stored = 0;

  constructor(
    private readonly zab: ZabContext,
    name: string,
  ) {
    this.progress = new Progress(name, zab.history.log.last.index, zab.applier.committed);
  }

  get isLost(): boolean {
    return this.#phase === 'absent';
  }

  get #session(): Pick<Header<'commit'>, 'from' | 'attempt'> {
    return { from: this.zab.from, attempt: this.attempt };
  }

  isAttached(attempt: number): boolean {
    return attempt === this.attempt && !this.isLost;
  }

  attach(member: Member, attempt: number): void {
    this.#member = member;
    this.attempt = attempt;
    this.#phase = 'discovery';
    this.#streamAfter(0);
  }

  restart(): void {
    this.#phase = 'absent';
    this.progress.isConnected = false;
    this.#streamAfter(0);
  }

  synchronise({ from, credentials }: Header<'ackEpoch'>, payload: Buffer): void {
    const { zab, progress } = this;
    const { history } = zab;
    const ends = epochEndsCodec.decode(payload)?.ends;
    if (!ends) return zab.stack.drop('a malformed list of epochs');
    if (this.#phase !== 'discovery') return;
    // Two forks may have used the same epoch for different records.
    const { established, clusterId, forkAt } = from.lineage;
    const lastShared = established || clusterId === zab.lineage.clusterId ? Infinity : forkAt.term;
    const common = lastCommonIndex(
      history,
      ends.filter(({ epoch }) => epoch <= lastShared),
    );
    this.#phase = 'syncing';
    this.#streamAfter(common);
    this.#send(
      { type: 'history', ...this.#session, lastIndex: history.log.last.index },
      zab.integrity.describe(),
    );

    if (common < oldestIndex(history)) {
      progress.snapshot = new SnapshotSender(
        zab.scope,
        zab.storage.snapshots,
        progress.attempt,
        (piece, bytes) => this.#send({ type: 'snap', ...this.#session, piece }, bytes),
      );
      return;
    }
    const after = zxidAt(history, common);
    const type = compareZxids(after, credentials.zxid) === 0 ? 'diff' : 'trunc';
    this.#send({ type, ...this.#session, after });
    this.pump();
  }

  onAck(index: number, isSynced: boolean): void {
    const { snapshot } = this.progress;
    if (snapshot && index >= snapshot.index) this.#streamAfter(snapshot.index);
    this.#stored = Math.max(this.#stored, index);
    if (isSynced && this.#phase === 'announced') this.#phase = 'synced';
  }

  pump(): void {
    const { zab, progress } = this;
    const { history, applier, state } = zab;
    if (this.#phase === 'absent' || this.#phase === 'discovery') return;
    // The log has moved on without it, or past the snapshot that it is getting.
    if ((progress.snapshot?.index ?? progress.next - 1) < oldestIndex(history)) return this.restart();
    if (progress.snapshot) return;

    const commit = zxidAt(history, applier.committed);
    const limit = zab.names.includes(progress.name) ? history.log.last.index : applier.committed;
    while (zab.link.hasRoom(progress.name)) {
      const previous = zxidAt(history, progress.next - 1);
      if (this.#phase === 'syncing' && previous.epoch === state.acceptedEpoch) {
        this.#phase = 'announced';
        this.#send({ type: 'newLeader', ...this.#session, previous });
      } else if (this.#phase === 'synced' && commit.epoch === state.acceptedEpoch) {
        this.#phase = 'serving';
        this.#send({ type: 'upToDate', ...this.#session, commit });
      }
      const records = nextRecords(history.log, this.#stored, progress.next, limit);
      if (records.length > 0) {
        const { runs, payload } = packRuns(records);
        this.#send({ type: 'proposals', ...this.#session, previous, commit, runs }, payload);
        for (const { count } of records) progress.next += count;
      } else if (progress.sentCommit < Math.min(applier.committed, progress.next - 1)) {
        this.#send({ type: 'commit', ...this.#session, commit });
      } else return;
      progress.sentCommit = Math.min(applier.committed, progress.next - 1);
    }
  }

  tick(): void {
    const { zab, progress } = this;
    progress.tick(zab.applier.committed);
    const stalledMs = progress.ticksWithoutProgress++ * zab.options.heartbeat_interval;
    if (progress.snapshot && stalledMs > SNAPSHOT_STALL_MS) return this.restart();
    // Something on the link makes it give up on a member that is dead.
    if (progress.silentTicks > zab.timeoutTicks) progress.sentCommit = -1;
    this.pump();
  }

  #streamAfter(index: number): void {
    this.#stored = index;
    this.progress.restartAfter(index);
  }

  #send(header: Header, payload?: Buffer): void {
    if (this.#member) this.zab.send(this.#member, header, payload);
  }
}
