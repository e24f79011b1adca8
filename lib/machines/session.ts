import { checkWork } from '../core/arguments.js';
import type { QuorateError } from '../core/errors.js';
import type { Replication } from '../core/services/replication.js';
import { checkWaitOptions, interruptionError, type WaitOptions } from '../core/wait-options.js';
import type { Clock } from '../util/clock.js';
import type { Waiter, Waits } from '../util/waits.js';
import { DEFAULT_TIMEOUT_MS } from './call-options.js';
import { LeaseGuard } from './lease-guard.js';

/** Something that a member holds through its session, such as a lock. */
export interface SessionResource {
  /** The session has begun or ended, or its lease has been renewed. */
  leaseChanged(): void;
  /**
   * The channel is closing. Resolve once you have let go: an orderly close keeps the session until then, and still
   * takes `release`. If the channel stops before that, this is called with `isOrderly` false.
   */
  evict(closed: QuorateError, isOrderly: boolean): Promise<unknown>;
}

/** What work under `withLease` is given. */
export interface Lease {
  /** The id of the session, as the machine sees it in `context.session`. */
  readonly session: number;
  /**
   * Aborts before the cluster can end that session, and when the channel closes. Reading the signal checks the lease,
   * so it is correct even if timers are late.
   */
  readonly signal: AbortSignal;
}

/**
 * A channel's presence in the replicated state. The cluster ends the session when the member closes, dies or loses
 * touch, and tells every block. A member that comes back gets a new session. The lease is the time for which no leader
 * will end the session.
 */
export class Session {
  /** What is held through this session. Add a resource to be told of changes, and delete it once it has let go. */
  readonly resources = new Set<SessionResource>();
  readonly #replication: Pick<Replication, 'lease'>;
  readonly #clock: Clock;
  readonly #waits: Waits;
  readonly #assertUsable: () => void;

  /** @internal */
  constructor(
    replication: Pick<Replication, 'lease'>,
    clock: Clock,
    waits: Waits,
    assertUsable: () => void,
    /** @internal */
    readonly whyNotReady: () => string | undefined,
  ) {
    this.#replication = replication;
    this.#clock = clock;
    this.#waits = waits;
    this.#assertUsable = assertUsable;
  }

  /** Undefined while the channel has no session. */
  get id(): number | undefined {
    return this.#replication.lease().session;
  }

  /** For how many more milliseconds no leader will end the session. 0 if the lease has run out. */
  get leaseRemainingMs(): number {
    return Math.max(0, this.#replication.lease().endsAt - this.#clock.now());
  }

  /**
   * Waits for a running lease, and runs `work`. If the lease is lost meanwhile, the call rejects with `LOCK_LOST` once
   * `work` has ended. An orderly close aborts the lease's signal, and waits for `work`. The timeout applies only to the
   * wait for a lease.
   */
  async withLease<T>(work: (lease: Lease) => T | Promise<T>, options: WaitOptions = {}): Promise<T> {
    checkWork('withLease', work, '{ session, signal }');
    checkWaitOptions('withLease', options);
    this.#assertUsable();
    const guard = new LeaseGuard(this, this.#clock, 'What this member held is lost');
    const { signal } = guard;
    const waiter: Waiter = {
      interrupt: (why, cause) => guard.abort(interruptionError(why, 'a lease', cause, this.whyNotReady())),
    };
    let endWait: () => void, markEnded: (() => void) | undefined;
    const waited = new Promise<void>((resolve) => (endWait = resolve));
    const ended = new Promise<void>((resolve) => (markEnded = resolve));
    const resource: SessionResource = {
      leaseChanged: () => {
        if (this.resources.has(resource) && guard.start()) endWait();
      },
      evict(closed) {
        guard.abort(closed);
        return ended;
      },
    };
    signal.addEventListener('abort', () => endWait());
    this.resources.add(resource);
    this.#waits.watch(waiter, options.timeout ?? DEFAULT_TIMEOUT_MS, options.signal);
    try {
      resource.leaseChanged();
      await waited;
      this.#waits.release(waiter);
      const aborted = 'Aborted while holding the lease. The work may be partly done.';
      return await guard.run(() => work({ session: this.id as number, signal }), options.signal, aborted);
    } finally {
      guard.stop();
      this.resources.delete(resource);
      markEnded?.();
    }
  }
}
