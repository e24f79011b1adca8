import { EventEmitter } from 'node:events';
import type { Address } from '../core/address.js';
import { refuseArgument } from '../core/arguments.js';
import { Condition } from '../core/condition.js';
import { randomId, type Env, type TlsOptions } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import type { Machine } from '../core/machine.js';
import { checkName, describeValue } from '../core/names.js';
import { SESSION_DEFAULTS, type CallService } from '../core/services/replication.js';
import { Supervisor } from '../core/supervisor.js';
import { checkWaitOptions } from '../core/wait-options.js';
import type { BinaryHandle } from '../machines/binary-handle.js';
import {
  isBlockDefinition,
  type BinaryBlock,
  type BlockDefinition,
  type BlockHost,
  type JsonBlock,
} from '../machines/block.js';
import { DEFAULT_CLOSE_TIMEOUT_MS, RESOURCES_SHARE, type CloseOptions } from '../machines/closing.js';
import { Handles } from '../machines/handles.js';
import { MachineClient } from '../machines/machine-client.js';
import type { MachineHandle } from '../machines/machine-handle.js';
import type { BlockMachine, StateMachine } from '../machines/state-machine.js';
import { realEnv } from '../runtime/env.js';
import { EventQueue } from '../util/event-queue.js';
import { every } from '../util/timing.js';
import { Waits } from '../util/waits.js';
import { credentialsOf } from '../wire/caller-credentials.js';
import { settingsOf, type ClientOptions, type ClientSettings } from './settings.js';

export const DEFAULT_CONNECT_TIMEOUT_MS = 10_000;
const TLS_RELOAD_MS = 10_000;

/** What a client emits. */
export interface ClientEvents {
  /** This client's session has begun, or with undefined has ended, and its locks and ephemeral entries with it. */
  session: [session: number | undefined];
  /** The cluster has been recovered, reset or restored. Writes that were acknowledged after `keptUntil` may be lost. */
  recovered: [details: { readonly keptUntil: number }];
  /** The client has closed. */
  close: [];
}

/** What a client's `status()` returns. */
export interface ClientStatus {
  /** Whether a member serves this client, and it has a session. */
  readonly ready: boolean;
  /** What it waits for, in whole sentences. Undefined while it is ready. */
  readonly whyNotReady: string | undefined;
  /** The name of the member that serves it. */
  readonly member: string | undefined;
}

/** The protocol under a client, which the composition root supplies. */
export interface RemoteService extends CallService {
  readonly member: string | undefined;
  readonly whyNotReady: string | undefined;
  start(): void;
  leave(done: () => void): void;
}

export type RemoteServiceClass = new (
  env: Env,
  settings: {
    readonly addresses: readonly Address[];
    readonly cluster: string | undefined;
    credentials(): readonly TlsOptions[];
    readonly name: string;
    readonly sessionTimeoutMs: number;
    readonly retentionMs: number;
  },
  exhausted: () => void,
) => RemoteService;

/** A client holds no machine's code, so only the members can tell whether they have one. */
const ANY_MACHINE = {
  added: [],
  checkMachine: (name: string) => checkName('The name of a machine', name),
  checkBlock: (block: unknown) =>
    isBlockDefinition(block) ||
    refuseArgument(`client.block takes what defineBlock returns, not ${describeValue(block)}.`),
};

/** The part of `Client` that puts promises and events on top of its protocol. */
export abstract class ClientBase extends EventEmitter<ClientEvents> implements BlockHost {
  /** What elections call this client. */
  readonly name: string;
  readonly #env: Env;
  readonly #settings: ClientSettings;
  readonly #supervisor: Supervisor;
  readonly #events = new EventQueue();
  readonly #remote: RemoteService;
  readonly #machines: MachineClient;
  readonly #handles: Handles;
  readonly #ready: Condition;
  #credentials: readonly TlsOptions[] = [];
  /** Set when a close begins. Every later call fails with it. */
  #closed: QuorateError | undefined;
  #closing: Promise<void> | undefined;
  #cutShort: (() => void) | undefined;

