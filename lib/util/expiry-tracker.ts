/** The sessions with one timeout that were last touched during the same step. They expire together. */
interface Bucket<Id> {
  readonly ids: Set<Id>;
  readonly timeoutMs: number;
  silentMs: number;
}

/** A longer step counts only as this share of a session's timeout: the whole host may have stood still. */
const LONGEST_STEP_SHARE = 1 / 4;

/**
 * Finds the sessions that have been silent for their timeout. It reads no clock. Its owner reports the time that has
 * passed, in steps, so neither a stall of this process nor a jump of its clock ends a session.
 *
 * A session never expires early, because the step during which it is touched does not count. A touch takes constant
 * time, and a step takes time in proportion to the number of buckets.
 */
export class ExpiryTracker<Id> {
  readonly #bucketOf = new Map<Id, Bucket<Id>>();
  /** The buckets of earlier steps, oldest first. */
  readonly #aging = new Set<Bucket<Id>>();
  /** The buckets of the current step, by timeout. */
  readonly #current = new Map<number, Bucket<Id>>();

  /** A step of up to `usualStepMs` is no sign of a stall, so it counts in full however short a timeout is. */
  constructor(private readonly usualStepMs = 0) {}

  /** Starts the session's timeout, or starts it again. */
  touch(id: Id, timeoutMs: number): void {
    let bucket = this.#current.get(timeoutMs);
    if (bucket?.ids.has(id)) return;
    if (!bucket) this.#current.set(timeoutMs, (bucket = { ids: new Set(), timeoutMs, silentMs: 0 }));
    this.delete(id);
    bucket.ids.add(id);
    this.#bucketOf.set(id, bucket);
  }

  delete(id: Id): void {
    const bucket = this.#bucketOf.get(id);
    this.#bucketOf.delete(id);
    if (bucket?.ids.delete(id) && bucket.ids.size === 0) this.#aging.delete(bucket);
  }

  /** Ends the current step, which has taken this long. */
  advance(stepMs: number): void {
    for (const bucket of this.#aging)
      bucket.silentMs += Math.min(stepMs, Math.max(this.usualStepMs, bucket.timeoutMs * LONGEST_STEP_SHARE));
    for (const bucket of this.#current.values()) if (bucket.ids.size > 0) this.#aging.add(bucket);
    this.#current.clear();
  }

  /** 0 for a session that is not tracked. */
  silentMs(id: Id): number {
    return this.#bucketOf.get(id)?.silentMs ?? 0;
  }

  /** A session stays among them until it is touched or deleted. */
  expired(): Id[] {
    return [...this.#aging].flatMap(({ ids, timeoutMs, silentMs }) =>
      silentMs >= timeoutMs ? [...ids] : [],
    );
  }
}
