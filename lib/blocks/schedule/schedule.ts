import { checkKeys, checkWork, refuseArgument } from '../../core/arguments.js';
import { checkName, describeValue } from '../../core/names.js';
import { checkWaitOptions, type WaitOptions } from '../../core/wait-options.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import type { CommandOptions } from '../../machines/call-options.js';
import { scheduleCommand } from './codecs.js';
import type { Missed } from './missed.js';
import { Runner, type Run } from './runner.js';
import { schedules } from './schedule-machine.js';
import { Timetable } from './timetable.js';

/** The options of a `Schedule`. */
export interface ScheduleOptions {
  /** An IANA name, such as `'Europe/Rome'`. The default is UTC, whatever the zone of the host. */
  readonly timezone?: string | undefined;
  /** Which of the occurrences of a downtime are run afterwards. The default is `'latest'`. */
  readonly missed?: Missed | undefined;
}

const MISSED: readonly unknown[] = ['latest', 'all', 'skip'] satisfies Missed[];

/** Cron for the whole cluster: each occurrence runs at one member, one at a time and in order. */
export class Schedule {
  readonly #block: BinaryHandle;
  readonly #timetable: Timetable;
  readonly #missed: Missed;

  /** Handles of one name are the same schedule. The expression has five fields, or six with seconds first. */
  constructor(
    channel: BlockHost,
    /** The schedule's name. */
    readonly name: string,
    expression: string,
    options: ScheduleOptions = {},
  ) {
    this.#block = blockAt(channel, schedules, 'Schedule');
    checkName('The name of a schedule', name);
    checkKeys('Schedule', options, ['timezone', 'missed']);
    const { timezone, missed = 'latest' } = options;
    if (!MISSED.includes(missed))
      refuseArgument(`"missed" must be "latest", "all" or "skip", not ${describeValue(missed)}.`);
    this.#missed = missed;
    this.#timetable = new Timetable(expression, timezone);
  }

  /**
   * Offers this member for the schedule's runs. An occurrence is done when `work` returns, or throws although it was
   * not cut off. Resolves when the caller's signal aborts or the channel is closed, once the run in progress has ended.
   */
  async run(work: (run: Run) => unknown, options: Pick<WaitOptions, 'signal'> = {}): Promise<void> {
    const { name } = this;
    checkWork('run', work, '{ dueAt, token, signal }');
    this.#block.assertUsable();
    if (options.signal?.aborted) return;
    checkWaitOptions('run', options, ['signal']);

    const runner = new Runner(this.#block, { name, timetable: this.#timetable, missed: this.#missed, work });
    const stop = (): void => runner.stop();
    const stopListening = this.#block.onNotify(name, () => runner.notify());
    options.signal?.addEventListener('abort', stop);
    try {
      await runner.runUntilStopped();
    } finally {
      options.signal?.removeEventListener('abort', stop);
      stopListening();
    }
  }

  /** Forgets which occurrences are done. Resolves to false if a member still runs the schedule, or none ever has. */
  delete(options?: CommandOptions): Promise<boolean> {
    const encode = (): Buffer => scheduleCommand.encode({ type: 'delete', schedule: this.name });
    return this.#block.call('command', encode, Boolean, options);
  }
}
