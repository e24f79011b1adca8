import { namesOf } from '../../lib/consensus/voters.js';
import { sameAddress } from '../../lib/core/address.js';
import type { Clock } from '../../lib/util/clock.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import type { Search } from '../../lib/core/services/discovery.js';
import type { Answer } from './census.js';
import type { Deaths } from './deaths.js';
import { LISTENING, type OutsiderSearch } from './outsider-search.js';
import type { Survivors } from './survivors.js';

export const SEE_FORCE = 'If the majority is lost for good, see forceQuorum.';

/**
 * Decides when the survivors of a lost majority may go on. The dead may have handed their votes to members that no
 * survivor knows of, so it is not enough that they are dead: nobody else must be found.
 */
export class RecoveryCheck {
  /** Since when the missing voters have been known to be dead, and the survivors' logs have been as they are. */
  #settled: { readonly logs: string; readonly round: number; readonly at: number } | undefined;
  /** The two latest. The older has had time to look its names up. */
  #searches: Search[] = [];

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly deaths: Pick<Deaths, 'isDead'>,
    private readonly ownSite: () => string | undefined,
    /** For unlisted members to call, and for the locks of those that cannot to run out. */
    private readonly patienceMs: number,
  ) {}

  reset(): void {
    this.#settled = undefined;
  }

  /** In whole sentences. It calls `outsiders` only once nothing else stands in the way. */
  obstacle(
    round: number,
    survivors: Survivors,
    answers: readonly Answer[],
    outsiders: () => OutsiderSearch,
  ): string | undefined {
    const { missing } = survivors;
    const unproven = missing.filter(({ disk }) => !this.deaths.isDead(disk));
    if (unproven.length > 0) {
      this.reset();
      return `${namesOf({ seats: unproven }).join(', ')} may be frozen or cut off rather than dead. ${SEE_FORCE}`;
    }
    if (answers.every(({ holding }) => holding.neverVotes || holding.isLeaving))
      return 'Every member that stays is a learner, which never votes. Start one that is not.';
    // What the dead sent last may still be on its way, and a voter that has just learnt of them may yet be elected.
    const logs = JSON.stringify(answers.flatMap(({ holding }) => (holding.clusterId ? holding.last : [])));
    if (logs !== this.#settled?.logs) this.#settled = { logs, round, at: this.clock.now() };
    if (round === this.#settled.round) return LISTENING;

    const search = outsiders();
    if (search.search !== this.#searches.at(-1))
      this.#searches = [...this.#searches.slice(-1), search.search];
    const vacated = missing.flatMap(({ disk }) => ownerOf(disk)?.address ?? []);
    const obstacle = search.obstacle(SEE_FORCE) ?? search.obstacleInRefusals(vacated, SEE_FORCE);
    if (obstacle === LISTENING || search.search.isExhaustive || this.#wereInTouch(survivors, answers))
      return obstacle;
    if (this.#searches.some((one) => isAnyListed(answers, one)))
      return obstacle ?? (this.clock.now() - this.#settled.at < this.patienceMs ? LISTENING : undefined);
    // The wait begins once they can call.
    this.#settled = { logs, round, at: this.clock.now() };
    return (
      obstacle ??
      `Members that are not listed may be serving, and no survivor has a listed address for them to call. Start a member at one. ${SEE_FORCE}`
    );
  }

  /** On one host nobody is cut off. So a survivor that was awake has seen every member that the dead let in. */
  #wereInTouch({ best }: Survivors, answers: readonly Answer[]): boolean {
    return (
      best.holding.seats.every(({ disk }) => ownerOf(disk)?.site === this.ownSite()) &&
      answers.some(({ holding, hasSlept }) => holding.clusterId === best.holding.clusterId && !hasSlept)
    );
  }
}

const isAnyListed = (answers: readonly Answer[], search: Search): boolean =>
  search.isOpenEnded ||
  search.asked().some((address) => answers.some(({ member }) => sameAddress(member.address, address)));
