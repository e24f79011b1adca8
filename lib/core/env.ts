import type { Clock } from '../util/clock.js';
import type { Address } from './address.js';
import type { Disk } from './disk.js';
import type { Kubernetes } from './kubernetes.js';
import type { Digest, Machine } from './machine.js';
import type { MemberTable, MemberTableOptions } from './member-table.js';

/**
 * Everything that a stack uses of the outside world: time, randomness, the network, the disk and the log. The simulator
 * runs the same layers on another `Env`, so a layer must use nothing else.
 */
export interface Env {
  /** Time and timers. */
  readonly clock: Clock;
  /** The source of randomness. In the simulator it is seeded. */
  readonly random: Random;
  /** Sockets and name look-ups. */
  readonly network: Network;
  /** This machine's files. */
  readonly disk: Disk;
  /** For folders that all members' machines have mounted. It differs from `disk` only in the simulator. */
  readonly sharedDisk: Disk;
  /** Opens the table of SQL_PING, or throws if the database's driver is missing. Without it, that layer cannot run. */
  readonly openMemberTable?: (options: MemberTableOptions) => MemberTable;
  /** The member's logger. */
  readonly log: Logger;
  /** Called with each new copy of a user's state machine, so that the simulator can check it. */
  readonly watchMachine?: (member: string, name: string, machine: Machine, format: Digest['format']) => void;
  /** Gives an id of the project that the process belongs to. Without it, all processes belong to one project. */
  readonly project?: () => string;
  /** The pod's variables and files, and the API server. Without it, KUBE_PING cannot run. */
  readonly kubernetes?: Kubernetes;
  /** The process's memory. Without it, the replicated state has no default size limit. */
  readonly memory?: Memory;
  /**
   * Opens a crash mark at this path. If one line stays in it for seconds, `warning` is written to stderr with the line
   * in place of `%s`, even if the event loop hangs.
   */
  readonly openCrashMark?: (path: string, warning: string) => CrashMark;
}

/** The process's memory limits and use, in bytes. */
export interface Memory {
  /** How much long-lived data V8's heap can hold. */
  heapLimit(): number;
  /** The memory of the container, or else of the machine. */
  totalLimit(): number;
  /** How much of the heap is in use, garbage included. */
  heapUsed(): number;
  /** Runs a full garbage collection. That pauses the process, so use it only as the last step before refusing work. */
  collectGarbage(): void;
  /** Encourages a full garbage collection, and reports what the next one leaves on the heap. */
  collectSoon(done: (bytes: number) => void): void;
}

/**
 * A file with one line that says what the process is doing. The line survives a crash, but perhaps not a power cut. No
 * method throws.
 */
export interface CrashMark {
  /** The last line that the previous run wrote, which may be empty. Undefined if that run removed the file. */
  readonly left: string | undefined;
  /** Replaces the line. */
  write(line: string): void;
  /** Releases the resources that `write` uses, and leaves the file. */
  stop(): void;
  /** Removes the file. */
  remove(): void;
}

/** A source of random values. */
export interface Random {
  /** A number from 0 up to, but not including, 1. */
  fraction(): number;
  /** A buffer of random bytes. */
  bytes(length: number): Buffer;
}

export const randomId = (random: Random): string => random.bytes(8).toString('hex');

/**
 * The part of a pino logger that Quorate uses. Each of `trace`, `debug`, `info`, `warn` and `error` takes an object of
 * fields and a message.
 */
export type Logger = Record<'trace' | 'debug' | 'info' | 'warn' | 'error', LogMethod> & {
  /** Returns a logger that adds these fields to every line. */
  child(bindings: Record<string, string>): Logger;
  /** Whether a level is logged. Messages are traced only if this exists and returns true for `trace`. */
  isLevelEnabled?(level: string): boolean;
};
/** Writes one line, with fields for a machine to read. */
type LogMethod = (fields: object, message: string) => void;

