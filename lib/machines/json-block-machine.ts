import type { Logger } from '../core/env.js';
import type { MachineContext } from '../core/machine.js';
import { JsonMachine, RESTORED, type Code } from './json-machine.js';
import type { BlockContext, BlockMachine } from './state-machine.js';

/**
 * Adapts the machine of a JSON block to REPLICA. The adapter has a hook only if the user's machine has it, because a
 * call of a hook costs a checkpoint.
 */
export class JsonBlockMachine extends JsonMachine {
  readonly restoredEvent = RESTORED;
  sessionEnded?: (context: MachineContext) => void;
  dueAt?: (version: number) => number | undefined;
  advance?: (context: MachineContext) => void;

  constructor(name: string, machine: BlockMachine, code: Code, log: Logger) {
    super(name, machine, code, log);
    if (machine.sessionEnded)
      this.sessionEnded = (context) => this.change(context, (own) => machine.sessionEnded?.(own));
    if (!machine.advance) return;
    this.dueAt = (version) => machine.dueAt?.({ version });
    this.advance = (context) => this.change(context, (own) => machine.advance?.(own));
  }

  override contextFor(context: MachineContext): BlockContext {
    return { ...super.contextFor(context), expiryTime: context.expiryTime };
  }
}
