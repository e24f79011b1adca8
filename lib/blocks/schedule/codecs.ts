import type { VariantOf } from '../../core/schema.js';
import { variantCodec } from '../../wire/codec.js';

/* Times are the log's `time`. A runner is one call of `Schedule.run`, and has a random id. */

const commands = {
  /**
   * Counts the runner in, and gives up any run that it had. It is granted a run that was cut off, or else `dueAt`, if
   * that is due and was chosen from the present `doneUntil`, `attendedSince` and `edition`. With `dueAt` 0 it only asks for those.
   */
  claim: {
    schedule: 'string',
    runner: 'string',
    timetable: 'string',
    dueAt: 'double',
    doneUntil: 'double',
    attendedSince: 'double',
    edition: 'long',
    /** Asks the other runners to show that they are alive. */
    isRollCall: 'boolean',
    /** After this, the runner must choose again, since more occurrences have been missed. */
    validUntil: 'double',
  },
  /** It counts even if the runner has lost its run meanwhile. */
  finish: { schedule: 'string', runner: 'string', dueAt: 'double' },
  leave: { schedule: 'string', runner: 'string' },
  /** Gives false if the schedule has a runner, or does not exist. */
  delete: { schedule: 'string' },
} as const;

export type ScheduleCommand = VariantOf<typeof commands>;
export const scheduleCommand = variantCodec(commands);

/**
 * The occurrences of a timetable count after `from`, and up to `until`. That is Infinity while the timetable has a
 * runner, or if no runner is left and it was heard last. So a deploy or a downtime skips none.
 */
export const periodSchema = { timetable: 'string', from: 'double', until: 'double' } as const;

/** `edition` rises whenever a period begins or ends. */
const times = { periods: [periodSchema], edition: 'long' } as const;

/** Tokens are decimal text, being too large for an Avro long in JavaScript. */
const answers = {
  granted: { dueAt: 'double', attempt: 'long', token: 'string', session: 'long' },
  /** Another runner has a run. The machine emits the schedule's name when that ends. */
  busy: {},
  /** With `isInDoubt`, an older runner may yet prove an earlier `attendedSince`. */
  idle: { time: 'double', doneUntil: 'double', attendedSince: 'double', isInDoubt: 'boolean', ...times },
} as const;

export type ClaimAnswer = VariantOf<typeof answers>;
export const claimAnswer = variantCodec(answers);

export const scheduleSchema = {
  name: 'string',
  ...times,
  /** The timetable of the runner that was heard last. Runners that are counted for longer may have been dead by then. */
  lastHeard: 'string',
  /** The latest occurrence that has finished. */
  finished: 'double',
  /** The latest occurrence that was granted, and how often. It is to be run again if it is later than `finished`. */
  started: 'double',
  attempt: 'long',
  /** The runner that has been granted `started`, or ''. */
  holder: 'string',
} as const;

export const runnerSchema = {
  session: 'long',
  timetable: 'string',
  /**
   * There has been a living runner from then until this one came. Only a command from an older runner proves that,
   * since the sessions of a cluster that has crashed as a whole outlast any downtime.
   */
  attendedSince: 'double',
} as const;

export const chunkCodec = variantCodec({
  lastToken: { token: 'string' },
  schedules: { items: [{ ...scheduleSchema, runners: [{ id: 'string', ...runnerSchema }] }] },
});
