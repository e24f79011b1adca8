import type { StackBase } from '../../lib/core/layer.js';
import { roundTripMs, roundTripTicks } from '../../lib/core/services/round-trip.js';

/** GMS counts its timeouts in ticks of this length, so that a member that was stalled does not blame the others. */
export const TICK_MS = 50;
export const ticksIn = (ms: number): number => Math.ceil(ms / TICK_MS);

/** The longest round trip to any member, which GMS adds to its timeouts. */
export class RoundTrip {
  constructor(private readonly stack: Pick<StackBase, 'serviceIfAny'>) {}

  get ms(): number {
    return roundTripMs(this.stack);
  }

  get ticks(): number {
    return roundTripTicks(this.stack, TICK_MS);
  }

  /** How long a reply may take, allowing for jitter. It is 0 on a fast link. */
  get replyMs(): number {
    return 1.5 * this.ticks * TICK_MS;
  }
}
