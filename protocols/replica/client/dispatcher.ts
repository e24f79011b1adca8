import type { Call } from '../../../lib/core/services/replication.js';
import { CallQueue } from './call-queue.js';
import type { FirstUse } from './first-use.js';
import type { Reads } from './reads.js';
import type { ClientSession } from './session.js';

/** What decides whether a call to a machine may be sent yet. */
export interface MachineStatus {
  isUsers(machine: string): boolean;
  /** False while that machine's state here may come from a wrong replay. */
  isVerified(machine: string): boolean;
  /** Until a majority has said which machines it has, a first command might stop that majority. */
  isMajorityDeclared(): boolean;
}

/**
 * Holds the calls that have not left this member, and hands each to `Commands` or `Reads` once it may go. Calls keep
 * their order, except that those which wait for members to have their machine are overtaken.
 */
export class Dispatcher {
  readonly waiting = new CallQueue();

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

  /** Call it only while a leader is known, because a command that has a number can no longer be withdrawn. */
  dispatch(): void {
    const { waiting, firstUse } = this;
    if (firstUse.length > 0 && !this.session.commands?.hasUndecidedFirstUse)
      waiting.prepend(firstUse.takeReady());
    for (let call; (call = waiting.first) && this.#dispatchOne(call);) waiting.shift();
  }

  /** A member that lacks the machine has registered while the command was on its way, so the log has refused it. */
  takeBack(call: Call): void {
    call.sent = false;
    if (!call.withdrawn) this.firstUse.defer(call);
  }

  #isBeforeUse(machine: string): boolean {
    return this.machines.isUsers(machine) && !this.firstUse.isUsed(machine);
  }

  /** False if the call, and so all behind it, must go on waiting. */
  #dispatchOne(call: Call): boolean {
    const { machine } = call;
    if (call.withdrawn) return true;
    if (this.session.hasJoined ? !this.machines.isVerified(machine) : this.machines.isUsers(machine))
      return false;
    if (this.firstUse.length > 0 && this.firstUse.isDeferring(machine)) return this.#defer(call);
    return this.#isBeforeUse(machine) ? this.#dispatchBeforeUse(call) : this.#send(call);
  }

  /** The log takes or refuses a batch's commands to one machine together. No call may overtake them until it has. */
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
    commands.lastBeforeUse.set(machine, commands.numbered);
    return true;
  }

  /** Not while part of a refused batch has yet to be taken back, since that goes first. */
  #defer(call: Call): boolean {
    if (this.session.commands?.hasUndecidedFirstUse) return false;
    this.firstUse.defer(call);
    return true;
  }

  #send(call: Call): boolean {
    const { commands } = this.session;
    if (call.kind === 'query' && this.reads.hasRoom) this.reads.add(call, commands?.numbered ?? 0);
    else if (call.kind === 'command' && commands?.hasRoom && this.machines.isMajorityDeclared())
      commands.add(call);
    else return false;
    return true;
  }
}
