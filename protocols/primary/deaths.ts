import type { Clock } from '../../lib/core/env.js';
import { ownerOf } from '../../lib/core/incarnation.js';
import type { DeathProbe } from '../../lib/core/services.js';

/** Beside the voters, so many of the latest are remembered: one may turn out to be a voter when more of the log comes. */
const MOST_REMEMBERED = 64;
/** A closing member's clock may be slower than ours, and its timer late. */
const CLOSING_MARGIN = { share: 1.25, ms: 500 };

const memberIdOf = (disk: string): string => ownerOf(disk)?.id ?? disk;

/** The members that are known to have ended, or to be about to. Voters are known by their disks, which name them. */
export class Deaths {
  /** By id, when on our clock each will have stopped. `-Infinity` once it has. */
  readonly #endsAt = new Map<string, number>();

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly probe: DeathProbe | undefined,
    private readonly events: {
      /** By any means. */
      died(): void;
      /** This member has found the proof itself. */
      proved(disk: string): void;
    },
  ) {}

  readonly isDead = (disk: string): boolean =>
    this.#endsAt.size > 0 && this.#endsAt.get(memberIdOf(disk)) === -Infinity;

  /** Takes a disk, or the id of a member. */
  isLeaving(who: string): boolean {
    return this.#endsAt.has(memberIdOf(who));
  }

  add(disks: readonly string[]): void {
    const news = disks.filter((disk) => !this.isDead(disk));
    for (const disk of news) this.#endsAt.set(memberIdOf(disk), -Infinity);
    if (news.length > 0) this.events.died();
  }

  onClosing(id: string, withinMs: number): void {
    const endsAt = this.clock.now() + withinMs * CLOSING_MARGIN.share + CLOSING_MARGIN.ms;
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
    const seated = voters.map(memberIdOf);
    const others = [...this.#endsAt.keys()].filter((id) => !seated.includes(id));
    for (const id of others.slice(0, -MOST_REMEMBERED)) this.#endsAt.delete(id);
  }
}
