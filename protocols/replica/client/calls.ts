import { QuorateError } from '../../../lib/core/errors.js';
import { limits } from '../../../lib/core/limits.js';
import type { Call } from '../../../lib/core/services/replication.js';
import { isRefusal, type Outcome } from '../state/outcome.js';
import { costOf } from './call-queue.js';
import { slicesThatHold } from '../../../lib/util/compact-bytes.js';

/* How calls are admitted and ended, at a member and at a client alike. */

/** Up to this many waiting calls are left uncompacted, although each may keep a whole buffer of Node's pool alive. */
export const MAX_UNCOMPACTED_CALLS = slicesThatHold(8 * 2 ** 20);

export function settle(call: Call, outcome: Outcome): void {
  if (isRefusal(outcome)) call.reject(new QuorateError(outcome.code, outcome.message));
  else call.resolve(outcome);
}

export function checkSize({ kind, bytes: { length } }: Call): void {
  if (length <= limits.commandBytes) return;
  const cure = `The limit is ${limits.commandBytes}: split it.`;
  throw new QuorateError('TOO_LARGE', `The ${kind} has ${length} bytes. ${cure}`);
}

/** Throws if the `count` calls that have not ended, which hold `bytes`, leave no room for this one. */
export function checkRoom(call: Call, count: number, bytes: number): void {
  if (bytes + costOf(call) <= limits.waitingBytes) return;
  const cure = 'Have fewer calls in flight, or bring a majority back.';
  throw new QuorateError('OVERLOADED', `${count} calls already wait for the leader. ${cure}`);
}

export const sessionEndedError = (owner: 'member' | 'client'): QuorateError =>
  new QuorateError(
    'OUTCOME_UNKNOWN',
    `This ${owner}'s session ended: it was out of the leader's reach for session_timeout, or the group was reset. ` +
      'The command took effect once or not at all: read the state to learn which.',
  );
