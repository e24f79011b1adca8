import { isIP } from 'node:net';
import { formatAddress, isLoopback, isWildcard, type Address } from '../core/address.js';
import type { Connection, ConnectionEvents, Listener, Network } from '../core/env.js';
import { systemError } from '../storage/file-tree.js';
import type { SimulatedProcess } from './process.js';
import { SimulatedSocket } from './socket.js';
import type { Wires } from './wires.js';

const FIRST_EPHEMERAL_PORT = 40_000;

interface Port {
  readonly process: SimulatedProcess;
  /** Undefined once the machine has lost power: it then neither accepts nor refuses. */
  accept: ((connection: Connection) => ConnectionEvents) | undefined;
}

/** Ports, connections and names. */
export class SimulatedNetwork {
  /** What host names resolve to. */
  readonly dns = new Map<string, readonly string[]>([['localhost', ['127.0.0.1']]]);
  readonly #ports = new Map<string, Port>();
  /** Who last listened at each address. A refusal comes from that machine, and a partition holds it up. */
  readonly #lastOwners = new Map<string, string>();
  readonly #sockets = new Set<SimulatedSocket>();
  #nextEphemeralPort = FIRST_EPHEMERAL_PORT;

  constructor(private readonly wires: Wires) {}

  of(process: SimulatedProcess): Network {
    return {
      listen: (address, accept) => new Promise((resolve) => resolve(this.#listen(process, address, accept))),
      connect: (address, events) => this.#connect(process, address, events),
      resolve: (host, done) =>
        process.atTurnEnd(() => done(isIP(host) ? [host] : [...(this.dns.get(host) ?? [])])),
    };
  }

  /** The ports and connections that a process has open. */
  handlesOf(process: SimulatedProcess): number {
    return [...this.#sockets, ...this.#ports.values()].filter((handle) => handle.process === process).length;
  }

  /** With `silently`, peers hear nothing until another process of that name starts. */
  crash(process: SimulatedProcess, silently: boolean): void {
    for (const [key, port] of this.#ports) {
      if (port.process !== process) continue;
      if (silently) port.accept = undefined;
      else this.#ports.delete(key);
    }
    if (silently) return;
    for (const socket of this.#sockets) if (socket.process === process) socket.reset();
  }

  #listen(process: SimulatedProcess, { host, port: wanted }: Address, accept: Port['accept']): Listener {
    if (!isLoopback(host) && !isWildcard(host) && host !== process.ip)
      throw systemError('EADDRNOTAVAIL', host);
    const port = wanted || this.#nextEphemeralPort++;
    const key = formatAddress({ host: isWildcard(host) ? process.ip : host, port });
    if (this.#ports.has(key)) throw systemError('EADDRINUSE', key);
    this.#ports.set(key, { process, accept });
    this.#lastOwners.set(key, process.name);
    const close = (): Promise<void> => {
      if (process.alive) this.#ports.delete(key);
      return Promise.resolve();
    };
    return { port, close };
  }

  #socket(process: SimulatedProcess): SimulatedSocket {
    const socket = new SimulatedSocket(this.wires, process, (closed) => this.#sockets.delete(closed));
    this.#sockets.add(socket);
    return socket;
  }

  #connect(process: SimulatedProcess, address: Address, events: ConnectionEvents): Connection {
    const { wires } = this;
    const key = formatAddress(address);
    const socket = this.#socket(process);
    socket.events = events;

    const attempt = (): void => {
      if (!socket.events || !process.alive) return;
      const owner = this.#lastOwners.get(key) ?? process.name;
      if (wires.isCut(process.name, owner) || wires.isCut(owner, process.name))
        return wires.afterHeal(attempt);
      const port = this.#ports.get(key);
      if (!port) return socket.fail('refused');
      if (!port.accept) return;
      const accepted = this.#socket(port.process);
      socket.join(accepted);
      port.process.input(() => {
        if (this.#ports.get(key) === port && port.accept) accepted.events = port.accept(accepted);
        else accepted.close();
      });
    };
    wires.scheduler.at(wires.scheduler.now + wires.delay() + wires.delay(), attempt);
    return socket;
  }
}
