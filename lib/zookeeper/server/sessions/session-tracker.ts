import { Buffer } from 'node:buffer';
import { createHash } from 'node:crypto';
import type { Result } from '../../../core/machine.js';
import { PASSWORD_BYTES, type ConnectRequest } from '../../protocol/records.js';
import { attach, createSession, FIRST_ATTACHMENT, LOCAL, type SessionInfo } from '../../state/commands.js';
import type { Session, ZooKeeperMachine } from '../../state/machine.js';
import type { CommandQueue } from '../commands/command-queue.js';
import type { Connection } from '../connections/connection.js';
import { ExpiryTracker } from '../../../util/expiry-tracker.js';
import type { Random } from '../../../core/env.js';
import type { Settings } from '../../config/settings.js';
import type { Role } from '../role.js';

/** The second byte of an id says that the session began as a local one. */
const CREATED_LOCAL = 0x80;
const wasCreatedLocal = (id: bigint): boolean => (Number((id >> 48n) & 0xffn) & CREATED_LOCAL) !== 0;

/** A report to the leader holds 8 bytes for each. */
const MAX_REPORTED_SESSIONS = 100_000;

const digestOf = (password: Buffer): string => createHash('sha256').update(password).digest('base64');

/** Gives this server's connections their sessions, keeps the local ones, and notes which of the others are in use. */
export class SessionTracker {
  readonly local = new Map<bigint, SessionInfo>();
  readonly #localExpiry: ExpiryTracker<bigint>;
  readonly #connections = new Map<bigint, Connection>();
  /** Of each local session's latest connection, which may be closed. */
  readonly #localCommands = new Map<bigint, CommandQueue>();
  /** When each was last heard from, until the leader has taken note. */
  readonly #unreported = new Map<bigint, number>();

  constructor(
    private readonly settings: Settings,
    private readonly random: Random,
    private readonly heartbeatMs: number,
    private readonly machine: () => ZooKeeperMachine,
  ) {
    this.#localExpiry = new ExpiryTracker(heartbeatMs);
  }

  /** A server that cannot be sure of the answer hangs up, and the client tries another. It never says "expired". */
  connect(connection: Connection, request: ConnectRequest, role: Role | undefined): void {
    const { settings } = this;
    const isReadOnly = role === 'read-only';
    if (!role || (isReadOnly && !request.readOnly) || request.lastZxidSeen > this.machine().tree.zxid)
      return connection.close();

    const isNew = request.sessionId === 0n;
    const password = isNew ? this.random.bytes(PASSWORD_BYTES) : request.password;
    const info = {
      id: isNew ? this.#newId() : request.sessionId,
      timeoutMs: Math.min(
        Math.max(request.timeoutMs, settings.minSessionTimeout),
        settings.maxSessionTimeout,
      ),
      digest: digestOf(password),
    };
    const finishHandshake = (attachment: Result): void => {
      const readOnly = request.readOnly === undefined ? undefined : isReadOnly;
      if (typeof attachment !== 'number')
        return connection.finishHandshake({
          timeoutMs: 0,
          sessionId: 0n,
          password: Buffer.alloc(PASSWORD_BYTES),
          readOnly,
        });
      this.#bind(connection, { ...info, attachment });
      connection.finishHandshake({ timeoutMs: info.timeoutMs, sessionId: info.id, password, readOnly });
    };

    const local = isNew && settings.localSessions ? info : this.local.get(info.id);
    if (local) return finishHandshake(local.digest === info.digest ? LOCAL : null);
    if (!isReadOnly)
      return isNew
        ? this.#submit(connection, createSession(info), finishHandshake)
        : this.#attach(connection, info, finishHandshake);
    if (isNew)
      return connection.abort(
        'A read-only server can only make local sessions. Set localSessionsEnabled=true.',
      );
    // A session that was local at another server is lost to this client. Any other session may still be alive.
    if (wasCreatedLocal(info.id) && !this.machine().sessions.has(info.id)) finishHandshake(null);
    else connection.close();
  }

  /** Makes a local session global. The connection's writes follow this command in the log, so they need not wait for it. */
  upgrade(connection: Connection, session: Session): void {
    if (!this.settings.localSessionsUpgrading) return;
    this.#submit(connection, createSession(session), () => undefined);
    this.#dropLocal(session.id);
    connection.bind({ ...session, attachment: FIRST_ATTACHMENT });
  }

  touch({ session, hasMoved, activeAt }: Connection): void {
    if (!session || hasMoved) return;
    if (session.attachment === LOCAL)
      this.#localExpiry.touch(session.id, session.timeoutMs + this.heartbeatMs);
    else this.#unreported.set(session.id, activeAt);
  }

  /** The sessions in use that have yet to be reported to the leader. */
  unreported(): bigint[] {
    return [...this.#unreported.keys()].slice(0, MAX_REPORTED_SESSIONS);
  }

  reported(sentAt: number): void {
    let left = MAX_REPORTED_SESSIONS;
    for (const [id, activeAt] of this.#unreported)
      if (left-- > 0 && activeAt < sentAt) this.#unreported.delete(id);
  }

  onHeartbeat(): void {
    this.#localExpiry.advance(this.heartbeatMs);
    for (const id of this.#localExpiry.expired()) {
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

  /** Checks against the log whether the session of a connection here has moved or ended. */
  review(id: bigint): void {
    const connection = this.#connections.get(id);
    if (!connection || connection.awaitsSession || connection.session?.attachment === LOCAL) return;
    const logged = this.machine().sessions.get(id);
    connection.hasMoved = logged?.attachment !== connection.session?.attachment;
    // A held connection waits for the answer to its own close, or to a write that will now fail.
    if (!logged && connection.phase !== 'held') connection.abort();
  }

  reviewAll(): void {
    for (const id of this.#connections.keys()) this.review(id);
  }

  /** Resumes a session. It retries only while the client waits, so an abandoned attempt cannot take the session from a later one. */
  #attach(connection: Connection, info: SessionInfo, finishHandshake: (attachment: Result) => void): void {
    const seen = this.machine().sessions.get(info.id)?.attachment ?? LOCAL;
    this.#submit(connection, attach(info, seen), (attachment) =>
      attachment === false ? this.#attach(connection, info, finishHandshake) : finishHandshake(attachment),
    );
  }

  #bind(connection: Connection, session: Session): void {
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
    connection.awaitsSession = true;
    connection.commands.add({
      bytes: command,
      resolve: (attachment) => {
        connection.awaitsSession = false;
        if (connection.phase === 'closed') return;
        applied(attachment);
        // A snapshot may have brought the result, and more with it.
        if (connection.session) this.review(connection.session.id);
      },
      reject: (error) => connection.abort(error.message),
    });
  }

  #dropLocal(id: bigint): void {
    this.local.delete(id);
    this.#localCommands.delete(id);
    this.#localExpiry.delete(id);
  }

  /** As in ZooKeeper, the top byte is the server's id. The rest is random, so no clock can make two alike. */
  #newId(): bigint {
    const { settings, random } = this;
    const id = Buffer.concat([Buffer.of(settings.serverId % 256), random.bytes(7)]);
    id[1] = (id.readUInt8(1) & ~CREATED_LOCAL) | (settings.localSessions ? CREATED_LOCAL : 0);
    return id.readBigInt64BE();
  }
}
