import { inspect, types } from 'node:util';

/** Every error code, with what it means. Codes are stable; messages are not. */
export const errorCodes = {
  STACK_NOT_FOUND: 'The stack is neither the name of a ready stack nor the path of a readable file.',
  BAD_STACK: 'The stack is not well-formed XML or JSON, or does not have the shape of a stack.',
  UNKNOWN_LAYER:
    'The stack names a layer that is neither built in nor passed in `layers`. It may be a JGroups protocol that Quorate lacks.',
  UNKNOWN_OPTION: 'The stack sets an option that the layer does not have.',
  BAD_OPTION: 'An option has a value that cannot be used.',
  MISSING_SERVICE: 'A layer or a call needs a service that no layer below it provides.',
  INSECURE_BIND:
    'The member needs a secret or a certificate, because it would listen beyond loopback or its stack demands one.',
  BIND_FAILED: 'The port is taken, or the address does not belong to this machine.',
  NAME_IN_USE: 'Another live member of the cluster has this name.',
  BAD_ARGUMENT: 'A call got an argument that it cannot use. Nothing was done.',
  NOT_CONNECTED:
    'The call needs `connect()` first, or no member serves a client that connects. Nothing was done.',
  CLOSED: 'The channel or client is closed. Nothing was done.',
  NOT_A_MEMBER: 'The destination is not in the current view. Nothing was sent.',
  TOO_LARGE:
    'A message or command exceeds its size limit, or the entries of a map would not fit in the heap. Nothing was done.',
  OVERLOADED:
    'Waiting calls, waiting messages or idempotency keys have reached their memory limit. Nothing was done.',
  STATE_FULL:
    'The replicated state has reached its size limit. Reads and deletes still work. Nothing was done.',
  TIMEOUT: 'The call ran out of time before it could have any effect.',
  ABORTED:
    "The call's signal aborted before the call had any effect. If it held a lock, the work may be partly done.",
  OUTCOME_UNKNOWN:
    'The call ended after its command had left this member. The command takes effect once or not at all.',
  READ_OVERTAKEN: 'This member may already have applied a write that you made after this read. Read again.',
  REJECTED: 'Your state machine or remote method threw.',
  BAD_RESULT: 'Your state machine or remote method ran, but its result cannot be encoded or sent.',
  STATE_FAILED: "The application's state could not be fetched from another member.",
  UNKNOWN_METHOD: 'The member that was called has no such Rpc service or method.',
  JOINING:
    'A joining member skipped a call to all members, because the state that it was fetching already reflects that call.',
  NO_REPLY: 'A remote call timed out or was aborted. The method may have run.',
  MEMBER_LEFT: 'The member that was called left the view before it replied. The method may have run.',
  TOO_FEW_REPLIES:
    'A remote call failed at so many members that it cannot get enough replies. See `replies` on the error.',
  UNKNOWN_MACHINE: 'That state machine or block was not passed to `Channel.open`, in `machines` or `blocks`.',
  MACHINE_TOO_OLD:
    'The cluster uses a newer version of a state machine than this member has. The member stopped.',
  DIVERGED:
    "This member's state machines disagree with the other members', or with what the log recorded. The member stopped.",
  KEY_REUSED: 'The idempotency key was already used for a different command. Nothing was done.',
  TABLE_FULL: "An object service's table is full of replies that are too recent to forget. Nothing was done.",
  LOCK_LOST:
    "This member's session or its lease ended. It lost a lock or a permit, its place in their queue, a schedule's run, or what it held under `withLease`.",
  CHANGE_REFUSED: 'The voters or the leader cannot be changed as asked. Nothing was done.',
  MAY_LOSE_DATA:
    'A forced recovery needs `acceptDataLoss`. The message says what may be lost. Nothing was done.',
  BAD_BACKUP: 'The backup is damaged, cut short or not a backup. Nothing was written.',
  COMPACTED:
    'A watch needs changes that the cluster no longer keeps. List the map again, and watch from that revision.',
  OUT_OF_RANGE: 'A counter would leave the range of safe integers. It is unchanged.',
  DATA_DIR_LOCKED: 'Another process holds the data directory.',
  DATA_DIR_MISMATCH: 'The data directory belongs to another member, cluster, protocol or program.',
  FORMAT_TOO_NEW: 'The data directory was written by a newer release. It is left untouched.',
  DATA_DAMAGED: 'Data that had been synced fails its checksum or is missing, and no member can repair it.',
  COMMITS_LOST:
    'The leader lacks entries that this member knows to be committed. The member stopped, and keeps them.',
  RIVAL_CLUSTER: "This member's cluster met another of the same name, and stopped serving. Its data is kept.",
  DISK_FAILED:
    'A call on a file failed, as on a disk that is full, read-only, forbidden or broken. The message says which. The member stopped.',
  HOST_LIMIT:
    'Node or the system denies the process what it needs: file descriptors, memory, code generation, or a permission of the permission model.',
  MACHINE_FAILED: "A state machine's factory, restore or upgrade threw. The member stopped.",
  INVARIANT_BROKEN:
    'A layer or the storage threw, or found itself in an impossible state. This is a bug in it. The member stopped.',
} as const;

/** The `code` of a `QuorateError`. The manual's page of errors explains each. */
export type ErrorCode = keyof typeof errorCodes;

/** An error raised by Quorate. Test its `code`, which is stable. Its message gives the cause and the cure. */
export class QuorateError extends Error {
  /** Always `'QuorateError'`. */
  override readonly name = 'QuorateError';

  constructor(
    /** The kind of failure. */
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

/** Under Jest, the errors of Node's own modules are of another realm, where `instanceof` does not see them. */
export const isError = (value: unknown): value is Error =>
  types.isNativeError(value) || value instanceof Error;

/** The message of whatever was thrown. `String(error)` would itself throw for some values. */
export const messageOf = (error: unknown): string =>
  isError(error) ? error.message : typeof error === 'string' ? error : inspect(error);
