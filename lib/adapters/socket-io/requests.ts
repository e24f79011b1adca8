import { MAX_TIMER_MS } from '../../util/timeout-queue.js';
import { QuorateError } from '../../core/errors.js';
import type { Member } from '../../core/member.js';

/** A part of one member's answer. The first part says how many values the member gives in all. */
export interface Answer {
  readonly total?: number;
  readonly values: unknown[];
  /** Why the member cannot give a value. */
  readonly error?: string;
}

/** What the maker of a request hears. */
export interface RequestListener {
  value(value: unknown, from: string): void;
  /** Called once. `isPartial` tells that a member left before its answer was complete. */
  end(error: QuorateError | undefined, isPartial: boolean): void;
}

interface Progress {
  readonly name: string;
  total: number | undefined;
  received: number;
}

/** Collects the answers to one request, until each member has answered in full or has left. */
export class PendingRequest {
  readonly #awaited = new Map<string, Progress>();
  readonly #timer: NodeJS.Timeout;
  #received = 0;
  #isPartial = false;
  #hasEnded = false;

  constructor(
    members: readonly Member[],
    timeoutMs: number,
    private readonly listener: RequestListener,
  ) {
    for (const { id, name } of members) this.#awaited.set(id, { name, total: undefined, received: 0 });
    // After a stall of the event loop, timers run before the answers that came meanwhile are read.
    const expire = (): unknown => setImmediate(() => this.fail(this.#timeoutError()));
    this.#timer = setTimeout(expire, Math.min(timeoutMs, MAX_TIMER_MS)).unref();
  }

  add(from: string, { total, values, error }: Answer): void {
    const progress = this.#awaited.get(from);
    if (!progress) return;
    if (error !== undefined)
      return this.fail(new QuorateError('BAD_RESULT', `At ${progress.name}: ${error}`));
    progress.total ??= total;
    progress.received += values.length;
    this.#received += values.length;
    for (const value of values) this.listener.value(value, from);
    if (progress.received >= (progress.total ?? Infinity)) this.release(from, false);
  }

  /** Waits no longer for that member. */
  release(id: string, hasLeft: boolean): void {
    if (!this.#awaited.delete(id)) return;
    this.#isPartial ||= hasLeft;
    if (this.#awaited.size === 0) this.#end(undefined);
  }

  fail(error: QuorateError): void {
    this.#end(error);
  }

  #end(error: QuorateError | undefined): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#awaited.clear();
    clearTimeout(this.#timer);
    this.listener.end(error, this.#isPartial);
  }

  /** Applications match the message that Socket.IO's own adapters give, so ours is in the `cause`. */
  #timeoutError(): QuorateError {
    const late = [...this.#awaited.values()];
    const missing = late.reduce((sum, { total = 1, received }) => sum + total - received, 0);
    const names = late.map(({ name }) => name).join(', ');
    const cause = new QuorateError(
      'NO_REPLY',
      `${names} did not answer in time. Have each listener call its callback, or raise requestsTimeout.`,
    );
    const message = `timeout reached: only ${this.#received} responses received out of ${this.#received + missing}`;
    return new QuorateError('NO_REPLY', message, { cause });
  }
}

/** Gives one member's answer. `start` returns how many values it gives, now or later. */
export function answerWith(
  start: (give: (value: unknown) => void) => number,
  send: (part: Answer) => void,
): void {
  let early: unknown[] | undefined = [];
  const total = start((value) => (early ? early.push(value) : send({ values: [value] })));
  const values = early;
  early = undefined;
  send({ total, values });
}