/** Sockets, name look-ups, and facts about this machine's network. */
export interface Network {
  /**
   * Listens for TCP connections from members. Rejects with the system's error, whose `code` is `EADDRINUSE` if the port
   * is taken. `tls` is called for each connection. `accept` runs before the TLS handshake, so do not write to a
   * connection until it has delivered data.
   */
  listen(
    address: Address,
    accept: (connection: IncomingConnection) => ConnectionEvents,
    tls?: () => TlsOptions | undefined,
  ): Promise<Listener>;
  /** Opens a TCP connection. What is written before it is up is buffered. */
  connect(address: Address, events: ConnectionEvents, tls?: TlsOptions): Connection;
  /** Like `listen`, for clients outside the group that speak a protocol of their own. `untrusted` is told of each failed TLS handshake. */
  serve(
    address: Address,
    accept: (connection: ClientConnection) => ConnectionEvents,
    tls?: TlsOptions,
    untrusted?: (error: Error) => void,
  ): Promise<Listener>;
  /**
   * Finds every IP address of a host name, or none if the look-up fails. An IP address resolves to itself. A look-up
   * keeps the process alive, so abort the signal once you no longer need the answer. An aborted look-up may give no
   * addresses. `whyNone` gives the cause and the cure in whole sentences. Without it, there is no such name.
   */
  resolve(host: string, done: (addresses: string[], whyNone?: string) => void, signal?: AbortSignal): void;
  /** Like `resolve`, for use in a layer's `open`. The promise settles even if the member is closed meanwhile. `failed` is given `whyNone` before that. */
  lookUp(host: string, signal?: AbortSignal, failed?: (whyNone: string) => void): Promise<string[]>;
  /** Asks a DNS server, or the system's own, and gives no records if that fails, with `whyNone` as for `resolve`. Only SRV records have a port. */
  queryDns(
    query: DnsQuery,
    done: (records: { host: string; port?: number }[], whyNone?: string) => void,
    signal?: AbortSignal,
  ): void;
  /** Throws if the runtime cannot protect that end of a connection with that credential. */
  checkTls?(credential: 'secret' | 'certificate', end: 'listener' | 'dialler'): void;
  /** Opens a UDP socket. Rejects as `listen` does. */
  bind(options: DatagramOptions, events: DatagramEvents): Promise<DatagramSocket>;
  /**
   * Publishes a string to all processes that share this loopback interface, until the returned function is called or
   * the process dies.
   */
  holdLabel(label: string): () => void;
  /**
   * Finds out whether any process holds a label. It gives false only if certainly none does. A frozen process still
   * holds its labels.
   */
  findLabel(label: string, done: (mayBeHeld: boolean) => void): void;
  /** This machine's IP addresses. */
  interfaces(): NetworkInterface[];
  /** The address of this machine from which it would reach `ip`, or undefined if it has no route. Nothing is sent. */
  readonly sourceFor?: ((ip: string) => Promise<string | undefined>) | undefined;
  /** This machine's host name. */
  hostName(): string;
  /** An id that is the same for all processes that compete for the same ports: those of one machine or container. */
  namespaceId(): string;
}

/** The TLS settings of a connection or listener. Keys and certificates are PEM text. */
export interface TlsOptions {
  /** The private key. */
  readonly key?: string | undefined;
  /** The passphrase of `key`. */
  readonly passphrase?: string | undefined;
  /** The certificate chain. */
  readonly cert?: string | undefined;
  /** The certificate authorities to trust, in place of the public ones. */
  readonly ca?: string | undefined;
  /** For a listener: whether clients are asked for a certificate. A certificate that a client gives must be trusted. */
  readonly clientAuth?: 'none' | 'want' | 'need' | undefined;
  /** For a client that dials an IP address: the name that the certificate must have. */
  readonly servername?: string | undefined;
  /** For a client: accepts any trusted certificate, whatever its name. */
  readonly anyName?: boolean | undefined;
  /** Pre-shared keys, in place of certificates. A client offers the first, and a listener accepts any. */
  readonly sharedKeys?: readonly { readonly id: string; readonly key: Buffer }[] | undefined;
  /** The oldest TLS version to accept. */
  readonly minVersion?: 'TLSv1.2' | 'TLSv1.3' | undefined;
  /** The newest TLS version to accept. */
  readonly maxVersion?: 'TLSv1.2' | 'TLSv1.3' | undefined;
  /** The cipher suites, in OpenSSL's notation. */
  readonly ciphers?: string | undefined;
}

