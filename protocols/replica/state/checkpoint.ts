import { differ } from '../../../lib/core/machine.js';
import type { ValueOf } from '../../../lib/core/schema.js';

/*
 * A checkpoint says what the users' machines had done by one log index. Every replica takes its own at the same
 * indexes. The leader writes what a majority of the voters agree on into the log, and each replica that applies that
 * entry, at once or in a replay, compares it with its own. Only then is the next one taken.
 */

/** A digest holds up the next command. So a larger state is digested only in a full checkpoint, at a pause or a close. */
export const SMALL_STATE_BYTES = 64 * 1024;
export const LARGE_STATE_BYTES = 4 * 2 ** 20;

export const checkpointSchema = {
  index: 'long',
  /** The checksum of the outcomes of all machines. */
  checksum: 'int',
  machines: [
    {
      name: 'string',
      /** The checksum of this machine's outcomes and events. */
      checksum: 'int',
      /** The digests of the machine's state. Empty if the state has not changed, or is too large. */
      state: [{ format: 'int', value: 'int' }],
    },
  ],
} as const;

export type Checkpoint = ValueOf<typeof checkpointSchema>;

const partOf = (checkpoint: Checkpoint, machine: string): Checkpoint['machines'][number] | undefined =>
  checkpoint.machines.find(({ name }) => name === machine);

/**
 * Describes how `own` differs from `right`, or returns undefined. `from` is the first index that no earlier checkpoint
 * covers.
 */
export function differenceOf(own: Checkpoint, right: Checkpoint, from = 1): string | undefined {
  const range = `between log index ${from} and ${own.index}`;
  for (const { name, checksum, state } of own.machines) {
    const part = partOf(right, name);
    if (!part) continue;
    if (part.checksum !== checksum) return `Machine "${name}" gave other results or events ${range}`;
    if (differ(state, part.state)) return `Machine "${name}" had another state at log index ${own.index}`;
  }
  if (own.checksum === right.checksum) return undefined;
  return `Machine ${own.machines.map(({ name }) => `"${name}"`).join(' or ')} gave other results ${range}`;
}

/** The distinct values that occur at least `quorum` times. */
function commonValues<T>(values: readonly T[], quorum: number): T[] {
  const counts = new Map<string, number>();
  return values.filter((value) => {
    const text = JSON.stringify(value);
    const count = (counts.get(text) ?? 0) + 1;
    counts.set(text, count);
    return count === quorum;
  });
}

/** The checkpoint on which a quorum agrees in every detail, if there is one. */
export const identicalAmong = (taken: readonly Checkpoint[], quorum: number): Checkpoint | undefined =>
  commonValues(taken, quorum)[0];

/** The parts of a checkpoint that a quorum agrees on. Undefined unless a quorum agrees on the overall checksum. */
export function agreedAmong(taken: readonly Checkpoint[], quorum: number): Checkpoint | undefined {
  const checksums = taken.map(({ checksum }) => checksum);
  const [checksum] = commonValues(checksums, quorum);
  const base = taken.find((one) => one.checksum === checksum);
  if (!base) return undefined;
  const machines = base.machines.flatMap(({ name }) => {
    const parts = taken.flatMap((one) => partOf(one, name) ?? []);
    const checksums = parts.map(({ checksum }) => checksum);
    const digests = parts.flatMap(({ state }) => state);
    const state = commonValues(digests, quorum);
    return commonValues(checksums, quorum).map((checksum) => ({ name, checksum, state }));
  });
  return { index: base.index, checksum: base.checksum, machines };
}
