/**
 * A cluster's tokens start at its floor, a time in milliseconds, times this. A later cluster's are therefore
 * higher, as none grants a million locks a millisecond, and they fit a signed 64-bit column until the year 2248.
 */
const TOKENS_PER_MS = 1n << 20n;

/** The fencing token that follows `last`. */
export function tokenAfter(last: bigint, tokenFloor: number): bigint {
  const floor = BigInt(tokenFloor) * TOKENS_PER_MS;
  return (last > floor ? last : floor) + 1n;
}
