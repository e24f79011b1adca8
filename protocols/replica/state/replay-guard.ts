import { join } from 'node:path';
import type { CrashMark, Env, Logger } from '../../../lib/core/env.js';
import { printable } from '../../../lib/util/printable.js';
import type { MachineContext } from '../../../lib/core/machine.js';
import type { Refusal } from '../../../lib/core/services/replication.js';

/** With the dot, storage passes it over. */
const MARK_FILE = '.applying';

const CURE =
  'If that happens at every start, add the entry to skip_entries of REPLICA at every member, and restart them all.';

/** The time tells it from the entry that a later cluster has at the same index. */
const idOf = ({ position, time }: MachineContext): string => `${position.index}@${time}`;

export const isEntryId = (text: string): boolean => /^[1-9]\d*@\d+$/.test(text);

const SKIPPED: Refusal = {
  code: 'REJECTED',
  message: 'This command was not applied, because skip_entries of REPLICA lists it.',
};

/** Names a command to a user's machine that hangs or crashes the process, and refuses those that the operator lists. */
export class ReplayGuard {
  readonly #skipped: ReadonlySet<string>;
  #mark: CrashMark | undefined;
  /** Only the replay after an unfinished run is marked, so no other command pays for it. */
  #isCareful = false;
  #isMarked = false;

  constructor(
    private readonly log: Logger,
    skipped: readonly string[],
  ) {
    this.#skipped = new Set(skipped);
  }

  /** A kill may strike during any command, so a mark is reported, and never stops a start. */
  open({ openCrashMark }: Env, directory: string): void {
    this.#mark = openCrashMark?.(join(directory, MARK_FILE), `quorate: This process hangs in %s. ${CURE}`);
    const left = this.#mark?.left;
    this.#isCareful = left !== undefined;
    if (left && ![...this.#skipped].some((id) => left.startsWith(`entry ${id},`)))
      this.log.warn({}, `The last run ended while it applied ${printable(left)}. ${CURE}`);
  }

  /** Call it before each command to a user's machine. It gives a refusal if that must not be applied. */
  enter(machine: string, context: MachineContext): Refusal | undefined {
    if (this.#skipped.size > 0 && this.#skipped.has(idOf(context))) {
      this.log.warn({}, `Skipped entry ${idOf(context)}, a command to machine "${machine}".`);
      return SKIPPED;
    }
    if (!this.#isCareful || !context.isReplay) return undefined;
    this.#mark?.write(`entry ${idOf(context)}, a command to machine ${JSON.stringify(machine)}`);
    this.#isMarked = true;
    return undefined;
  }

  /** Call it when applying yields. */
  leave(isReplaying: boolean): void {
    if (!this.#isCareful) return;
    if (this.#isMarked) this.#mark?.write('');
    this.#isMarked = false;
    this.#isCareful = isReplaying;
    if (!isReplaying) this.#mark?.stop();
  }

  close(): void {
    this.#mark?.remove();
  }
}
