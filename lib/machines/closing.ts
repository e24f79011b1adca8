export const DEFAULT_CLOSE_TIMEOUT_MS = 10_000;

/** The share of a close's timeout that lock holders get to finish. The rest is for ending the session, and giving up any vote. */
export const RESOURCES_SHARE = 0.7;

/** The options of `close`. */
export interface CloseOptions {
  /** False stops at once, as a crash would. */
  readonly graceful?: boolean;
  /** How long to go on finishing sends and calls, and leaving the group, in milliseconds. */
  readonly timeout?: number;
}
