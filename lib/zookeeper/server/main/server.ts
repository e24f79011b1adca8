import { EventEmitter } from 'node:events';
import { checkKeys } from '../../../core/arguments.js';
import { Condition } from '../../../core/condition.js';
import type { CloseOptions } from '../../../machines/closing.js';
import { checkWaitOptions, type WaitOptions } from '../../../core/wait-options.js';
import { Waits } from '../../../util/waits.js';
import { formatAddress, type Address } from '../../../core/address.js';
import type { Env, Listener, Logger, TlsOptions } from '../../../core/env.js';
import { QuorateError } from '../../../core/errors.js';
import { Supervisor } from '../../../core/supervisor.js';
import type { Channel } from '../../../index.js';
import { realEnv } from '../../../runtime/env.js';
import { loadSettings, type ZooConfig } from '../../config/load.js';
import type { Settings } from '../../config/settings.js';
import { queueMicrotask } from '../../../util/real-time.js';
import { checkAutocreate, findMarkers, refuseApacheFiles, removeMarkers } from './data-dir.js';
import { inZooKeepersTerms } from '../member.js';
import { Service } from './service.js';
import { createBackend, type Backend } from '../backend.js';
import { takesWrites, type Role } from '../role.js';
import { noSuchName } from '../../../core/name-failures.js';
import { explainListenError, failureOf, REPORT_BUG } from '../../../core/system-errors.js';
import { watchTls } from './tls-watch.js';

/** The second argument of `ZooKeeperServer.start`. */
export interface ServerOptions {
  /** What ZooKeeper takes as `-Dkey=value`. */
  readonly properties?: Readonly<Record<string, string>> | undefined;
  /** Where to serve probes, metrics and the status page. It overrides the `admin.*` keys. */
  readonly admin?: Address | undefined;
  /** A pino logger. The default writes warnings and errors to stderr. */
  readonly logger?: Logger | undefined;
  /** Clock, randomness, network and disk. The simulator passes its own. */
  readonly env?: Env | undefined;
}

/** The events of a `ZooKeeperServer`, with their arguments. */
export interface ServerEvents {
  /** The server has taken another role. It is undefined while the server serves nobody. */
  role: [role: Role | undefined];
  /** The server has stopped itself. `close` follows. */
  error: [error: QuorateError];
  /** The server has closed its ports and its files. */
  close: [];
}

/** A server that ZooKeeper's clients can use. */
export class ZooKeeperServer extends EventEmitter<ServerEvents> {
  /** The member of the stack under it, for `status` and `backup`. */
  readonly channel: Channel;
  readonly #backend: Backend;
  readonly #service: Service;
  readonly #supervisor: Supervisor;
  readonly #serving: Condition;
  readonly #listeners: { plain?: Listener; secure?: Listener; admin?: Listener } = {};
  #markersRemoved: Promise<void> | undefined;
  #failure: QuorateError | undefined;
  #closing: Promise<void> | undefined;

