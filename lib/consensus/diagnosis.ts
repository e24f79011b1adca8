import { haveSameNames, namesOf, VACANT } from './voters.js';
import { QuorateError } from '../core/errors.js';
import type { Context } from './context.js';

const PATIENCE_MS = 5000;

/** Tells the operator what stands between this member and a working cluster. */
export class Diagnosis {
  #leaderlessTicks = 0;
  #seatlessTicks = 0;

  /** Names that the cluster has never had would wait for ever, or found a second cluster among themselves. */
  constructor(private readonly context: Context) {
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
    const { stack, options, seated, names } = this.context;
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
    const { names, stack, link, seated, franchise, helm } = this.context;
    if (helm && names.length === 0) return helm.whyUnfounded();
    const missing = names.filter((name) => name !== stack.name && !link.peer(name));
    const vacant = seated?.seats.filter(({ disk }) => disk === VACANT).map(({ name }) => name) ?? [];
    return [
      `There is no leader. It takes a majority of ${names.join(', ')}.`,
      missing.length > 0 && `Not found: ${missing.join(', ')}. Check that they run, and the list of hosts.`,
      vacant.length > 0 && `No vote yet, until a leader admits them: ${vacant.join(', ')}.`,
      !seated && franchise.sawCluster && 'This member is empty, and cannot vote until a leader admits it.',
      seated && 'If the majority is lost for good, see forceQuorum.',
    ]
      .filter(Boolean)
      .join(' ');
  }
}
