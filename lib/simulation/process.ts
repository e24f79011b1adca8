import type { Clock, Timer } from '../util/clock.js';
import type { Scheduler } from './scheduler.js';

/** A turn takes some time, so that a loop that never waits still lets timers fire. */
const TURN_MS = 0.005;

const WALL_TIME_AT_START = Date.UTC(2030, 0, 1);

/** One run of one simulated member. It is that member's clock, and holds its inputs back while it is stalled. */
export class SimulatedProcess implements Clock {
  alive = true;
  wallOffsetMs = 0;
  /** Timers that are neither cancelled nor done. */
  timers = 0;
  #stalledUntil = 0;
  /** The clock has run at `rate` since it read `reading`, at the true time `since`. */
  #pace = { rate: 1, since: 0, reading: 0 };
  #backlog: { timers: (() => void)[]; inputs: (() => void)[] } | undefined;

  constructor(
    private readonly scheduler: Scheduler,
    readonly name: string,
    /** The address that only this member's host has. All hosts share 127.0.0.1. */
    readonly ip: string,
  ) {}

  get isStalled(): boolean {
    return this.#backlog !== undefined;
  }

  now(): number {
    const { rate, since, reading } = this.#pace;
    return reading + (this.scheduler.now - since) * rate;
  }

  setRate(rate: number): void {
    this.#pace = { rate, since: this.scheduler.now, reading: this.now() };
  }

  wallTime(): number {
    return WALL_TIME_AT_START + Math.floor(this.now()) + this.wallOffsetMs;
  }

  /** True simulated time. A test can therefore imitate a suspend with a slow clock and a step of the wall clock. */
  uptime(): number {
    return this.scheduler.now;
  }

  after(delayMs: number, action: () => void): Timer {
    let pending = true;
    const end = (): boolean => {
      if (!pending) return false;
      pending = false;
      this.timers--;
      return true;
    };
    this.timers++;
    const event = this.scheduler.at(this.scheduler.now + delayMs / this.#pace.rate, () =>
      this.#run('timers', () => end() && action()),
    );
    return {
      cancel() {
        end();
        event.cancel();
      },
    };
  }

  atTurnEnd(action: () => void): void {
    this.scheduler.at(this.scheduler.now + TURN_MS, () => this.input(action));
  }

  input(action: () => void): void {
    this.#run('inputs', action);
  }

  /** On waking, overdue timers fire before any input is read, as in Node. */
  stall(durationMs: number): void {
    const { scheduler } = this;
    this.#backlog ??= { timers: [], inputs: [] };
    this.#stalledUntil = Math.max(this.#stalledUntil, scheduler.now + durationMs);
    scheduler.at(this.#stalledUntil, () => this.#wake());
  }

  #wake(): void {
    const backlog = this.#backlog;
    if (!backlog || this.scheduler.now < this.#stalledUntil) return;
    // One per event, so that promises settle between them. New inputs join the end until all have run.
    const next = backlog.timers.shift() ?? backlog.inputs.shift();
    if (!next || !this.alive) return void (this.#backlog = undefined);
    this.scheduler.at(this.scheduler.now, () => this.#wake());
    next();
  }

  #run(kind: 'timers' | 'inputs', action: () => unknown): void {
    if (this.#backlog) this.#backlog[kind].push(action);
    else if (this.alive) action();
  }
}
