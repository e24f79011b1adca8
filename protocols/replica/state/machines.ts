import { format } from 'node:util';
import { messageOf, QuorateError } from '../../../lib/core/errors.js';
import type { Machine, MachineFactories } from '../../../lib/core/machine.js';
import type { Refusal } from '../../../lib/core/services/replication.js';
import type { Measurement } from './state-size.js';

/** A machine's own failure keeps its code. Whatever else is thrown rejects the call. */
export const refusalOf = (error: unknown): Refusal => ({
  code: error instanceof QuorateError ? error.code : 'REJECTED',
  // A snapshot stores it as text, and a user's error may have any message.
  message: format('%s', messageOf(error)),
});

export function asMachineFailure<T>(name: string, step: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    throw new QuorateError('MACHINE_FAILED', `Machine "${name}" failed in ${step}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

export const supportedVersion = (machine: Machine): number => machine.version ?? 1;

export const isUsers = (machine: Machine): boolean => machine.digest !== undefined;

export interface Hosted {
  readonly name: string;
  machine: Machine;
  /** The one that holds in the cluster. */
  version: number;
  /** For a user's machine: of its outcomes and events so far. */
  checksum: number;
  /** For a user's machine: the last command that this copy has applied, or 0. */
  changedAt: number;
  /** The least that its state had when it was last read. Even asking a large one for its snapshot can take long. */
  bytes: number;
  /** For a user's machine: what all its commands so far have counted for, and the log's last word on its size. */
  commandBytes: number;
  measured: Measurement;
}

/**
 * The machines of one state. One becomes part of it, and of its snapshots, with its first command. So a
 * member that lists a new machine does not force it on members that lack it.
 */
export class Machines {
  readonly used = new Map<string, Hosted>();
  /** Whether one of a user's is among them. */
  hasUsers = false;
  readonly #unused = new Map<string, Machine>();

  constructor(private readonly factories: MachineFactories) {}

  forReading(name: string): Machine {
    let machine = this.used.get(name)?.machine ?? this.#unused.get(name);
    if (!machine) this.#unused.set(name, (machine = this.#create(name)));
    return machine;
  }

  use(name: string, version: number): Hosted {
    const hosted = {
      name,
      machine: this.forReading(name),
      version,
      checksum: 0,
      changedAt: 0,
      bytes: 0,
      commandBytes: 0,
      measured: { bytes: 0, commandBytes: 0, longest: 0, failure: '' },
    };
    checkSupport(hosted, version);
    this.used.set(name, hosted);
    this.#unused.delete(name);
    this.hasUsers ||= isUsers(hosted.machine);
    return hosted;
  }

  ofUsers(): Hosted[] {
    return [...this.used.values()].filter(({ machine }) => isUsers(machine));
  }

  /** Frees the users' machines for a restore. Only queries can reach those, and they wait. */
  emptyUsers(): void {
    for (const hosted of this.ofUsers()) hosted.machine = this.#create(hosted.name);
  }

  raise(hosted: Hosted, version: number): void {
    checkSupport(hosted, version);
    while (hosted.version < version) {
      hosted.version++;
      asMachineFailure(hosted.name, 'upgrade', () => hosted.machine.upgrade?.(hosted.version));
    }
  }

  #create(name: string): Machine {
    const create = this.factories.get(name);
    if (create) return asMachineFailure(name, 'its factory', create);
    throw new QuorateError(
      'UNKNOWN_MACHINE',
      `The cluster's state includes machine "${name}", which this member lacks. Pass it to Channel.open in "machines".`,
    );
  }
}

function checkSupport({ name, machine }: Hosted, version: number): void {
  if (version <= supportedVersion(machine)) return;
  throw new QuorateError(
    'MACHINE_TOO_OLD',
    `Machine "${name}" is at version ${version} in the cluster, and this member's code supports ${supportedVersion(machine)}. Run newer code: a version never goes back.`,
  );
}
