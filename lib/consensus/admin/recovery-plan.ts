import type { Recovery } from '../../core/services/consensus.js';
import { QuorateError } from '../../core/errors.js';
import type { Position } from '../../storage/types.js';
import { comparePositions } from '../../storage/position.js';
import { isQuorum, hasVoter, namesOf, type Voter, type Configuration } from '../voters/configuration.js';

/** What one surviving member says of itself before a forced recovery. */
export interface Survivor extends Voter {
  readonly term: number;
  readonly last: Position;
  readonly time: number;
  readonly hasLeader: boolean;
  readonly intact: boolean;
  readonly canCampaign: boolean;
}

export interface RecoveryPlan extends Recovery {
  readonly newVoters: readonly Voter[];
  /** No survivor has a later term. */
  readonly term: number;
}

/** Deterministic: the same survivors give the same plan, so several members may force a recovery at once. */
export function planRecovery(
  configuration: Configuration,
  survivors: readonly Survivor[],
): RecoveryPlan | QuorateError {
  const survivorIn = (voter: Voter): Survivor | undefined =>
    survivors.find(({ name, disk }) => name === voter.name && disk === voter.disk);
  // The most up-to-date log holds every committed entry that any survivor holds (Raft paper, section 5.4.1).
  const best = survivors.reduce((a, b) =>
    (comparePositions(a.last, b.last) || (a.name < b.name ? 1 : -1)) > 0 ? a : b,
  );
  const couldElect =
    isQuorum(configuration, (voter) => survivorIn(voter)?.intact ?? false) &&
    survivors.some(({ canCampaign }) => canCampaign);
  if (couldElect || survivors.some(({ hasLeader }) => hasLeader)) {
    return new QuorateError(
      'CHANGE_REFUSED',
      'A majority of the voters still answers, so there is nothing to force.',
    );
  }
  const newVoters = survivors
    .filter((one) => one === best || hasVoter(configuration, one.name, one.disk))
    .map(({ name, disk }) => ({ name, disk }));
  return {
    from: best.name,
    index: best.last.index,
    time: best.time,
    voters: newVoters.map(({ name }) => name),
    lostVoters: namesOf({ voters: configuration.voters.filter((voter) => !survivorIn(voter)) }),
    newVoters,
    term: Math.max(...survivors.map(({ term }) => term)),
  };
}
