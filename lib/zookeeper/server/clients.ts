import type { ClientConnection, ConnectionEvents } from '../../core/env.js';
import { oncePerTurn } from '../../util/timing.js';
import { Connection } from './connection.js';
import { serverLimits } from './limits.js';
import type { Service } from './service.js';

const ignore = (): void => undefined;
const DEAF: ConnectionEvents = { data: ignore, drain: ignore, closed: ignore };

/** A server's connections. */
export class Clients {
  readonly #all = new Set<Connection>();
  readonly #countsByIp = new Map<string, number>();
  #awake = new Set<Connection>();
  readonly #workSoon: () => void;

  constructor(private readonly service: Service) {
    this.#workSoon = oncePerTurn(service.env.clock, () => {
      const awake = this.#awake;
      this.#awake = new Set();
      for (const connection of awake) connection.work();
    });
  }

  get size(): number {
    return this.#all.size;
  }

  [Symbol.iterator](): Iterator<Connection> {
    return this.#all.values();
  }

  readonly accept = (socket: ClientConnection): ConnectionEvents => {
    const ip = socket.remote.host;
    const refusal = this.#refusalOf(socket);
    if (refusal !== undefined) {
      this.service.complain(`Refused a connection from ${ip}. ${refusal}`);
      socket.close();
      return DEAF;
    }
    const connection = new Connection(this.service, socket);
    this.#all.add(connection);
    this.#count(ip, 1);
    return connection;
  };

  /** At the end of this turn, so that all of its replies and events leave together. */
  workSoon(connection: Connection): void {
    this.#awake.add(connection);
    this.#workSoon();
  }

  forget(connection: Connection): void {
    this.#all.delete(connection);
    this.#count(connection.socket.remote.host, -1);
    this.service.sessions.detach(connection);
    this.service.watches.removeAll(connection);
  }

  #refusalOf({ remote, subject = '' }: ClientConnection): string | undefined {
    const { maxClientCnxns, maxCnxns } = this.service.settings;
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
