import type { Clock, Timer } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { describeValue } from '../core/names.js';
import { checkKeys } from './arguments.js';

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
  readonly dueAt: number;
  readonly line: Line | undefined;
  readonly signal: AbortSignal | undefined;
}

/** Waiters with the same timeout fall due in the order in which they came, so they share one timer. */
interface Line {
  readonly timeoutMs: number;
  readonly waiters: Set<Waiter>;
  timer: Timer;
}

const MAX_TIMER_MS = 2 ** 31 - 1;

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

/** Timeouts and signals for any number of waiters, with one timer per duration and one listener per signal. */
export class Waits {
  readonly #lines = new Map<number, Line>();
  readonly #signals = new Map<AbortSignal, { waiters: Set<Waiter>; listener: () => void }>();

  constructor(private readonly clock: Clock) {}

  watch(waiter: Waiter, timeoutMs: number, signal: AbortSignal | undefined): void {
    const line = timeoutMs === Infinity ? undefined : this.#lineFor(timeoutMs);
    line?.waiters.add(waiter);
    if (signal) this.#waitersOn(signal).add(waiter);
    waiter.ticket = { dueAt: this.clock.now() + timeoutMs, line, signal };
  }

  release(waiter: Waiter): void {
    if (!waiter.ticket) return;
    const { line, signal } = waiter.ticket;
    waiter.ticket = undefined;
    if (line?.waiters.delete(waiter) && line.waiters.size === 0) {
      line.timer.cancel();
      this.#lines.delete(line.timeoutMs);
    }
    const watch = signal && this.#signals.get(signal);
    if (signal && watch?.waiters.delete(waiter) && watch.waiters.size === 0) {
      signal.removeEventListener('abort', watch.listener);
      this.#signals.delete(signal);
    }
  }

  #lineFor(timeoutMs: number): Line {
    const existing = this.#lines.get(timeoutMs);
    if (existing) return existing;
    const arm = (delayMs: number): Timer => this.clock.after(Math.min(delayMs, MAX_TIMER_MS), expire);
    const expire = (): void => {
      for (const waiter of line.waiters) {
        const leftMs = (waiter.ticket as Ticket).dueAt - this.clock.now();
        if (leftMs > 0) {
          line.timer = arm(Math.ceil(leftMs));
          return;
        }
        this.release(waiter);
        waiter.interrupt('TIMEOUT');
      }
    };
    const line: Line = { timeoutMs, waiters: new Set(), timer: arm(timeoutMs) };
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
