/*
 * Work whose size does not follow from a command's own, such as a mass expiry, goes in steps. So it does not hold the
 * event loop, and watches can read one step's changes before the next step pushes them out of the history.
 */

export const ENTRIES_PER_STEP = 2000;
export const BYTES_PER_STEP = 4_000_000;
