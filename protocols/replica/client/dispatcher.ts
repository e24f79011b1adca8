import type { Call } from '../../../lib/core/services/replication.js';
import { CallQueue } from './call-queue.js';
import type { FirstUse } from './first-use.js';
import type { Reads } from './reads.js';
import type { ClientSession } from './session.js';

/** What decides whether a call to a machine may be sent yet. */
export interface MachineStatus {
  isUserMachine(machine: string): boolean;
  /** False while this member's copy of the machine is being restored, or may come from a wrong replay. */
  isVerified(machine: string): boolean;
  /**
   * Whether a majority of the voters have declared their machines. Until then, a first command might stop voters that
   * lack its machine.
   */
  isMajorityDeclared(): boolean;
}

/**
 * Holds the calls that have not left this member, and hands each to `Commands` or `Reads` once it may be sent. Calls
 * keep their order, with one exception: calls that wait for every member to have their machine are overtaken.
 */
export class Dispatcher {
  readonly waiting = new CallQueue();
  /** The machine that this round of `dispatch` last found to be in use and verified. Neither changes within a round. */
  #cleared: string | undefined;

  constructor(
    private readonly session: Pick<ClientSession, 'commands' | 'hasJoined'>,
    private readonly reads: Pick<Reads, 'add' | 'hasRoom'>,
    private readonly firstUse: FirstUse,
    private readonly machines: MachineStatus,
  ) {}

  /** Whether a call may be waiting for a member to register or to leave. */
  get awaitsMembers(): boolean {
    const { first } = this.waiting;
    return this.firstUse.length > 0 || (first !== undefined && this.#isBeforeUse(first.machine));
  }

  /** Call this only while a leader is known, because a command with a sequence number can no longer be withdrawn. */
  dispatch(): void {
    const { waiting, firstUse } = this;
    if (firstUse.length > 0 && !this.session.commands?.hasUndecidedFirstUse)
      waiting.prepend(firstUse.takeReady());
    this.#cleared = undefined;
    for (let call; (call = waiting.first) && this.#dispatchOne(call);) waiting.shift();
  }

  /**
   * Defers a command that the log has refused, because a member that lacks the machine registered while the command was
   * in flight.
   */
  takeBack(call: Call): void {
    call.sent = false;
    if (!call.withdrawn) this.firstUse.defer(call);
  }

  #isBeforeUse(machine: string): boolean {
    return this.machines.isUserMachine(machine) && !this.firstUse.isUsed(machine);
  }

  /** False if this call must go on waiting, and with it all later calls. */
  #dispatchOne(call: Call): boolean {
    const { machine } = call;
    if (call.withdrawn) return true;
    if (machine === this.#cleared) return this.#send(call);
    // Until this member has joined, it is still replaying, so no user's machine can count as verified.
    if (this.session.hasJoined ? !this.machines.isVerified(machine) : this.machines.isUserMachine(machine))
      return false;
    if (this.firstUse.length > 0 && this.firstUse.isDeferring(machine)) return this.#defer(call);
    if (this.#isBeforeUse(machine)) return this.#dispatchBeforeUse(call);
    this.#cleared = machine;
    return this.#send(call);
  }

  /**
   * Dispatches a call to a machine that has had no command yet. The log accepts or refuses all of a batch's commands to
   * one machine together. No later call to that machine may be sent until the log has decided.
   */
  #dispatchBeforeUse(call: Call): boolean {
    const { commands } = this.session;
    const { machine, kind } = call;
    const last = commands?.lastBeforeUse.get(machine) ?? 0;
    if (commands && last > commands.settled) {
      if (kind === 'query' || !commands.joinsBatchOf(last, call)) return false;
    } else if (kind === 'query') return this.#send(call);
    else if (!commands) return false;
    else if (this.firstUse.obstacle(machine)) return !this.firstUse.isInGrace(machine) && this.#defer(call);
    if (!this.#send(call)) return false;
    commands.lastBeforeUse.set(machine, commands.lastAssignedSeq);
    return true;
  }

  /**
   * Returns false while a first command is undecided. If that command is refused, it must be deferred ahead of this
   * call.
   */
  #defer(call: Call): boolean {
    if (this.session.commands?.hasUndecidedFirstUse) return false;
    this.firstUse.defer(call);
    return true;
  }

  #send(call: Call): boolean {
    const { commands } = this.session;
    if (call.kind === 'query' && this.reads.hasRoom) this.reads.add(call, commands?.lastAssignedSeq ?? 0);
    else if (call.kind === 'command' && commands?.hasRoom && this.machines.isMajorityDeclared())
      commands.add(call);
    else return false;
    return true;
  }
}
