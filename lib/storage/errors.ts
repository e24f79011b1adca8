import { QuorateError } from '../core/errors.js';
import { fileFailure } from '../core/system-errors.js';

export const DAMAGE_CURE =
  'If a majority of the other members is healthy, move the whole data directory aside and ' +
  'start this member again: it gets the state from them. Otherwise run "quorate members force" at a survivor. ' +
  'If there is none, run "quorate restore" into a new cluster.';

/** For damage that a member has not yet tried to repair. */
export const OFFLINE_CURE = `Start the member beside the others: it repairs its log and snapshot from them. Should it stop with DATA_DAMAGED, do this. ${DAMAGE_CURE}`;

export const LOSS_CURE =
  'Restore a backup into a new cluster. Or give up the log from the damage on: stop each damaged member, ' +
  'run "quorate log truncate" on its data directory, start them, and run "quorate members force".';

const SHARED_CURE =
  'It is the only copy on disk. Stop all workers, move the data directory aside, and run "quorate restore". ' +
  'With no backup, "quorate log truncate" gives up a damaged log from the damage on.';

interface DamagePlace {
  /** The first byte of the file that cannot be trusted. */
  readonly offset?: number;
  /** The log index that should begin there. */
  readonly index?: number | undefined;
}

/** The `DATA_DAMAGED` error, with the file and the place in it that cannot be trusted. */
export class Damage extends QuorateError {
  constructor(
    readonly path: string,
    readonly problem: string,
    readonly place: DamagePlace,
  ) {
    super('DATA_DAMAGED', `${path} ${problem}. ${DAMAGE_CURE}`);
  }
}

export const dataDamaged = (path: string, problem: string, place: DamagePlace = {}): Damage =>
  new Damage(path, problem, place);

/** Replaces the advice of a `Damage` with that for a shared directory, which no peer can repair. */
export const withSharedCure = (error: unknown): unknown =>
  error instanceof Damage
    ? new QuorateError('DATA_DAMAGED', `${error.path} ${error.problem}. ${SHARED_CURE}`)
    : error;

/** Wraps what was thrown while a data directory was used, by its true cause. A `QuorateError` is returned as it is. */
export const diskFailure = (directory: string, error: unknown): QuorateError =>
  fileFailure(`Cannot use the data directory ${directory}`, error);
