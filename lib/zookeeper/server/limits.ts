const MiB = 2 ** 20;

/** What one client can make a server hold. */
export const serverLimits = {
  /** Past this much unsent output, the connection's requests wait. */
  backlogBytes: MiB,
  /** Events cannot wait, so past this much it is closed. */
  unsentBytes: 64 * MiB,
  /** A write waits while more reads than this are queued, because its commit would force them all out. */
  readsAheadOfWrite: 32,
  /** The requests in flight at one server, beside `globalOutstandingLimit`. */
  outstandingBytes: 32 * MiB,
  /** The paths that one connection watches, with their overhead. */
  watchBytes: 256 * MiB,
  /** They are logged with each of the connection's writes. */
  identities: 64,
  identityLength: 1024,
  /** How long a new connection may take to send its connect request or a four-letter word. */
  handshakeMs: 10_000,
} as const;

/** A client has gone past a limit, and its connection must close. */
export class LimitError extends Error {
  override readonly name = 'LimitError';
}
