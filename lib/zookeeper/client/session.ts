import type { Address } from '../../core/address.js';
import type { Timer } from '../../util/clock.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { Status } from '../protocol/codes.js';
import { PASSWORD_BYTES, type ConnectResponse } from '../protocol/records.js';
import { Calls } from './calls.js';
import type { EventDispatcher } from './event-dispatcher.js';
import { hasCode, ZooKeeperError } from './errors.js';
import { ServerConnection } from './server-connection.js';
import { authenticate, sendDirect } from './prime-connection.js';
import { authRequest, CLOSE_SESSION, type Request } from './requests.js';
import { HostProvider } from './host-provider.js';
import type { Settings } from './settings.js';
import type { SessionKey, SessionState } from './types.js';
import type { Watches } from './watches.js';

const NO_SESSION: SessionKey = { id: 0n, password: Buffer.alloc(PASSWORD_BYTES) };

const closedError = (): Error =>
  new QuorateError('CLOSED', 'The client is closed. Nothing was done. Connect a new one.');

/** Keeps one session attached to some server, until it expires or is closed. */
export class Session {
  readonly calls: Calls;
  /** What each new connection must present again. */
  readonly credentials: Map<string, Request<undefined>>;
  state: SessionState = 'disconnected';
  key: SessionKey;
  timeoutMs: number;
  /** The connection that calls go to. */
  connection: ServerConnection | undefined;
  /** The connection being set up. It exists beside `connection` only while that is read-only. */
  #candidate: ServerConnection | undefined;
  #retry: Timer | undefined;
  readonly #hosts: HostProvider;
  /** False for a session that a read-only server made up. No other server knows it, and it can own nothing. */
  #isResumable: boolean;
  #lastZxid = 0n;
  #isEnding = false;

  constructor(
    private readonly settings: Settings,
    private readonly watches: Watches,
    dispatcher: EventDispatcher,
    private readonly changed: (state: SessionState, reason: string, error?: Error) => void,
  ) {
    this.key = settings.session ?? NO_SESSION;
    this.#isResumable = settings.session !== undefined;
    this.timeoutMs = settings.sessionTimeoutMs;
    this.credentials = new Map(settings.auth.map(authRequest).map((request) => [request.key, request]));
    this.#hosts = new HostProvider(settings.servers, settings.env.random);
    this.calls = new Calls(settings, dispatcher, {
      answered: (status, zxid) => this.#answered(status, zxid),
      lastProblem: () => this.problems,
    });
  }

  get problems(): string {
    return this.#hosts.problems;
  }

