import { QuorateError, type ErrorCode } from '../../core/errors.js';
import { Status } from '../protocol/codes.js';

const SEE_LOG = "The server's log says more.";

/** Each code's status on the wire, its cause and its cure. Causes that zkCli prints are in its words, for scripts. */
export const REFUSALS = {
  NO_NODE: [Status.noNode, 'Node does not exist', 'Create it first, and its parents before it.'],
  NODE_EXISTS: [Status.nodeExists, 'Node already exists', 'Set its data, or delete it first.'],
  NOT_EMPTY: [Status.notEmpty, 'Node not empty', 'Delete its children first.'],
  BAD_VERSION: [Status.badVersion, 'Version does not match', 'Read it again, and retry with that version.'],
  NO_AUTH: [
    Status.noAuth,
    'Insufficient permission',
    "Authenticate as someone whom its ACL allows, or for a create or delete its parent's.",
  ],
  INVALID_ACL: [
    Status.invalidAcl,
    'Acl is not valid',
    'Give at least one entry, with a known scheme and an id in its form. "auth" needs a login first.',
  ],
  NO_CHILDREN_FOR_EPHEMERALS: [
    Status.noChildrenForEphemerals,
    'Ephemerals cannot have children',
    'Make the parent persistent or a container.',
  ],
  EPHEMERAL_ON_LOCAL_SESSION: [
    Status.ephemeralOnLocalSession,
    'A local session cannot own an ephemeral node',
    'Set localSessionsUpgradingEnabled=true on the servers.',
  ],
  NO_WATCHER: [Status.noWatcher, 'No such watch', 'It has fired, or was never set.'],
  READ_ONLY: [Status.notReadOnly, 'The server is read-only', 'Retry once the state is "connected".'],
  REFUSED_ARGUMENTS: [
    Status.badArguments,
    'Arguments are not valid',
    `The system's own nodes cannot be changed, and a new configuration must be whole. ${SEE_LOG}`,
  ],
  UNIMPLEMENTED: [
    Status.unimplemented,
    'The server does not offer this call',
    'It may be too old. TTL nodes need extendedTypesEnabled=true, and reconfig needs an ensemble.',
  ],
  RECONFIG_DISABLED: [Status.reconfigDisabled, 'Reconfig is off', 'Set reconfigEnabled=true on all servers.'],
  RECONFIG_IN_PROGRESS: [Status.reconfigInProgress, 'Another reconfig is under way', 'Retry after it.'],
  NEW_CONFIG_NO_QUORUM: [
    Status.newConfigNoQuorum,
    'Too few servers of the new configuration are connected and up to date',
    'Start them first.',
  ],
  QUOTA_EXCEEDED: [Status.quotaExceeded, 'Quota exceeded', 'Delete something, or raise the quota.'],
  THROTTLED: [Status.throttled, 'The server is too busy', 'Nothing was done. Retry later.'],
  CONNECTION_LOSS: [Status.connectionLoss, 'The connection was lost', 'Nothing was changed. Try again.'],
  SESSION_MOVED: [
    Status.sessionMoved,
    'The session has moved to another server',
    'Nothing was done. Try again, and let only one client use a session.',
  ],
  SESSION_EXPIRED: [
    Status.sessionExpired,
    'The session has expired',
    'Its ephemeral nodes and watches are gone. Connect a new client.',
  ],
  AUTH_FAILED: [
    Status.authFailed,
    'Authentication failed',
    'Check the credentials, and that the server offers their scheme.',
  ],
  SASL_REQUIRED: [
    Status.saslRequired,
    'The server admits only clients that have authenticated',
    'Connect with a SASL user and password that it knows.',
  ],
  SERVER_ERROR: [Status.systemError, 'The server could not run the call', SEE_LOG],
} as const;

/** The `code` of a `ZooKeeperError`. Codes are stable, and messages are not. */
export type ZooKeeperErrorCode = keyof typeof REFUSALS;

const CODES = new Map<number, ZooKeeperErrorCode>(
  Object.entries(REFUSALS).map(([code, [status]]) => [status, code as ZooKeeperErrorCode]),
);

/** What a `ZooKeeperError` says beside its code. */
interface ErrorDetails {
  /** The node that the call was about. */
  readonly path?: string | undefined;
  /** The place in a multi of the operation that failed. */
  readonly index?: number | undefined;
  /** Text to add to the message. */
  readonly detail?: string | undefined;
}

/** A failure that only ZooKeeper has. Those that any call can have, such as `TIMEOUT`, are `QuorateError`s. */
export class ZooKeeperError extends Error {
  /** Always `ZooKeeperError`. */
  override readonly name = 'ZooKeeperError';
  /** The node that the call was about, if it was about one. */
  readonly path: string | undefined;
  /** For a multi, the place of the operation that failed. */
  readonly index: number | undefined;

  /** The client makes these errors. The message follows from `code` and the details. */
  constructor(
    /** What went wrong. */
    readonly code: ZooKeeperErrorCode,
    { path, index, detail }: ErrorDetails = {},
  ) {
    const [, cause, cure] = REFUSALS[code];
    super(`${cause}${path ? `: ${path}` : ''}${detail ? ` (${detail})` : ''}. ${cure}`);
    this.path = path;
    this.index = index;
  }
}

export function refusal(status: number, path?: string, index?: number): ZooKeeperError {
  const code = CODES.get(status);
  const place = index === undefined ? undefined : `operation ${index} of a multi, of which none was applied`;
  return new ZooKeeperError(code ?? 'SERVER_ERROR', {
    path,
    index,
    detail: code ? place : `status ${status}`,
  });
}

export const outcomeUnknown = (path: string | undefined, why: string): QuorateError =>
  new QuorateError(
    'OUTCOME_UNKNOWN',
    `The outcome of the write${path ? ` to ${path}` : ''} is unknown: ${why}. ` +
      'It takes effect once or not at all. Sync and read before you repeat it.',
  );

/** Whether `error` is a `ZooKeeperError` or a `QuorateError` with one of these codes. */
export const hasCode = (
  error: unknown,
  ...codes: (ZooKeeperErrorCode | ErrorCode)[]
): error is ZooKeeperError | QuorateError =>
  (error instanceof ZooKeeperError || error instanceof QuorateError) && codes.includes(error.code);
