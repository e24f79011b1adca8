import type { Clock } from '../../../lib/util/clock.js';
import type { Call } from '../../../lib/core/services/replication.js';
import type { Outcome } from '../state/outcome.js';
import type { State } from '../state/state.js';

/** Both the length of a pause, and the wait after which the next tick lets the results go. */
const PAUSE_MS = 250;

/**
 * The first results of users' machines after a pause wait for the checkpoint that covers them. Otherwise a crash could
 * leave a log with no record of what this code does. A steady load has such records, and never waits.
 */
export class HeldResults {
  readonly #held: { readonly call: Call; readonly outcome: Outcome }[] = [];
  #heldAt = 0;
  #lastCommandAt = -Infinity;
  /** The clock is read once for all the commands that are applied together. */
  #hasReadClock = false;
  /** The index that a checkpoint must reach. */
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
    // The wait was ours, and no pause of the caller's.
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
