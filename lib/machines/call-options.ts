import { flagOf } from '../core/arguments.js';
import { checkName } from '../core/names.js';
import { checkWaitOptions, WAIT_KEYS, type WaitOptions } from '../core/wait-options.js';

/** Long enough to ride out elections and restarts. */
export const DEFAULT_TIMEOUT_MS = 30_000;

/** The options of a call that changes replicated state. */
export interface CommandOptions extends WaitOptions {
  /** A later command with the same key, from any member, is not applied. It gets this command's outcome. */
  readonly idempotencyKey?: string;
}

/** The options of a call that reads replicated state. */
export interface ReadOptions extends WaitOptions {
  /** Reads this member's copy at once, which needs no quorum and may be out of date. */
  readonly local?: boolean | undefined;
}

export const COMMAND_KEYS = ['idempotencyKey', ...WAIT_KEYS];
export const READ_KEYS = ['local', ...WAIT_KEYS];

export function checkCallOptions(options: CommandOptions & ReadOptions, keys: readonly string[]): void {
  checkWaitOptions('This call', options, keys);
  flagOf('local', options.local);
  // A key that is undefined by mistake must not turn a retry into a second write.
  if ('idempotencyKey' in options) checkName('idempotencyKey', options.idempotencyKey);
}
