import type { StackBase } from '../layer.js';
import type { Member } from '../member.js';

/** Timeouts grow with the round trip, so the estimate has a limit. */
export const MAX_ROUND_TRIP_MS = 5000;

type Source = Pick<StackBase, 'serviceIfAny'>;

/**
 * The round trip to a member or, with no member, the longest to any. Add it to a timeout once for each exchange that
 * the timeout covers.
 */
export const roundTripMs = (stack: Source, member?: Member): number =>
  stack.serviceIfAny('transport')?.roundTripMs?.(member) ?? 0;

/** `roundTripMs` in ticks. It rounds down, so that a fast link adds nothing to a timeout. */
export const roundTripTicks = (stack: Source, tickMs: number, member?: Member): number =>
  Math.floor(roundTripMs(stack, member) / tickMs);

/**
 * How many ticks to wait before repeating an unanswered request: one, or on a slow link about an eighth of a round
 * trip.
 */
export const repeatTicks = (ticksPerRoundTrip: number): number => 1 + Math.floor(ticksPerRoundTrip / 8);
