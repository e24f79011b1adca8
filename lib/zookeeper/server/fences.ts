import type { Clock } from '../../util/clock.js';
import type { Replication } from '../../core/services/replication.js';
import { Version, ZOOKEEPER_MACHINE, type Fence } from '../state/commands.js';
import { serverLimits } from './limits.js';
import type { Membership } from './membership.js';

/** The log's time may run a little slower than our clock, so we reckon no further than this from an entry. */
const MAX_RECKONING_MS = 20_000;

/** Makes the fences of this server's commands. It reads no wall clock, and errs towards a deadline that is too early. */
export class Fences {
  /**
   * All that had reached our sockets by this time has been read. It is the beat before the last, since a process that
   * wakes from a pause runs its timers before it reads.
   */
  polledAt: number;
  /** What a slow link adds to a command's allowance, as of the last beat. */
  linkDelayMs = 0;
  #beatAt: number;
  /** The latest entry that was applied here. */
  #entry = { term: 0, time: 0, appliedAt: 0 };

  constructor(
    private readonly clock: Clock,
    private readonly replication: Pick<Replication, 'version'>,
    private readonly membership: Pick<Membership, 'enforcedVersion' | 'review'>,
    private readonly quorumTripMs: () => number,
  ) {
    this.polledAt = this.#beatAt = clock.now();
  }

  /** Whether every replica knows fences. */
  get areInUse(): boolean {
    return this.replication.version(ZOOKEEPER_MACHINE) >= Version.fences;
  }

  /** How long a client may wait for its session. The command that gives it may miss its fence, and go round again. */
  get sessionWaitMs(): number {
    return serverLimits.greetingMs + 2 * this.linkDelayMs;
  }

  readonly noteEntry = (term: number, time: number): void => {
    // A new leader may have undone a change of the seats that was not committed.
    if (term !== this.#entry.term) this.membership.review();
    this.#entry = { term, time, appliedAt: this.clock.now() };
  };

  beat(): void {
    this.linkDelayMs = this.quorumTripMs();
    [this.polledAt, this.#beatAt] = [this.#beatAt, this.clock.now()];
  }

  /** For commands that must not take effect after `until` on our clock. Undefined while none may be sent. */
  endingAt(until: number): Fence | undefined {
    const configuration = this.membership.enforcedVersion;
    if (configuration === undefined) return undefined;
    const { term, time, appliedAt } = this.#entry;
    return {
      term,
      configuration,
      deadline: Math.floor(time + Math.min(until - appliedAt, MAX_RECKONING_MS)),
    };
  }
}