/** A question for a DNS server. */
export interface DnsQuery {
  /** The full name to look up. */
  readonly name: string;
  /** The kind of record. */
  readonly type: 'A' | 'AAAA' | 'SRV';
  /** The server to ask, or undefined for the system's. */
  readonly server: Address | undefined;
}

/** One address of this machine. */
export interface NetworkInterface {
  /** The interface's name, such as `eth0`. */
  readonly name: string;
  /** The IP address. */
  readonly ip: string;
  /** The largest packet that the interface carries. Undefined if the system does not say. */
  readonly mtu: number | undefined;
}

/** An IP multicast group. */
export interface MulticastGroup {
  /** The group's IP address and port. */
  readonly address: Address;
  /** The time to live of outgoing datagrams, which limits how many routers they cross. */
  readonly ttl: number;
}

/** How to open a UDP socket. */
export interface DatagramOptions {
  /** The local address to bind. */
  readonly address: Address;
  /** The size of receive buffer to ask the system for. */
  readonly receiveBufferBytes: number;
  /** The least size of send buffer. macOS refuses a datagram that is larger than the buffer, which starts at 9,216 bytes. */
  readonly sendBufferBytes?: number;
  /** A multicast group to join and send to, on the interface of `address`. */
  readonly group: MulticastGroup | undefined;
}

/** What a UDP socket reports. */
export interface DatagramEvents {
  /** A datagram has arrived. */
  datagram(bytes: Buffer, fromIp: string): void;
  /** One datagram could not be sent or received. The socket stays open. */
  error(error: unknown): void;
}

/** An open UDP socket. */
export interface DatagramSocket extends Listener {
  /**
   * The receive buffer that the system granted, its own overhead included. It may be far smaller than was asked for.
   */
  readonly receiveBufferBytes: number;
  /** Sends the parts as one datagram. */
  send(to: Address, parts: readonly Buffer[]): void;
}

/** A bound port. */
export interface Listener {
  /** The port number. If 0 was asked for, it is the one that the system chose. */
  readonly port: number;
  /** Frees the port. */
  close(): Promise<void>;
}

/** One end of a TCP connection. */
export interface Connection {
  /** Writes one frame, given in parts. If it returns false, wait for `drain` before writing more. */
  write(parts: readonly Buffer[]): boolean;
  /** Passes what was written to the system, then closes. No event follows. */
  close(): void;
  /** Stops or resumes reading. While the connection is paused, the other end's writes back up. */
  setPaused(paused: boolean): void;
}

/** A connection that a listener has accepted. */
export interface IncomingConnection extends Connection {
  /** The address of the other end. */
  readonly remote: Address;
  /**
   * Allows each chunk to be overwritten once `data` has returned, which saves an allocation for each read. Call it
   * within `accept`.
   */
  reuseChunks?(): void;
}

/** A connection that `serve` has accepted. */
export interface ClientConnection extends IncomingConnection {
  /** The subject of the client's trusted certificate, in the form of RFC 2253. */
  readonly subject: string | undefined;
  /** How many written bytes have not yet been passed to the system. */
  readonly unsentBytes: number;
}

/** What a TCP connection reports. */
export interface ConnectionEvents {
  /** The name that we dialled has been looked up. */
  resolved?(): void;
  /** A connection that we dialled is up. The TLS handshake, if there is one, is still to come. */
  connected?(): void;
  /** Bytes have arrived. On a connection that we dialled, or after `reuseChunks`, the chunk may be overwritten once this returns. */
  data(chunk: Buffer): void;
  /** The connection can take writes again. */
  drain(): void;
  /**
   * The connection is over. `refused`: nothing listens there. `ended`: the peer closed it. `untrusted`: TLS failed.
   * `failed`: any other cause.
   */
  closed(cause: 'refused' | 'ended' | 'untrusted' | 'failed', error?: Error): void;
}
