import type { Clock } from '../util/clock.js';
import type { Address } from './address.js';
import type { Disk } from './disk.js';
import type { Digest, Machine } from './machine.js';

/** All that a stack knows of the world. The simulator hands in another one and changes nothing else. */
export interface Env {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly disk: Disk;
  /** For folders that all members' machines have mounted. Only the simulator tells it from `disk`. */
  readonly sharedDisk: Disk;
  readonly log: Logger;
  /** Shows the simulator each new copy of a user's machine, so that it can check what that does. */
  readonly watchMachine?: (member: string, name: string, machine: Machine, format: Digest['format']) => void;
  /** A word for the project that the process belongs to. Without it, all processes belong to one. */
  readonly project?: () => string;
  /** Without it, the replicated state has no default limit. */
  readonly memory?: Memory;
  /** If a line stays for seconds, `warning` goes to stderr with it in place of `%s`, even if the event loop hangs. */
  readonly openCrashMark?: (path: string, warning: string) => CrashMark;
}

/** In bytes. */
export interface Memory {
  /** What V8's heap may hold for long. */
  heapLimit(): number;
  /** The memory of the container, or else of the machine. */
  totalLimit(): number;
  /** With garbage. */
  heapUsed(): number;
  /** Stops the process for a full collection, so it is only for the last step before a refusal. */
  collectGarbage(): void;
  /** Encourages a full garbage collection, and reports what the next one leaves on the heap. */
  collectSoon(done: (bytes: number) => void): void;
}

/** A line in a file that says what the process is doing. It outlasts a crash, but perhaps not a power cut. It never throws. */
export interface CrashMark {
  /** The last line of the run before, which may be empty. Undefined if that run removed the file. */
  readonly left: string | undefined;
  write(line: string): void;
  /** Frees what `write` needs. */
  stop(): void;
  remove(): void;
}

export interface Random {
  /** In [0, 1). */
  fraction(): number;
  bytes(length: number): Buffer;
}

export const randomId = (random: Random): string => random.bytes(8).toString('hex');

/** The part of a pino logger that we use. */
export type Logger = Record<'trace' | 'debug' | 'info' | 'warn' | 'error', LogMethod> & {
  child(bindings: Record<string, string>): Logger;
  /** Without it, messages are not traced. */
  isLevelEnabled?(level: string): boolean;
};
type LogMethod = (fields: object, message: string) => void;

export interface Network {
  /**
   * Rejects with the system's error, whose `code` is `EADDRINUSE` for a taken port. `tls` is asked for each
   * connection. That is accepted before its handshake, and must not be written to until it has given data.
   */
  listen(
    address: Address,
    accept: (connection: IncomingConnection) => ConnectionEvents,
    tls?: () => TlsOptions | undefined,
  ): Promise<Listener>;
  /** Writes made before the connection is up are kept for it. */
  connect(address: Address, events: ConnectionEvents, tls?: TlsOptions): Connection;
  /** As `listen`, for programs outside the group, which speak a protocol of their own. */
  serve(
    address: Address,
    accept: (connection: ClientConnection) => ConnectionEvents,
    tls?: TlsOptions,
  ): Promise<Listener>;
  /**
   * Every IP address of a host name, or none if the lookup fails. An IP address stands for itself. A lookup keeps the
   * process alive, so abort the signal once its answer is of no use. It may then give none.
   */
  resolve(host: string, done: (addresses: string[]) => void, signal?: AbortSignal): void;
  /** The same for a layer's `open`, which must end even if the member has been closed meanwhile. */
  lookUp(host: string, signal?: AbortSignal): Promise<string[]>;
  /** Asks a DNS server, or the system's own, and gives no records if that fails. Only SRV records have a port. */
  queryDns(
    query: DnsQuery,
    done: (records: { host: string; port?: number }[]) => void,
    signal?: AbortSignal,
  ): void;
  /** Rejects as `listen` does. */
  bind(options: DatagramOptions, events: DatagramEvents): Promise<DatagramSocket>;
  /** Shows a label to all processes that share this loopback, until the result is called or the process dies. */
  holdLabel(label: string): () => void;
  /** False only if it is certain that no process holds the label. A frozen one still does. */
  findLabel(label: string, done: (mayBeHeld: boolean) => void): void;
  interfaces(): NetworkInterface[];
  hostName(): string;
  /** The same for all processes that draw their ports from one table: those of one machine or container. */
  namespaceId(): string;
}

