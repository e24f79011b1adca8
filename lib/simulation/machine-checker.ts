import { messageOf, QuorateError } from '../core/errors.js';
import { differ, type Digest, type Machine, type MachineContext } from '../core/machine.js';
import type { LogLine } from './logger.js';

/** Until a run has read this much state, it reads the state before and after every command. */
const FREE_BYTES = 2 ** 19;
/** After that, a state is read once in so many entries that each costs about this much. */
const BYTES_PER_ENTRY = 256;
/**
 * Any command may throw, so the first replica to reach each one reads its state beforehand, up to this much in a run.
 */
const PRE_READ_BYTES = 2 ** 28;
const KEPT_DIGESTS = 100_000;

/** One copy of a machine, and the last command that it has applied. */
interface Replica {
  readonly member: string;
  readonly name: string;
  readonly machine: Machine;
  readonly format: number;
  clusterId: string;
  term: number;
  index: number;
  /** The method that it has last run. A block's hooks can run at the index of a command. */
  step: 'apply' | 'advance' | 'sessionEnded';
  version: number;
  isReplaying: boolean;
  /** The digest of the present state, if it has been computed. */
  digest: readonly Digest[] | undefined;
  bytes: number;
  hasDiffered?: true;
}

/** A forced recovery may keep entries that the old cluster replaced, and another version may save a state differently. */
const digestKeyOf = ({ clusterId, term, name, format, version, step }: Replica, index: number): string =>
  `${clusterId} ${term} ${index} ${step} ${version} ${format} ${name}`;

const machineKeyOf = ({ clusterId, name }: Replica): string => `${clusterId} ${name}`;

/** Finds an `apply` that changes its state and then throws, and states that differ between replicas. */
export class MachineChecker {
  failure: QuorateError | undefined;
  /** Machines that the scenario breaks on purpose. */
  readonly exempt = new Set<string>();
  /** By member and machine. */
  readonly #latest = new Map<string, Replica>();
  /** The first difference in a replay. */
  #replayError: QuorateError | undefined;
  readonly #digests = new Map<string, { readonly member: string; readonly digest: readonly Digest[] }>();
  /** Where a command threw at a replica whose state had not been read. The next replica reads it first. */
  readonly #throwPlaces = new Set<string>();
  /** By cluster and machine, the last index that any replica has applied. */
  readonly #furthest = new Map<string, number>();
  #bytesRead = 0;

  constructor(private readonly logs: readonly LogLine[]) {}

  watch(member: string, name: string, machine: Machine, format: number): void {
    const position = {
      clusterId: '',
      term: 0,
      index: 0,
      step: 'apply',
      version: 1,
      isReplaying: true,
    } as const;
    const replica: Replica = { member, name, machine, format, ...position, digest: undefined, bytes: 0 };
    const watched = <T>(step: Replica['step'], context: MachineContext, run: () => T): T =>
      this.exempt.has(name) || replica.hasDiffered ? run() : this.#run(replica, step, context, run);
    const apply = machine.apply.bind(machine);
    machine.apply = (command, context) => watched('apply', context, () => apply(command, context));
    for (const step of ['advance', 'sessionEnded'] as const) {
      const hook = machine[step]?.bind(machine);
      if (hook) machine[step] = (context) => watched(step, context, () => hook(context));
    }
    const upgrade = machine.upgrade?.bind(machine);
    machine.upgrade = (version) => {
      Object.assign(replica, { version, digest: undefined });
      upgrade?.(version);
    };
  }

