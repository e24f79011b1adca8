import { Buffer } from 'node:buffer';
import { QuorateError } from '../core/errors.js';
import type { Result } from '../core/machine.js';
import type { Call, CommandBytes, Replication } from '../core/services/replication.js';
import { interruptionError } from '../core/wait-options.js';
import { compactIfSlice, expand } from '../util/compact-bytes.js';
import type { Interruption, Waiter, Waits } from '../util/waits.js';

export const outcomeUnknown = (what: string, cause?: unknown, whyNotReady?: string): QuorateError =>
  new QuorateError(
    'OUTCOME_UNKNOWN',
    `${what} after the command had left this member. It takes effect once or not at all: read the state to learn which.${whyNotReady ? ` ${whyNotReady}` : ''}`,
    { cause },
  );

const ignore = (): void => undefined;

/** Learns how a call ends, without a handler on its promise. */
export interface Observer {
  resolve(): void;
  reject(error: unknown): void;
}

/** A call with a promise, from the moment that it is made until it ends. */
export class PendingCall<T> implements Call, Waiter {
  sent = false;
  withdrawn = false;
  hasEnded = false;
  registration: Waiter['registration'];
  #fulfil: (value: T) => void = ignore;
  #refuse: (error: unknown) => void = ignore;

  constructor(
    readonly machine: string,
    readonly kind: Call['kind'],
    private stored: CommandBytes | string,
    readonly idempotencyKey: string | undefined,
    readonly cost: number,
    private readonly parts: {
      readonly waits: Waits;
      readonly replication: Pick<Replication, 'obstacle'>;
      readonly whyNotReady: () => string | undefined;
    },
    private readonly decode: (result: Result) => T,
  ) {}

  /** Call it once, before the call is queued. */
  makePromise(): Promise<T> {
    return new Promise((fulfil, refuse) => {
      this.#fulfil = fulfil;
      this.#refuse = refuse;
    });
  }

  /** Call it after `makePromise`. The observer hears of the end just before the promise does. */
  observe(observer: Observer): void {
    const [fulfil, refuse] = [this.#fulfil, this.#refuse];
    this.#fulfil = (value) => {
      observer.resolve();
      fulfil(value);
    };
    this.#refuse = (error) => {
      observer.reject(error);
      refuse(error);
    };
  }

  get bytes(): CommandBytes {
    return typeof this.stored === 'string' ? expand(this.stored) : this.stored;
  }

  compact(): void {
    if (Buffer.isBuffer(this.stored)) this.stored = compactIfSlice(this.stored);
  }

  resolve(result: Result): void {
    if (this.withdrawn) return;
    this.hasEnded = true;
    this.parts.waits.release(this);
    try {
      this.#fulfil(this.decode(result));
    } catch (error) {
      this.#refuse(error);
    }
  }

  reject(error: QuorateError): void {
    this.hasEnded = true;
    this.parts.waits.release(this);
    this.#refuse(error);
  }

  interrupt(why: Interruption, cause?: unknown): void {
    this.withdrawn = true;
    const { replication, whyNotReady } = this.parts;
    if (this.sent)
      this.#refuse(outcomeUnknown(why === 'TIMEOUT' ? 'Timed out' : 'Aborted', cause, whyNotReady()));
    else {
      const obstacle = replication.obstacle(this.machine);
      this.#refuse(
        obstacle
          ? interruptionError(why, `${obstacle} Nothing was done`, cause)
          : interruptionError(
              why,
              'a leader that a majority follows, so nothing was done',
              cause,
              whyNotReady(),
            ),
      );
    }
    // A withdrawn call may stay queued for long. These callbacks would keep the promise and its error alive.
    this.#fulfil = this.#refuse = ignore;
  }
}
