import type { Clock } from './env.js';

const START_BYTES = 16 * 2 ** 20;
const STEP_BYTES = 2 ** 20;

/** Well below the time after which a member that blocks the window is excluded. */
const LONGEST_MS = 4000;

/**
 * Says when a growing buffer should slow senders down. It gives way a little every few seconds, so that it
 * can neither deadlock the group nor get its member excluded. The buffer needs a hard limit as well.
 */
export class PushBack {
  #thresholdBytes = START_BYTES;
  #since: number | undefined;

  constructor(private readonly clock: Clock) {}

  appliesAt(bytes: number): boolean {
    if (bytes < START_BYTES) this.#thresholdBytes = START_BYTES;
    if (bytes >= this.#thresholdBytes) {
      this.#since ??= this.clock.now();
      if (this.clock.now() - this.#since < LONGEST_MS) return true;
      this.#thresholdBytes = bytes + STEP_BYTES;
    }
    this.#since = undefined;
    return false;
  }
}
