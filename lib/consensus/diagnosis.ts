import { haveSameNames, namesOf, VACANT } from './voters.js';
import { QuorateError } from '../core/errors.js';
import { describeMissing } from './bootstrap.js';
import type { Context } from './context.js';
import type { Sender } from './messages.js';
import { directoryOf } from './options.js';

const PATIENCE_MS = 5000;

/** Tells the operator what stands between this member and a working cluster. */
export class Diagnosis {
  #leaderlessTicks = 0;
  #seatlessTicks = 0;
  /** What each voter last said of its disk and its log. */
  readonly #heard = new Map<string, Pick<Sender, 'disk' | 'whole'>>();

  constructor(private readonly context: Context) {
    this.#refuseLoss();
    this.#refuseEditedList();
  }

  heardFrom(name: string, from: Sender): void {
    if (this.context.names.includes(name)) this.#heard.set(name, from);
  }

  /** Names that the cluster has never had would wait for ever, or found a second cluster among themselves. */
  #refuseEditedList(): void {
    const { context } = this;
    const { seated, founders, lineage } = context;
    if (
      !context.options.check_members ||
      !seated ||
      seated.altered ||
      !lineage.established ||
      !this.#isListed ||
      haveSameNames(namesOf(seated), founders)
    )
      return;
    throw new QuorateError(
      'BAD_OPTION',
      `"members" is ${founders.join(',')}, but the cluster's voters are ${namesOf(seated).join(',')}. Editing the list does not change the voters: put it back, and call addVoter or removeVoter.`,
    );
  }

  get #isListed(): boolean {
    return this.context.founders.includes(this.context.stack.name);
  }

  tick(isLed: boolean): void {
    const { stack, options, seated, names, rivalry } = this.context;
    if (rivalry.error) return;
    this.heardFrom(stack.name, this.context.from);
    for (const name of this.#heard.keys()) if (!names.includes(name)) this.#heard.delete(name);
    const patienceTicks = Math.ceil(PATIENCE_MS / options.heartbeat_interval);
    this.#leaderlessTicks = isLed ? 0 : this.#leaderlessTicks + 1;
    // A helm explains its own founding.
    if (this.#leaderlessTicks === patienceTicks && names.length > 0) stack.log.warn({}, this.whyLeaderless());
    if (seated && this.#isListed && !names.includes(stack.name) && ++this.#seatlessTicks === patienceTicks) {
      stack.log.warn(
        {},
        `This member serves, but is not among the voters (${names.join(', ')}). Call addVoter, or set "learner".`,
      );
    }
  }

  whyLeaderless(): string {
    const { names, isPresent, seated, bootstrap, helm, rivalry, history, commitMark } = this.context;
    if (rivalry.whyYielding) return rivalry.whyYielding;
    if (helm && names.length === 0) return helm.whyUnfounded();
    const obstacle = !seated && this.#isListed && bootstrap.obstacle(isPresent);
    if (obstacle) return obstacle;
    const missing = names.filter((name) => !isPresent(name));
    const seats = seated?.seats ?? [];
    const vacant = namesOf({
      seats: seats.filter(
        ({ name, disk }) => disk === VACANT || disk !== (this.#heard.get(name)?.disk ?? disk),
      ),
    });
    const doubtful = [...this.#heard].flatMap(([name, { whole }]) => (whole ? [] : name)).sort();
    return [
      `There is no leader. It takes a majority of ${names.join(', ')}.`,
      missing.length > 0 && describeMissing(missing),
      vacant.length > 0 && `No vote yet, until a leader admits them: ${vacant.join(', ')}.`,
      doubtful.length > 0 &&
        `The log at ${doubtful.join(', ')} may have lost its last writes, so it takes a majority of the others, or all voters.`,
      commitMark.isAheadOfLog &&
        `The log is committed up to index ${commitMark.known.index} and ends at ${history.log.last.index} here, so only a member that holds the rest can lead.`,
      seated && 'If the majority is lost for good, see forceQuorum.',
    ]
      .filter(Boolean)
      .join(' ');
  }

  /** Nobody can give a lone voter what it has lost, and going on would forget acknowledged writes. */
  #refuseLoss(): void {
    const { isOnlyVoter, stack, commitMark, history, options } = this.context;
    const isAlone =
      stack.service('transport').isolated || (isOnlyVoter && commitMark.acknowledgements.list.length <= 1);
    if (!isAlone || !commitMark.isAheadOfLog) return;
    throw new QuorateError(
      'DATA_DAMAGED',
      `The log in ${directoryOf(stack.name, options)} ends at index ${history.log.last.index}, but was committed up to ${commitMark.known.index}. ` +
        'There is no other voter to get the rest from. Restore a backup into an empty directory or, to go on without those entries, remove the file "committed".',
    );
  }
}
