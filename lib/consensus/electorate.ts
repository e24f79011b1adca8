import type { ReplicatedLog } from './history.js';
import { isQuorum, VACANT, type Voter, type Configuration } from './voters.js';

/**
 * The seats of which an election or a commit needs a majority. They are the voters, unless exactly half of those are
 * dead for good. Every majority has one of the other half in it, so all of that half together make a quorum: they hold
 * all that was committed, and nobody else can gather one.
 *
 * That fails if the dead may have changed the voters unknown to the living. So an even number of voters first commits
 * `isChanging`, and this rule waits for the change. The removal of a dead voter needs no such notice.
 */
export function electorateOf(
  history: Pick<ReplicatedLog, 'outgoingVoters'>,
  voters: Configuration,
  committed: number,
  isDead: (disk: string) => boolean,
): Pick<Configuration, 'seats'> {
  const { seats } = voters;
  if (seats.length % 2 === 1 || voters.isChanging || !voters.established) return voters;
  const living = seats.filter(({ disk }) => !isDead(disk));
  if (2 * living.length !== seats.length) return voters;
  // Until these voters are committed, the ones before them may still elect.
  const before = history.outgoingVoters(committed);
  if (before && !isQuorum(before, (seat) => living.some(({ disk }) => disk === seat.disk))) return voters;
  const vacant = seats
    .filter((seat) => !living.includes(seat))
    .map(({ name }): Voter => ({ name, disk: VACANT }));
  return { seats: [...living, ...vacant.slice(1)] };
}
