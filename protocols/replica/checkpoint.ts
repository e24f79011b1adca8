import { nullable, type ValueOf } from '../../lib/core/schema.js';

/*
 * A checkpoint says what the users' machines had done by one log index. Every replica takes its own at the same
 * indexes. The leader writes what a majority of the voters agree on into the log, and each replica that applies that
 * entry, at once or in a replay, compares it with its own. Only then is the next one taken.
 */

export const checkpointSchema = {
  index: 'long',
  /** Of the outcomes of all machines. */
  checksum: 'int',
  machines: [
    {
      name: 'string',
      /** Of its outcomes and events. */
      checksum: 'int',
      /** Null unless it has changed since the last checkpoint, and is small. */
      state: nullable({ format: 'int', value: 'int' }),
    },
  ],
} as const;

export type Checkpoint = ValueOf<typeof checkpointSchema>;

export const partOf = (checkpoint: Checkpoint, machine: string): Checkpoint['machines'][number] | undefined =>
  checkpoint.machines.find(({ name }) => name === machine);

function commonValue<T>(values: readonly T[], quorum: number): T | undefined {
  const texts = values.map((value) => JSON.stringify(value));
  return values.find((_, place) => texts.filter((text) => text === texts[place]).length >= quorum);
}

/** The one that a quorum has taken in every detail. */
export const identicalAmong = (taken: readonly Checkpoint[], quorum: number): Checkpoint | undefined =>
  commonValue(taken, quorum);

/** Those parts that a quorum agrees on. Undefined unless the outcomes are among them. */
export function agreedAmong(taken: readonly Checkpoint[], quorum: number): Checkpoint | undefined {
  const checksum = commonValue(
    taken.map((one) => one.checksum),
    quorum,
  );
  const base = taken.find((one) => one.checksum === checksum);
  if (!base) return undefined;
  const machines = base.machines.flatMap(({ name }) => {
    const parts = taken.flatMap((one) => partOf(one, name) ?? []);
    const stateless = parts.map((part) => ({ ...part, state: null }));
    return commonValue(parts, quorum) ?? commonValue(stateless, quorum) ?? [];
  });
  return { index: base.index, checksum: base.checksum, machines };
}
