import type { Logger } from '../../lib/core/env.js';
import type { Clock } from '../../lib/util/clock.js';

/** A failure that has not recurred for this long is forgotten. Its subject may no longer be looked up at all. */
const FRESH_MS = 60_000;
/** How long the log stays quiet about a subject that fails for the same reason, and for another. */
const SAME_REASON_MS = 600_000;
const NEW_REASON_MS = 30_000;

interface Failure {
  /** Undefined once the subject has succeeded again. */
  reason: string | undefined;
  failedAt: number;
  logged: { readonly reason: string; readonly at: number; isOver: boolean };
}

/** Why look-ups fail, by subject. A search runs several times a second, so few of its failures are logged. */
export class LookupFailures {
  readonly #bySubject = new Map<string, Failure>();

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  current(): string[] {
    const now = this.clock.now();
    return [...this.#bySubject.values()].flatMap(({ reason, failedAt }) =>
      reason !== undefined && now - failedAt < FRESH_MS ? reason : [],
    );
  }

  /** `reason` is whole sentences that name the subject, the cause and the cure. */
  failed(subject: string, reason: string): void {
    const now = this.clock.now();
    for (const [old, { failedAt }] of this.#bySubject)
      if (now - failedAt >= SAME_REASON_MS) this.#bySubject.delete(old);
    let logged = this.#bySubject.get(subject)?.logged;
    const quietMs = logged?.reason === reason && !logged.isOver ? SAME_REASON_MS : NEW_REASON_MS;
    if (!logged || now - logged.at >= quietMs) {
      logged = { reason, at: now, isOver: false };
      this.log.warn({}, reason);
    }
    this.#bySubject.set(subject, { reason, failedAt: now, logged });
  }

  succeeded(subject: string): void {
    const failure = this.#bySubject.get(subject);
    if (!failure) return;
    failure.reason = undefined;
    if (!failure.logged.isOver) this.log.info({}, `Discovery can use ${subject} now.`);
    failure.logged.isOver = true;
  }
}
