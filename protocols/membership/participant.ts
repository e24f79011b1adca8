import { frozenMember, includesMember, withoutMembers, type Member } from '../../lib/core/member.js';
import type { Multicast } from '../../lib/core/services/delivery.js';
import type { Verification } from '../../lib/core/services/discovery.js';
import { viewIdOf, viewRefOf, type GmsStack, type Header } from './header.js';
import type { LiveMembers } from './live-members.js';
import { ticksIn, type RoundTrip } from './timing.js';

/** A flush's leader sends to each participant at least every half second. */
const LEADER_SILENCE_TICKS = ticksIn(1500);
const REMINDER_TICKS = ticksIn(200);

/** The flush that this member is taking part in. */
interface CurrentFlush {
  readonly leader: Member;
  readonly attempt: number;
  readonly report: Header<'report'>;
  hasCut: boolean;
  silentTicks: number;
}

/** The view that follows once every participant has delivered the cut. */
interface NextView {
  readonly id: string;
  readonly cut: Header<'cut'>;
  reached: boolean;
}

/**
 * One member's part in view changes: stop delivering, report, deliver up to the cut, install.
 *
 * Invariant: a view is installed only while exactly its cut has been delivered. That alone gives virtual
 * synchrony, whatever leaders compete or die.
 */
export class Participant {
  #flush: CurrentFlush | undefined;
  /** Kept after its flush has failed, until another cut replaces it, because its leader may have committed it. */
  #next: NextView | undefined;
  /** A `prepare` from a member that we did not yet take for the acting coordinator. */
  #earlyPrepare: { readonly leader: Member; readonly prepare: Header<'prepare'> } | undefined;

  constructor(
    private readonly stack: Pick<GmsStack, 'self' | 'view' | 'send' | 'install' | 'drop'>,
    private readonly roundTrip: RoundTrip,
    private readonly liveMembers: LiveMembers,
    private readonly multicast: Multicast,
    private readonly verification: Verification | undefined,
    private readonly startTicks: () => void,
    /** A view without this member has been agreed, at its own request. */
    private readonly released: () => void,
  ) {}

  get isFrozen(): boolean {
    return this.#flush !== undefined;
  }

  /** The leader of the current flush, unless it is suspected or has fallen silent. */
  get leader(): Member | undefined {
    const flush = this.#flush;
    const isLive =
      flush &&
      flush.silentTicks < LEADER_SILENCE_TICKS + this.roundTrip.ticks &&
      !this.liveMembers.isUnavailable(flush.leader);
    return isLive ? flush.leader : undefined;
  }

  view(): void {
    this.#flush = this.#next = this.#earlyPrepare = undefined;
  }

  /** A new suspicion may have made the sender of the early `prepare` the acting coordinator. */
  retryEarlyPrepare(): void {
    const earlyPrepare = this.#earlyPrepare;
    this.#earlyPrepare = undefined;
    if (earlyPrepare) this.onPrepare(earlyPrepare.leader, earlyPrepare.prepare, false);
  }

