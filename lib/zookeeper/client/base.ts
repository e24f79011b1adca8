import { EventEmitter } from 'node:events';
import { checkKeys, flagOf } from '../../core/arguments.js';
import { Waits, type Waiter } from '../../util/waits.js';
import type { WaitOptions } from '../../core/wait-options.js';
import { QuorateError } from '../../core/errors.js';
import type { Effect } from './calls.js';
import { EventDispatcher } from './event-dispatcher.js';
import { hasCode } from './errors.js';
import type { Request } from './requests.js';
import { Session } from './session.js';
import type { Settings } from './settings.js';
import type { SessionKey, SessionState } from './types.js';
import { Watches } from './watches.js';

/** The events of a `ZooKeeperClient`, with their arguments. */
export interface ClientEvents {
  /** The session's state has changed. `reason` is a text for logs. */
  state: [state: SessionState, reason: string];
  /** A watcher or listener threw or rejected. With no listener for this, that is logged. */
  listenerError: [error: unknown];
}

/** A client's life: opening, states, events and closing. `ZooKeeperClient` adds the calls. */
export abstract class ClientBase extends EventEmitter<ClientEvents> implements AsyncDisposable {
  protected readonly settings: Settings;
  protected readonly dispatcher: EventDispatcher;
  protected readonly watches: Watches;
  protected readonly clientSession: Session;
  /** Set until the first connection is made or given up. */
  #opened: ((error?: Error) => void) | undefined;
  #closing: Promise<void> | undefined;

  protected constructor(settings: Settings) {
    super({ captureRejections: true });
    this.settings = settings;
    this.dispatcher = new EventDispatcher(settings.env.clock, (error) => this.#listenerFailed(error));
    this.watches = new Watches(settings.chroot, this.dispatcher);
    this.clientSession = new Session(settings, this.watches, this.dispatcher, (state, reason, error) => {
      if (this.#opened) this.#opened(error);
      else this.dispatcher.event(() => this.emit('state', state, reason));
    });
  }

  /** The state of the session now. */
  get state(): SessionState {
    return this.clientSession.state;
  }

  /** The session's id, password and timeout. Another client can resume the session with them. */
  get session(): SessionKey & {
    /** The session timeout that the server granted, in milliseconds. */
    readonly timeout: number;
  } {
    return { ...this.clientSession.key, timeout: this.clientSession.timeoutMs };
  }

  /** The `host:port` of the server in use, as the connect string has it. Undefined while there is no connection. */
  get server(): string | undefined {
    return this.clientSession.connection?.name;
  }

  /** Ends the session after the calls that have been sent. */
  async close(
    options: {
      /** False only drops the socket, as a crash does, and the session lives until it expires. */
      readonly graceful?: boolean;
    } = {},
  ): Promise<void> {
    checkKeys('close', options, ['graceful']);
    if (flagOf('graceful', options.graceful) ?? true) await (this.#closing ??= this.clientSession.close());
    else this.clientSession.drop();
    this.dispatcher.flush();
  }

  /** Calls `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Node calls this when an async listener rejects. The error goes to `listenerError`. */
  override [EventEmitter.captureRejectionSymbol](error: Error, event: unknown, ..._args: unknown[]): void {
    this.#listenerFailed(error, event !== 'listenerError');
  }

  protected open({ timeout = this.settings.callTimeoutMs, signal }: WaitOptions): Promise<void> {
    return new Promise((resolve, reject) => {
      const waits = new Waits(this.settings.env.clock);
      const waiter: Waiter = {
        interrupt: (why, cause) => {
          const what = why === 'TIMEOUT' ? `No session within ${timeout} ms` : 'Aborted with no session yet';
          const cure =
            'If that names no cause, check the addresses, and that most of the servers are running.';
          reject(new QuorateError(why, `${what}: ${this.clientSession.problems}. ${cure}`, { cause }));
          void this.close();
        },
      };
      this.#opened = (error) => {
        this.#opened = undefined;
        waits.release(waiter);
        if (error) reject(error);
        else resolve();
      };
      waits.watch(waiter, timeout, signal);
      this.clientSession.connect();
    });
  }

  protected call<T>(request: Request<T>, options: WaitOptions, effect?: Effect): Promise<T> {
    return this.clientSession.calls.submit(request, options, effect);
  }

  #listenerFailed(error: unknown, mayEmit = true): void {
    // A watcher that reads again on every event does so on `sessionEnded` too.
    if (this.state === 'closed' && hasCode(error, 'CLOSED')) return;
    try {
      if (mayEmit && this.emit('listenerError', error)) return;
    } catch (second) {
      error = second;
    }
    this.settings.log.error({ err: error }, 'a ZooKeeper watcher or listener threw');
  }
}
