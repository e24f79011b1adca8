import { isIP } from 'node:net';
import { parseAddress, type Address } from '../core/address.js';
import type {
  ClientConnection,
  Connection,
  ConnectionEvents,
  DnsQuery,
  Listener,
  Network,
  TlsOptions,
} from '../core/env.js';
import { MTU, SimulatedDatagrams } from './datagrams.js';
import { Ports } from './ports.js';
import type { SimulatedProcess } from './process.js';
import { SimulatedSocket } from './socket.js';
import type { Wires } from './wires.js';

interface Port {
  readonly process: SimulatedProcess;
  readonly accept: (connection: ClientConnection) => ConnectionEvents;
  readonly isForeign: boolean;
  /** Connections that the system has made, and that the process has yet to accept. */
  readonly backlog: Set<SimulatedSocket>;
  readonly tls?: (() => TlsOptions | undefined) | undefined;
}

/** TLS is not really run. The handshake succeeds if the ends share a key id, or trust the same authorities. */
const agree = (dialler: TlsOptions | undefined, listener: TlsOptions | undefined): boolean =>
  listener?.sharedKeys
    ? listener.sharedKeys.some(({ id }) => id === dialler?.sharedKeys?.[0]?.id)
    : !dialler?.sharedKeys && dialler?.ca === listener?.ca;

/** The simulator's `Network`: TCP ports, connections, DNS and labels for all simulated hosts. */
export class SimulatedNetwork {
  /** What host names resolve to: IP addresses, or for SRV records `name:port`. */
  readonly dns = new Map<string, readonly string[]>([['localhost', ['127.0.0.1']]]);
  readonly #ports: Ports<Port>;
  readonly #datagrams: SimulatedDatagrams;
  /** Who last listened at each address. A refusal comes from that host, and a partition holds it up. */
  readonly #lastOwners = new Map<string, string>();
  readonly #sockets = new Set<SimulatedSocket>();
  /** All simulated hosts share labels, as they share 127.0.0.1. */
  readonly #labels = new Map<string, { readonly process: SimulatedProcess }>();

  constructor(private readonly wires: Wires) {
    this.#ports = new Ports(wires);
    this.#datagrams = new SimulatedDatagrams(wires);
  }

  of(process: SimulatedProcess): Network {
    const resolve: Network['resolve'] = (host, done) =>
      process.atTurnEnd(() => done(isIP(host) ? [host] : (this.dns.get(host) ?? []).filter(isIP)));
    return {
      listen: (address, accept, tls) =>
        new Promise((resolve) => resolve(this.#listen(address, { process, accept, isForeign: false, tls }))),
      serve: (address, accept) =>
        new Promise((resolve) => resolve(this.#listen(address, { process, accept, isForeign: true }))),
      bind: (options, events) =>
        new Promise((resolve) => resolve(this.#datagrams.bind(process, options, events))),
      connect: (address, events, tls) => this.#connect(process, address, events, tls),
      resolve,
      lookUp: (host) => new Promise((found) => resolve(host, found)),
      queryDns: (query, done) => process.atTurnEnd(() => done(this.#records(query))),
      holdLabel: (label) => {
        if (process.alive) this.#labels.set(label, { process });
        // The kind of crash decides when a dead process's labels are released, as it does for its ports.
        return () => process.alive && this.#labels.delete(label);
      },
      findLabel: (label, done) => process.atTurnEnd(() => done(this.#labels.has(label))),
      hostName: () => process.name,
      namespaceId: () => 'simulated',
      interfaces: () =>
        [
          { name: 'lo', ip: '127.0.0.1', mtu: MTU.loopback },
          { name: 'lo', ip: '::1', mtu: MTU.loopback },
          { name: 'eth0', ip: process.ip, mtu: MTU.ethernet },
        ].map((one) => (this.wires.isMacOs ? { ...one, mtu: undefined } : one)),
    };
  }

  /** The ports, connections and labels that a process has open. */
  handlesOf(process: SimulatedProcess): number {
    const handles = [...this.#sockets, ...this.#ports.all(), ...this.#datagrams.ports.all()];
    return [...handles, ...this.#labels.values()].filter((handle) => handle.process === process).length;
  }

  /** Until this is called for a dead process, its ports neither accept nor refuse, and its peers hear nothing. */
  release(process: SimulatedProcess): void {
    this.#ports.releaseAllOf(process);
    this.#datagrams.ports.releaseAllOf(process);
    for (const [label, holder] of this.#labels) if (holder.process === process) this.#labels.delete(label);
    for (const socket of this.#sockets) if (socket.process === process) socket.reset();
  }

  #records({ name, type }: DnsQuery): { host: string; port?: number }[] {
    const entries = this.dns.get(name) ?? [];
    if (type === 'SRV') return entries.flatMap((entry) => parseAddress(entry) ?? []);
    return entries.filter((entry) => isIP(entry) === (type === 'A' ? 4 : 6)).map((host) => ({ host }));
  }

  #listen(address: Address, holder: Omit<Port, 'backlog'>): Listener {
    const backlog = new Set<SimulatedSocket>();
    const { key, port, release } = this.#ports.take(address, { ...holder, backlog });
    this.#lastOwners.set(key, holder.process.name);
    return {
      port,
      close() {
        for (const socket of backlog) socket.close();
        return Promise.resolve(release());
      },
    };
  }

  #socket(process: SimulatedProcess): SimulatedSocket {
    const socket = new SimulatedSocket(this.wires, process, (closed) => this.#sockets.delete(closed));
    this.#sockets.add(socket);
    return socket;
  }

  #connect(
    process: SimulatedProcess,
    address: Address,
    events: ConnectionEvents,
    tls: TlsOptions | undefined,
  ): Connection {
    const { wires } = this;
    const key = wires.destinationOf(address);
    const socket = this.#socket(process);
    socket.events = events;

    const attempt = (): void => {
      if (!socket.events || !process.alive) return;
      if (!isIP(address.host)) process.input(() => socket.events?.resolved?.());
      const owner = this.#lastOwners.get(key) ?? process.name;
      if (wires.isCut(process.name, owner) || wires.isCut(owner, process.name))
        return wires.afterHeal(attempt);
      const port = this.#ports.at(key);
      if (!port) return socket.fail('refused');
      if (!port.process.alive) return;
      const accepted = this.#socket(port.process);
      const isTrusted = port.isForeign || agree(tls, port.tls?.());
      accepted.remote = { host: process.ip, port: 0 };
      if (isTrusted) socket.join(accepted, port.isForeign, tls ? wires.delay() + wires.delay() : 0);
      process.input(() => socket.events?.connected?.());
      port.backlog.add(accepted);
      port.process.input(() => {
        port.backlog.delete(accepted);
        if (this.#ports.at(key) === port) accepted.events = port.accept(accepted);
        else accepted.close();
      });
      if (!isTrusted) for (const end of [socket, accepted]) end.fail('untrusted');
    };
    wires.scheduler.at(wires.scheduler.now + wires.delay() + wires.delay(), attempt);
    return socket;
  }
}
