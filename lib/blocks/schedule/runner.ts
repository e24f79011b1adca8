import { randomId } from '../../core/env.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import type { Result } from '../../core/machine.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { LeaseGuard } from '../../machines/lease-guard.js';
import type { SessionResource } from '../../machines/session.js';
import type { Grant } from '../locks/acquisition.js';
import { claimAnswer, scheduleCommand, type ClaimAnswer, type ScheduleCommand } from './codecs.js';
import { nextToRun, type Missed } from './missed.js';
import type { Timetable } from './timetable.js';

/** One run of a schedule's work. Its token is greater than those of all earlier runs. */
export interface Run extends Grant {
  /** The time that the cron expression named. It is the same if the occurrence is run again. */
  readonly dueAt: Date;
  /** 1 at first, and one more each time that the occurrence is handed out again. */
  readonly attempt: number;
}

export interface Job {
  readonly name: string;
  readonly timetable: Timetable;
  readonly missed: Missed;
  readonly work: (run: Run) => unknown;
}

/** An occurrence that has not started this long after its time has been missed, even if a runner was there. */
export const MAX_DELAY_MS = 60_000;
/** A timer stands still while the computer is suspended, so the wall clock is read at least this often. */
const LONGEST_SLEEP_MS = 10_000;
/** How often a new runner asks whether the older ones have spoken or gone. */
const DOUBT_POLL_MS = 500;

type Granted = Extract<ClaimAnswer, { type: 'granted' }>;
type Idle = Extract<ClaimAnswer, { type: 'idle' }>;

const NO_CHOICE = { dueAt: 0, doneUntil: 0, attendedSince: 0, edition: 0, isRollCall: false, validUntil: 0 };

/** One call of `Schedule.run`. It claims each occurrence when that is due, and runs those that it is granted. */
export class Runner implements SessionResource {
  readonly #id: string;
  #isStopping = false;
  /** Why the channel is closing. */
  #closed: QuorateError | undefined;
  /** The schedule has changed since the latest claim was made, so its answer may be out of date. */
  #hasNews = false;
  /** The session in which the latest claim was made. */
  #session: number | undefined;
  #hasCalledRoll = false;
  #guard: LeaseGuard | undefined;
  #wake: (() => void) | undefined;
  #markEnded: (() => void) | undefined;
  readonly #ended = new Promise<void>((resolve) => (this.#markEnded = resolve));

  constructor(
    private readonly block: BinaryHandle,
    private readonly job: Job,
  ) {
    this.#id = randomId(block.env.random);
  }

