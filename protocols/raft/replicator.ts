import type { ClusterState } from '../../lib/consensus/cluster/cluster-state.js';
import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Timeouts } from '../../lib/consensus/io/timeouts.js';
import { Replicator } from '../../lib/consensus/leader/replicator.js';
import type { Applier } from '../../lib/consensus/log/applier.js';
import { nextRecords, packBatches } from '../../lib/consensus/log/entry-batches.js';
import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import type { Member } from '../../lib/core/member.js';
import type { LogRecord } from '../../lib/storage/types.js';
import type { Header } from './messages.js';

/** Sends entries to one follower (AppendEntries), and steps back through the log when the follower rejects them. */
export class RaftReplicator extends Replicator {
  /** The last attempt in which the follower was sent our term starts. */
  #openedAttempt = 0;

  constructor(
    name: string,
    env: NodeEnv,
    private readonly peers: Peers<Header>,
    timeouts: Timeouts,
    cluster: Pick<ClusterState, 'voterNames'>,
    log: ReplicatedLog,
    applier: Pick<Applier, 'committed'>,
  ) {
    super(name, env, timeouts, cluster, log, applier);
  }

  pump(): void {
    const { progress, peers, log, applier } = this;
    // A peer that has never answered may belong to another cluster, or run no RAFT at all.
    const peer = progress.disk !== undefined || this.isVoter ? peers.find(progress.name) : undefined;
    // Withhold an uncommitted configuration from non-voters. A member that saw its own removal
    // would never campaign, yet its longer log could make it refuse every other candidate.
    const mayBeRemoved = log.configurationIndex > applier.committed && !this.isVoter;
    const limit = mayBeRemoved ? log.configurationIndex - 1 : log.last.index;
    while (peer && !progress.snapshot && peers.hasRoom(progress.name)) {
      if (this.#openedAttempt !== progress.attempt) this.#sendTermStarts(peer);
      if (progress.next <= log.base.index) return this.#sendSnapshotTo(peer);
      const acknowledged = Math.max(progress.match, progress.streamBase);
      const records = nextRecords(log, acknowledged, progress.next, limit);
      if (records.length === 0 && progress.sentCommit >= Math.min(applier.committed, progress.next - 1))
        return;
      this.#sendAppend(peer, records);
    }
  }

  /** Restarts at the end of our log. A follower that is behind rejects the next append, with a hint. */
  restart(): void {
    this.progress.isConnected = false;
    this.progress.restartAfter(this.log.last.index);
    this.pump();
  }

  onRejected({ attempt, hint }: Header<'rejected'>): void {
    const { progress } = this;
    if (attempt !== progress.attempt || progress.snapshot) return;
    const agreed = this.log.lastUpTo(hint);
    // If even the base of our log is past the hint, only a snapshot helps.
    const index = agreed.index > hint.index || agreed.term > hint.term ? -1 : agreed.index;
    progress.match = Math.min(progress.match, hint.index);
    progress.restartAfter(index);
    this.pump();
  }

  /** A RAFT follower finds a gap only by rejecting an append, so a stalled follower is sent an empty append. */
  protected get mayHaveGap(): boolean {
    return this.progress.reported < this.log.last.index;
  }

  #sendTermStarts(peer: Member): void {
    const { peers, log } = this;
    this.#openedAttempt = this.progress.attempt;
    peers.send(
      peer,
      { type: 'termStarts', from: peers.from, lastIndex: log.last.index },
      log.encodeTermStarts(),
    );
  }

  #sendAppend(peer: Member, records: readonly LogRecord[]): void {
    const { progress, peers } = this;
    const previous = { term: this.log.termAt(progress.next - 1) as number, index: progress.next - 1 };
    const { batches, payload } = packBatches(records);
    const commit = this.applier.committed;
    peers.send(
      peer,
      { type: 'append', from: peers.from, attempt: progress.attempt, previous, commit, batches },
      payload,
    );
    for (const { count } of records) progress.next += count;
    progress.sentCommit = Math.min(commit, progress.next - 1);
  }

  #sendSnapshotTo(peer: Member): void {
    const { peers } = this;
    this.sendSnapshot((piece, payload) =>
      peers.send(peer, { type: 'snapshot', from: peers.from, piece }, payload),
    );
  }
}
