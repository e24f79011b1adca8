import { SMALL_GROUP } from '../../lib/core/group-size.js';
import type { Member } from '../../lib/core/member.js';

/** In a large view, each member watches this many on either side of itself, with the view taken as a ring. */
const NEIGHBOURS_PER_SIDE = 2;

/** What this member knows about the silence of another. */
export interface Watch {
  readonly member: Member;
  /** Its place in the view. */
  readonly rank: number;
  /** Since it was last heard in this view. That proves nothing unless it is a neighbour, or has been asked. */
  silentTicks: number;
  /** Since the first request that it has not answered. Undefined if there is none. */
  askedTicks: number | undefined;
  /** It has been heard in a later view. */
  hasMovedOn: boolean;
}

/** The other members of one view, and which of them this member exchanges heartbeats with. */
export class WatchList {
  /** Being neighbours is mutual. In a small view, all are. */
  readonly neighbours: ReadonlySet<Watch>;
  readonly #byId: ReadonlyMap<string, Watch>;
  /** The neighbours before this member in the ring, and those after it. Empty in a small view. */
  readonly #sides: readonly (readonly Watch[])[];

  /** `lateTicks` is the silence after which a neighbour has missed a heartbeat. */
  constructor(
    members: readonly Member[],
    selfId: string,
    private readonly lateTicks: number,
  ) {
    // All members have just answered in the view change, so their counts start at 0.
    const all = members.map((member, rank): Watch => {
      return { member, rank, silentTicks: 0, askedTicks: undefined, hasMovedOn: false };
    });
    const own = members.findIndex(({ id }) => id === selfId);
    const ring = [...all.slice(own + 1), ...all.slice(0, own)];
    this.#byId = new Map(ring.map((watch) => [watch.member.id, watch]));
    this.#sides =
      members.length > SMALL_GROUP
        ? [ring.slice(-NEIGHBOURS_PER_SIDE), ring.slice(0, NEIGHBOURS_PER_SIDE)]
        : [];
    this.neighbours = new Set(this.isLarge ? this.#sides.flat() : ring);
  }

  get isLarge(): boolean {
    return this.#sides.length > 0;
  }

  get all(): Iterable<Watch> {
    return this.#byId.values();
  }

  /**
   * Whether this member must ask all others whether they are alive. If a whole side is silent, the members beyond it
   * may have no watcher left that we can hear. And if a neighbour has moved on, so may all the rest have.
   */
  get needsRollCall(): boolean {
    return this.#sides.some(
      (side) =>
        side.every(({ silentTicks }) => silentTicks >= this.lateTicks) ||
        side.some(({ hasMovedOn }) => hasMovedOn),
    );
  }

  get(id: string): Watch | undefined {
    return this.#byId.get(id);
  }

  /**
   * For how long a member has failed to be heard. One that does not answer a request counts like a neighbour that has
   * just missed a heartbeat. So the same stall gets a member suspected, whoever watches it.
   */
  missedTicks(watch: Watch): number {
    const { silentTicks, askedTicks } = watch;
    if (this.neighbours.has(watch)) return silentTicks;
    return askedTicks === undefined ? 0 : Math.min(silentTicks, askedTicks + this.lateTicks);
  }

  tick(): void {
    for (const watch of this.all) {
      watch.silentTicks++;
      if (watch.askedTicks !== undefined) watch.askedTicks++;
    }
  }
}
