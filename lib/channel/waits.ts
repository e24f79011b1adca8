import type { Clock } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';
import { checkKeys } from './arguments.js';
import { Line, type Place } from './line.js';

export interface WaitOptions {
  readonly signal?: AbortSignal | undefined;
  /** In milliseconds. `Infinity` waits for ever. */
  readonly timeout?: number | undefined;
}

export type Interruption = 'TIMEOUT' | 'ABORTED';

/** Something that a caller waits for. */
export interface Waiter {
  /** Ends the wait with an error. The waiter has already been released. */
  interrupt(why: Interruption, cause?: unknown): void;
  /** Owned by `Waits`. */
  ticket?: Ticket | undefined;
}

interface Ticket {
  readonly place: Place<Waiter> | undefined;
  readonly signal: AbortSignal | undefined;
}

export function interruptionError(why: Interruption | 'CLOSED', what: string, cause?: unknown): QuorateError {
  const how = { TIMEOUT: 'Timed out', ABORTED: 'Aborted while', CLOSED: 'The channel closed while' }[why];
  return new QuorateError(why, `${how} waiting for ${what}.`, why === 'TIMEOUT' ? {} : { cause });
}

export const WAIT_KEYS: readonly string[] = ['signal', 'timeout'];

/** Throws for an unknown option, a bad timeout or signal, and for a signal that has already aborted. */
export function checkWaitOptions(call: string, options: WaitOptions, keys = WAIT_KEYS): void {
  checkKeys(call, options, keys);
  const { signal, timeout } = options;
  if (timeout !== undefined && !(typeof timeout === 'number' && timeout >= 0)) {
    throw new QuorateError(
      'BAD_ARGUMENT',
      `timeout must be milliseconds, 0 or more, not ${describeValue(timeout)}.`,
    );
  }
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new QuorateError('BAD_ARGUMENT', `signal must be an AbortSignal, not ${describeValue(signal)}.`);
  }
  if (signal?.aborted)
    throw new QuorateError('ABORTED', 'The signal had already aborted.', { cause: signal.reason });
}

/** A line, with its timer and the list that Node keeps for each duration. */
export const LINE_BYTES = 1152;
/** A signal that only its waiter may be keeping alive, with its listener. A further waiter takes an entry in a Set. */
export const SIGNAL_BYTES = { first: 1792, further: 64 };

/** Timeouts and signals for any number of waiters, with one timer per duration and one listener per signal. */
export class Waits {
  readonly #lines = new Map<number, Line<Waiter>>();
  readonly #signals = new Map<AbortSignal, { waiters: Set<Waiter>; listener: () => void }>();

  constructor(private readonly clock: Clock) {}

  /** The memory that `watch` would take now, beyond what `limits.callOverheadBytes` allows for. */
  costOf(timeoutMs: number, signal: AbortSignal | undefined): number {
    const lineBytes = timeoutMs === Infinity || this.#lines.has(timeoutMs) ? 0 : LINE_BYTES;
    return signal ? lineBytes + SIGNAL_BYTES[this.#signals.has(signal) ? 'further' : 'first'] : lineBytes;
  }

  watch(waiter: Waiter, timeoutMs: number, signal: AbortSignal | undefined): void {
    const place = timeoutMs === Infinity ? undefined : this.#lineFor(timeoutMs).join(waiter);
    if (signal) this.#waitersOn(signal).add(waiter);
    waiter.ticket = { place, signal };
  }

  release(waiter: Waiter): void {
    if (!waiter.ticket) return;
    const { place, signal } = waiter.ticket;
    waiter.ticket = undefined;
    if (place?.line.leave(place) === 'ended') this.#lines.delete(place.line.timeoutMs);
    const watch = signal && this.#signals.get(signal);
    if (signal && watch?.waiters.delete(waiter) && watch.waiters.size === 0) {
      signal.removeEventListener('abort', watch.listener);
      this.#signals.delete(signal);
    }
  }

  #lineFor(timeoutMs: number): Line<Waiter> {
    const existing = this.#lines.get(timeoutMs);
    if (existing) return existing;
    const line = new Line(this.clock, timeoutMs, (waiter: Waiter) => {
      this.release(waiter);
      waiter.interrupt('TIMEOUT');
    });
    this.#lines.set(timeoutMs, line);
    return line;
  }

  #waitersOn(signal: AbortSignal): Set<Waiter> {
    const existing = this.#signals.get(signal);
    if (existing) return existing.waiters;
    const waiters = new Set<Waiter>();
    const listener = (): void => {
      for (const waiter of waiters) {
        this.release(waiter);
        waiter.interrupt('ABORTED', signal.reason);
      }
    };
    signal.addEventListener('abort', listener);
    this.#signals.set(signal, { waiters, listener });
    return waiters;
  }
}