  connect(): void {
    const server = this.#hosts.next();
    const { id, password } = this.#isResumable ? this.key : NO_SESSION;
    const { sessionTimeoutMs, allowReadOnly, servers } = this.settings;
    // Read-only servers turn away those who need to write, so that is also how to look for a writable one.
    const readOnly = allowReadOnly && !this.connection;
    const request = { sessionId: id, password, readOnly, timeoutMs: sessionTimeoutMs };
    const connection: ServerConnection = new ServerConnection(
      this.settings,
      server,
      { ...request, lastZxidSeen: this.#lastZxid },
      Math.ceil(this.timeoutMs / servers.length),
      {
        connected: (response) => this.#connected(connection, response),
        event: (type, path) => this.watches.trigger(type, path),
        lost: (reason) => this.#lost(connection, server, reason),
      },
    );
    this.#candidate = connection;
  }

  /** Lets the calls that have been sent finish first. With no connection, the session is left to expire. */
  async close(): Promise<void> {
    const { connection } = this;
    this.#stopConnecting(closedError);
    this.#abandonCandidate();
    if (connection) {
      // A server may answer pings while it waits for a leader.
      const timer = this.settings.env.clock.after(this.timeoutMs, () => this.drop());
      await sendDirect(connection, CLOSE_SESSION).catch(() => undefined);
      timer.cancel();
    }
    this.drop();
  }

  /** Leaves the session alive on the servers. */
  drop(): void {
    this.#end('closed', closedError);
  }

  #connected(
    connection: ServerConnection,
    { sessionId, password, timeoutMs, readOnly = false }: ConnectResponse,
  ): void {
    if (timeoutMs <= 0) {
      // Only a quorum can know that.
      return readOnly ? connection.fail('is read-only, and cannot resume the session') : this.#expire();
    }
    if (readOnly && (this.connection || !this.settings.allowReadOnly)) return connection.fail('is read-only');
    this.connection?.fail('was left for a writable server');
    this.key = { id: sessionId, password };
    this.timeoutMs = timeoutMs;
    this.#isResumable ||= !readOnly;
    this.#prime(connection).then(
      () => this.#adopt(connection, readOnly),
      (error: unknown) => {
        if (!hasCode(error, 'AUTH_FAILED', 'SASL_REQUIRED'))
          return connection.fail(`could not restore the session: ${messageOf(error)}`);
        this.#abandonCandidate();
        this.#end('authFailed', () => error);
      },
    );
  }

  /** These replies must not move `lastZxid`: if the connection broke between two batches, changes would be missed. */
  async #prime(connection: ServerConnection): Promise<void> {
    await authenticate(connection, [...this.credentials.values()], this.settings);
    const requests = this.watches.restoreRequests(this.#lastZxid, this.settings.maxRequestBytes);
    await Promise.all(Array.from(requests, (request) => sendDirect(connection, request)));
  }

  #adopt(connection: ServerConnection, readOnly: boolean): void {
    if (!connection.isOpen || this.#isEnding) return;
    this.#candidate = undefined;
    this.connection = connection;
    this.#hosts.succeeded();
    this.#enter(readOnly ? 'readOnly' : 'connected', `${connection.name} has the session`);
    this.watches.restored();
    this.calls.attach(connection);
    if (readOnly) this.#connectLater();
  }

  #lost(connection: ServerConnection, server: Address, reason: string): void {
    this.settings.log.debug({ reason }, 'no connection to a ZooKeeper server');
    this.#hosts.failed(server, reason);
    if (connection === this.connection) {
      this.connection = undefined;
      this.calls.detach();
      if (!this.#isEnding) this.#enter('disconnected', reason);
    } else this.#candidate = undefined;
    if (!this.#candidate && !this.#isEnding) this.#connectLater();
  }

  #connectLater(): void {
    this.#retry?.cancel();
    const pauseMs = this.#hosts.pauseMs(this.timeoutMs, this.connection !== undefined);
    this.#retry = this.settings.env.clock.after(pauseMs, () => this.connect());
  }

  #answered(status: number, zxid: bigint): void {
    if (zxid > this.#lastZxid) this.#lastZxid = zxid;
    if (status === Status.sessionExpired) this.#expire();
    else if (status === Status.saslRequired)
      this.#end('authFailed', () => new ZooKeeperError('SASL_REQUIRED'));
    else if (status === Status.sessionMoved) this.connection?.fail('no longer has the session');
    // The server is about to hang up, and would leave whatever we sent meanwhile in doubt.
    else if (status === Status.authFailed) this.connection?.fail('refused the credentials');
  }

  #expire(): void {
    const detail = `id 0x${BigInt.asUintN(64, this.key.id).toString(16)}`;
    this.#end('expired', () => new ZooKeeperError('SESSION_EXPIRED', { detail }));
  }

  /** A server that has just let us in would otherwise keep the session until it expires. */
  #abandonCandidate(): void {
    if (this.#candidate?.isOpen) sendDirect(this.#candidate, CLOSE_SESSION).catch(() => undefined);
  }

  #stopConnecting(error: () => Error): void {
    if (this.#isEnding) return;
    this.#isEnding = true;
    this.#retry?.cancel();
    this.calls.refuse(error);
    if (!this.#candidate?.isOpen) this.#candidate?.close('the client was closed');
  }

  #end(state: 'expired' | 'authFailed' | 'closed', makeError: () => Error): void {
    if (['expired', 'authFailed', 'closed'].includes(this.state)) return;
    this.#stopConnecting(makeError);
    const reason = state === 'closed' ? 'the client was closed' : makeError().message;
    for (const connection of [this.connection, this.#candidate]) connection?.close(reason);
    this.connection = this.#candidate = undefined;
    this.#enter(state, reason, makeError());
    this.watches.end();
  }

  #enter(state: SessionState, reason: string, error?: Error): void {
    this.state = state;
    this.changed(state, reason, error);
  }
}
