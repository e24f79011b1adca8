import { nullable, type ValueOf } from '../../core/schema.js';
import { lineageSchema } from './lineage.js';

/**
 * The fields of a configuration in storage format 1.
 *
 * A voter is a name together with a disk id. A member that lost its disk has forgotten its votes
 * and entries, so it is no longer that voter. A voter with no disk is a vacant seat, which cannot
 * vote but counts towards the size of a majority.
 */
export const format1Schema = {
  ...lineageSchema,
  /** The wall time of the founding. Always later than that of any known predecessor of this cluster. */
  foundedAt: 'long',
  /** Whether the voters' names have changed since the founding. */
  altered: 'boolean',
  voters: [{ name: 'string', disk: 'string' }],
} as const;

/** The clusters that a cluster was forked from, oldest first. `lastIndex` is the last entry inherited from each. */
export const ancestorsSchema = [{ clusterId: 'string', lastIndex: 'long' }] as const;

export const configurationSchema = {
  ...format1Schema,
  /** Rises with every change of the voters. */
  revision: 'long',
  /** When the oldest ancestor was founded. With no ancestor, the same as `foundedAt`. */
  bornAt: 'long',
  ancestors: ancestorsSchema,
  /** The time from which fencing tokens count: the founding, or later once a rival cluster has been met. */
  tokenFloor: 'long',
  /** Set if this cluster replaces one that lost its majority: the time of the last entry kept, or 0 if none was. */
  keptUntil: nullable('long'),
  /** The voters are about to change. See `quorumVotersOf`. */
  isChanging: 'boolean',
} as const;

/** The voters, and the cluster that they form. A configuration is a log entry, and takes effect when appended. */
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
export function quorumValue({ voters }: VoterSet, valueOf: (voter: Voter) => number): number {
  // This runs for every acknowledgement, and with so few voters counting is several times faster than sorting.
  const values = voters.map(valueOf);
  let highest = 0;
  for (const value of values) {
    let reached = 0;
    for (const other of values) if (other >= value) reached++;
    if (value > highest && reached >= majorityOf(values.length)) highest = value;
  }
  return highest;
}

/** What a candidate knows of one voter's answer. A `doubtful` vote comes from a log that may have lost entries. */
export type Vote = 'granted' | 'doubtful' | 'missing';

/**
 * Counts the votes of an election. A voter that may have lost entries cannot confirm that the candidate has
 * every committed entry, so a majority must consist of intact voters. A unanimous vote also wins, because
 * then no voter has more than the candidate. That lets a cluster restart after a power cut at every voter.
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
 * The voters of which an election or a commit needs a majority. Normally these are all the voters. If
 * exactly half are certainly dead, the living half together make a quorum. That is safe because every
 * majority includes a living voter: the living hold every committed entry, and no other quorum can form.
 *
 * The argument fails if the dead changed the voters without the living knowing. So an even number of voters commits
 * `isChanging` before a change, and the exception is off while that flag is set. Removing a dead voter needs no flag.
 *
 * `outgoing` is the previous configuration, while the current one is uncommitted.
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
  // The outgoing configuration may still elect a leader, so the living must be a majority of it too.
  if (outgoing && !isQuorum(outgoing, (voter) => living.some(({ disk }) => disk === voter.disk)))
    return configuration;
  const vacant = voters
    .filter((voter) => !living.includes(voter))
    .map(({ name }): Voter => ({ name, disk: VACANT }));
  // Dropping one seat makes the living a bare majority, so every one of them is needed.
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
