import type { Address } from '../../core/address.js';
import type { Timer } from '../../util/clock.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { Status } from '../protocol/codes.js';
import { PASSWORD_BYTES, type Greeting } from '../protocol/records.js';
import { Calls } from './calls.js';
import type { Delivery } from './delivery.js';
import { hasCode, ZooKeeperError } from './errors.js';
import { Link } from './link.js';
import { authenticate, exchange } from './preamble.js';
import { authRequest, CLOSE_SESSION, type Request } from './requests.js';
import { ServerRotation } from './rotation.js';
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
  /** The link that calls go to. */
  link: Link | undefined;
  /** The link being set up. It stands beside `link` only while that is read-only. */
  #candidate: Link | undefined;
  #retry: Timer | undefined;
  readonly #rotation: ServerRotation;
  /** False for a session that a read-only server made up. No other server knows it, and it can own nothing. */
  #isResumable: boolean;
  #lastZxid = 0n;
  #isEnding = false;

  constructor(
    private readonly settings: Settings,
    private readonly watches: Watches,
    delivery: Delivery,
    private readonly changed: (state: SessionState, reason: string, error?: Error) => void,
  ) {
    this.key = settings.session ?? NO_SESSION;
    this.#isResumable = settings.session !== undefined;
    this.timeoutMs = settings.sessionTimeoutMs;
    this.credentials = new Map(settings.auth.map(authRequest).map((request) => [request.key, request]));
    this.#rotation = new ServerRotation(settings.servers, settings.env.random);
    this.calls = new Calls(settings, delivery, {
      answered: (status, zxid) => this.#answered(status, zxid),
      lastProblem: () => this.problems,
    });
  }

  get problems(): string {
    return this.#rotation.problems;
  }

  dial(): void {
    const server = this.#rotation.next();
    const { id, password } = this.#isResumable ? this.key : NO_SESSION;
    const { sessionTimeoutMs, allowReadOnly, servers } = this.settings;
    // Read-only servers turn away those who need to write, so that is also how to look for a writable one.
    const readOnly = allowReadOnly && !this.link;
    const request = { sessionId: id, password, readOnly, timeoutMs: sessionTimeoutMs };
    const link: Link = new Link(
      this.settings,
      server,
      { ...request, lastZxidSeen: this.#lastZxid },
      Math.ceil(this.timeoutMs / servers.length),
      {
        greeted: (greeting) => this.#greeted(link, greeting),
        event: (type, path) => this.watches.trigger(type, path),
        lost: (reason) => this.#lost(link, server, reason),
      },
    );
    this.#candidate = link;
  }

  /** Lets the calls that have been sent finish first. With no connection, the session is left to expire. */
  async close(): Promise<void> {
    const { link } = this;
    this.#stopDialling(closedError);
    this.#abandonCandidate();
    if (link) {
      // A server may answer pings while it waits for a leader.
      const patience = this.settings.env.clock.after(this.timeoutMs, () => this.drop());
      await exchange(link, CLOSE_SESSION).catch(() => undefined);
      patience.cancel();
    }
    this.drop();
  }

  /** Leaves the session alive on the servers. */
  drop(): void {
    this.#end('closed', closedError);
  }

  #greeted(link: Link, { sessionId, password, timeoutMs, readOnly = false }: Greeting): void {
    if (timeoutMs <= 0) {
      // Only a quorum can know that.
      return readOnly ? link.fail('is read-only, and cannot resume the session') : this.#expire();
    }
    if (readOnly && (this.link || !this.settings.allowReadOnly)) return link.fail('is read-only');
    this.link?.fail('was left for a writable server');
    this.key = { id: sessionId, password };
    this.timeoutMs = timeoutMs;
    this.#isResumable ||= !readOnly;
    this.#prepare(link).then(
      () => this.#adopt(link, readOnly),
      (error: unknown) => {
        if (!hasCode(error, 'AUTH_FAILED', 'SASL_REQUIRED'))
          return link.fail(`could not restore the session: ${messageOf(error)}`);
        this.#abandonCandidate();
        this.#end('authFailed', () => error);
      },
    );
  }

  /** These replies must not move `lastZxid`: if the link broke between two batches, changes would be missed. */
  async #prepare(link: Link): Promise<void> {
    await authenticate(link, [...this.credentials.values()], this.settings);
    const requests = this.watches.restoreRequests(this.#lastZxid, this.settings.maxRequestBytes);
    await Promise.all(Array.from(requests, (request) => exchange(link, request)));
  }

  #adopt(link: Link, readOnly: boolean): void {
    if (!link.isOpen || this.#isEnding) return;
    this.#candidate = undefined;
    this.link = link;
    this.#rotation.succeeded();
    this.#enter(readOnly ? 'readOnly' : 'connected', `${link.name} has the session`);
    this.watches.restored();
    this.calls.attach(link);
    if (readOnly) this.#dialLater();
  }

  #lost(link: Link, server: Address, reason: string): void {
    this.settings.log.debug({ reason }, 'no connection to a ZooKeeper server');
    this.#rotation.failed(server, reason);
    if (link === this.link) {
      this.link = undefined;
      this.calls.detach();
      if (!this.#isEnding) this.#enter('disconnected', reason);
    } else this.#candidate = undefined;
    if (!this.#candidate && !this.#isEnding) this.#dialLater();
  }

  #dialLater(): void {
    this.#retry?.cancel();
    const pauseMs = this.#rotation.pauseMs(this.timeoutMs, this.link !== undefined);
    this.#retry = this.settings.env.clock.after(pauseMs, () => this.dial());
  }

  #answered(status: number, zxid: bigint): void {
    if (zxid > this.#lastZxid) this.#lastZxid = zxid;
    if (status === Status.sessionExpired) this.#expire();
    else if (status === Status.saslRequired)
      this.#end('authFailed', () => new ZooKeeperError('SASL_REQUIRED'));
    else if (status === Status.sessionMoved) this.link?.fail('no longer has the session');
    // The server is about to hang up, and would leave whatever we sent meanwhile in doubt.
    else if (status === Status.authFailed) this.link?.fail('refused the credentials');
  }

  #expire(): void {
    const detail = `id 0x${BigInt.asUintN(64, this.key.id).toString(16)}`;
    this.#end('expired', () => new ZooKeeperError('SESSION_EXPIRED', { detail }));
  }

  /** A server that has just let us in would otherwise keep the session until it expires. */
  #abandonCandidate(): void {
    if (this.#candidate?.isOpen) exchange(this.#candidate, CLOSE_SESSION).catch(() => undefined);
  }

  #stopDialling(error: () => Error): void {
    if (this.#isEnding) return;
    this.#isEnding = true;
    this.#retry?.cancel();
    this.calls.refuse(error);
    if (!this.#candidate?.isOpen) this.#candidate?.close('the client was closed');
  }

  #end(state: 'expired' | 'authFailed' | 'closed', makeError: () => Error): void {
    if (['expired', 'authFailed', 'closed'].includes(this.state)) return;
    this.#stopDialling(makeError);
    const reason = state === 'closed' ? 'the client was closed' : makeError().message;
    for (const link of [this.link, this.#candidate]) link?.close(reason);
    this.link = this.#candidate = undefined;
    this.#enter(state, reason, makeError());
    this.watches.end();
  }

  #enter(state: SessionState, reason: string, error?: Error): void {
    this.state = state;
    this.changed(state, reason, error);
  }
}
