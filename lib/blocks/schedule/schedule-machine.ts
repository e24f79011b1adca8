import { invariant } from '../../core/errors.js';
import { stateFull, type Machine, type MachineContext, type Result } from '../../core/machine.js';
import type { ValueOf } from '../../core/schema.js';
import { defineBlock } from '../../machines/block.js';
import { tokenAfter } from '../locks/tokens.js';
import { inChunks } from '../store/chunks.js';
import { stringBytes } from '../store/heap-bytes.js';
import {
  chunkCodec,
  claimAnswer,
  scheduleCommand,
  type ClaimAnswer,
  type ScheduleCommand,
  type runnerSchema,
  type scheduleSchema,
} from './codecs.js';

export const schedules = defineBlock({
  name: 'quorate.schedules',
  encoding: 'binary',
  machine: () => new ScheduleMachine(),
});

type Saved = ValueOf<typeof scheduleSchema>;
type Claim = Extract<ScheduleCommand, { type: 'claim' }>;

type Mutable<T> = { -readonly [Field in keyof T]: T[Field] };
type Counted = Mutable<ValueOf<typeof runnerSchema>>;

/** `runners` is by id. */
type State = Mutable<Saved> & { readonly runners: Map<string, Counted> };

/** This runner has shown that it is alive, so the newer ones take over from it with no gap. Returns its `attendedSince`. */
function vouch(state: State, runner: string): number {
  const { runners } = state;
  state.lastHeard = runners.get(runner)?.timetable ?? state.lastHeard;
  const since = runners.get(runner)?.attendedSince ?? Infinity;
  for (const other of runners.values()) other.attendedSince = Math.min(other.attendedSince, since);
  return since;
}

/** The periods that have ended are kept until a later run has finished, but only this many. */
const MAX_ENDED_PERIODS = 16;

/** Makes the open periods those of the runners' timetables, or else of the one heard last. True if that has changed any. */
function followRunners(state: State, time: number): boolean {
  const unopened = new Set(Array.from(state.runners.values(), ({ timetable }) => timetable));
  const isUnattended = unopened.size === 0;
  if (isUnattended) unopened.add(state.lastHeard);
  const startOf = (timetable: string): number =>
    (isUnattended ? state.periods.findLast((period) => period.timetable === timetable)?.until : undefined) ??
    time;
  const open = state.periods.filter(({ until }) => until === Infinity);
  const ending = open.filter(({ timetable }) => !unopened.delete(timetable));
  if (ending.length + unopened.size === 0) return false;
  const ended = [
    ...state.periods.filter(({ until }) => until < Infinity && until > state.finished),
    ...ending.map((period) => ({ ...period, until: time })),
  ];
  state.periods = [
    ...ended.slice(-MAX_ENDED_PERIODS),
    ...open.filter((period) => !ending.includes(period)),
    ...Array.from(unopened, (timetable) => ({ timetable, from: startOf(timetable), until: Infinity })),
  ];
  state.edition++;
  return true;
}

/** Roughly the memory of each record, without its strings. */
const HELD_BYTES = { schedule: 450, period: 80, runner: 200 };

const bytesOf = ({ name, periods, runners }: State): number =>
  periods.reduce(
    (sum, { timetable }) => sum + HELD_BYTES.period + stringBytes(timetable),
    HELD_BYTES.schedule + stringBytes(name) + runners.size * HELD_BYTES.runner,
  );

/**
 * Which occurrences of each schedule are done, and who runs the current one. It knows nothing of cron: runners name the
 * times, and it checks them against the log's. It notifies a schedule's name when its runners should claim again.
 */
export class ScheduleMachine implements Machine {
  heldBytes = 0;
  readonly #schedules = new Map<string, State>();
  #lastToken = 0n;

