import type { Recovery } from '../core/services/consensus.js';
import { QuorateError } from '../core/errors.js';
import type { Position } from '../storage/types.js';
import { comparePositions } from '../storage/position.js';
import { isQuorum, isSeated, namesOf, type Voter, type Configuration } from './voters.js';

/** What one surviving member says of itself before a forced recovery. */
export interface Survivor extends Voter {
  readonly term: number;
  readonly last: Position;
  readonly time: number;
  readonly hasLeader: boolean;
  readonly whole: boolean;
  readonly mayStand: boolean;
}

export interface RecoveryPlan extends Recovery {
  readonly seats: readonly Voter[];
  /** No survivor has a later term. */
  readonly term: number;
}

/** Every survivor that asks comes to the same plan, so several may ask at once. */
export function planRecovery(
  voters: Configuration,
  survivors: readonly Survivor[],
): RecoveryPlan | QuorateError {
  const survivorIn = (seat: Voter): Survivor | undefined =>
    survivors.find(({ name, disk }) => name === seat.name && disk === seat.disk);
  // The most up-to-date log holds all that any survivor holds of what is committed.
  const best = survivors.reduce((a, b) =>
    (comparePositions(a.last, b.last) || (a.name < b.name ? 1 : -1)) > 0 ? a : b,
  );
  const couldElect =
    isQuorum(voters, (seat) => survivorIn(seat)?.whole ?? false) &&
    survivors.some(({ mayStand }) => mayStand);
  if (couldElect || survivors.some(({ hasLeader }) => hasLeader)) {
    return new QuorateError(
      'CHANGE_REFUSED',
      'A majority of the voters still answers, so there is nothing to force.',
    );
  }
  const seats = survivors
    .filter((one) => one === best || isSeated(voters, one.name, one.disk))
    .map(({ name, disk }) => ({ name, disk }));
  return {
    from: best.name,
    index: best.last.index,
    time: best.time,
    voters: seats.map(({ name }) => name),
    lostVoters: namesOf({ seats: voters.seats.filter((seat) => !survivorIn(seat)) }),
    seats,
    term: Math.max(...survivors.map(({ term }) => term)),
  };
}
