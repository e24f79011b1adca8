import type { Refusal } from '../../lib/core/replication.js';
import type { ValueOf } from '../../lib/core/schema.js';
import type { State } from './state.js';

/*
 * What the state takes, and whether it may grow. All of it follows from the log, so every replica and every replay
 * refuses the same commands. To change a number here is to change the format of the log.
 *
 * A built-in machine counts its own memory. A user's machine cannot, so the leader measures its snapshots and writes
 * the size into the log. Until then, each command counts for the memory that it would take if it were stored.
 */

/** A command to a user's machine that is this short may well be a delete, so it may use the reserve. */
export const SHORT_COMMAND_BYTES = 256;
/** The limit with that reserve, which also covers what has not been measured yet. */
const CEILING = 1.25;
/** Idempotency keys may always take this share of the limit, so that a delete can have one. */
const KEYS_SHARE = 1 / 8;

/** Of a user's machine. `commandBytes` is its running total of `costOf` at the place where it was measured. */
export const measurementSchema = { bytes: 'long', commandBytes: 'long' } as const;
export type Measurement = ValueOf<typeof measurementSchema>;

export const costOf = (command: Buffer): number => 64 + 2 * command.length;

export function sizeOf({ keyed, machines }: State): number {
  let bytes = keyed.heldBytes;
  for (const { machine, measured } of machines.used.values()) bytes += machine.heldBytes ?? measured.bytes;
  return bytes;
}

export function unmeasuredBytesOf({ machines }: State): number {
  let bytes = 0;
  for (const { commandBytes, measured } of machines.used.values())
    bytes += commandBytes - measured.commandBytes;
  return bytes;
}

export const hasRoomFor = (state: State, bytes: number): boolean =>
  bytes <= 0 || sizeOf(state) + bytes <= state.limits.least.bytes;

export const hasRoomForKey = (state: State): boolean =>
  state.keyed.heldBytes < state.limits.least.bytes * KEYS_SHARE || hasRoomFor(state, 1);

export function hasRoomForCommand(state: State, command: Buffer): boolean {
  const limit = state.limits.least.bytes;
  const bytes = sizeOf(state) + costOf(command);
  if (bytes > limit && command.length > SHORT_COMMAND_BYTES) return false;
  return bytes + unmeasuredBytesOf(state) <= limit * CEILING;
}

export const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

export function describeSize(state: State): string {
  const { member, bytes } = state.limits.least;
  return `The replicated state takes ${megabytes(sizeOf(state))} of the ${megabytes(bytes)} that member ${member} has room for.`;
}

export const SIZE_CURE =
  'Delete some of it, or restart the members with more memory (--max-old-space-size, and the limit of their container) or a higher max_state_size of REPLICA.';

export const fullRefusal = (state: State, detail = ''): Refusal => ({
  code: 'STATE_FULL',
  message: `${describeSize(state)} This command could take it past that, so nothing was done. ${SIZE_CURE}${detail}`,
});

export function commandRefusal(state: State): Refusal {
  const unmeasured = megabytes(unmeasuredBytesOf(state));
  const detail = ` Commands since the last measurement count for another ${unmeasured}. A command that is submitted with { freesMemory: true } is never refused.`;
  return fullRefusal(state, detail);
}
