import { nullable, type ValueOf } from '../core/schema.js';
import { lineageSchema } from './lineage.js';

/**
 * A voter is a name together with a disk. A member that lost its disk has forgotten what it promised, so
 * it is not that voter any more. A vacant seat still counts towards the size of a majority.
 */
export const format1VotersSchema = {
  ...lineageSchema,
  /** Wall time, and later than that of any cluster that this one is known to follow. */
  foundedAt: 'long',
  /** Whether the names have ever changed from those that it was founded with. */
  altered: 'boolean',
  seats: [{ name: 'string', disk: 'string' }],
} as const;

/** The clusters that one was forced out of, the oldest first, each with the last index that it passed on. */
export const ancestorsSchema = [{ clusterId: 'string', lastIndex: 'long' }] as const;

export const votersSchema = {
  ...format1VotersSchema,
  /** Rises with every change of the seats. */
  revision: 'long',
  /** When the first of its ancestors was founded, or else itself. */
  bornAt: 'long',
  ancestors: ancestorsSchema,
  /** The time from which fencing tokens count: the founding, or later once a rival cluster has been met. */
  tokenFloor: 'long',
  /** If it follows a cluster that had lost its majority: the time of the last entry that it kept, or 0 for none. */
  keptUntil: nullable('long'),
  /** The seats are about to change. */
  isChanging: 'boolean',
} as const;

export type Configuration = ValueOf<typeof votersSchema>;
export type Voter = Configuration['seats'][number];

export const VACANT = '';

export const majorityOf = (count: number): number => Math.floor(count / 2) + 1;

export const isSeated = ({ seats }: Configuration, name: string, disk: string): boolean =>
  seats.some((seat) => seat.name === name && seat.disk === disk);

export const namesOf = ({ seats }: Pick<Configuration, 'seats'>): string[] => seats.map(({ name }) => name);

export const vacantNamesOf = ({ seats }: Configuration): string[] =>
  namesOf({ seats: seats.filter(({ disk }) => disk === VACANT) });

export const isQuorum = (
  { seats }: Pick<Configuration, 'seats'>,
  counts: (seat: Voter) => boolean,
): boolean => seats.filter(counts).length >= majorityOf(seats.length);

/** The highest value that a majority has reached. */
export const quorumValue = (
  { seats }: Pick<Configuration, 'seats'>,
  valueOf: (seat: Voter) => number,
): number => seats.map(valueOf).sort((a, b) => b - a)[majorityOf(seats.length) - 1] ?? 0;

/** Changes the disk of a seat, or adds the seat. */
export const withSeat = (voters: Configuration, name: string, disk: string): Configuration =>
  namesOf(voters).includes(name)
    ? {
        ...voters,
        revision: voters.revision + 1,
        isChanging: false,
        seats: voters.seats.map((seat) => (seat.name === name ? { name, disk } : seat)),
      }
    : {
        ...voters,
        revision: voters.revision + 1,
        isChanging: false,
        altered: true,
        seats: [...voters.seats, { name, disk }],
      };

export const withoutSeat = (voters: Configuration, name: string): Configuration => ({
  ...voters,
  revision: voters.revision + 1,
  isChanging: false,
  altered: true,
  seats: voters.seats.filter((seat) => seat.name !== name),
});

export const haveSameNames = (a: readonly string[], b: readonly string[]): boolean =>
  a.length === b.length && a.every((name) => b.includes(name));