  /** Call it when the scenario has ended. */
  finish(): void {
    const unread = [...this.#latest.values()].filter(
      ({ name, digest, hasDiffered }) => digest === undefined && !hasDiffered && !this.exempt.has(name),
    );
    for (const replica of unread) if (!replica.isReplaying) this.#compare(replica);
    for (const replica of unread) if (replica.isReplaying) this.#compare(replica);
    // A replay with changed code is for the members to find. It fails the run only if none has.
    const isFound = ({ fields }: LogLine): boolean =>
      (fields.err as QuorateError | undefined)?.code === 'DIVERGED';
    if (this.#replayError && !this.logs.some(isFound)) this.failure ??= this.#replayError;
  }

  #run<T>(replica: Replica, step: Replica['step'], context: MachineContext, run: () => T): T {
    const { term, index } = context.position;
    if (replica.index === 0) this.#latest.set(JSON.stringify([replica.member, replica.name]), replica);
    // Strides are powers of two, so that replicas read their states at the same indexes.
    const stride = 2 ** Math.ceil(Math.log2(1 + replica.bytes / BYTES_PER_ENTRY) - 1);
    const isDue =
      this.#bytesRead < FREE_BYTES || Math.floor(index / stride) !== Math.floor(replica.index / stride);
    replica.clusterId = context.clusterId;
    replica.term = term;
    replica.index = index;
    replica.step = step;
    replica.version = context.version;
    replica.isReplaying = context.isReplay;
    const before = replica.digest ?? (this.#mayThrow(replica) ? this.#read(replica) : undefined);
    if (!context.isReplay && index > (this.#furthest.get(machineKeyOf(replica)) ?? 0))
      this.#furthest.set(machineKeyOf(replica), index);
    replica.digest = undefined;
    try {
      return run();
    } catch (error) {
      const hasReturned = error instanceof QuorateError && error.code === 'BAD_RESULT';
      if (step === 'apply' && !hasReturned && !context.isReplay) this.#checkThrow(replica, before, error);
      throw error;
    } finally {
      if (isDue) this.#compare(replica);
    }
  }

  #mayThrow(replica: Replica): boolean {
    if (replica.isReplaying) return false;
    if (replica.index > (this.#furthest.get(machineKeyOf(replica)) ?? 0))
      return this.#bytesRead < PRE_READ_BYTES;
    return this.#throwPlaces.size > 0 && this.#throwPlaces.delete(digestKeyOf(replica, replica.index));
  }

  #checkThrow(replica: Replica, before: readonly Digest[] | undefined, error: unknown): void {
    if (!before) {
      if (this.#bytesRead >= PRE_READ_BYTES) this.#throwPlaces.add(digestKeyOf(replica, replica.index));
      return;
    }
    if (!differ(before, this.#read(replica))) return;
    this.failure ??= new QuorateError(
      'MACHINE_FAILED',
      `At log index ${replica.index}, machine "${replica.name}" changed its state and then threw "${messageOf(error)}". ` +
        'The caller is told of a rejection, but a throw undoes nothing. Check before you change.',
      { cause: error },
    );
  }

  #compare(replica: Replica): void {
    const { member, name, index, isReplaying } = replica;
    const digest = (replica.digest = this.#read(replica));
    const digestKey = digestKeyOf(replica, index);
    const first = this.#digests.get(digestKey);
    if (!first && !isReplaying) {
      if (this.#digests.size >= KEPT_DIGESTS) this.#digests.clear();
      this.#digests.set(digestKey, { member, digest });
    }
    if (!first || !differ(first.digest, digest)) return;
    const error = new QuorateError(
      'DIVERGED',
      `At log index ${index}, machine "${name}" has another state at ${member} than it had at ${first.member}. ` +
        'Its apply must use no clock, randomness or IO, its query must change nothing, and its restore must bring back all of a snapshot.',
    );
    replica.hasDiffered = true;
    if (isReplaying) this.#replayError ??= error;
    else this.failure ??= error;
  }

  /** Empty for a state that cannot be saved, which the member reports itself. */
  #read(replica: Replica): readonly Digest[] {
    const { digests = [], bytes = 0 } = replica.machine.digest?.(replica.version, Infinity) ?? {};
    replica.bytes = bytes;
    this.#bytesRead += bytes;
    return digests;
  }
}
