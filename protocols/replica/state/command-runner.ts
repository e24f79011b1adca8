import { Buffer } from 'node:buffer';
import { QuorateError } from '../../../lib/core/errors.js';
import type { Result } from '../../../lib/core/machine.js';
import { describeValue } from '../../../lib/core/names.js';
import type { Refusal, ReplicationHost } from '../../../lib/core/services/replication.js';
import { BatchReader } from '../../../lib/wire/batch.js';
import { EntryContext } from './context.js';
import { refusalOf, type HostedMachine } from './machines.js';
import type { Outcome } from './outcome.js';
import type { ReplayGuard } from './replay-guard.js';
import { commandRefusal, costOf, fullRefusal, hasRoomFor, hasRoomForKey } from './state-size.js';
import type { State } from './state.js';

const isResult = (value: unknown): value is Result =>
  typeof value === 'string' ||
  typeof value === 'number' ||
  typeof value === 'boolean' ||
  value === null ||
  Buffer.isBuffer(value);

/**
 * Refuses a value that is not a `Result`. Such a value could be neither checksummed nor saved, and would stop every
 * member.
 */
export function checkedResult(method: 'apply' | 'query', value: unknown): Outcome {
  if (isResult(value)) return value;
  const effect = method === 'apply' ? ' The command has taken effect, so do not repeat it.' : '';
  return {
    code: 'BAD_RESULT',
    message: `${method} must return null, a boolean, a number, a string or a Buffer, not ${describeValue(value)}.${effect}`,
  };
}

/** A throw counts as false. A machine that cannot read a command reports that in `apply`. */
function freesMemory({ machine }: HostedMachine, command: Buffer): boolean {
  try {
    return machine.freesMemory?.(command) ?? false;
  } catch {
    return false;
  }
}

/** Gives one command to its machine, unless the size limit or `skip_entries` refuses it. */
export class CommandRunner {
  readonly context: EntryContext;
  /** How many commands the size limit has refused since this member started. */
  refusals = 0;

  constructor(
    host: Pick<ReplicationHost, 'event' | 'hasListeners' | 'notified'>,
    private readonly guard: ReplayGuard,
    private readonly state: () => State,
  ) {
    const mayGrowBy = (bytes: number): boolean => {
      const hasRoom = hasRoomFor(state(), bytes);
      if (!hasRoom) this.refusals++;
      return hasRoom;
    };
    this.context = new EntryContext(host, mayGrowBy, () => state().limits.least.bytes);
  }

  run(hosted: HostedMachine, cursor: BatchReader): Outcome {
    const { machine } = hosted;
    if (hosted.isUserMachine) return this.#runGuarded(hosted, cursor.view());
    const context = this.context.for(hosted);
    try {
      return machine.applyInPlace
        ? machine.applyInPlace(cursor.batch, cursor.start, cursor.end, context)
        : machine.apply(cursor.view(), context);
    } catch (error) {
      return this.#refusalOf(hosted, error);
    }
  }

  /** `entry` is an idempotency key and a command. */
  runOnce(hosted: HostedMachine, entry: Buffer, expiresAt: number): Outcome {
    const state = this.state();
    const { isFormat1 } = this.context;
    return state.keyed.once(hosted.name, entry, expiresAt, isFormat1, (command) =>
      isFormat1 || hasRoomForKey(state) || freesMemory(hosted, command)
        ? this.run(hosted, BatchReader.atWhole(command))
        : this.#refuse(fullRefusal(state)),
    );
  }

  #runGuarded(hosted: HostedMachine, command: Buffer): Outcome {
    const refusal = this.#meter(hosted, command) ?? this.guard.enterCommand(hosted.name, this.context);
    if (refusal) return refusal;
    try {
      return checkedResult('apply', hosted.machine.apply(command, this.context.for(hosted)));
    } catch (error) {
      return this.#refusalOf(hosted, error);
    }
  }

  #refusalOf(hosted: HostedMachine, error: unknown): Refusal {
    const refusal = refusalOf(error);
    // Members with newer code apply this command, so refusing it here would make the replicas diverge.
    if (error instanceof QuorateError && error.code === 'MACHINE_TOO_OLD') throw error;
    return refusal.code === 'STATE_FULL' && !hosted.isMetered ? fullRefusal(this.state()) : refusal;
  }

  /** Counts the command towards the size of its machine, or returns the refusal if there is no room. */
  #meter(hosted: HostedMachine, command: Buffer): Refusal | undefined {
    if (!hosted.isMetered || this.context.isFormat1) return undefined;
    const refusal = freesMemory(hosted, command) ? undefined : commandRefusal(this.state(), hosted, command);
    if (refusal) return this.#refuse(refusal);
    hosted.commandBytes += costOf(command);
    return undefined;
  }

  #refuse(refusal: Refusal): Refusal {
    this.refusals++;
    return refusal;
  }
}
