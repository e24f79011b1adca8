import type { Clock } from '../../../lib/util/clock.js';
import type { Logger } from '../../../lib/core/env.js';
import { QuorateError } from '../../../lib/core/errors.js';
import { limits } from '../../../lib/core/limits.js';
import type { Member } from '../../../lib/core/member.js';
import { ownerOf } from '../../../lib/core/incarnation.js';
import type { Call } from '../../../lib/core/services/replication.js';
import { CallQueue, costOf } from './call-queue.js';
import type { State } from '../state/state.js';

/**
 * A member registers soon after it joins the view. Waiting this long before deferring keeps all calls in order in an
 * ordinary start.
 */
const REGISTRATION_GRACE_MS = 1000;
/** The other half of `limits.waitingBytes` is kept for calls to other machines. */
export const MAX_DEFERRED_BYTES = limits.waitingBytes / 2;
const WARN_AFTER_MS = 10_000;

interface Deferral {
  /** A command, and all later calls to its machine. */
  readonly calls: CallQueue;
  warnAt: number;
}

/**
 * Defers the first command to a machine, and later calls to that machine, until all members have the machine. A member
 * that lacks a machine would stop at its first command. The log has the final say: see
 * `Declarations.refusalOfFirstUse`.
 */
export class FirstUse {
  /** The number of deferred calls, and the memory that they hold. */
  length = 0;
  bytes = 0;
  readonly #deferrals = new Map<string, Deferral>();
  #grace = { memberIds: '', endsAt: 0 };

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly log: Logger,
    private readonly state: () => Pick<State, 'machines' | 'declarations' | 'sessions'>,
    private readonly viewMembers: () => readonly Member[],
  ) {}

  isUsed(machine: string): boolean {
    return this.state().machines.used.has(machine);
  }

  isDeferring(machine: string): boolean {
    return this.#deferrals.has(machine);
  }

  /** Text that completes "waiting for ...". Undefined if a command to this machine may be sent. */
  obstacle(machine: string): string | undefined {
    if (this.isUsed(machine)) return undefined;
    const lacking = this.state().declarations.lacking(machine);
    const unknown = this.#unregistered().filter(({ name }) => !lacking.includes(name));
    const reasons = [
      lacking.length > 0 &&
        `It is missing at ${lacking.join(', ')}. Deploy it there, or close those members. A voter that is down counts until it is removed.`,
      unknown.length > 0 &&
        `The leader has not heard from ${unknown.map(({ name }) => name).join(', ')} whether it is there.`,
    ].filter(Boolean);
    if (reasons.length === 0) return undefined;
    return `every member to have machine "${machine}". ${reasons.join(' ')}`;
  }

  /** Whether the only obstacle is members that have just joined. */
  isInGrace(machine: string): boolean {
    if (this.state().declarations.lacking(machine).length > 0) return false;
    const memberIds = this.#unregistered()
      .map(({ id }) => id)
      .join();
    const now = this.clock.now();
    if (memberIds !== this.#grace.memberIds) this.#grace = { memberIds, endsAt: now + REGISTRATION_GRACE_MS };
    return now < this.#grace.endsAt;
  }

  defer(call: Call): void {
    const { machine } = call;
    if (this.bytes + costOf(call) > MAX_DEFERRED_BYTES) {
      const message = `Too many calls already wait for every member to have machine "${machine}". Have fewer in flight until the deploy has ended.`;
      return call.reject(new QuorateError('OVERLOADED', message));
    }
    const deferral = this.#deferrals.get(machine) ?? {
      calls: new CallQueue(),
      warnAt: this.clock.now() + WARN_AFTER_MS,
    };
    this.#deferrals.set(machine, deferral);
    deferral.calls.push(call);
    this.length++;
    this.bytes += costOf(call);
  }

  /** The calls that need wait no longer, in their order. */
  takeReady(): Call[] {
    return [...this.#deferrals].flatMap(([machine, { calls }]) => {
      const isClear = this.obstacle(machine) === undefined;
      const ready: Call[] = [];
      // A query waits only for the commands before it.
      for (let call; (call = calls.first) && (isClear || call.withdrawn || call.kind === 'query');) {
        ready.push(calls.shift());
        this.#forget(call);
      }
      if (calls.length === 0) this.#deferrals.delete(machine);
      return ready;
    });
  }

  tick(): void {
    for (const [machine, deferral] of this.#deferrals) {
      for (const call of deferral.calls.remove(({ withdrawn }) => withdrawn)) this.#forget(call);
      if (deferral.calls.length === 0) this.#deferrals.delete(machine);
      const obstacle = this.clock.now() >= deferral.warnAt && this.obstacle(machine);
      if (!obstacle) continue;
      deferral.warnAt = Infinity;
      this.log.warn({ machine }, `A command waits for ${obstacle}`);
    }
  }

  takeAll(): Call[] {
    const all = [...this.#deferrals.values()].flatMap(({ calls }) => calls.takeAll());
    this.#deferrals.clear();
    this.length = this.bytes = 0;
    return all;
  }

  /** The members of the view that have no session. The log's declarations under their names may be from older code. */
  #unregistered(): Member[] {
    const owners = new Set(
      Array.from(this.state().sessions.ofMembers, ({ settings }) => ownerOf(settings.nonce)?.id),
    );
    return this.viewMembers().filter(({ id }) => !owners.has(id));
  }

  #forget(call: Call): void {
    this.length--;
    this.bytes -= costOf(call);
  }
}
