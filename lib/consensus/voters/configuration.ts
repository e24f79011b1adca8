import { nullable, type ValueOf } from '../../core/schema.js';
import { lineageSchema } from './lineage.js';

/**
 * A voter is a name together with a disk. A member that lost its disk has forgotten what it promised, so
 * it is not that voter any more. A voter with no disk is a vacant seat: it cannot vote, and still counts towards the
 * size of a majority.
 */
export const format1Schema = {
  ...lineageSchema,
  /** Wall time, and later than that of any cluster that this one is known to follow. */
  foundedAt: 'long',
  /** Whether the names have ever changed from those that it was founded with. */
  altered: 'boolean',
  voters: [{ name: 'string', disk: 'string' }],
} as const;

/** The clusters that one was forced out of, the oldest first, each with the last index that it passed on. */
export const ancestorsSchema = [{ clusterId: 'string', lastIndex: 'long' }] as const;

export const configurationSchema = {
  ...format1Schema,
  /** Rises with every change of the voters. */
  revision: 'long',
  /** When the first of its ancestors was founded, or else itself. */
  bornAt: 'long',
  ancestors: ancestorsSchema,
  /** The time from which fencing tokens count: the founding, or later once a rival cluster has been met. */
  tokenFloor: 'long',
  /** If it follows a cluster that had lost its majority: the time of the last entry that it kept, or 0 for none. */
  keptUntil: nullable('long'),
  /** The voters are about to change. See `quorumVotersOf`. */
  isChanging: 'boolean',
} as const;

/** Who votes, and which cluster they form. It is an entry of the log, and holds from the moment that it is appended. */
export type Configuration = ValueOf<typeof configurationSchema>;
export type Voter = Configuration['voters'][number];

export type VoterSet = Pick<Configuration, 'voters'>;

/** The disk of a vacant seat. */
export const VACANT = '';

export const majorityOf = (count: number): number => Math.floor(count / 2) + 1;

export const hasVoter = ({ voters }: Configuration, name: string, disk: string): boolean =>
  voters.some((voter) => voter.name === name && voter.disk === disk);

export const namesOf = ({ voters }: VoterSet): string[] => voters.map(({ name }) => name);

export const vacantNamesOf = ({ voters }: Configuration): string[] =>
  namesOf({ voters: voters.filter(({ disk }) => disk === VACANT) });

export const isQuorum = ({ voters }: VoterSet, counts: (voter: Voter) => boolean): boolean =>
  voters.filter(counts).length >= majorityOf(voters.length);

/** The highest value that a majority has reached. */
export const quorumValue = ({ voters }: VoterSet, valueOf: (voter: Voter) => number): number =>
  voters.map(valueOf).sort((a, b) => b - a)[majorityOf(voters.length) - 1] ?? 0;

/** What a candidate knows of one voter's answer. A `doubtful` vote comes from a log that may have lost entries. */
export type Vote = 'granted' | 'doubtful' | 'missing';

/**
 * Counts the votes of an election. A voter whose log may be short cannot vouch that the candidate has all that was
 * committed, so it takes a majority of the others. Or it takes every voter: then nobody has more than the candidate,
 * as after a power cut at all of them.
 */
export function countVotes(
  configuration: Configuration,
  quorumVoters: VoterSet,
  voteOf: (voter: Voter) => Vote,
): 'majority' | 'unanimous' | 'too few' {
  if (isQuorum(quorumVoters, (voter) => voteOf(voter) === 'granted')) return 'majority';
  const hasVoted = (voter: Voter): boolean => voteOf(voter) !== 'missing';
  const isUnanimous = configuration.voters.every((voter) => voter.disk === VACANT || hasVoted(voter));
  return isUnanimous && isQuorum(configuration, hasVoted) ? 'unanimous' : 'too few';
}

/**
 * The voters of which an election or a commit needs a majority. They are all of them, unless exactly half are dead
 * for good. Every majority includes one of the other half, so all of that half together make a quorum: they hold all
 * that was committed, and nobody else can gather one.
 *
 * That fails if the dead may have changed the voters unknown to the living. So an even number of voters first commits
 * `isChanging`, and this rule waits for the change. The removal of a dead voter needs no such notice.
 *
 * `outgoing` is the configuration before this one, while this one is not yet committed.
 */
export function quorumVotersOf(
  configuration: Configuration,
  outgoing: Configuration | undefined,
  isDead: (disk: string) => boolean,
): VoterSet {
  const { voters } = configuration;
  if (voters.length % 2 === 1 || configuration.isChanging || !configuration.established) return configuration;
  const living = voters.filter(({ disk }) => !isDead(disk));
  if (2 * living.length !== voters.length) return configuration;
  // The outgoing voters may still elect.
  if (outgoing && !isQuorum(outgoing, (voter) => living.some(({ disk }) => disk === voter.disk)))
    return configuration;
  const vacant = voters
    .filter((voter) => !living.includes(voter))
    .map(({ name }): Voter => ({ name, disk: VACANT }));
  return { voters: [...living, ...vacant.slice(1)] };
}

/** Changes the disk of a voter, or adds the voter. */
export const withVoter = (configuration: Configuration, name: string, disk: string): Configuration =>
  namesOf(configuration).includes(name)
    ? {
        ...configuration,
        revision: configuration.revision + 1,
        isChanging: false,
        voters: configuration.voters.map((voter) => (voter.name === name ? { name, disk } : voter)),
      }
    : {
        ...configuration,
        revision: configuration.revision + 1,
        isChanging: false,
        altered: true,
        voters: [...configuration.voters, { name, disk }],
      };

export const withoutVoter = (configuration: Configuration, name: string): Configuration => ({
  ...configuration,
  revision: configuration.revision + 1,
  isChanging: false,
  altered: true,
  voters: configuration.voters.filter((voter) => voter.name !== name),
});

export const haveSameNames = (a: readonly string[], b: readonly string[]): boolean =>
  a.length === b.length && a.every((name) => b.includes(name));
