import type { Replicator } from '../../lib/consensus/office.js';
import { Progress } from '../../lib/consensus/progress.js';
import { nextRecords, packRuns } from '../../lib/consensus/runs.js';
import { SNAPSHOT_STALL_MS, SnapshotSender } from '../../lib/consensus/snapshot-transfer.js';
import type { Member } from '../../lib/core/member.js';
import type { LogRecord } from '../../lib/storage/types.js';
import type { RaftContext } from './context.js';
import type { Header } from './messages.js';

/** Brings one follower's log into line with the leader's, and keeps it there. */
export class RaftReplicator implements Replicator {
  readonly progress: Progress;
  /** The stream that has begun with our history. */
  #described = 0;

  constructor(
    private readonly raft: RaftContext,
    name: string,
  ) {
    this.progress = new Progress(name, raft.history.log.last.index, raft.applier.committed);
  }

  /** Sends what the follower lacks, as far as the windows allow, and tells it what has been committed. */
  pump(): void {
    const { progress, raft } = this;
    const { log } = raft.history;
    // One that has never answered may belong to another cluster, or run no RAFT at all.
    const peer =
      progress.disk !== undefined || raft.names.includes(progress.name)
        ? raft.link.peer(progress.name)
        : undefined;
    // A member that knew of its removal would never stand, and its longer log could keep all others from winning.
    const { votersIndex } = raft.history;
    const mayBeRemoved = votersIndex > raft.applier.committed && !raft.names.includes(progress.name);
    const limit = mayBeRemoved ? votersIndex - 1 : log.last.index;
    while (peer && !progress.snapshot && raft.link.hasRoom(progress.name)) {
      if (this.#described !== progress.attempt) this.#sendHistory(peer);
      if (progress.next <= log.base.index) return this.#sendSnapshot(peer);
      const acknowledged = Math.max(progress.match, progress.streamBase);
      const records = nextRecords(log, acknowledged, progress.next, limit);
      if (records.length === 0 && progress.sentCommit >= Math.min(raft.applier.committed, progress.next - 1))
        return;
      this.#sendAppend(peer, records);
    }
  }

  restart(): void {
    this.progress.isConnected = false;
    this.progress.restartAfter(this.raft.history.log.last.index);
    this.pump();
  }

  onRejected({ attempt, hint }: Header<'rejected'>): void {
    const { progress } = this;
    const { history } = this.raft;
    if (attempt !== progress.attempt || progress.snapshot) return;
    const agreed = history.lastUpTo(hint);
    // If even the base of our log is past the hint, only a snapshot helps.
    const index = agreed.index > hint.index || agreed.term > hint.term ? -1 : agreed.index;
    progress.match = Math.min(progress.match, hint.index);
    progress.restartAfter(index);
    this.pump();
  }

  tick(): void {
    const { progress, raft } = this;
    progress.tick(raft.applier.committed);
    const stalledMs = progress.ticksWithoutProgress++ * raft.options.heartbeat_interval;
    if (progress.snapshot && stalledMs > SNAPSHOT_STALL_MS) return this.restart();
    // An empty append makes a follower that lost entries say so, with no new proposal to show the gap.
    // It also makes the link give up on one that is dead.
    const isBehind = stalledMs > 0 && progress.reported < raft.history.log.last.index;
    if (isBehind || progress.silentTicks > raft.timeoutTicks) progress.sentCommit = -1;
    this.pump();
  }

  #sendHistory(peer: Member): void {
    const { progress, raft } = this;
    this.#described = progress.attempt;
    raft.send(
      peer,
      { type: 'history', from: raft.from, lastIndex: raft.history.log.last.index },
      raft.integrity.describe(),
    );
  }

  #sendAppend(peer: Member, records: readonly LogRecord[]): void {
    const { progress, raft } = this;
    const previous = { term: raft.history.termAt(progress.next - 1) as number, index: progress.next - 1 };
    const { runs, payload } = packRuns(records);
    const commit = raft.applier.committed;
    raft.send(
      peer,
      { type: 'append', from: raft.from, attempt: progress.attempt, previous, commit, runs },
      payload,
    );
    for (const { count } of records) progress.next += count;
    progress.sentCommit = Math.min(commit, progress.next - 1);
  }

  #sendSnapshot(peer: Member): void {
    const { progress, raft } = this;
    progress.ticksWithoutProgress = 0;
    progress.snapshot = new SnapshotSender(
      raft.scope,
      raft.storage.snapshots,
      progress.attempt,
      (piece, payload) => raft.send(peer, { type: 'snapshot', from: raft.from, piece }, payload),
    );
  }
}
