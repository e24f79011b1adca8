import { join } from 'node:path';
import type { CrashMark, Env, Logger } from '../../../lib/core/env.js';
import type { MachineContext } from '../../../lib/core/machine.js';
import type { Refusal } from '../../../lib/core/services/replication.js';
import { printable } from '../../../lib/util/printable.js';
import type { HostedMachine } from './machines.js';

/** The leading dot makes storage ignore this file. */
const MARK_FILE = '.applying';

const SKIP_CURE =
  'If that happens at every start, add the entry to skip_entries of REPLICA at every member, and restart them all.';
const DUE_AT_CURE = 'If that happens at every start, correct dueAt, and restart every member.';

export type Hook = 'advance' | 'sessionEnded';

/** INDEX@TIME for a command. For a hook, its name and the number of its machine follow. */
export const isEntryId = (text: string): boolean =>
  /^[1-9]\d*@\d+(\/(advance|sessionEnded)\/[1-9]\d*)?$/.test(text);

/** The time distinguishes this entry from the entry that a later cluster has at the same index. */
const idOf = ({ position, time }: MachineContext): string => `${position.index}@${time}`;

const SKIPPED: Refusal = {
  code: 'REJECTED',
  message: 'This command was not applied, because skip_entries of REPLICA lists it.',
};

/** Names the call to a user's machine that hangs or crashes the process, and skips those that the operator lists. */
export class ReplayGuard {
  readonly #skipped: ReadonlySet<string>;
  /** The index from which `advance` is skipped, by the part of the entry id after the `@`. */
  readonly #advanceSkippedFrom = new Map<string, number>();
  #mark: CrashMark | undefined;
  /** Calls are marked only in the replay after an unclean exit, so that normal operation does not pay for the writes. */
  #isMarking = false;
  #isMarked = false;

  constructor(
    private readonly log: Logger,
    skipped: readonly string[],
  ) {
    this.#skipped = new Set(skipped);
    for (const id of skipped) {
      const [index, rest = ''] = id.split('@');
      const from = Math.min(Number(index), this.#advanceSkippedFrom.get(rest) ?? Infinity);
      if (rest.includes('/advance/')) this.#advanceSkippedFrom.set(rest, from);
    }
  }

  /** A mark that the last run left is only reported, and never stops the start, because a kill can hit any command. */
  open({ openCrashMark }: Pick<Env, 'openCrashMark'>, directory: string): void {
    this.#mark = openCrashMark?.(join(directory, MARK_FILE), 'quorate: This process hangs in %s');
    const left = this.#mark?.left;
    this.#isMarking = left !== undefined;
    if (left && ![...this.#skipped].some((id) => left.startsWith(`entry ${id},`)))
      this.log.warn({}, `The last run ended while it applied ${printable(left)}`);
  }

  /** Call this before each command to a user's machine. Returns a refusal if the command must be skipped. */
  enterCommand(machine: string, context: MachineContext): Refusal | undefined {
    if (this.#skipped.size > 0 && this.#skipped.has(idOf(context))) {
      this.log.warn({}, `Skipped entry ${idOf(context)}, a command to machine "${machine}".`);
      return SKIPPED;
    }
    if (this.#marks(context)) this.#write(`entry ${idOf(context)}, a command to`, machine);
    return undefined;
  }

  /**
   * False if the call must be skipped. The id names the machine, so that other machines still learn of the session's
   * end.
   */
  enterSessionEnded({ name, number }: HostedMachine, context: MachineContext): boolean {
    const id = `${idOf(context)}/sessionEnded/${number}`;
    if (this.#skipped.has(id)) {
      this.log.warn({}, `Skipped entry ${id}, sessionEnded of machine "${name}".`);
      return false;
    }
    if (this.#marks(context)) this.#write(`entry ${id}, sessionEnded of`, name);
    return true;
  }

  /**
   * False if the call must be skipped. After one skip, the machine would still be due at the next entry, and hang
   * there. So this id has the due time in place of the entry's time. The skip holds from the id's index on, until a
   * command changes the due time.
   */
  enterAdvance({ name, number }: HostedMachine, context: MachineContext, dueAt: number): boolean {
    const { index } = context.position;
    const rest = `${Math.max(0, Math.floor(dueAt))}/advance/${number}`;
    const from = this.#advanceSkippedFrom.get(rest) ?? Infinity;
    if (index === from) this.log.warn({}, `Skipped entry ${index}@${rest}, advance of machine "${name}".`);
    if (index >= from) return false;
    if (this.#marks(context)) this.#write(`entry ${index}@${rest}, advance of`, name);
    return true;
  }

  /** A call of `dueAt` belongs to no entry, and so cannot be skipped. */
  enterDueAt({ name }: HostedMachine, context: MachineContext): void {
    if (this.#marks(context)) this.#write('dueAt of', name, DUE_AT_CURE);
  }

  /** Clears the mark, so that the last call is not blamed for what follows it. */
  clear(): void {
    if (this.#isMarked) this.#mark?.write('');
    this.#isMarked = false;
  }

  /** Call this whenever applying yields to the event loop. */
  leave(isReplaying: boolean): void {
    if (!this.#isMarking) return;
    this.clear();
    this.#isMarking = isReplaying;
    if (!isReplaying) this.#mark?.stop();
  }

  /** Removes the mark only once, because a shared directory may have its next holder by the second call. */
  close(): void {
    this.#mark?.remove();
    this.#mark = undefined;
  }

  #marks(context: MachineContext): boolean {
    return this.#isMarking && context.isReplay;
  }

  #write(call: string, machine: string, cure = SKIP_CURE): void {
    this.#mark?.write(`${call} machine ${JSON.stringify(machine)}. ${cure}`);
    this.#isMarked = true;
  }
}
