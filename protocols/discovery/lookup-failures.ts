import type { Logger } from '../../lib/core/env.js';
import type { Clock } from '../../lib/util/clock.js';

/** A failure that has not recurred for this long is forgotten. Its subject may no longer be looked up at all. */
const FRESH_MS = 60_000;
/** How long the log stays quiet about a subject that fails for the same reason, and for another. */
const SAME_REASON_MS = 600_000;
const NEW_REASON_MS = 30_000;

/** A look-up that has taken this long is named, since its failure may be many seconds away. */
const SLOW_MS = 2000;

interface Failure {
  /** Undefined once the subject has succeeded again. */
  reason: string | undefined;
  failedAt: number;
  logged: { readonly reason: string; readonly at: number; isOver: boolean };
}

/** Why look-ups fail, by subject. A search runs several times a second, so few of its failures are logged. */
export class LookupFailures {
  readonly #bySubject = new Map<string, Failure>();
  readonly #underWay = new Map<string, { readonly since: number; readonly whySlow: string }>();

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  current(): string[] {
    const now = this.clock.now();
    const slow = [...this.#underWay].flatMap(([subject, { since, whySlow }]) =>
      now - since >= SLOW_MS && this.#bySubject.get(subject)?.reason === undefined ? whySlow : [],
    );
    const failed = [...this.#bySubject.values()].flatMap(({ reason, failedAt }) =>
      reason !== undefined && now - failedAt < FRESH_MS ? reason : [],
    );
    return [...failed, ...slow];
  }

  began(subject: string, whySlow = `Discovery waits for an answer from ${subject}.`): void {
    if (!this.#underWay.has(subject)) this.#underWay.set(subject, { since: this.clock.now(), whySlow });
  }

  /** `reason` is whole sentences that name the subject, the cause and the cure. */
  failed(subject: string, reason: string): void {
    const now = this.clock.now();
    this.#underWay.delete(subject);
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
    this.#underWay.delete(subject);
    const failure = this.#bySubject.get(subject);
    if (!failure) return;
    failure.reason = undefined;
    if (!failure.logged.isOver) this.log.info({}, `Discovery can use ${subject} now.`);
    failure.logged.isOver = true;
  }
}
