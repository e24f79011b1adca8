import { majorityOf } from '../../consensus/index.js';
import type { ConsensusStatus, AdminRequest } from '../../core/services/consensus.js';
import type { EnsembleConfig } from '../state/ensemble.js';

export type Seats = Pick<ConsensusStatus, 'voters' | 'vacantSeats'>;
type Listing = Pick<EnsembleConfig, 'participants' | 'isOverridden'>;

/** All that count towards the size of a majority. */
export const namesIn = ({ voters, vacantSeats }: Seats): string[] => [...voters, ...vacantSeats];

/** Whether a commit among so many seats takes as many disks as a majority of the participants. */
export const areEnough = (seats: number, participants: readonly string[]): boolean =>
  majorityOf(seats) >= majorityOf(participants.length);

/**
 * The next step from the present seats to one for each participant. `running` are the servers that have caught up, and
 * `leader` leads.
 */
export function nextSeatChange(
  seats: Seats,
  { participants, isOverridden }: Listing,
  running: readonly string[],
  leader: string,
): AdminRequest | undefined {
  const names = namesIn(seats);
  const joiners = participants.filter((name) => !names.includes(name));
  const joiner = joiners.find((name) => running.includes(name));
  if (joiner !== undefined) return { kind: 'add', name: joiner };

  // Those that cannot vote go first, since the rest are needed to commit. The leader goes last, to hand over only once.
  const rank = (name: string): number =>
    Number(seats.voters.includes(name) && running.includes(name)) + Number(name === leader);
  const [leaver] = names.filter((name) => !participants.includes(name)).sort((a, b) => rank(a) - rank(b));
  if (leaver !== undefined && areEnough(names.length - 1, participants))
    return { kind: 'remove', name: leaver };

  // A participant that is down still counts, unless an operator has chosen to go on without it.
  const [absent] = isOverridden ? [] : joiners;
  return absent === undefined ? undefined : { kind: 'reserve', name: absent };
}
