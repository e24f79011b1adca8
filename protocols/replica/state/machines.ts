import { format } from 'node:util';
import { messageOf, QuorateError } from '../../../lib/core/errors.js';
import { isReservedName, type Machine, type MachineFactories } from '../../../lib/core/machine.js';
import type { Refusal } from '../../../lib/core/services/replication.js';
import type { ValueOf } from '../../../lib/core/schema.js';

/** Turns what a machine threw into a refusal. A `QuorateError` keeps its code, and any other error becomes `REJECTED`. */
export const refusalOf = (error: unknown): Refusal => ({
  code: error instanceof QuorateError ? error.code : 'REJECTED',
  // A snapshot stores the message as a string, and a user's error may have a message of any type.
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

/** `asMachineFailure` for each step of a method that may be a generator. */
export function* iterateMachine<T>(name: string, step: string, open: () => Iterable<T>): Iterable<T> {
  const items = asMachineFailure(name, step, () => open()[Symbol.iterator]());
  try {
    for (let next; !(next = asMachineFailure(name, step, () => items.next())).done;) yield next.value;
  } finally {
    items.return?.();
  }
}

export const supportedVersion = (machine: Machine): number => machine.version ?? 1;

/**
 * Whether this is a user's machine, whose code may be missing at some members, change between starts, or hang. REPLICA
 * guards against those faults. A built-in machine has a reserved name, and no `digest`, which serves only those guards.
 */
export const isUserMachine = (name: string, machine: Machine): boolean =>
  !isReservedName(name) || machine.digest !== undefined;

/**
 * The size of a metered machine. `commandBytes` is what its commands had counted for at the measurement. `longest` is
 * the length of its longest chunk. If the machine's snapshot has failed since, `failure` says why.
 */
export const measurementSchema = {
  bytes: 'long',
  commandBytes: 'long',
  longest: 'long',
  failure: 'string',
} as const;
export type Measurement = ValueOf<typeof measurementSchema>;
export type NamedMeasurement = Measurement & { readonly name: string };

/** A machine that is part of the state, with what REPLICA keeps about it. */
export interface HostedMachine {
  readonly name: string;
  /** The machine's place in the order of first use, from 1. */
  readonly number: number;
  machine: Machine;
  readonly isUserMachine: boolean;
  /** A user's machine that does not count its own memory, so the leader measures its snapshots. */
  readonly isMetered: boolean;
  /** The machine's version in the cluster. */
  version: number;
  /** For a user's machine: the checksum of its outcomes and events so far. */
  checksum: number;
  /** For a metered machine: what all its commands so far have counted for, and its latest measurement in the log. */
  commandBytes: number;
  measured: Measurement;

  // The fields below describe this member's copy, and are in no snapshot.

  /** For a user's machine: the index of its last command or hook, and that of its last hook. 0 for none. */
  changedAt: number;
  hookCalledAt: number;
  /**
   * A lower bound on the state's size when it was last read. It lets a checkpoint skip a large machine, where even
   * calling `snapshot` can take long.
   */
  bytes: number;
}

/**
 * The machines of one state. A machine becomes part of the state, and of its snapshots, with its first command. So a
 * member that only lists a new machine does not force it on members that lack it.
 */
export class Machines {
  readonly used = new Map<string, HostedMachine>();
  /** Whether `used` has a user's machine, and whether it has a metered machine. */
  hasUserMachines = false;
  hasMetered = false;
  readonly #unused = new Map<string, Machine>();

  constructor(private readonly factories: MachineFactories) {}

  forReading(name: string): Machine {
    let machine = this.used.get(name)?.machine ?? this.#unused.get(name);
    if (!machine) this.#unused.set(name, (machine = this.#create(name)));
    return machine;
  }

  use(name: string, version: number): HostedMachine {
    const machine = this.forReading(name);
    const hosted = {
      name,
      number: this.used.size + 1,
      machine,
      isUserMachine: isUserMachine(name, machine),
      isMetered: isUserMachine(name, machine) && machine.heldBytes === undefined,
      version,
      checksum: 0,
      changedAt: 0,
      hookCalledAt: 0,
      bytes: 0,
      commandBytes: 0,
      measured: { bytes: 0, commandBytes: 0, longest: 0, failure: '' },
    };
    checkSupport(hosted, version);
    this.used.set(name, hosted);
    this.#unused.delete(name);
    this.hasUserMachines ||= hosted.isUserMachine;
    this.hasMetered ||= hosted.isMetered;
    return hosted;
  }

  userMachines(): HostedMachine[] {
    return [...this.used.values()].filter((hosted) => hosted.isUserMachine);
  }

  metered(): HostedMachine[] {
    return [...this.used.values()].filter((hosted) => hosted.isMetered);
  }

  /**
   * Frees the users' machines for a restore. A machine with `takeOver` or `replaces` is kept, because its successor
   * reads it.
   */
  emptyUserMachines(): void {
    for (const hosted of this.userMachines())
      if (!hosted.machine.takeOver && !hosted.machine.replaces) hosted.machine = this.#create(hosted.name);
  }

  /** The events that tell listeners how the machine differs from its previous copy, one step at a time. */
  differencesFrom(previous: Machines, name: string): Iterable<unknown> {
    const machine = this.forReading(name);
    return iterateMachine(
      name,
      'replaces',
      () => machine.replaces?.(previous.forReading(name)) ?? [machine.restoredEvent],
    );
  }

  /** A measurement from a former leader may come late, and is then ignored. */
  takeMeasurements(measurements: readonly NamedMeasurement[]): void {
    for (const { name, ...measured } of measurements) {
      const { commandBytes } = measured;
      const hosted = this.used.get(name);
      if (hosted && commandBytes >= hosted.measured.commandBytes && commandBytes <= hosted.commandBytes)
        hosted.measured = measured;
    }
  }

  /** Upgrades the machine to this version, if it is below it. */
  upgradeTo(hosted: HostedMachine, version: number): void {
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
      `The cluster's state includes machine "${name}", which this member lacks. Pass it to Channel.open in "machines" or "blocks".`,
    );
  }
}

function checkSupport({ name, machine }: HostedMachine, version: number): void {
  if (version <= supportedVersion(machine)) return;
  throw new QuorateError(
    'MACHINE_TOO_OLD',
    `Machine "${name}" is at version ${version} in the cluster, and this member's code supports ${supportedVersion(machine)}. Run newer code: a version never goes back.`,
  );
}