  private constructor(settings: Settings, baseEnv: Env, backend: Backend) {
    super();
    this.#supervisor = new Supervisor(baseEnv, (error) => this.#fail(error));
    const { env } = this.#supervisor;
    this.#backend = backend;
    this.channel = this.#backend.channel;
    this.#serving = new Condition(
      new Waits(baseEnv.clock),
      () => takesWrites(this.role),
      () => 'a leader that a majority of the servers follows',
      () => this.channel.status().whyNotReady,
    );
    this.#service = new Service(settings, env, this.#backend, {
      fail: (error) => this.#supervisor.fail(error),
      ports: () => ({ plain: this.clientPort, secure: this.secureClientPort }),
      roleChanged: () => {
        const { role } = this;
        this.#serving.check();
        queueMicrotask(() => this.emit('role', role));
      },
    });
    this.channel.on('error', (error) => this.#supervisor.fail(error));
    this.channel.on('close', () => void this.close());
  }

  /**
   * Takes the path of a zoo.cfg, or an object with its keys. A standalone server serves once this resolves, and
   * one of an ensemble once `ready` does.
   */
  static async start(config: ZooConfig, options: ServerOptions = {}): Promise<ZooKeeperServer> {
    checkKeys('ZooKeeperServer.start', options, ['properties', 'admin', 'logger', 'env']);
    const { settings, notes } = loadSettings(config, options.properties);
    const baseEnv = options.env ?? realEnv(options.logger);
    const env = { ...baseEnv, log: options.logger ?? baseEnv.log };
    for (const note of notes) env.log.info({}, note);
    await refuseApacheFiles(settings, env.disk);
    const markers = await findMarkers(settings, env.disk);
    const autocreateDatabase = settings.autocreateDatabase || markers.length > 0;
    await checkAutocreate({ ...settings, autocreateDatabase }, env.disk);
    const effective = { ...settings, autocreateDatabase };
    const backend = await createBackend(effective, options.env ? { env } : { logger: env.log });
    const server = new ZooKeeperServer(effective, env, backend);
    try {
      await server.#open({ ...settings, adminAddress: options.admin ?? settings.adminAddress }, markers);
    } catch (error) {
      await server.close({ graceful: false });
      throw inZooKeepersTerms(server.#failure ?? error);
    }
    return server;
  }

  /** The role in which it serves now. Undefined while it serves nobody. */
  get role(): Role | undefined {
    return this.#service.role;
  }

  /** The port for plain clients, if it has one. With `clientPort=0`, this is the port that the system chose. */
  get clientPort(): number | undefined {
    return this.#listeners.plain?.port;
  }

  /** The port for TLS clients, if it has one. */
  get secureClientPort(): number | undefined {
    return this.#listeners.secure?.port;
  }

  /** The port of the probes, metrics and status page, if it serves them. */
  get adminPort(): number | undefined {
    return this.#listeners.admin?.port;
  }

  /** Resolves when this server takes writes. */
  async ready(options: WaitOptions = {}): Promise<void> {
    checkWaitOptions('ready', options);
    if (this.#closing) throw this.#closedError();
    await this.#serving.wait(options);
    await this.#markersRemoved;
  }

  /** Disconnects the clients, whose sessions live on, and stops the server. A leader hands over its leadership first. */
  close(options: CloseOptions = {}): Promise<void> {
    const channelClosed = this.channel.close(options);
    return (this.#closing ??= this.#shutDown(channelClosed));
  }

  /** Calls `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #open(
    { ensemble, clientAddress, secure, adminAddress }: Settings,
    markers: readonly string[],
  ): Promise<void> {
    await this.#backend.start();
    if (markers.length > 0) this.#markersRemoved = this.#removeOnceFounded(markers);
    if (adminAddress) this.#listeners.admin = await this.#serveAdmin(adminAddress);
    // Scripts take an open port for a sign that a lone server is up.
    if (!ensemble)
      await this.channel
        .ready()
        .then(() => this.#service.reviewRoleSoon())
        .then(() => this.ready());
    if (clientAddress) this.#listeners.plain = await this.#listen(clientAddress);
    if (secure) this.#listeners.secure = await this.#listen(secure.address, secure.tls);
    if (this.#closing) await this.#closeListeners();
    if (this.#closing) throw this.#closedError();
  }

  /** A restart needs the markers until the cluster has been founded. */
  async #removeOnceFounded(markers: readonly string[]): Promise<void> {
    try {
      await this.channel.ready();
      await removeMarkers(markers, this.#supervisor.env.disk);
    } catch (error) {
      if (!this.#closing) this.#supervisor.fail(error);
    }
  }

  async #listen(address: Address, tls?: TlsOptions): Promise<Listener> {
    const { network, log } = this.#supervisor.env;
    const key = tls ? 'secureClientPort' : 'clientPort';
    const cannot = `Cannot listen for clients at ${formatAddress(address)}.`;
    let whyNone = noSuchName(address.host);
    const ips = await network.lookUp(address.host, undefined, (why) => (whyNone = why));
    const host = ips.find((ip) => !ip.includes(':')) ?? ips[0];
    if (host === undefined) throw new QuorateError('BIND_FAILED', `${cannot} ${whyNone}`);
    const listener = await network
      .serve(
        { ...address, host },
        this.#service.connections.accept,
        tls,
        tls && watchTls(this.#supervisor.env, tls),
      )
      .catch((cause: unknown) => {
        const why = explainListenError(cause, { host: `${key}Address`, port: key });
        throw new QuorateError('BIND_FAILED', `${cannot} ${why}`, { cause });
      });
    log.info(
      {},
      `Listening for ${tls ? 'TLS ' : ''}clients at ${formatAddress({ host, port: listener.port })}`,
    );
    return listener;
  }

  async #serveAdmin(address: Address): Promise<Listener> {
    const { serveAdmin } = await import('../../../admin/http/server.js');
    const listener = await serveAdmin(this.channel, address);
    // A close that came meanwhile has missed it.
    if (this.#closing) await listener.close();
    const hostPort = formatAddress({ ...address, port: listener.port });
    this.#supervisor.env.log.info({}, `The status page is at http://${hostPort}/`);
    return listener;
  }

  async #closeListeners(): Promise<void> {
    await Promise.all(Object.values(this.#listeners).map((listener) => listener.close()));
  }

  async #shutDown(channelClosed: Promise<void>): Promise<void> {
    this.#serving.fail(this.#closedError());
    this.#service.close();
    this.#supervisor.stop();
    await Promise.all([this.#closeListeners(), channelClosed]);
    this.emit('close');
  }

  #closedError(): QuorateError {
    return this.#failure ?? new QuorateError('CLOSED', 'The server is closed.');
  }

  #fail(cause: unknown): void {
    const isOurs = !(cause instanceof QuorateError);
    const error = failureOf('INVARIANT_BROKEN', 'The server threw', cause, REPORT_BUG);
    this.#failure = error;
    if (isOurs) this.#supervisor.env.log.error({ err: error }, `The server stopped. ${error.message}`);
    // We may be in the middle of a command. And an 'error' that nobody listens to would end the process.
    queueMicrotask(() => {
      void this.close({ graceful: false });
      if (this.listenerCount('error') > 0) this.emit('error', error);
    });
  }
}
