import type { Refusal } from '../../../lib/core/services/replication.js';

import type { HostedMachine } from './machines.js';
import type { State } from './state.js';

/*
 * The size of the state, and whether it may grow. Both follow from the log alone, so every replica and every replay
 * refuses the same commands. Changing a number here changes the format of the log.
 *
 * A machine with `heldBytes` counts its own memory. A user's machine without `heldBytes` is metered: the leader
 * measures its snapshots, and writes the size into the log. Between two measurements, each command counts for the
 * memory that it would take if it were stored.
 */

/** A command to a user's machine that is this short may well be a delete, so it may use the reserve above the limit. */
const SHORT_COMMAND_BYTES = 256;
/**
 * The limit plus the reserve, as a multiple of the limit. The reserve also covers growth that has not been measured
 * yet.
 */
const CEILING = 1.25;
/** Idempotency keys may exceed the limit by this share, so that a delete can still carry a key when the state is full. */
const KEYS_SHARE = 1 / 8;
/** The limit for one chunk of a snapshot. With the reserve, it is still well below V8's longest string, of 512 MiB. */
export const CHUNK_BYTES = 320 * 2 ** 20;
/**
 * A machine whose snapshot fails may take commands for half of the room that is left, or for this share of the limit if
 * that is more.
 */
const FAILING_SHARE = 1 / 16;

export const costOf = (command: Buffer): number => 64 + 2 * command.length;

export function sizeOf({ keyed, machines }: State): number {
  let bytes = keyed.heldBytes;
  for (const { machine, measured } of machines.used.values()) bytes += machine.heldBytes ?? measured.bytes;
  return bytes;
}

const unmeasuredOf = ({ commandBytes, measured }: HostedMachine): number =>
  commandBytes - measured.commandBytes;

/**
 * Leaves out the machines whose snapshot fails. Their unmeasured bytes only grow, and would leave no room for other
 * machines.
 */
function unmeasuredBytesOf({ machines }: State): number {
  let bytes = 0;
  for (const hosted of machines.used.values()) if (!hosted.measured.failure) bytes += unmeasuredOf(hosted);
  return bytes;
}

export const hasRoomFor = (state: State, bytes: number): boolean =>
  bytes <= 0 || sizeOf(state) + bytes <= state.limits.least.bytes;

export function hasRoomForKey(state: State): boolean {
  const reserve = state.limits.least.bytes * KEYS_SHARE;
  return state.keyed.heldBytes < reserve || sizeOf(state) < state.limits.least.bytes + reserve;
}

const fits = (command: Buffer, bytes: number, unmeasured: number, limit: number): boolean =>
  (bytes <= limit || command.length <= SHORT_COMMAND_BYTES) && bytes + unmeasured <= limit * CEILING;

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

const NEVER_REFUSED = 'A command that is submitted with { freesMemory: true } is never refused.';

const machineRefusal = (reason: string): Refusal => ({
  code: 'STATE_FULL',
  message: `${reason} Nothing was done. ${NEVER_REFUSED}`,
});

/** Why a command to a metered machine is refused. Undefined if there is room for it. */
export function commandRefusal(state: State, hosted: HostedMachine, command: Buffer): Refusal | undefined {
  const limit = state.limits.least.bytes;
  const bytes = sizeOf(state);
  const { longest, failure } = hosted.measured;
  if (failure && unmeasuredOf(hosted) > Math.max((limit - bytes) / 2, limit * FAILING_SHARE)) {
    return machineRefusal(
      `The size of machine "${hosted.name}" is unknown, because its snapshot fails. Correct its snapshot method, or repair its state with a command. The failure: ${failure}`,
    );
  }
  // Growth counts only once the longest chunk is large. It is halved because `costOf` counts twice a command's length.
  const growth = longest > CHUNK_BYTES / 8 ? unmeasuredOf(hosted) / 2 : 0;
  if (!fits(command, longest, growth, CHUNK_BYTES)) {
    return machineRefusal(
      `The snapshot of machine "${hosted.name}" has a value of ${megabytes(longest)}, and could outgrow the longest string that V8 allows. Make snapshot a generator that yields smaller chunks, or delete some of the state.`,
    );
  }
  const unmeasured = unmeasuredBytesOf(state);
  if (fits(command, bytes + costOf(command), unmeasured, limit)) return undefined;
  return fullRefusal(
    state,
    ` Commands since the last measurement count for another ${megabytes(unmeasured)}. ${NEVER_REFUSED}`,
  );
}
