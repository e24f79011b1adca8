import { EventEmitter } from 'node:events';
import { checkKeys, flagOf } from '../../core/arguments.js';
import { Waits, type Waiter } from '../../util/waits.js';
import type { WaitOptions } from '../../core/wait-options.js';
import { QuorateError } from '../../core/errors.js';
import type { Effect } from './calls.js';
import { Delivery } from './delivery.js';
import { hasCode } from './errors.js';
import type { Request } from './requests.js';
import { Session } from './session.js';
import type { Settings } from './settings.js';
import type { SessionKey, SessionState } from './types.js';
import { Watches } from './watches.js';

export interface ClientEvents {
  state: [state: SessionState, reason: string];
  /** A watcher or listener threw or rejected. With no listener for this, that is logged. */
  listenerError: [error: unknown];
}

/** A client's life: opening, states, events and closing. `ZooKeeperClient` adds the calls. */
export abstract class ClientBase extends EventEmitter<ClientEvents> implements AsyncDisposable {
  protected readonly settings: Settings;
  protected readonly delivery: Delivery;
  protected readonly watches: Watches;
  protected readonly keeper: Session;
  /** Set until the first connection is made or given up. */
  #opened: ((error?: Error) => void) | undefined;
  #closing: Promise<void> | undefined;

  protected constructor(settings: Settings) {
    super({ captureRejections: true });
    this.settings = settings;
    this.delivery = new Delivery(settings.env.clock, (error) => this.#listenerFailed(error));
    this.watches = new Watches(settings.chroot, this.delivery);
    this.keeper = new Session(settings, this.watches, this.delivery, (state, reason, error) => {
      if (this.#opened) this.#opened(error);
      else this.delivery.event(() => this.emit('state', state, reason));
    });
  }

  get state(): SessionState {
    return this.keeper.state;
  }

  /** `timeout` is what the server granted. */
  get session(): SessionKey & { readonly timeout: number } {
    return { ...this.keeper.key, timeout: this.keeper.timeoutMs };
  }

  /** As the connect string has it. */
  get server(): string | undefined {
    return this.keeper.link?.name;
  }

  /** Ends the session after the calls that have been sent. `graceful: false` only drops the socket, as a crash does. */
  async close(options: { readonly graceful?: boolean } = {}): Promise<void> {
    checkKeys('close', options, ['graceful']);
    if (flagOf('graceful', options.graceful) ?? true) await (this.#closing ??= this.keeper.close());
    else this.keeper.drop();
    this.delivery.flush();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  override [EventEmitter.captureRejectionSymbol](error: Error, event: unknown, ..._args: unknown[]): void {
    this.#listenerFailed(error, event !== 'listenerError');
  }

  protected open({ timeout = this.settings.callTimeoutMs, signal }: WaitOptions): Promise<void> {
    return new Promise((resolve, reject) => {
      const waits = new Waits(this.settings.env.clock);
      const waiter: Waiter = {
        interrupt: (why, cause) => {
          const what = why === 'TIMEOUT' ? `No session within ${timeout} ms` : 'Aborted with no session yet';
          const cure = 'Check the addresses, and that most of the servers are running.';
          reject(new QuorateError(why, `${what}: ${this.keeper.problems}. ${cure}`, { cause }));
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
      this.keeper.dial();
    });
  }

  protected call<T>(request: Request<T>, options: WaitOptions, effect?: Effect): Promise<T> {
    return this.keeper.calls.submit(request, options, effect);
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
