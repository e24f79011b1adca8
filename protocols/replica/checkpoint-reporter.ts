import type { Consensus } from '../../lib/core/services/consensus.js';
import type { LeaderRoute } from './client/leader-route.js';
import type { Checkpoint } from './state/checkpoint.js';

/** Sends this voter's pending checkpoint to the leader's `CheckpointWriter`. */
export class CheckpointReporter {
  /** The checkpoint that was last sent to the current leader. */
  #sent: Checkpoint | null = null;

  constructor(
    private readonly member: string,
    private readonly consensus: Pick<Consensus, 'status'>,
    private readonly leader: Pick<LeaderRoute, 'local' | 'sendUrgently'>,
  ) {}

  report(checkpoint: Checkpoint, isInDoubt: boolean): void {
    if (checkpoint === this.#sent) return;
    this.#sent = checkpoint;
    const { local } = this.leader;
    if (local) return local.checkpoints.report(this.member, { checkpoint, isInDoubt });
    const { clusterId = '', role } = this.consensus.status();
    if (role !== 'learner')
      this.leader.sendUrgently({ type: 'checkpoint', clusterId, checkpoint, isInDoubt });
  }

  /** Allows the checkpoint to be sent again. The last report may have been lost, or have gone to a former leader. */
  forgetSent(): void {
    this.#sent = null;
  }
}
