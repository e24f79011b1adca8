import type { LeaderServicePort } from '../../../core/services/replication.js';
import { expire } from '../../state/commands.js';
import type { ZooKeeperMachine } from '../../state/machine.js';
import { ExpiryBuckets } from '../expiry.js';

/** Proposes to end the global sessions that no server has reported for their timeout. */
export class SessionExpirer {
  readonly #expiry: ExpiryBuckets;

  constructor(
    heartbeatMs: number,
    private readonly machine: () => ZooKeeperMachine,
    private readonly port: Pick<LeaderServicePort, 'proposeAsLeader'>,
  ) {
    this.#expiry = new ExpiryBuckets(heartbeatMs);
    this.touchAll();
  }

  /** A new leader does not know who was silent before, so each session gets a full timeout. */
  touchAll(): void {
    for (const id of this.machine().sessions.keys()) this.touch(id);
  }

  touch(id: bigint): void {
    const session = this.machine().sessions.get(id);
    if (session) this.#expiry.touch(id, session.timeoutMs);
    else this.#expiry.delete(id);
  }

  onHeartbeat(): void {
    this.#expiry.beat();
  }

  expireDue(): void {
    const { sessions } = this.machine();
    for (const id of this.#expiry.due()) {
      const session = sessions.get(id);
      if (!session || this.port.proposeAsLeader(expire(id, session.attachment))) this.#expiry.delete(id);
    }
  }
}
