import { createHash } from 'node:crypto';
import type { Result } from '../../core/machine.js';
import { PASSWORD_BYTES, type ConnectRequest } from '../protocol/records.js';
import { attach, createSession, FIRST_ATTACHMENT, LOCAL, type SessionTerms } from '../state/commands.js';
import type { Session } from '../state/machine.js';
import type { CommandQueue } from './command-queue.js';
import type { Connection } from './connection.js';
import { ExpiryBuckets } from './expiry.js';
import { callTo } from './request.js';
import type { Service } from './service.js';

/** A session as one connection holds it. */
export type Attachment = Session;

/** The second byte of an id says that the session began as a local one. */
const BORN_LOCAL = 0x80;
const isBornLocal = (id: bigint): boolean => (Number((id >> 48n) & 0xffn) & BORN_LOCAL) !== 0;

/** A note to the leader holds 8 bytes for each. */
const MAX_REPORTED_SESSIONS = 100_000;

const digestOf = (password: Buffer): string => createHash('sha256').update(password).digest('base64');

/** Gives this server's connections their sessions, keeps the local ones, and notes which of the others are in use. */
export class Sessions {
  readonly local = new Map<bigint, SessionTerms>();
  readonly #localExpiry: ExpiryBuckets;
  readonly #connections = new Map<bigint, Connection>();
  /** Of each local session's latest connection, which may be closed. */
  readonly #localCommands = new Map<bigint, CommandQueue>();
  /** When each was last heard from, until the leader has taken note. */
  readonly #unreported = new Map<bigint, number>();

  constructor(private readonly service: Service) {
    this.#localExpiry = new ExpiryBuckets(service.beatMs);
  }

  /** A server that cannot be sure of the answer hangs up, and the client tries another. It never says "expired". */
  greet(connection: Connection, request: ConnectRequest): void {
    const { service } = this;
    const { settings, role } = service;
    const isReadOnly = role === 'read-only';
    if (!role || (isReadOnly && !request.readOnly) || request.lastZxidSeen > service.machine.tree.zxid)
      return connection.close();

    const isNew = request.sessionId === 0n;
    const password = isNew ? service.env.random.bytes(PASSWORD_BYTES) : request.password;
    const terms = {
      id: isNew ? this.#newId() : request.sessionId,
      timeoutMs: Math.min(
        Math.max(request.timeoutMs, settings.minSessionTimeout),
        settings.maxSessionTimeout,
      ),
      digest: digestOf(password),
    };
    const welcome = (attachment: Result): void => {
      const readOnly = request.readOnly === undefined ? undefined : isReadOnly;
      if (typeof attachment !== 'number')
        return connection.welcome({
          timeoutMs: 0,
          sessionId: 0n,
          password: Buffer.alloc(PASSWORD_BYTES),
          readOnly,
        });
      this.#bind(connection, { ...terms, attachment });
      connection.welcome({ timeoutMs: terms.timeoutMs, sessionId: terms.id, password, readOnly });
    };

    const local = isNew && settings.localSessions ? terms : this.local.get(terms.id);
    if (local) return welcome(local.digest === terms.digest ? LOCAL : null);
    if (!isReadOnly)
      return isNew
        ? this.#submit(connection, createSession(terms), welcome)
        : this.#attach(connection, terms, welcome);
    if (isNew)
      return connection.abort(
        'A read-only server can only make local sessions. Set localSessionsEnabled=true.',
      );
    // One that was local at another server is lost to this client. Any other may well live on.
    if (isBornLocal(terms.id) && !service.machine.sessions.has(terms.id)) welcome(null);
    else connection.close();
  }

  /** The connection's writes follow this one in the log, so they need not wait for it. */
  upgrade(connection: Connection, session: Attachment): void {
    if (!this.service.settings.localSessionsUpgrading) return;
    this.#submit(connection, createSession(session), () => undefined);
    this.#dropLocal(session.id);
    connection.bind({ ...session, attachment: FIRST_ATTACHMENT });
  }

