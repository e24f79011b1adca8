import type { Clock } from '../../util/clock.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import type { Progress } from './progress.js';

/** The longest that an entry or a commit is held back. */
const PACE_MS = 4;
/** With fewer appends than this in a pace, holding them back would save little. */
const MIN_APPENDS_PER_PACE = 2;
/** A larger write costs by its bytes, so nothing is saved by making it larger still. */
const MAX_HELD_BYTES = 256 * 1024;
/** A member whose application has made a call within this time is likely to be waiting. */
const CALLER_MS = 1000;

/**
 * Every message with entries costs a follower a synced write, but a commit needs only the quickest majority. So a busy
 * leader sends to the other followers once in a pace, and they write several batches together. If one of the majority
 * stalls, a paced follower completes the commit, and takes its place.
 *
 * To the protocol, this is only a delay in the network.
 */
export class Pacer {
  #appends = 0;
  #isBusy = false;
  #phase: 'idle' | 'holding' | 'due' = 'idle';

  constructor(
    private readonly clock: Pick<Clock, 'after'>,
    private readonly heartbeatMs: number,
    private readonly log: Pick<ReplicatedLog, 'base' | 'bytesAfter'>,
    private readonly flush: () => void,
  ) {}

  appended(): void {
    this.#appends++;
  }

  tick(): void {
    this.#isBusy = this.#appends * PACE_MS >= MIN_APPENDS_PER_PACE * this.heartbeatMs;
    this.#appends = 0;
  }

  /** Whether to send this follower nothing now. If so, `flush` is called within a pace, and holds nothing back. */
  holds({ isInQuorum, ticksSinceCall, next }: Progress): boolean {
    if (!this.#isBusy || this.#phase === 'due') return false;
    if (isInQuorum || ticksSinceCall * this.heartbeatMs <= CALLER_MS) return false;
    if (next <= this.log.base.index || this.log.bytesAfter(next - 1) > MAX_HELD_BYTES) return false;
    if (this.#phase === 'idle') this.clock.after(PACE_MS, () => this.#release());
    this.#phase = 'holding';
    return true;
  }

  #release(): void {
    this.#phase = 'due';
    this.flush();
    this.#phase = 'idle';
  }
}
