import type { Logger } from '../../lib/core/env.js';
import { describeSize, megabytes, SIZE_CURE, sizeOf } from './state/state-size.js';
import type { State } from './state/state.js';

/** Shares of the limit. Each is reported once, and again only after the state has been well below it. */
const LEVELS = [0.75, 0.95];
const MARGIN = 0.1;

/** Tells the operator that the state is nearing its limit. */
export class SizeWarnings {
  #reported = 0;

  constructor(
    private readonly log: Logger,
    private readonly ownLimit: number,
  ) {}

  review(state: State): void {
    const share = sizeOf(state) / state.limits.least.bytes;
    const level = LEVELS.findLast((one) => share >= one) ?? 0;
    if (level > this.#reported)
      this.log.warn(
        {},
        `${describeSize(state)} At that size, growth is refused with STATE_FULL. ${SIZE_CURE}`,
      );
    if (level > this.#reported || share < this.#reported - MARGIN) this.#reported = level;
  }

  /** The limit leaves much room, so it may well fit. If it does not, this is the last that the operator hears. */
  beforeRestore(snapshotBytes: number): void {
    if (snapshotBytes <= this.ownLimit) return;
    this.log.warn(
      {},
      `This member has room for a state of ${megabytes(this.ownLimit)}, and is about to load a snapshot of ${megabytes(snapshotBytes)}. ` +
        'It may run out of memory, and the state cannot grow while it is a member. Restart it with more memory.',
    );
  }
}
