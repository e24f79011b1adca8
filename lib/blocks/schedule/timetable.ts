import { refuseArgument } from '../../core/arguments.js';
import { messageOf } from '../../core/errors.js';
import { describeValue } from '../../core/names.js';
import type { ValueOf } from '../../core/schema.js';
import type { periodSchema } from './codecs.js';
import loadCroner from './croner.cjs';
import type { Occurrences } from './missed.js';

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
export class Timetable implements Occurrences {
  /** The expression and its zone, as text that does not depend on spacing or case. */
  readonly id: string;
  readonly #cron: { nextRun(after: Date): Date | null };

  constructor(expression: unknown, timezone: string | undefined) {
    if (typeof expression !== 'string' || expression.length > MAX_EXPRESSION_LENGTH)
      refuseArgument(`${describeValue(expression)} is not a cron expression. ${EXAMPLE}`);
    const pattern = expression.trim().split(/\s+/).join(' ');
    const zone = timezone === undefined ? { utcOffset: 0 } : { timezone: checkedZone(timezone) };
    this.id = `${pattern} ${timezone ?? 'UTC'}`.toUpperCase();
    const { Cron } = loadCroner();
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
      refuseArgument(
        `The cron expression ${describeValue(expression)} names no day that exists. Check its day and month.`,
      );
  }

  after(time: number): number {
    return this.#cron.nextRun(new Date(time))?.getTime() ?? Infinity;
  }

  /** The times of all these periods together, of which some may be this timetable's. */
  among(periods: readonly ValueOf<typeof periodSchema>[]): Occurrences {
    const readable = periods.flatMap(({ timetable: id, from, until }) => {
      const timetable = id === this.id ? this : timetableOf(id);
      return timetable ? [{ timetable, from, until }] : [];
    });
    return {
      after: (time) =>
        readable.reduce((first, { timetable, from, until }) => {
          const next = timetable.after(Math.max(time, from));
          return next <= until ? Math.min(first, next) : first;
        }, Infinity),
    };
  }
}

/** Undefined if only another member can read it, as when its Node knows a newer zone. */
function timetableOf(id: string): Timetable | undefined {
  const split = id.lastIndexOf(' ');
  try {
    return new Timetable(id.slice(0, split), id.slice(split + 1));
  } catch {
    return undefined;
  }
}
