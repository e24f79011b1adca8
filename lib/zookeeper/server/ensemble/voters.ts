import { majorityOf } from '../../../consensus/index.js';
import type { ConsensusStatus, AdminRequest } from '../../../core/services/consensus.js';
import type { EnsembleConfig } from '../../state/ensemble.js';

export type Voters = Pick<ConsensusStatus, 'voters' | 'vacantSeats'>;
type Participants = Pick<EnsembleConfig, 'participants' | 'isOverridden'>;

/** All who count towards the size of a majority, vacant seats included. */
export const voterNames = ({ voters, vacantSeats }: Voters): string[] => [...voters, ...vacantSeats];

/** Whether a commit among so many voters takes as many disks as a majority of the participants. */
export const areEnough = (voters: number, participants: readonly string[]): boolean =>
  majorityOf(voters) >= majorityOf(participants.length);

/**
 * The next step from the present voters towards the participants. `running` are the servers that have caught up.
 */
export function nextVoterChange(
  current: Voters,
  { participants, isOverridden }: Participants,
  running: readonly string[],
  leader: string,
): AdminRequest | undefined {
  const names = voterNames(current);
  const joiners = participants.filter((name) => !names.includes(name));
  const joiner = joiners.find((name) => running.includes(name));
  if (joiner !== undefined) return { kind: 'add', name: joiner };

  // Servers that cannot vote go first, since the rest are needed to commit. The leader goes last, to hand over only once.
  const rank = (name: string): number =>
    Number(current.voters.includes(name) && running.includes(name)) + Number(name === leader);
  const [leaver] = names.filter((name) => !participants.includes(name)).sort((a, b) => rank(a) - rank(b));
  if (leaver !== undefined && areEnough(names.length - 1, participants))
    return { kind: 'remove', name: leaver };

  // A participant that is down still counts, unless an operator has chosen to go on without it.
  const [absent] = isOverridden ? [] : joiners;
  return absent === undefined ? undefined : { kind: 'reserve', name: absent };
}
