import type { Clock } from '../../../lib/util/clock.js';
import type { Call } from '../../../lib/core/services/replication.js';
import type { Outcome } from '../state/outcome.js';
import type { State } from '../state/state.js';

/**
 * A gap of this length between commands is a pause. Results that have been held this long are released at the next
 * tick.
 */
const PAUSE_MS = 250;

/**
 * After a pause, holds back the first results from users' machines until the log has a checkpoint that covers them.
 * Otherwise a crash could leave a log with no checkpoint to verify a replay against. A steady load writes checkpoints
 * all the time, so its results are never held.
 */
export class HeldResults {
  readonly #held: { readonly call: Call; readonly outcome: Outcome }[] = [];
  #heldAt = 0;
  #lastCommandAt = -Infinity;
  /** The clock is read once for all the commands that are applied together. */
  #hasReadClock = false;
  /** The index that a checkpoint must cover before the held results are released. */
  #needed: number | undefined;

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly settle: (call: Call, outcome: Outcome) => void,
  ) {}

  get length(): number {
    return this.#held.length;
  }

  /** Queries come here too, so that they end in the order of the calls. */
  add(call: Call, outcome: Outcome): void {
    const isFirst = call.kind === 'command' && !this.#hasReadClock && this.#endsPause();
    if (isFirst || this.#held.length > 0) this.#held.push({ call, outcome });
    else this.settle(call, outcome);
  }

  reached({ changedAt, recordedAt }: State['checkpoints']): void {
    this.#hasReadClock = false;
    if (this.#held.length > 0 && recordedAt >= (this.#needed ??= changedAt)) this.release();
  }

  tick(): void {
    if (this.#held.length > 0 && this.clock.now() - this.#heldAt >= PAUSE_MS) this.release();
  }

  release(): void {
    // The time for which results were held does not count as a pause by the caller.
    if (this.#held.length > 0) this.#lastCommandAt = this.clock.now();
    this.#needed = undefined;
    for (const { call, outcome } of this.#held.splice(0)) this.settle(call, outcome);
  }

  #endsPause(): boolean {
    const now = this.clock.now();
    const isFirst = this.#held.length === 0 && now - this.#lastCommandAt >= PAUSE_MS;
    this.#lastCommandAt = now;
    this.#hasReadClock = true;
    if (isFirst) this.#heldAt = now;
    return isFirst;
  }
}
