import type { ValueOf } from '../core/schema.js';

/**
 * A voter is a name together with a disk. A member that lost its disk has forgotten what it promised, so
 * it is not that voter any more. A vacant seat still counts towards the size of a majority.
 */
export const votersSchema = {
  clusterId: 'string',
  /** Set once the founding entry has committed. Until then another founder may still replace it. */
  established: 'boolean',
  seats: [{ name: 'string', disk: 'string' }],
} as const;

export type Voters = ValueOf<typeof votersSchema>;
export type Seat = Voters['seats'][number];

export const VACANT = '';

export const majorityOf = (count: number): number => Math.floor(count / 2) + 1;

export const isSeated = ({ seats }: Voters, name: string, disk: string): boolean =>
  seats.some((seat) => seat.name === name && seat.disk === disk);

export const isQuorum = ({ seats }: Voters, counts: (seat: Seat) => boolean): boolean =>
  seats.filter(counts).length >= majorityOf(seats.length);

/** The highest value that a majority has reached. */
export const quorumValue = ({ seats }: Voters, valueOf: (seat: Seat) => number): number =>
  seats.map(valueOf).sort((a, b) => b - a)[majorityOf(seats.length) - 1] ?? 0;

export const withSeat = (voters: Voters, name: string, disk: string): Voters => ({
  ...voters,
  seats: voters.seats.map((seat) => (seat.name === name ? { name, disk } : seat)),
});

export const haveSameNames = (a: readonly string[], b: readonly string[]): boolean =>
  a.length === b.length && a.every((name) => b.includes(name));
