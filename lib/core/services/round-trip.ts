import type { StackBase } from '../layer.js';
import type { Member } from '../member.js';

/** Timeouts grow with the round trip, so the estimate has a limit. */
export const MAX_ROUND_TRIP_MS = 5000;

type Source = Pick<StackBase, 'serviceIfAny'>;

/** The round trip to a member, or without one the longest to any. A timeout adds as many as its exchange takes. */
export const roundTripMs = (stack: Source, member?: Member): number =>
  stack.serviceIfAny('transport')?.roundTripMs?.(member) ?? 0;

/** The same in ticks. It rounds down, so that a fast link adds nothing to a timeout. */
export const roundTripTicks = (stack: Source, tickMs: number, member?: Member): number =>
  Math.floor(roundTripMs(stack, member) / tickMs);

/** The ticks between repeats of an unanswered question: one, or on a slow link enough for a few per round trip. */
export const repeatTicks = (ticksPerRoundTrip: number): number => 1 + Math.floor(ticksPerRoundTrip / 8);