  /** @internal */
  protected constructor(Remote: RemoteServiceClass, addresses: unknown, options: ClientOptions) {
    super();
    if (typeof Remote !== 'function') refuseArgument('Make a client with `await Client.connect(addresses)`.');
    const settings = (this.#settings = settingsOf(addresses, options));
    const base = options.env ?? realEnv(options.logger);
    const name = (this.name = options.name ?? `client-${randomId(base.random).slice(0, 8)}`);
    const env = (this.#env = { ...base, log: (options.logger ?? base.log).child({ client: name }) });
    const [waits, events] = [new Waits(env.clock), this.#events];
    this.#supervisor = new Supervisor(env, (error) => this.#fail(error));
    this.#remote = new Remote(
      this.#supervisor.env,
      {
        ...settings,
        cluster: options.cluster,
        credentials: () => this.#credentials,
        name,
        retentionMs: SESSION_DEFAULTS.retentionMs,
      },
      () => this.#ready.fail(new Error()),
    );
    this.#ready = new Condition(
      waits,
      () => this.#remote.isReady(),
      () => 'a member',
    );
    const assertUsable = (): void => {
      if (this.#closed) throw this.#closed;
    };
    this.#machines = new MachineClient(
      {
        replication: this.#remote,
        machines: new Map(),
        env,
        member: name,
        waits,
        events,
        assertUsable,
        whyNotReady: () => this.#remote.whyNotReady,
      },
      {
        statusChanged: () => this.#ready.check(),
        recovered: (keptUntil) => events.push(() => this.emit('recovered', { keptUntil })),
        sessionChanged: (session) => events.push(() => this.#closed ?? this.emit('session', session)),
        reset: () => undefined,
      },
    );
    this.#handles = new Handles(ANY_MACHINE, this.#machines);
  }

  /** @internal */
  protected async start({ signal, timeout = DEFAULT_CONNECT_TIMEOUT_MS }: ClientOptions): Promise<void> {
    const { credentials } = this.#settings;
    this.#credentials = await credentialsOf(this.#env.disk, credentials);
    if (this.#credentials[0]?.sharedKeys) this.#env.network.checkTls?.('secret', 'dialler');
    checkWaitOptions('Client.connect', { signal });
    if (credentials.tls_cert)
      every(this.#supervisor.env.clock, TLS_RELOAD_MS, () => this.#reloadCertificates());
    const ready = this.#ready.wait({ signal, timeout });
    this.#remote.start();
    await ready.catch(async (error: unknown) => {
      const unserved = new QuorateError(
        'NOT_CONNECTED',
        `No member serves. ${this.#remote.whyNotReady ?? ''}`,
      );
      await this.close({ graceful: false });
      throw error instanceof QuorateError && error.code !== 'TIMEOUT' ? error : unserved;
    });
  }

  /** The handle of a machine that the members have in `machines`. The client needs none of its code. */
  machine<M extends StateMachine = StateMachine>(name: string): MachineHandle<M> {
    return this.#handles.machine(name) as unknown as MachineHandle<M>;
  }

  /** The handle of a binary block that the members have. */
  block<M extends Machine>(definition: BinaryBlock<M>): BinaryHandle<M>;
  /** The handle of a block that the members have. Each call gives the same one. */
  block<M extends BlockMachine>(definition: JsonBlock<M>): MachineHandle<M>;
  block(definition: BlockDefinition): BinaryHandle | MachineHandle {
    return this.#handles.block(definition);
  }

  /** What this client knows now. It asks nobody. */
  status(): ClientStatus {
    const whyNotReady = this.#closed?.message ?? this.#remote.whyNotReady;
    return {
      ready: whyNotReady === undefined,
      whyNotReady,
      member: this.#closed ? undefined : this.#remote.member,
    };
  }

  /** Finishes the calls in flight, and ends the session, which frees its locks and ephemeral entries at once. */
  close(options: CloseOptions = {}): Promise<void> {
    checkWaitOptions('close', options, ['graceful', 'timeout']);
    const { graceful = true, timeout = DEFAULT_CLOSE_TIMEOUT_MS } = options;
    this.#closed ??= new QuorateError('CLOSED', 'The client is closed. Connect a new one.');
    this.#closing ??= this.#shutDown(this.#closed, graceful, timeout);
    if (!graceful) this.#cutShort?.();
    return this.#closing;
  }

  /** Closes the client at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #shutDown(closed: QuorateError, graceful: boolean, timeoutMs: number): Promise<void> {
    if (graceful) await this.#leave(closed, timeoutMs);
    this.#supervisor.stop();
    this.#ready.fail(closed);
    // No member can tell that a client has died, so work under a lock is safe until the session times out.
    this.#machines.close(closed, () => () => undefined);
    this.#events.push(() => this.emit('close'));
  }

  #leave(closed: QuorateError, timeoutMs: number): Promise<void> {
    const { clock } = this.#supervisor.env;
    return new Promise((resolve) => {
      this.#cutShort = resolve;
      if (timeoutMs < 2 ** 31) clock.after(timeoutMs, resolve);
      void this.#machines
        .releaseResources(closed, clock, timeoutMs * RESOURCES_SHARE)
        .then(() => this.#remote.leave(resolve));
    });
  }

  /** A file that is being replaced cannot be read for a moment, and the old certificates then stay. */
  #reloadCertificates(): void {
    credentialsOf(this.#env.disk, this.#settings.credentials).then(
      (credentials) => (this.#credentials = credentials),
      (error: unknown) => this.#env.log.warn({}, `Kept the old certificates. ${messageOf(error)}`),
    );
  }

  #fail(cause: unknown): void {
    this.#closed ??= new QuorateError('CLOSED', `The client stopped. ${messageOf(cause)}`, { cause });
    this.#env.log.error({ err: cause }, this.#closed.message);
    void this.close({ graceful: false });
  }
}
