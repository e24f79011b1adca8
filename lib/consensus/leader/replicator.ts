import type { ClusterState } from '../cluster/cluster-state.js';
import type { NodeEnv } from '../io/node-env.js';
import type { Timeouts } from '../io/timeouts.js';
import type { Applier } from '../log/applier.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import { SNAPSHOT_STALL_MS, SnapshotSender, type Piece } from '../log/snapshot-transfer.js';
import { Progress } from './progress.js';

/**
 * Brings one follower's log into line with the leader's, and keeps it there. This class ships snapshots and handles
 * stalls. A protocol adds how it finds where the two logs agree, and how it sends entries.
 */
export abstract class Replicator {
  readonly progress: Progress;

  constructor(
    name: string,
    protected readonly env: NodeEnv,
    private readonly timeouts: Pick<Timeouts, 'heartbeatMs' | 'quorumTicks'>,
    private readonly configuration: Pick<ClusterState, 'voterNames'>,
    protected readonly log: ReplicatedLog,
    protected readonly applier: Pick<Applier, 'committed'>,
  ) {
    this.progress = new Progress(name, log.last.index, applier.committed);
  }

  /** Sends what the follower lacks, as far as the windows allow, and tells it what has been committed. */
  abstract pump(): void;

  /** Whatever was under way may be lost, and the follower may be a new process. */
  abstract restart(): void;

  tick(): void {
    const { progress, timeouts } = this;
    progress.tick(this.applier.committed);
    const stalledMs = progress.ticksWithoutProgress++ * timeouts.heartbeatMs;
    if (progress.snapshot && stalledMs > SNAPSHOT_STALL_MS) return this.restart();
    // This sends the commit index again. Unacknowledged traffic makes the link give up on a follower that is dead.
    if ((stalledMs > 0 && this.mayHaveGap) || progress.silentTicks > timeouts.quorumTicks)
      progress.sentCommit = -1;
    this.pump();
  }

  /** Whether a follower that makes no progress may lack entries without knowing it. */
  protected abstract readonly mayHaveGap: boolean;

  protected get isVoter(): boolean {
    return this.configuration.voterNames.includes(this.progress.name);
  }

  /** Sends the latest snapshot in pieces. No entries follow until the follower has acknowledged its index. */
  protected sendSnapshot(send: (piece: Piece, payload: Buffer) => void): void {
    const { progress } = this;
    progress.ticksWithoutProgress = 0;
    progress.snapshot = new SnapshotSender(this.env, this.log.snapshots, progress.attempt, send);
  }
}
