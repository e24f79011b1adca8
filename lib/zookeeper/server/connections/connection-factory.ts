import type { ClientConnection, ConnectionEvents, Env } from '../../../core/env.js';
import { oncePerTurn } from '../../../util/timing.js';
import { Connection, type ConnectionGroup, type ConnectionHandler } from './connection.js';
import { serverLimits } from '../limits.js';
import type { Settings } from '../../config/settings.js';
import { LOCAL } from '../../state/commands.js';
import type { CommandQueue } from '../commands/command-queue.js';
import type { WatchManager } from '../watch-manager.js';
import type { Outstanding } from './request-queue.js';
import { Stats } from './stats.js';

const ignore = (): void => undefined;
const IGNORE_ALL: ConnectionEvents = { data: ignore, drain: ignore, closed: ignore };

const WARNING_INTERVAL_MS = 1000;

/** Accepts a server's connections, schedules their work, and closes those that time out. */
export class ConnectionFactory implements ConnectionGroup {
  readonly stats = new Stats();
  readonly outstanding: Outstanding = { requests: 0, bytes: 0 };
  readonly #all = new Set<Connection>();
  readonly #countsByIp = new Map<string, number>();
  #scheduled = new Set<Connection>();
  readonly #workSoon: () => void;
  #warnedAt = -Infinity;

  constructor(
    private readonly settings: Settings,
    private readonly env: Pick<Env, 'clock' | 'random' | 'log'>,
    private readonly watches: WatchManager,
    private readonly newCommandQueue: () => CommandQueue,
    private readonly handler: ConnectionHandler,
  ) {
    this.#workSoon = oncePerTurn(env.clock, () => {
      const scheduled = this.#scheduled;
      this.#scheduled = new Set();
      for (const connection of scheduled) connection.work();
    });
  }

  get size(): number {
    return this.#all.size;
  }

  get isSaturated(): boolean {
    const { requests, bytes } = this.outstanding;
    return requests >= this.settings.globalOutstandingLimit || bytes >= serverLimits.outstandingBytes;
  }

  [Symbol.iterator](): Iterator<Connection> {
    return this.#all.values();
  }

  readonly accept = (socket: ClientConnection): ConnectionEvents => {
    const ip = socket.remote.host;
    const refusal = this.#refusalOf(socket);
    if (refusal !== undefined) {
      this.warn(`Refused a connection from ${ip}. ${refusal}`);
      socket.close();
      return IGNORE_ALL;
    }
    const { settings, env, watches, handler } = this;
    const connection = new Connection(socket, this.newCommandQueue(), settings, env, watches, this, handler);
    this.#all.add(connection);
    this.#count(ip, 1);
    return connection;
  };

  /** At the end of this turn, so that all of its replies and events leave together. */
  workSoon(connection: Connection): void {
    this.#scheduled.add(connection);
    this.#workSoon();
  }

  remove(connection: Connection): void {
    this.#all.delete(connection);
    this.#count(connection.socket.remote.host, -1);
    this.handler.closed(connection);
    this.watches.removeAll(connection);
  }

  /** For what clients can cause as often as they like. All but one in a second go to the debug level. */
  warn(message: string): void {
    const now = this.env.clock.now();
    const isDue = now - this.#warnedAt >= WARNING_INTERVAL_MS;
    if (isDue) this.#warnedAt = now;
    this.env.log[isDue ? 'warn' : 'debug']({}, message);
  }

  abortAll(): void {
    for (const connection of this.#all) connection.abort();
  }

  /**
   * A client that is connected takes its session for alive. It is heard at least every third of its timeout, so no
   * leader expires it within two thirds of that from `confirmedAt`, when we sent the last report that a leader took.
   * We close its connection before then.
   */
  onHeartbeat(heartbeatMs: number, confirmedAt: number, sessionWaitMs: number): void {
    const now = this.env.clock.now();
    const hasTimedOut = ({ session, phase, hasMoved, isPaused, openedAt, activeAt }: Connection): boolean => {
      if (!session) return now - openedAt > (phase === 'new' ? serverLimits.handshakeMs : sessionWaitMs);
      if (hasMoved) return now - activeAt > session.timeoutMs;
      const safeMs = session.timeoutMs * (2 / 3);
      if (isPaused && now + heartbeatMs - activeAt > safeMs) return true;
      return session.attachment !== LOCAL && now + heartbeatMs - Math.max(confirmedAt, openedAt) > safeMs;
    };
    for (const connection of this.#all) {
      if (hasTimedOut(connection)) connection.abort();
      else connection.commands.flush();
    }
  }

  #refusalOf({ remote, subject = '' }: ClientConnection): string | undefined {
    const { maxClientCnxns, maxCnxns } = this.settings;
    if (maxClientCnxns > 0 && (this.#countsByIp.get(remote.host) ?? 0) >= maxClientCnxns)
      return `It already has ${maxClientCnxns}. Raise maxClientCnxns if that is meant.`;
    if (maxCnxns > 0 && this.size >= maxCnxns)
      return `There are ${maxCnxns} in all. Raise maxCnxns if that is meant.`;
    if (subject.length > serverLimits.identityLength)
      return `Its certificate's subject is past ${serverLimits.identityLength} characters.`;
    return undefined;
  }

  #count(ip: string, change: number): void {
    const count = (this.#countsByIp.get(ip) ?? 0) + change;
    if (count > 0) this.#countsByIp.set(ip, count);
    else this.#countsByIp.delete(ip);
  }
}
