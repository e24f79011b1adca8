/** REPLICA does its periodic work this often. */
export const TICK_MS = 250;
/** A member sends this many keepalives in each `session_timeout`. */
export const KEEPALIVES_PER_TIMEOUT = 8;
