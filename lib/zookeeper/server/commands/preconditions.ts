import type { Clock } from '../../../util/clock.js';
import { Version, type Precondition } from '../../state/commands.js';
import { serverLimits } from '../limits.js';
import type { QuorumMonitor } from '../ensemble/quorum-monitor.js';
import type { Backend } from '../backend.js';

/** The log's time may run a little slower than our clock, so we extrapolate no further than this from an entry. */
const MAX_EXTRAPOLATION_MS = 20_000;

/** Makes the preconditions of this server's commands. It reads no wall clock, and errs towards a deadline that is too early. */
export class Preconditions {
  /**
   * All that had reached our sockets by this time has been read. It is the heartbeat before the last, since a process that
   * wakes from a pause runs its timers before it reads.
   */
  polledAt: number;
  /** What a slow link adds to a command's allowance, as of the last heartbeat. */
  linkDelayMs = 0;
  #heartbeatAt: number;
  /** The latest entry that was applied here. */
  #entry = { term: 0, time: 0, appliedAt: 0 };

  constructor(
    private readonly clock: Clock,
    private readonly backend: Pick<Backend, 'machineVersion'>,
    private readonly quorum: Pick<QuorumMonitor, 'enforcedVersion' | 'review' | 'commitDelayMs'>,
  ) {
    this.polledAt = this.#heartbeatAt = clock.now();
  }

  /** Whether every replica knows preconditions. */
  get areInUse(): boolean {
    return this.backend.machineVersion() >= Version.preconditions;
  }

  /** How long a client may wait for its session. The command that gives it may fail its precondition, and be sent again. */
  get sessionWaitMs(): number {
    return serverLimits.handshakeMs + 2 * this.linkDelayMs;
  }

  readonly noteEntry = (term: number, time: number): void => {
    // A new leader may have undone a change of the voters that was not committed.
    if (term !== this.#entry.term) this.quorum.review();
    this.#entry = { term, time, appliedAt: this.clock.now() };
  };

  onHeartbeat(): void {
    this.linkDelayMs = this.quorum.commitDelayMs;
    [this.polledAt, this.#heartbeatAt] = [this.#heartbeatAt, this.clock.now()];
  }

  /** For commands that must not take effect after `until` on our clock. Undefined while none may be sent. */
  endingAt(until: number): Precondition | undefined {
    const configuration = this.quorum.enforcedVersion;
    if (configuration === undefined) return undefined;
    const { term, time, appliedAt } = this.#entry;
    return {
      term,
      configuration,
      deadline: Math.floor(time + Math.min(until - appliedAt, MAX_EXTRAPOLATION_MS)),
    };
  }
}
