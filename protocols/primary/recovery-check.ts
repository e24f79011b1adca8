import { namesOf } from '../../lib/consensus/voters/configuration.js';
import type { Clock } from '../../lib/util/clock.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import type { PollReply } from './group-state.js';
import type { Deaths } from './deaths.js';
import { LISTENING, type OutsiderSearch } from './outsider-search.js';
import type { Survivors } from './survivors.js';

export const SEE_FORCE = 'If the majority is lost for good, see forceQuorum.';

/**
 * Decides when the survivors of a lost majority may recover. The missing voters must be dead, but that is not enough:
 * they may have added voters that no survivor knows of. So a search must also find no member outside the view.
 */
export class RecoveryCheck {
  /** Since when the missing voters have been known to be dead, and the survivors' logs have been unchanged. */
  #settled: { readonly logs: string; readonly round: number; readonly at: number } | undefined;

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly deaths: Pick<Deaths, 'isDead'>,
    private readonly ownSite: () => string | undefined,
    /** How long to wait for unlisted members to make contact, and for the locks of unreachable members to expire. */
    private readonly patienceMs: number,
  ) {}

  reset(): void {
    this.#settled = undefined;
  }

  /** Why the recovery must wait, in whole sentences. Calls `searchOutsiders` only once there is no other obstacle. */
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
    // The logs must stay unchanged for one more poll. The dead voters' last messages may still be
    // in flight, and a voter that has just learnt of the deaths may yet be elected.
    const logs = JSON.stringify(replies.flatMap(({ summary }) => (summary.clusterId ? summary.last : [])));
    if (logs !== this.#settled?.logs) this.#settled = { logs, round, at: this.clock.now() };
    if (round === this.#settled.round) return LISTENING;

    const outsiders = searchOutsiders();
    outsiders.history.remember(outsiders.search);
    const vacated = missing.flatMap(({ disk }) => ownerOf(disk)?.address ?? []);
    const obstacle = outsiders.obstacle(SEE_FORCE) ?? outsiders.obstacleInRefusals(vacated, SEE_FORCE);
    if (obstacle === LISTENING || outsiders.search.isExhaustive || this.#sawEveryMember(survivors, replies))
      return obstacle;
    if (outsiders.history.listsAny(replies.map(({ member }) => member.address)))
      return obstacle ?? (this.clock.now() - this.#settled.at < this.patienceMs ? LISTENING : undefined);
    // Restart the wait: it counts only while unlisted members have a listed address to contact.
    this.#settled = { logs, round, at: this.clock.now() };
    return (
      obstacle ??
      `Members that are not listed may be serving, and no survivor has a listed address for them to call. Start a member at one. ${SEE_FORCE}`
    );
  }

  /**
   * One host has no partitions. So if all voters ran on this host, a survivor that never stalled
   * has seen every member that they admitted.
   */
  #sawEveryMember({ best }: Survivors, replies: readonly PollReply[]): boolean {
    return (
      best.summary.voters.every(({ disk }) => ownerOf(disk)?.site === this.ownSite()) &&
      replies.some(({ summary, wasStalled }) => summary.clusterId === best.summary.clusterId && !wasStalled)
    );
  }
}