  apply(bytes: Buffer, context: MachineContext): Result {
    const command = scheduleCommand.decode(bytes);
    invariant(command, 'A schedule got a command that it cannot read.');
    if (command.type === 'claim') return claimAnswer.encode(this.#claim(command, context));
    const state = this.#schedules.get(command.schedule);
    if (!state) return false;
    if (command.type !== 'delete') vouch(state, command.runner);
    switch (command.type) {
      case 'finish':
        state.finished = Math.max(state.finished, command.dueAt);
        this.#endRun(state, command.runner, context);
        return true;
      case 'leave':
        this.#removeRunner(state, command.runner, context);
        return true;
      case 'delete':
        if (state.runners.size > 0) return false;
        this.heldBytes -= bytesOf(state);
        return this.#schedules.delete(state.name);
    }
  }

  sessionEnded(context: MachineContext): void {
    for (const state of this.#schedules.values())
      for (const [runner, { session }] of state.runners)
        if (session === context.session) this.#removeRunner(state, runner, context);
  }

  /** Runners learn all that they need from their claims. */
  query(): Result {
    return null;
  }

  *snapshot(): Iterable<Buffer> {
    yield chunkCodec.encode({ type: 'lastToken', token: String(this.#lastToken) });
    for (const states of inChunks(this.#schedules.values(), bytesOf)) {
      const items = states.map((state) => ({
        ...state,
        runners: Array.from(state.runners, ([id, runner]) => ({ id, ...runner })),
      }));
      yield chunkCodec.encode({ type: 'schedules', items });
    }
  }

  restore(bytes: Buffer): void {
    const chunk = chunkCodec.decode(bytes);
    invariant(chunk, 'The schedules in the snapshot cannot be read.');
    if (chunk.type === 'lastToken') this.#lastToken = BigInt(chunk.token);
    else
      for (const { runners, ...saved } of chunk.items)
        this.#add({ ...saved, runners: new Map(runners.map(({ id, ...runner }) => [id, runner])) });
  }

  #claim(claim: Claim, context: MachineContext): ClaimAnswer {
    const { time, session, tokenFloor } = context;
    const state = this.#schedules.get(claim.schedule) ?? this.#create(claim, context);
    if (!state.runners.has(claim.runner)) this.#addRunner(state, claim, context);
    const attendedSince = vouch(state, claim.runner);
    this.#endRun(state, claim.runner, context);
    if (state.holder) return { type: 'busy' };
    if (claim.isRollCall) context.notify(state.name);

    if (state.started <= state.finished) {
      const { periods, edition, finished: doneUntil } = state;
      const isInDoubt = [...state.runners.values()].some((other) => other.attendedSince < attendedSince);
      const isCurrent =
        claim.doneUntil === doneUntil &&
        claim.attendedSince === attendedSince &&
        claim.edition === edition &&
        time <= claim.validUntil;
      if (!isCurrent || claim.dueAt <= doneUntil || claim.dueAt > time)
        return { type: 'idle', time, doneUntil, attendedSince, isInDoubt, periods, edition };
      state.started = claim.dueAt;
      state.attempt = 0;
    }
    state.holder = claim.runner;
    const token = String((this.#lastToken = tokenAfter(this.#lastToken, tokenFloor)));
    return { type: 'granted', dueAt: state.started, attempt: ++state.attempt, token, session };
  }

  #create({ schedule: name }: Claim, context: MachineContext): State {
    const { time } = context;
    const times = { periods: [], edition: 0, lastHeard: '', started: time, finished: time };
    const state = { name, ...times, attempt: 0, holder: '', runners: new Map<string, Counted>() };
    if (!context.hasRoomFor(bytesOf(state))) throw stateFull();
    this.#add(state);
    return state;
  }

  #add(state: State): void {
    this.#schedules.set(state.name, state);
    this.heldBytes += bytesOf(state);
  }

  /** It needs no room in the state, so that a schedule which makes room still runs after a restart. */
  #addRunner(state: State, { runner, timetable }: Claim, context: MachineContext): void {
    const { time, session } = context;
    this.heldBytes -= bytesOf(state);
    state.runners.set(runner, { session, timetable, attendedSince: time });
    this.#runnersChanged(state, context);
  }

  #removeRunner(state: State, runner: string, context: MachineContext): void {
    this.heldBytes -= bytesOf(state);
    state.runners.delete(runner);
    this.#runnersChanged(state, context);
    this.#endRun(state, runner, context);
  }

  #runnersChanged(state: State, context: MachineContext): void {
    if (followRunners(state, context.time)) context.notify(state.name);
    this.heldBytes += bytesOf(state);
  }

  #endRun(state: State, runner: string, context: MachineContext): void {
    if (state.holder !== runner) return;
    state.holder = '';
    context.notify(state.name);
  }
}
