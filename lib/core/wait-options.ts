import type { Interruption } from '../util/waits.js';
import { QuorateError } from './errors.js';
import { describeValue } from './names.js';
import { checkKeys } from './arguments.js';

/** The options of any call that waits. */
export interface WaitOptions {
  /** Ends the wait with `ABORTED`. */
  readonly signal?: AbortSignal | undefined;
  /** Ends the wait with `TIMEOUT` after so many milliseconds. `Infinity` waits for ever. */
  readonly timeout?: number | undefined;
}

/** `whyNotReady` is the member's or the client's, if that may be why the wait was long. */
export function interruptionError(
  why: Interruption | 'CLOSED',
  what: string,
  cause?: unknown,
  whyNotReady?: string,
): QuorateError {
  const how = { TIMEOUT: 'Timed out', ABORTED: 'Aborted while', CLOSED: 'The channel closed while' }[why];
  const message = `${how} waiting for ${what}.${whyNotReady ? ` ${whyNotReady}` : ''}`;
  return new QuorateError(why, message, why === 'TIMEOUT' ? {} : { cause });
}

export const WAIT_KEYS: readonly string[] = ['signal', 'timeout'];

/** Throws for an unknown option, a bad timeout or signal, and for a signal that has already aborted. */
export function checkWaitOptions(call: string, options: WaitOptions, keys = WAIT_KEYS): void {
  checkKeys(call, options, keys);
  const { signal, timeout } = options;
  if (timeout !== undefined && !(typeof timeout === 'number' && timeout >= 0)) {
    throw new QuorateError(
      'BAD_ARGUMENT',
      `timeout must be milliseconds, 0 or more, not ${describeValue(timeout)}.`,
    );
  }
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new QuorateError('BAD_ARGUMENT', `signal must be an AbortSignal, not ${describeValue(signal)}.`);
  }
  if (signal?.aborted)
    throw new QuorateError('ABORTED', 'The signal had already aborted.', { cause: signal.reason });
}
