import type { ClusterState } from '../cluster/cluster-state.js';
import type { NodeEnv } from '../io/node-env.js';
import type { Timeouts } from '../io/timeouts.js';
import type { Applier } from '../log/applier.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import { SNAPSHOT_STALL_MS, SnapshotSender, type Piece } from '../log/snapshot-transfer.js';
import { Progress } from './progress.js';

/**
 * Replicates the leader's log to one follower. This class sends snapshots and handles stalls. A
 * subclass finds where the two logs agree, and sends the entries.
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

  /** Sends the entries that the follower lacks, as far as flow control allows, and the commit index. */
  abstract pump(): void;

  /** Whether an acknowledgement that commits nothing may still let `pump` send more. */
  get hasUnsent(): boolean {
    return this.progress.next <= this.log.last.index || this.progress.sentCommit < 0;
  }

  /** Starts replication again. Messages in flight may have been lost, and the follower may be a new process. */
  abstract restart(): void;

  tick(): void {
    const { progress, timeouts } = this;
    progress.tick(this.applier.committed);
    const stalledMs = progress.ticksWithoutProgress++ * timeouts.heartbeatMs;
    if (progress.snapshot && stalledMs > SNAPSHOT_STALL_MS) return this.restart();
    // Resend the commit index. A follower with a gap rejects the message. A dead follower never
    // acknowledges it, which makes the link give up on that follower.
    if ((stalledMs > 0 && this.mayHaveGap) || progress.overdueTicks > timeouts.quorumTicks)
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