  /** Resolves after `stop` or a close, once the run in progress has ended. */
  async runUntilStopped(): Promise<void> {
    const { block, job } = this;
    block.session.resources.add(this);
    try {
      for (let choice = NO_CHOICE; !this.#isStopping;) {
        const answer = await this.#claim(choice);
        choice = NO_CHOICE;
        if (answer?.type === 'granted') await this.#run(answer);
        else if (answer?.type === 'idle') choice = await this.#chooseAndWait(answer);
        else if (answer) await this.#until(() => this.#hasNews || this.#isStopping);
      }
      // A close that nobody asked for has a cause.
      if (this.#closed?.cause) throw this.#closed;
    } finally {
      // It follows our claims in the log. If it fails, the session has ended, which has the same effect.
      this.#submit({ type: 'leave', schedule: job.name, runner: this.#id }).catch(() => undefined);
      block.session.resources.delete(this);
      this.#markEnded?.();
    }
  }

  stop(): void {
    this.#isStopping = true;
    this.#wake?.();
  }

  /** A run of this schedule has ended, its times have changed, or a new runner asks who is alive. */
  notify(): void {
    this.#hasNews = true;
    this.#wake?.();
  }

  leaseChanged(): void {
    if (this.#guard?.isActive) this.#guard.start();
    // A runner is counted in only for as long as its session lasts.
    if (this.#session !== this.block.session.id) this.#hasNews = true;
    this.#wake?.();
  }

  /** An orderly close lets the run finish. Cutting it off would make every deploy start it twice. */
  evict(closed: QuorateError, isOrderly: boolean): Promise<void> {
    this.#closed = closed;
    if (!isOrderly) this.#guard?.abort(closed);
    this.stop();
    return this.#ended;
  }

  /** Undefined if the runner is stopping, or if the session has ended and with it any grant. */
  async #claim(choice: typeof NO_CHOICE): Promise<ClaimAnswer | undefined> {
    const { name: schedule, timetable } = this.job;
    this.#hasNews = false;
    this.#session = this.block.session.id;
    const claim = { type: 'claim', schedule, runner: this.#id, timetable: timetable.id, ...choice } as const;
    const answered = this.#submit(claim);
    const hasSettled = this.#watch(answered);
    await this.#until(() => hasSettled() || this.#isStopping);
    const result = this.#isStopping ? undefined : await answered;
    return result === undefined ? undefined : claimAnswer.decode(result as Buffer);
  }

  /** Resolves once the next occurrence is due by the cluster's clock, or sooner if there is news. */
  async #chooseAndWait(idle: Idle): Promise<typeof NO_CHOICE> {
    const { time, doneUntil, attendedSince, periods, edition } = idle;
    const { clock } = this.block.env;
    const { timetable, missed } = this.job;
    const [began, beganOnWall] = [clock.now(), clock.wallTime()];
    const times = timetable.among(periods.filter(({ until }) => until > doneUntil));
    // An older runner that is alive claims what is overdue. If all are dead, it was missed.
    const isInDoubt = idle.isInDoubt && missed !== 'all' && times.after(doneUntil) < attendedSince;
    const isRollCall = isInDoubt && !this.#hasCalledRoll;
    this.#hasCalledRoll = isInDoubt;
    if (isInDoubt) {
      if (!this.#isStopping && !isRollCall) await this.#sleep(DOUBT_POLL_MS);
      return { ...NO_CHOICE, isRollCall };
    }
    const dueAt = nextToRun(times, doneUntil, Math.max(attendedSince, time - MAX_DELAY_MS), missed);
    // Waking too early does no harm, since the machine then gives its time again.
    const leftMs = (): number => {
      const passedMs = Math.max(clock.now() - began, clock.wallTime() - beganOnWall);
      // If our clock is ahead of the log's time, that may be about to follow it.
      const untilAsking = Math.max(dueAt - clock.wallTime(), LONGEST_SLEEP_MS - passedMs);
      return Math.min(dueAt - time - passedMs, untilAsking);
    };
    const hasEnded = (): boolean => this.#hasNews || this.#isStopping || leftMs() <= 0;
    while (!hasEnded()) await this.#sleep(Math.min(Math.ceil(leftMs()), LONGEST_SLEEP_MS));
    return {
      dueAt,
      doneUntil,
      attendedSince,
      edition,
      isRollCall,
      validUntil: Math.max(dueAt, time) + MAX_DELAY_MS,
    };
  }

  /** Returning without a `finish` gives the run up, since the next claim or the leave does so. */
  async #run(granted: Granted): Promise<void> {
    const { session, env } = this.block;
    const isOver = (): boolean => this.#isStopping || session.id !== granted.session;
    await this.#until(() => isOver() || session.leaseRemainingMs > 0);
    const guard = new LeaseGuard(session, env.clock, 'The run is lost');
    if (isOver() || !guard.start()) return;
    this.#guard = guard;
    const isDone = await this.#work(granted, guard.signal);
    guard.stop();
    this.#guard = undefined;
    if (isDone) await this.#finish(granted.dueAt);
  }

  /** False if the work was cut off. One that returns is done, or else work that outlasts its lease would run for ever. */
  async #work({ dueAt, attempt, token }: Granted, signal: AbortSignal): Promise<boolean> {
    const { name, work } = this.job;
    try {
      await work({ dueAt: new Date(dueAt), attempt, token: BigInt(token), signal });
    } catch (error) {
      // A closing channel refuses the work's calls.
      if (signal.aborted || this.#closed) return false;
      this.block.env.log.error(
        { schedule: name, err: error },
        `The run of schedule "${name}" for ${new Date(dueAt).toISOString()} failed, and is not repeated: ${messageOf(error)}`,
      );
    }
    return true;
  }

  /** A runner that is stopping waits for the log only while its lease runs. The command stays queued after that. */
  async #finish(dueAt: number): Promise<void> {
    const { session } = this.block;
    const command = { type: 'finish', schedule: this.job.name, runner: this.#id, dueAt } as const;
    const submit = async (): Promise<void> => {
      while ((await this.#submit(command)) === undefined);
    };
    const hasSettled = this.#watch(submit());
    await this.#until(() => hasSettled() || this.#isStopping);
    while (!hasSettled() && session.leaseRemainingMs > 0) await this.#sleep(session.leaseRemainingMs);
  }

  /** Undefined if the session ended first. */
  #submit(command: ScheduleCommand): Promise<Result | undefined> {
    return this.block.release(scheduleCommand.encode(command)).catch((error: unknown) => {
      if (error instanceof QuorateError && error.code === 'OUTCOME_UNKNOWN') return undefined;
      throw error;
    });
  }

  /** Returns a function that tells whether the promise has settled. */
  #watch(promise: Promise<unknown>): () => boolean {
    let hasSettled = false;
    const settle = (): void => {
      hasSettled = true;
      this.#wake?.();
    };
    promise.then(settle, settle);
    return () => hasSettled;
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!condition()) await this.#sleep();
  }

  /** Ends early whenever anything changes. */
  #sleep(mostMs?: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = mostMs === undefined ? undefined : this.block.env.clock.after(mostMs, resolve);
      this.#wake = () => resolve(timer?.cancel());
    });
  }
}
