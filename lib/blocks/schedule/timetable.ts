import { Cron } from 'croner';
import { refuseArgument } from '../../core/arguments.js';
import { messageOf } from '../../core/errors.js';
import { describeValue } from '../../core/names.js';

/** What becomes of the occurrences that were missed: the latest one runs, all run in order, or none does. */
export type Missed = 'latest' | 'all' | 'skip';

export const MAX_EXPRESSION_LENGTH = 1000;
const EXAMPLE = 'Give five fields, such as "0 3 * * *" for 3:00 each day, or six with seconds first.';

/** Returns the zone's canonical name. */
function checkedZone(timezone: unknown): string {
  try {
    return new Intl.DateTimeFormat('en', { timeZone: String(timezone) }).resolvedOptions().timeZone;
  } catch {
    return refuseArgument(
      `"timezone" must be an IANA name such as "Europe/Rome", not ${describeValue(timezone)}.`,
    );
  }
}

/** The times that a cron expression names, in milliseconds since 1970. Machines never use it: zone rules differ between releases of Node. */
export class Timetable {
  /** The expression and its zone, as text that does not depend on spacing or case. */
  readonly id: string;
  readonly #cron: Cron;

  constructor(expression: unknown, timezone: string | undefined) {
    if (typeof expression !== 'string' || expression.length > MAX_EXPRESSION_LENGTH)
      refuseArgument(`${describeValue(expression)} is not a cron expression. ${EXAMPLE}`);
    const pattern = expression.trim().split(/\s+/).join(' ');
    const zone = timezone === undefined ? { utcOffset: 0 } : { timezone: checkedZone(timezone) };
    this.id = `${pattern} ${timezone ?? 'UTC'}`.toUpperCase();
    try {
      // Croner would take text with a colon for a single date.
      if (pattern.includes(':')) throw new Error('It has a colon');
      // As in Vixie cron, a list of times such as "30 2,14 * * *" runs once each on the days when clocks change.
      this.#cron = new Cron(pattern, { ...zone, mode: '5-or-6-parts', fixedTimeRule: 'no-wildcard' });
    } catch (error) {
      const why = messageOf(error).replace(/^CronPattern: |\.$/g, '');
      refuseArgument(`${describeValue(expression)} is not a cron expression: ${why}. ${EXAMPLE}`);
    }
    if (this.after(0) === Infinity)
      refuseArgument(`The cron expression ${describeValue(expression)} names no day that exists. Check its day and month.`);
  }

  /** The first occurrence after `time`, or Infinity. */
  after(time: number): number {
    return this.#cron.nextRun(new Date(time))?.getTime() ?? Infinity;
  }

  /** The occurrence to run next, if all up to `doneUntil` are done, and the others before `missedBefore` were missed. */
  next(doneUntil: number, missedBefore: number, missed: Missed): number {
    const first = this.after(doneUntil);
    if (first >= missedBefore || missed === 'all') return first;
    if (missed === 'skip') return this.after(missedBefore - 1);
    // A search by halves. Invariant: `latest` is an occurrence, and none lies after `end` and before `missedBefore`.
    let latest = first;
    for (let end = missedBefore - 1; latest < end; ) {
      const middle = Math.floor((latest + end) / 2);
      const found = this.after(middle);
      if (found < missedBefore) latest = found;
      else end = middle;
    }
    return latest;
  }
}
