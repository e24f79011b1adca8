import { QuorateError } from '../core/errors.js';

const MiB = 2 ** 20;

/** The fixed limits of the object service. */
export const objectLimits = {
  /** The body of one request. */
  requestBytes: MiB,
  /** One object, as JSON. */
  objectBytes: 4 * MiB,
  /** One result, as JSON. */
  resultBytes: MiB,
  /** The message of a thrown error is cut to this many characters. */
  errorLength: 1000,
  /** How many different requests may fail under one handle and attempt. */
  failures: 1000,
  /** Updates in progress at one replica. */
  waitingUpdates: 10_000,
  /** The parameters of those updates, as JSON. */
  waitingBytes: 64 * MiB,
  /** A reply or a retired id is kept for at least this long, in milliseconds. */
  keptMs: 60_000,
} as const;

/** The protocol's own methods. A service's method names may not begin with `$`. */
export const HANDLE_METHOD = '$handle';
export const RETIRE_METHOD = '$retire';

/** A client's position with one object. */
export interface Cursor {
  /** How many of the client's updates to the object have succeeded. */
  readonly handle: number;
  /** Raised after a failure, so that the same request can be tried again and is not taken for a copy. */
  readonly attempt: number;
  /** The latest version of the object that the client has seen. No read shows the client an older version. */
  readonly version: number;
  /** From `$handle`. It lets the service tell a new request from a copy of one that it has forgotten. */
  readonly since: number;
}

/** A request that has been parsed and checked. */
export interface Invocation extends Cursor {
  /** The id that the client has chosen for itself. */
  readonly clientId: string;
  /** Tells a client's requests from those of an earlier process with its id. */
  readonly instance: string;
  /** The id of the object. */
  readonly objId: string;
  /** The name of the method. */
  readonly method: string;
  /** The method's arguments, after the object. */
  readonly params: readonly unknown[];
}

/** Why a request is refused, with the HTTP status. Nothing was executed. */
export const REFUSALS = {
  BAD_REQUEST: 400,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  UNKNOWN_METHOD: 404,
  METHOD_NOT_ALLOWED: 405,
  HANDLE_AHEAD: 409,
  HANDLE_USED: 409,
  FORGOTTEN: 409,
  CLIENT_RETIRED: 410,
  TOO_LARGE: 413,
  NOT_JSON: 415,
  TABLE_FULL: 429,
  SERVER_FAULT: 500,
  STATE_FULL: 507,
} as const;

/** Why a request has failed or was refused. */
export interface Problem {
  /** The thrown error's own code, or `REJECTED`, or one of the protocol's. */
  readonly code: string;
  /** For people to read. */
  readonly message: string;
}

/** The JSON body of a reply. */
export interface Reply {
  /**
   * `OK`, `FAILED` (the method threw) and `REFUSED` are final. After `UNABLE` (nothing was done) or `UNKNOWN` (it may
   * have taken effect), send the same request again, to any replica.
   */
  readonly status: 'OK' | 'FAILED' | 'REFUSED' | 'UNABLE' | 'UNKNOWN';
  /** What the method returned. */
  readonly result?: unknown;
  /** Set unless the status is `OK`. */
  readonly error?: Problem;
  /** The handle for this client's next request to the object. */
  readonly newHandle?: number;
  /** The object's version, which rises with each update from any client. */
  readonly version?: number;
  /** The attempt for the next request. Only from `$handle`, and with `HANDLE_USED`. */
  readonly attempt?: number;
  /** To be sent with each request to the object. Only from `$handle`. */
  readonly since?: number;
  /** The URLs of other replicas. Empty in a final reply. */
  readonly alternatives: readonly string[];
}

/** A reply before it is sent. Its result is JSON text, as it is stored. */
export interface Answer extends Omit<Reply, 'result' | 'alternatives'> {
  readonly result?: string | undefined;
}

export const refusal = (code: keyof typeof REFUSALS, message: string): Answer => ({
  status: 'REFUSED',
  error: { code, message },
});

export const unable = (message: string): Answer => ({ status: 'UNABLE', error: { code: 'UNABLE', message } });

export const UNKNOWN: Answer = {
  status: 'UNKNOWN',
  error: {
    code: 'UNKNOWN',
    message: 'It may have taken effect. Send the very same request again, to any replica.',
  },
};

/** The answer to a request whose command ended with this error. */
export const answerTo = (error: unknown): Answer =>
  error instanceof QuorateError && error.code === 'STATE_FULL'
    ? refusal('STATE_FULL', error.message)
    : UNKNOWN;

export const isFinal = ({ status }: Pick<Reply, 'status'>): boolean =>
  status !== 'UNABLE' && status !== 'UNKNOWN';

const HTTP_STATUSES = { OK: 200, FAILED: 422, UNABLE: 503, UNKNOWN: 504 } as const;

/** A reply, ready to be sent. */
export interface HttpReply {
  /** The HTTP status. */
  readonly status: number;
  /** A `Reply`, as JSON text. */
  readonly body: string;
}

/** A final reply names no alternatives, so that every copy of a request gets the very same bytes. */
export function render(answer: Answer, alternatives: () => readonly string[]): HttpReply {
  const { status, result, error, newHandle, version, attempt, since } = answer;
  const rest = JSON.stringify({
    error,
    newHandle,
    version,
    attempt,
    since,
    alternatives: isFinal(answer) ? [] : alternatives(),
  });
  return {
    status: status === 'REFUSED' ? REFUSALS[error?.code as keyof typeof REFUSALS] : HTTP_STATUSES[status],
    body: `{"status":"${status}",${result === undefined ? '' : `"result":${result},`}${rest.slice(1)}`,
  };
}
