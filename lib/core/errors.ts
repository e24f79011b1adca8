import { inspect, types } from 'node:util';

/** Every error code, with what it means. Codes are stable; messages are not. */
export const errorCodes = {
  STACK_NOT_FOUND: 'The stack is neither a ready stack nor a readable file.',
  BAD_STACK: 'The stack is not well-formed XML or JSON, or does not have the shape of a stack.',
  UNKNOWN_LAYER:
    'The stack names a layer that is neither built in nor passed in `layers`, or a JGroups protocol that has no counterpart.',
  UNKNOWN_OPTION: 'A layer has no option of that name.',
  BAD_OPTION: 'An option has a value that the layer cannot use.',
  MISSING_SERVICE: 'A layer or a call needs a service that no layer below provides.',
  INSECURE_BIND:
    'The member has no secret or certificate, and would listen beyond loopback, or its stack demands one.',
  BIND_FAILED: 'The port is taken, or the address is not one of this machine.',
  NAME_IN_USE: 'Another live member of the cluster has this name.',
  BAD_ARGUMENT: 'A call got an argument that it cannot use. Nothing was done.',
  NOT_CONNECTED: 'The call needs `connect()` first. Nothing was done.',
  CLOSED: 'The channel is closed. Nothing was done.',
  NOT_A_MEMBER: 'The destination is not in the current view. Nothing was sent.',
  TOO_LARGE:
    'A message or command is past the size limit, or the entries of a map do not fit the heap. Nothing was done.',
  OVERLOADED: 'Too many bytes are already waiting. Nothing was done.',
  STATE_FULL: 'The replicated state may not grow any more. Reads and deletes still work. Nothing was done.',
  TIMEOUT: 'The call ran out of time before it could have any effect.',
  ABORTED: "The call's signal aborted. Unless a lock was held, that was before it could have any effect.",
  OUTCOME_UNKNOWN: 'The command had already left this member. It takes effect once or not at all.',
  READ_OVERTAKEN: 'This member caught up past the point that a read had to see. Read again.',
  REJECTED: 'Your state machine or remote method threw.',
  BAD_RESULT: 'Your state machine or remote method ran, but its result cannot be encoded or sent.',
  STATE_FAILED: "The application's state could not be fetched from another member.",
  UNKNOWN_METHOD: 'The member that was called has no such Rpc service or method.',
  JOINING:
    'The member did not run a call to all, because the state that it was fetching already reflects it.',
  NO_REPLY: 'A remote call timed out or was aborted. The method may have run.',
  MEMBER_LEFT: 'The member that was called left the view before it replied. The method may have run.',
  TOO_FEW_REPLIES:
    'So many members failed a remote call that too few can succeed. See `replies` on the error.',
  UNKNOWN_MACHINE: 'No state machine of that name was passed in `machines`.',
  MACHINE_TOO_OLD: "The cluster has raised a machine's version past this member's. The member stopped.",
  DIVERGED:
    "This member's machines did something else than the rest, or than the log records. The member stopped.",
  KEY_REUSED: 'The idempotency key belongs to a different command. Nothing was done.',
  TABLE_FULL: "An object service's table of clients is at its limit. Nothing was done.",
  LOCK_LOST: "The lease on a lock, or the place in its queue, ended with this member's session.",
  CHANGE_REFUSED: 'The voters or the leader cannot be changed as asked. Nothing was done.',
  MAY_LOSE_DATA:
    'A forced recovery needs `acceptDataLoss`. The message says what may be lost. Nothing was done.',
  BAD_BACKUP: 'The backup is damaged, cut short or not a backup. Nothing was written.',
  OUT_OF_RANGE: 'A counter would leave the range of safe integers. It is unchanged.',
  DATA_DIR_LOCKED: 'Another process holds the data directory.',
  DATA_DIR_MISMATCH: 'The data directory belongs to another member, cluster, protocol or program.',
  FORMAT_TOO_NEW: 'The data directory was written by a newer release. It is left untouched.',
  DATA_DAMAGED: 'Data that had been synced fails its checksum or is missing, and no member can repair it.',
  COMMITS_LOST:
    'The leader lacks entries that this member knows to be committed. The member stopped, and keeps them.',
  RIVAL_CLUSTER:
    "Another cluster of the same name goes on, so this member's has stopped serving. Its data is kept.",
  DISK_FAILED: 'A read, write or sync failed. The member stopped.',
  MACHINE_FAILED: "A state machine's factory, restore or upgrade threw. The member stopped.",
  INVARIANT_BROKEN: 'A layer found its own state to be impossible, or threw. The member stopped.',
} as const;

export type ErrorCode = keyof typeof errorCodes;

export class QuorateError extends Error {
  override readonly name = 'QuorateError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** For our own bugs, never for bad input: the throw stops the member. */
export function invariant(condition: unknown, message: string): asserts condition {
  if (!condition) throw new QuorateError('INVARIANT_BROKEN', message);
}

/** Anything can be thrown, and `String` itself throws for some of it. */
export const messageOf = (error: unknown): string =>
  types.isNativeError(error) || error instanceof Error
    ? error.message
    : typeof error === 'string'
      ? error
      : inspect(error);
