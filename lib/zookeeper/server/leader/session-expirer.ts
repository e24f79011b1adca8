import type { LeaderServicePort } from '../../../core/services/replication.js';
import { expire } from '../../state/commands.js';
import type { ZooKeeperMachine } from '../../state/machine.js';
import { ExpiryTracker } from '../../../util/expiry-tracker.js';

/** Proposes to end the global sessions that no server has reported for their timeout. */
export class SessionExpirer {
  readonly #expiry: ExpiryTracker<bigint>;

  constructor(
    private readonly heartbeatMs: number,
    private readonly machine: () => ZooKeeperMachine,
    private readonly port: Pick<LeaderServicePort, 'proposeAsLeader'>,
  ) {
    this.#expiry = new ExpiryTracker(heartbeatMs);
    this.touchAll();
  }

  /** A new leader does not know who was silent before, so each session gets a full timeout. */
  touchAll(): void {
    for (const id of this.machine().sessions.keys()) this.touch(id);
  }

  touch(id: bigint): void {
    const session = this.machine().sessions.get(id);
    // The extra heartbeat is for activity that a server has yet to report.
    if (session) this.#expiry.touch(id, session.timeoutMs + this.heartbeatMs);
    else this.#expiry.delete(id);
  }

  onHeartbeat(): void {
    this.#expiry.advance(this.heartbeatMs);
  }

  expireDue(): void {
    const { sessions } = this.machine();
    for (const id of this.#expiry.expired()) {
      const session = sessions.get(id);
      if (!session || this.port.proposeAsLeader(expire(id, session.attachment))) this.#expiry.delete(id);
    }
  }
}
