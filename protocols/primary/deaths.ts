import type { Clock } from '../../lib/util/clock.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import type { DeathProbe } from '../../lib/core/services/transport.js';

/** How many deaths of non-voters are remembered. Such a member may prove to be a voter when more of the log arrives. */
const MOST_REMEMBERED = 64;
/** A closing member's clock may be slower than ours, and its timer late. */
const CLOSING_MARGIN = { share: 1.25, ms: 500 };

/**
 * The members that are known to be dead or closing. A member is identified by its id, or by its
 * disk id, which contains the id.
 */
export class Deaths {
  /** By member id, the time on our clock by which the member will have stopped. `-Infinity` once it has stopped. */
  readonly #endsAt = new Map<string, number>();
  /** The ids of the members that have announced their close. */
  readonly #closers = new Set<string>();

  /** Caches the member id of each disk id, because the leader calls `isDead` at every commit. */
  readonly #memberIds = new Map<string, string>();

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly probe: DeathProbe | undefined,
    private readonly events: {
      /** A death has become known, from any source. */
      died(): void;
      /** This member's own probe has proved the death. */
      proved(disk: string): void;
    },
  ) {}

  readonly isDead = (disk: string): boolean =>
    this.#endsAt.size > 0 && this.#endsAt.get(this.#memberIdOf(disk)) === -Infinity;

  isLeaving(who: string): boolean {
    return this.#endsAt.has(this.#memberIdOf(who));
  }

  hasClosed(disk: string): boolean {
    return this.#closers.has(this.#memberIdOf(disk));
  }

  add(disks: readonly string[]): void {
    const news = disks.filter((disk) => !this.isDead(disk));
    for (const disk of news) this.#endsAt.set(this.#memberIdOf(disk), -Infinity);
    if (news.length > 0) this.events.died();
  }

  onClosing(id: string, withinMs: number): void {
    const endsAt = this.clock.now() + withinMs * CLOSING_MARGIN.share + CLOSING_MARGIN.ms;
    this.#closers.add(id);
    this.#endsAt.set(id, Math.min(endsAt, this.#endsAt.get(id) ?? Infinity));
  }

  investigate(disks: readonly string[]): void {
    for (const disk of disks) {
      const owner = this.isDead(disk) ? undefined : ownerOf(disk);
      if (!owner) continue;
      this.probe?.confirmDeath(owner, () => {
        this.add([disk]);
        this.events.proved(disk);
      });
    }
  }

  tick(voters: readonly string[]): void {
    const now = this.clock.now();
    this.add([...this.#endsAt].flatMap(([id, endsAt]) => (endsAt <= now ? id : [])));
    const voterIds = voters.map((disk) => this.#memberIdOf(disk));
    const others = [...this.#endsAt.keys()].filter((id) => !voterIds.includes(id));
    for (const id of others.slice(0, -MOST_REMEMBERED))
      for (const known of [this.#endsAt, this.#closers]) known.delete(id);
    if (this.#memberIds.size > voters.length + 2 * MOST_REMEMBERED) this.#memberIds.clear();
  }

  #memberIdOf(who: string): string {
    let id = this.#memberIds.get(who);
    if (id === undefined) this.#memberIds.set(who, (id = ownerOf(who)?.id ?? who));
    return id;
  }
}
