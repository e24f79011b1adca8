import type { Call } from '../../lib/core/replication.js';
import type { Outcome } from './sessions.js';
import type { State } from './state.js';

/** Both the length of a pause and the longest wait. The tick that is under way counts as one. */
const TICKS = 2;

/**
 * The first results of users' machines after a pause wait for the checkpoint that covers them. Otherwise a crash could
 * leave a log with no record of what this code does. A steady load has such records, and never waits.
 */
export class HeldResults {
  readonly #held: { readonly call: Call; readonly outcome: Outcome }[] = [];
  #heldTicks = 0;
  #quietTicks = TICKS;
  /** The index that a checkpoint must reach. */
  #needed: number | undefined;

  constructor(private readonly settle: (call: Call, outcome: Outcome) => void) {}

  get length(): number {
    return this.#held.length;
  }

  /** Queries come here too, so that they end in the order of the calls. */
  add(call: Call, outcome: Outcome): void {
    const isFirst = call.kind === 'command' && this.#quietTicks >= TICKS;
    if (call.kind === 'command') this.#quietTicks = 0;
    if (isFirst || this.#held.length > 0) this.#held.push({ call, outcome });
    else this.settle(call, outcome);
  }

  reached({ changedAt, recordedAt }: State['checkpoints']): void {
    if (this.#held.length > 0 && recordedAt >= (this.#needed ??= changedAt)) this.release();
  }

  tick(): void {
    if (this.#held.length === 0) this.#quietTicks++;
    else if (++this.#heldTicks >= TICKS) this.release();
  }

  release(): void {
    this.#heldTicks = 0;
    this.#needed = undefined;
    for (const { call, outcome } of this.#held.splice(0)) this.settle(call, outcome);
  }
}
