import type { Env } from '../../../core/env.js';
import type { Settings } from '../../config/settings.js';
import type { Backend } from '../backend.js';
import { takesWrites, type Role } from '../role.js';
import type { QuorumMonitor } from './quorum-monitor.js';

/** As in ZooKeeper, a server gives up on its quorum after this long, or after a tick if that is longer. */
const QUORUM_TIMEOUT_MS = 2000;

/** Decides in which role this server serves, from how lately a leader with a quorum has answered it. */
export class RoleTracker {
  /** Undefined while it serves nobody. */
  role: Role | undefined;
  isLeader = false;
  /** When we sent the latest report that a leader with a quorum has taken. */
  confirmedAt = -Infinity;
  readonly startedAt: number;

  constructor(
    private readonly settings: Pick<Settings, 'ensemble' | 'tickTime' | 'readOnlyMode'>,
    private readonly env: Pick<Env, 'clock' | 'log'>,
    private readonly backend: Pick<Backend, 'channel' | 'isReady'>,
    private readonly quorum: QuorumMonitor,
    /** `mustReconnect`: what the connected clients were told about this server no longer holds. */
    private readonly changed: (mustReconnect: boolean) => void,
  ) {
    this.startedAt = env.clock.now();
  }

  /** A leader with a quorum has taken the report that we sent at this time. */
  confirm(sentAt: number): void {
    if (!this.quorum.whyTooFewVoters) this.confirmedAt = Math.max(this.confirmedAt, sentAt);
  }

  review(): void {
    const previous = this.role;
    const role = (this.role = this.#currentRole());
    if (role === previous) return;
    const cause = this.quorum.whyTooFewVoters
      ? 'there are too few voters'
      : 'no leader with a quorum answers';
    this.env.log.info({}, role ? `Serving as ${role}` : `Not serving: ${cause}`);
    this.changed(previous !== undefined && !(takesWrites(previous) && takesWrites(role)));
  }

  #currentRole(): Role | undefined {
    const { settings, backend, quorum } = this;
    const timedOutBefore =
      this.env.clock.now() - Math.max(QUORUM_TIMEOUT_MS, settings.tickTime) - quorum.commitDelayMs;
    const wasServing = takesWrites(this.role);
    if (!settings.ensemble) return wasServing || backend.isReady() ? 'standalone' : undefined;
    const isCaughtUp =
      wasServing || (backend.isReady() && quorum.hasConfiguration && !quorum.whyTooFewVoters);
    if (!isCaughtUp || this.confirmedAt <= timedOutBefore)
      return settings.readOnlyMode && this.startedAt <= timedOutBefore ? 'read-only' : undefined;
    if (this.isLeader) return 'leader';
    const { channel } = backend;
    return channel.status().voters?.includes(channel.name) ? 'follower' : 'observer';
  }
}
