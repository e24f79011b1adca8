import type { Member } from '../../lib/core/member.js';
import { SUSPICION_REPEAT_MS } from '../../lib/core/notice.js';
import type { View } from '../../lib/core/view.js';
import { ticksIn } from './timing.js';

const SUSPICION_TICKS = ticksIn(3 * SUSPICION_REPEAT_MS);

/** Tracks which members of the current view are unavailable, because they are suspected or excluded. */
export class LiveMembers {
  #members: readonly Member[] = [];
  #ids = new Set<string>();
  /** The ticks until each suspicion lapses. */
  readonly #suspects = new Map<string, number>();
  /** Out of this view for good: they are in another one, or a flush has begun without them. */
  readonly #excluded = new Set<string>();

  view({ members, together }: View): void {
    this.#members = members;
    this.#ids = new Set(members.map(({ id }) => id));
    this.#excluded.clear();
    const stayed = new Set(together.map(({ id }) => id));
    for (const id of this.#suspects.keys()) if (!stayed.has(id)) this.#suspects.delete(id);
  }

  /** The oldest available member. It leads the next view change. */
  get actingCoordinator(): Member | undefined {
    return this.#members.find((member) => !this.isUnavailable(member));
  }

  get unavailable(): Member[] {
    return this.#suspects.size + this.#excluded.size === 0
      ? []
      : this.#members.filter((member) => this.isUnavailable(member));
  }

  has({ id }: Member): boolean {
    return this.#ids.has(id);
  }

  isUnavailable({ id }: Member): boolean {
    return this.#excluded.has(id) || this.#suspects.has(id);
  }

  isExcluded({ id }: Member): boolean {
    return this.#excluded.has(id);
  }

  suspect(id: string, extraTicks: number): void {
    if (this.#ids.has(id)) this.#suspects.set(id, SUSPICION_TICKS + extraTicks);
  }

  exclude({ id }: Member): void {
    if (this.#ids.has(id)) this.#excluded.add(id);
  }

  /** Once we have followed a younger leader, we never go back to an older one within this view. */
  excludeAllBefore(leader: Member): void {
    for (const member of this.#members) {
      if (member.id === leader.id) return;
      this.#excluded.add(member.id);
    }
  }

  /** True while any member is suspected. */
  tick(): boolean {
    for (const [id, ticksLeft] of this.#suspects) {
      if (ticksLeft > 1) this.#suspects.set(id, ticksLeft - 1);
      else this.#suspects.delete(id);
    }
    return this.#suspects.size > 0;
  }
}