  touch({ session, hasMoved, activeAt }: Connection): void {
    if (!session || hasMoved) return;
    if (session.attachment === LOCAL) this.#localExpiry.touch(session.id, session.timeoutMs);
    else this.#unreported.set(session.id, activeAt);
  }

  /** Those that the leader must be told are in use. */
  unreported(): bigint[] {
    return [...this.#unreported.keys()].slice(0, MAX_REPORTED_SESSIONS);
  }

  reported(sentAt: number): void {
    let left = MAX_REPORTED_SESSIONS;
    for (const [id, activeAt] of this.#unreported)
      if (left-- > 0 && activeAt < sentAt) this.#unreported.delete(id);
  }

  beat(): void {
    this.#localExpiry.beat();
    for (const id of this.#localExpiry.due()) {
      this.#dropLocal(id);
      this.#connections.get(id)?.abort();
    }
  }

  /** The client has closed its session. */
  closed(connection: Connection): void {
    if (connection.session) this.#dropLocal(connection.session.id);
    connection.close();
  }

  detach(connection: Connection): void {
    const id = connection.session?.id ?? 0n;
    if (this.#connections.get(id) === connection) this.#connections.delete(id);
  }

  /** Holds the session's connection, if it has one here, against what the log says. */
  review(id: bigint): void {
    const connection = this.#connections.get(id);
    if (!connection || connection.sessionCall || connection.session?.attachment === LOCAL) return;
    const logged = this.service.machine.sessions.get(id);
    connection.hasMoved = logged?.attachment !== connection.session?.attachment;
    // One that is held waits for the answer to its own close, or to a write that will now fail.
    if (!logged && connection.phase !== 'held') connection.abort();
  }

  reviewAll(): void {
    for (const id of this.#connections.keys()) this.review(id);
  }

  /** It is only tried again while the client still waits, so one that it has given up on takes nothing from it. */
  #attach(connection: Connection, terms: SessionTerms, welcome: (attachment: Result) => void): void {
    const seen = this.service.machine.sessions.get(terms.id)?.attachment ?? LOCAL;
    this.#submit(connection, attach(terms, seen), (attachment) =>
      attachment === false ? this.#attach(connection, terms, welcome) : welcome(attachment),
    );
  }

  #bind(connection: Connection, session: Attachment): void {
    this.#connections.get(session.id)?.abort();
    this.#connections.set(session.id, connection);
    if (session.attachment === LOCAL) {
      // No attachment stops an earlier connection's write, which must not be sent again behind those of this one.
      this.#localCommands.get(session.id)?.withdraw();
      this.#localCommands.set(session.id, connection.commands);
      this.local.set(session.id, session);
    }
    connection.bind(session);
    this.touch(connection);
  }

  #submit(connection: Connection, command: Buffer, applied: (attachment: Result) => void): void {
    const call = callTo('command', command, {
      resolve: (attachment) => {
        connection.sessionCall = undefined;
        if (connection.phase === 'closed') return;
        applied(attachment);
        // A snapshot may have brought the result, and more with it.
        if (connection.session) this.review(connection.session.id);
      },
      reject: (error) => connection.abort(error.message),
    });
    connection.sessionCall = call;
    connection.commands.add(call);
  }

  #dropLocal(id: bigint): void {
    this.local.delete(id);
    this.#localCommands.delete(id);
    this.#localExpiry.delete(id);
  }

  /** As in ZooKeeper, the top byte is the server's id. The rest is random, so no clock can make two alike. */
  #newId(): bigint {
    const { settings, env } = this.service;
    const id = Buffer.concat([Buffer.of(settings.serverId % 256), env.random.bytes(7)]);
    id[1] = (id.readUInt8(1) & ~BORN_LOCAL) | (settings.localSessions ? BORN_LOCAL : 0);
    return id.readBigInt64BE();
  }
}
