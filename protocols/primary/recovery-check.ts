import { namesOf } from '../../lib/consensus/voters/configuration.js';
import type { Clock } from '../../lib/util/clock.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import type { PollReply } from './group-state.js';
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

  /** In whole sentences. It calls `searchOutsiders` only once nothing else stands in the way. */
  obstacle(
    round: number,
    survivors: Survivors,
    replies: readonly PollReply[],
    searchOutsiders: () => OutsiderSearch,
  ): string | undefined {
    const { missing } = survivors;
    const unproven = missing.filter(({ disk }) => !this.deaths.isDead(disk));
    if (unproven.length > 0) {
      this.reset();
      return `${namesOf({ voters: unproven }).join(', ')} may be frozen or cut off rather than dead. ${SEE_FORCE}`;
    }
    if (replies.every(({ summary }) => summary.neverVotes || summary.isLeaving))
      return 'Every member that stays is a learner, which never votes. Start one that is not.';
    // What the dead sent last may still be on its way, and a voter that has just learnt of them may yet be elected.
    const logs = JSON.stringify(replies.flatMap(({ summary }) => (summary.clusterId ? summary.last : [])));
    if (logs !== this.#settled?.logs) this.#settled = { logs, round, at: this.clock.now() };
    if (round === this.#settled.round) return LISTENING;

    const outsiders = searchOutsiders();
    outsiders.history.remember(outsiders.search);
    const vacated = missing.flatMap(({ disk }) => ownerOf(disk)?.address ?? []);
    const obstacle = outsiders.obstacle(SEE_FORCE) ?? outsiders.obstacleInRefusals(vacated, SEE_FORCE);
    if (obstacle === LISTENING || outsiders.search.isExhaustive || this.#wereInTouch(survivors, replies))
      return obstacle;
    if (outsiders.history.listsAny(replies.map(({ member }) => member.address)))
      return obstacle ?? (this.clock.now() - this.#settled.at < this.patienceMs ? LISTENING : undefined);
    // The wait begins once they can call.
    this.#settled = { logs, round, at: this.clock.now() };
    return (
      obstacle ??
      `Members that are not listed may be serving, and no survivor has a listed address for them to call. Start a member at one. ${SEE_FORCE}`
    );
  }

  /** On one host nobody is cut off. So a survivor that was awake has seen every member that the dead let in. */
  #wereInTouch({ best }: Survivors, replies: readonly PollReply[]): boolean {
    return (
      best.summary.voters.every(({ disk }) => ownerOf(disk)?.site === this.ownSite()) &&
      replies.some(({ summary, hasSlept }) => summary.clusterId === best.summary.clusterId && !hasSlept)
    );
  }
}
