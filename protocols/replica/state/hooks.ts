import type { Logger } from '../../../lib/core/env.js';
import { messageOf, QuorateError } from '../../../lib/core/errors.js';
import { describeValue } from '../../../lib/core/names.js';
import type { EntryContext } from './context.js';
import { refusalOf, type HostedMachine, type Machines } from './machines.js';
import { digestOf, withDigest } from './outcome.js';
import type { Hook, ReplayGuard } from './replay-guard.js';

/** The wait between `tick` entries for a machine that `advance` does not bring up to date. The wait doubles each time. */
const BACKOFF_MS = { first: 1, most: 1000 };

/** A user's machine that was still due after its last `advance`. */
interface Overdue {
  /** The `expiryTime` of that call, and how far `dueAt` was behind it. */
  readonly at: number;
  readonly lagMs: number;
  readonly backoffMs: number;
}

/**
 * Calls the hooks, `advance` and `sessionEnded`, which change a machine without a command.
 *
 * A throw in a built-in machine is our bug, and stops the member. A user's machine must not be able to stop every
 * member or to flood the log, so its hooks are guarded. Calling a hook changes none of REPLICA's own replicated state,
 * because whether the hook exists depends on the member's code, and a deploy may add it.
 */
export class Hooks {
  readonly #overdue = new WeakMap<HostedMachine, Overdue>();
  /** The hooks whose last call failed. Only the first failure in a row is logged. */
  readonly #failing = new Set<string>();

  constructor(
    private readonly context: EntryContext,
    private readonly guard: ReplayGuard,
    private readonly log: Logger,
  ) {}

  /** The `expiryTime` at which the log next needs an entry. */
  dueAt(machines: Machines): number {
    let dueAt = Infinity;
    for (const hosted of machines.used.values())
      dueAt = Math.min(
        dueAt,
        hosted.isUserMachine
          ? this.#nextTickFor(hosted)
          : (hosted.machine.dueAt?.(hosted.version) ?? Infinity),
      );
    return dueAt;
  }

  /** Call it before each batch. A user's machine is advanced only if it is due. */
  advance(machines: Machines): void {
    for (const hosted of machines.used.values()) {
      if (!hosted.isUserMachine) hosted.machine.advance?.(this.context.for(hosted));
      else if (hosted.machine.dueAt) this.#advanceIfDue(hosted);
    }
  }

  sessionEnded(machines: Machines): void {
    const { context } = this;
    for (const hosted of machines.used.values()) {
      if (!hosted.isUserMachine) hosted.machine.sessionEnded?.(context.for(hosted));
      else if (hosted.machine.sessionEnded && this.guard.enterSessionEnded(hosted, context))
        this.#call(hosted, 'sessionEnded');
    }
  }

  #nextTickFor(hosted: HostedMachine): number {
    const dueAt = this.#dueAtOf(hosted);
    const overdue = this.#overdue.get(hosted);
    return overdue && dueAt <= overdue.at ? overdue.at + overdue.backoffMs : dueAt;
  }

  #advanceIfDue(hosted: HostedMachine): void {
    const { context, guard } = this;
    const at = context.expiryTime;
    guard.enterDueAt(hosted, context);
    let dueAt = this.#dueAtOf(hosted);
    if (dueAt <= at && guard.enterAdvance(hosted, context, dueAt)) {
      this.#call(hosted, 'advance');
      guard.enterDueAt(hosted, context);
      dueAt = this.#dueAtOf(hosted);
    }
    if (dueAt > at) return void this.#overdue.delete(hosted);
    // A machine may work off a backlog a part at a time. It is slowed only while it gets no closer to the present.
    const lagMs = at - dueAt;
    const last = this.#overdue.get(hosted);
    const backoffMs =
      last && lagMs >= last.lagMs ? Math.min(2 * last.backoffMs, BACKOFF_MS.most) : BACKOFF_MS.first;
    this.#overdue.set(hosted, { at, lagMs, backoffMs });
  }

  /** Infinity unless the machine gives a time. */
  #dueAtOf(hosted: HostedMachine): number {
    if (!hosted.machine.dueAt) return Infinity;
    try {
      const dueAt: unknown = hosted.machine.dueAt(hosted.version) ?? Infinity;
      if (typeof dueAt !== 'number' || Number.isNaN(dueAt))
        throw new TypeError(`It must return a time, or undefined for none, not ${describeValue(dueAt)}.`);
      this.#succeeded(hosted, 'dueAt');
      return dueAt;
    } catch (error) {
      this.#failed(hosted, 'dueAt', error, 'Its advance is not called until dueAt returns a time.');
      return Infinity;
    }
  }

  /**
   * As in `apply`, a throw undoes nothing. The throw goes into the checksum, so a hook that throws at only one member
   * is detected.
   */
  #call(hosted: HostedMachine, hook: Hook): void {
    const { context } = this;
    hosted.changedAt = hosted.hookCalledAt = context.index;
    try {
      hosted.machine[hook]?.(context.for(hosted));
      this.#succeeded(hosted, hook);
    } catch (error) {
      if (error instanceof QuorateError && error.code === 'MACHINE_TOO_OLD') throw error;
      hosted.checksum = withDigest(hosted.checksum, digestOf(refusalOf(error)));
      this.#failed(hosted, hook, error, `What it had changed at log index ${context.index} stays.`);
    }
  }

  #succeeded({ name }: HostedMachine, hook: Hook | 'dueAt'): void {
    if (this.#failing.size > 0) this.#failing.delete(`${hook} ${name}`);
  }

  #failed({ name }: HostedMachine, hook: Hook | 'dueAt', error: unknown, effect: string): void {
    if (this.#failing.has(`${hook} ${name}`)) return;
    this.#failing.add(`${hook} ${name}`);
    this.log.error(
      { machine: name, err: error },
      `Machine "${name}" failed in ${hook}: ${messageOf(error)} ${effect}`,
    );
  }
}
