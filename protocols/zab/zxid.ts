import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import type { ValueOf } from '../../lib/core/schema.js';

/**
 * A zxid is two 32-bit numbers, kept apart because a JavaScript number cannot hold 64 bits. Counter
 * 0 is the record with which a leader begins its epoch, and each command takes the next counter.
 * The log has one index across all epochs, and this file translates between indexes and zxids.
 */
export const zxidSchema = { epoch: 'long', counter: 'long' } as const;

export type Zxid = ValueOf<typeof zxidSchema>;

export const MAX_UINT32 = 2 ** 32 - 1;

/** The end of an empty history. */
export const NO_ZXID: Zxid = { epoch: 0, counter: 0 };

export const compareZxids = (a: Zxid, b: Zxid): number => a.epoch - b.epoch || a.counter - b.counter;

/** Formats a zxid as ZooKeeper prints it. */
export const formatZxid = ({ epoch, counter }: Zxid): string =>
  `0x${((BigInt(epoch) << 32n) | BigInt(counter)).toString(16)}`;

/** The earliest index after which the log can be sent. Earlier records are compacted, or their zxids are forgotten. */
export function oldestIndex({ base, termStarts }: ReplicatedLog): number {
  const first = termStarts[0]?.index ?? 1;
  return Math.max(base.index, first === 1 ? 0 : first);
}

/** `NO_ZXID` for an index whose epoch has been forgotten. */
export function zxidAt({ termStarts }: ReplicatedLog, index: number): Zxid {
  const start = termStarts.findLast((candidate) => candidate.index <= index);
  return start ? { epoch: start.term, counter: index - start.index } : NO_ZXID;
}

export const lastZxid = (log: ReplicatedLog): Zxid => zxidAt(log, log.last.index);

/** The index of our last entry in `epoch` whose counter is at most `counter`. 0 if we know no such epoch. */
export function indexUpTo({ last, termStarts }: ReplicatedLog, { epoch, counter }: Zxid): number {
  const position = termStarts.findLastIndex(({ term }) => term === epoch);
  const start = termStarts[position];
  if (!start) return 0;
  const nextStart = termStarts[position + 1]?.index ?? last.index + 1;
  return Math.min(start.index + counter, nextStart - 1);
}

/** The last zxid of each epoch in this history, oldest first. */
export const epochEnds = (log: ReplicatedLog): Zxid[] =>
  log.termStarts.map((_, position) =>
    zxidAt(log, (log.termStarts[position + 1]?.index ?? log.last.index + 1) - 1),
  );

/**
 * The last index at which our history agrees with a history that has these epoch ends. An epoch has
 * one leader, so two histories that share a zxid are identical up to that zxid.
 */
export const lastCommonIndex = (log: ReplicatedLog, theirEnds: readonly Zxid[]): number =>
  theirEnds.reduce((common, end) => Math.max(common, indexUpTo(log, end)), 0);