  /** Some member has installed this view. If it is the one that we are ready for, it was committed. */
  onViewSeen(viewId: string): void {
    if (this.#next?.id === viewId && this.#next.reached) this.#install(this.#next);
  }

  /** `leading` says that this member is leading a flush of its own. */
  onPrepare(leader: Member, prepare: Header<'prepare'>, leading: boolean): void {
    const { attempt, viewId, invited } = prepare;
    const { liveMembers } = this;
    this.onViewSeen(viewId);
    const current = this.#flush;
    if (current?.leader.id === leader.id && attempt <= current.attempt) {
      if (attempt === current.attempt) this.#answer(current);
      return;
    }

    const isBusy = leading || (this.leader !== undefined && this.leader.id !== leader.id);
    if (viewId !== viewRefOf(this.stack.view).viewId || (invited ? isBusy : liveMembers.isExcluded(leader))) {
      return this.stack.send(leader, 'urgent', { type: 'decline', attempt, ...viewRefOf(this.stack.view) });
    }
    if (!invited) {
      // Our detectors may not yet have found what the leader's did.
      if (liveMembers.actingCoordinator?.id !== leader.id) return this.#verifyOlderMembers(leader, prepare);
      liveMembers.excludeAllBefore(leader);
    }

    const rank = this.stack.view?.members.findIndex((member) => member.id === this.stack.self.id) ?? 0;
    const { viewNumber } = viewRefOf(this.stack.view);
    const report = { type: 'report', attempt, viewNumber, rank, counts: this.multicast.freeze() } as const;
    this.#flush = { leader, attempt, report, hasCut: false, silentTicks: 0 };
    this.startTicks();
    this.#answer(this.#flush);
  }

  onCut(leader: Member, cut: Header<'cut'>): void {
    const flush = this.#flush;
    if (flush?.leader.id !== leader.id || flush.attempt !== cut.attempt) {
      return this.stack.send(leader, 'urgent', {
        type: 'decline',
        attempt: cut.attempt,
        ...viewRefOf(this.stack.view),
      });
    }
    if (flush.hasCut) return this.#answer(flush);

    const members = this.stack.view?.members ?? [];
    const holders = cut.holders.map((rank) => members[rank]).filter((holder) => holder !== undefined);
    const { counts } = cut;
    if (
      holders.length !== members.length ||
      flush.report.counts.some((own, rank) => !(own <= (counts[rank] ?? -1)))
    ) {
      return this.stack.drop('a cut that does not fit the view');
    }
    const next: NextView = { id: viewIdOf(leader, cut.attempt), cut, reached: false };
    this.#next = next;
    flush.hasCut = true;
    flush.silentTicks = 0;
    this.multicast.deliverUpTo(
      { nextViewId: next.id, counts, holders },
      {
        done: () => {
          next.reached = true;
          this.#answer(flush);
        },
        nextViewBegan: () => this.onViewSeen(next.id),
      },
    );
  }

  /** True while in a view change. */
  tick(): boolean {
    const flush = this.#flush;
    if (!flush) return false;
    if (++flush.silentTicks % REMINDER_TICKS !== 0) return true;
    // In case the commit was lost.
    if (flush.hasCut) this.#sendProgress(flush);
    if (this.leader) return true;

    const coordinator = this.liveMembers.actingCoordinator;
    if (coordinator)
      this.stack.send(coordinator, 'urgent', { type: 'stuck', viewId: viewRefOf(this.stack.view).viewId });
    else this.#flush = undefined;
    return true;
  }

  /**
   * The leader takes all older members for dead. Check them now, since our heartbeats might take so long that it goes
   * on without us.
   */
  #verifyOlderMembers(leader: Member, prepare: Header<'prepare'>): void {
    const { self, view } = this.stack;
    const members = view?.members ?? [];
    const leaderRank = members.findIndex(({ id }) => id === leader.id);
    this.#earlyPrepare = { leader, prepare };
    for (const older of members.slice(0, Math.max(0, leaderRank))) {
      if (!this.liveMembers.isUnavailable(older) && older.id !== self.id) this.verification?.verify(older);
    }
  }

  #answer(flush: CurrentFlush): void {
    flush.silentTicks = 0;
    if (flush.hasCut) this.#sendProgress(flush);
    else this.stack.send(flush.leader, 'urgent', flush.report);
  }

  #sendProgress({ leader, attempt }: CurrentFlush): void {
    this.stack.send(leader, 'urgent', { type: 'progress', attempt, remaining: this.multicast.remaining() });
  }

  #install({ id, cut }: NextView): void {
    const { number, together, merged, foundedAt } = cut;
    const members = cut.members.map(frozenMember);
    const { stack } = this;
    this.#next = undefined;
    const [coordinator] = members;
    // A member that has left stays frozen until it closes.
    if (!coordinator || !includesMember(members, stack.self)) return this.released();
    const previous = stack.view?.members ?? [];
    const ranks = new Set(together);
    stack.install({
      id,
      number,
      members,
      coordinator,
      joined: withoutMembers(members, previous),
      left: withoutMembers(previous, members),
      together: members.filter((_, rank) => ranks.has(rank)),
      merged,
      foundedAt,
    });
  }
}