/** The texts are PEM. */
export interface TlsOptions {
  readonly key?: string | undefined;
  readonly passphrase?: string | undefined;
  readonly cert?: string | undefined;
  /** Whom to trust, in place of the public authorities. */
  readonly ca?: string | undefined;
  /** For a listener: whether clients are asked for a certificate. One that is given must be trusted. */
  readonly clientAuth?: 'none' | 'want' | 'need' | undefined;
  /** For a client that dials an IP address: the name that the certificate must have. */
  readonly servername?: string | undefined;
  /** For a client: a trusted certificate will do, whatever its name. */
  readonly anyName?: boolean | undefined;
  /** In place of certificates. A client offers the first, and a listener takes any. */
  readonly sharedKeys?: readonly { readonly id: string; readonly key: Buffer }[] | undefined;
  readonly minVersion?: 'TLSv1.2' | 'TLSv1.3' | undefined;
  readonly maxVersion?: 'TLSv1.2' | 'TLSv1.3' | undefined;
  /** In OpenSSL's notation. */
  readonly ciphers?: string | undefined;
}

export interface DnsQuery {
  readonly name: string;
  readonly type: 'A' | 'AAAA' | 'SRV';
  readonly server: Address | undefined;
}

/** One address of this machine. */
export interface NetworkInterface {
  readonly name: string;
  readonly ip: string;
  /** Undefined where the system does not say. */
  readonly mtu: number | undefined;
}

export interface MulticastGroup {
  readonly address: Address;
  readonly ttl: number;
}

export interface DatagramOptions {
  readonly address: Address;
  readonly receiveBufferBytes: number;
  /** A group to listen to as well, and to send to, on the interface of `address`. */
  readonly group: MulticastGroup | undefined;
}

export interface DatagramEvents {
  datagram(bytes: Buffer, fromIp: string): void;
  /** One datagram could not be sent or received. The socket goes on. */
  error(error: unknown): void;
}

export interface DatagramSocket extends Listener {
  /** What the system granted, which may be far less than was asked for. It counts its own overhead in. */
  readonly receiveBufferBytes: number;
  send(to: Address, parts: readonly Buffer[]): void;
}

export interface Listener {
  readonly port: number;
  close(): Promise<void>;
}

export interface Connection {
  /** Writes one frame, given in parts. False asks the caller to wait for `drain`. */
  write(parts: readonly Buffer[]): boolean;
  /** Hands what was written to the system, then closes. No event follows. */
  close(): void;
  /** While it is paused no data is reported, and the other end's writes back up. */
  setPaused(paused: boolean): void;
}

export interface IncomingConnection extends Connection {
  readonly remote: Address;
}

export interface ClientConnection extends IncomingConnection {
  /** The subject of the client's trusted certificate, in the form of RFC 2253. */
  readonly subject: string | undefined;
  /** What has been written, and not yet handed to the system. */
  readonly unsentBytes: number;
}

export interface ConnectionEvents {
  /** The other system has accepted a connection that we dialled. TLS, if any, is still to come. */
  connected?(): void;
  /** On a connection that we dialled, the chunk may be overwritten once this returns. */
  data(chunk: Buffer): void;
  drain(): void;
  /** `refused`: nothing listens there. `ended`: the peer closed it. `untrusted`: TLS failed. `failed`: any other cause. */
  closed(cause: 'refused' | 'ended' | 'untrusted' | 'failed', error?: Error): void;
}
