import { frozenMember, includesMember, withoutMembers, type Member } from '../../lib/core/member.js';
import type { Multicast } from '../../lib/core/services/delivery.js';
import { ticksIn, viewIdOf, type GmsContext, type Header } from './context.js';
import type { Roster } from './roster.js';

/** A leader speaks to each participant at least every half second. */
const LEADER_SILENCE_TICKS = ticksIn(1500);
const REMINDER_TICKS = ticksIn(200);

interface Following {
  readonly leader: Member;
  readonly serial: number;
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
  #following: Following | undefined;
  /** Outlives its attempt until another cut replaces it, because its leader may have committed it. */
  #next: NextView | undefined;
  /** From a member that was not yet the acting coordinator in our eyes. */
  #premature: { readonly leader: Member; readonly prepare: Header<'prepare'> } | undefined;

  constructor(
    private readonly gms: GmsContext,
    private readonly roster: Roster,
    private readonly multicast: Multicast,
    /** A view without this member has been agreed, at its own request. */
    private readonly released: () => void,
  ) {}

  get isFrozen(): boolean {
    return this.#following !== undefined;
  }

  /** The leader of the attempt that we are in, while there is reason to think that it will finish. */
  get leader(): Member | undefined {
    const following = this.#following;
    const isLive =
      following &&
      following.silentTicks < LEADER_SILENCE_TICKS + this.gms.roundTripTicks &&
      !this.roster.isGone(following.leader);
    return isLive ? following.leader : undefined;
  }

  view(): void {
    this.#following = this.#next = this.#premature = undefined;
  }

  /** A new suspicion may have made the sender of that request the acting coordinator. */
  reconsider(): void {
    const premature = this.#premature;
    this.#premature = undefined;
    if (premature) this.onPrepare(premature.leader, premature.prepare, false);
  }

  /** Someone is in this view. If it is the one we are ready for, it was committed. */
  heardOf(viewId: string): void {
    if (this.#next?.id === viewId && this.#next.reached) this.#install(this.#next);
  }

  /** `leading`: this member is running an attempt of its own. */
  onPrepare(leader: Member, prepare: Header<'prepare'>, leading: boolean): void {
    const { serial, viewId, invited } = prepare;
    const { gms, roster } = this;
    this.heardOf(viewId);
    const current = this.#following;
    if (current?.leader.id === leader.id && serial <= current.serial) {
      if (serial === current.serial) this.#answer(current);
      return;
    }

    const isEngaged = leading || (this.leader !== undefined && this.leader.id !== leader.id);
    if (viewId !== gms.whereabouts.viewId || (invited ? isEngaged : roster.hasDeparted(leader))) {
      return gms.send(leader, { type: 'decline', serial, ...gms.whereabouts });
    }
    if (!invited) {
      // Our detectors may not yet have found what the leader's did.
      if (roster.actingCoordinator?.id !== leader.id) return this.#checkElders(leader, prepare);
      roster.departAllBefore(leader);
    }

    const rank = gms.stack.view?.members.findIndex((member) => gms.isSelf(member)) ?? 0;
    const { viewNumber } = gms.whereabouts;
    const report = { type: 'report', serial, viewNumber, rank, counts: this.multicast.freeze() } as const;
    this.#following = { leader, serial, report, hasCut: false, silentTicks: 0 };
    gms.startTicks();
    this.#answer(this.#following);
  }

  onCut(leader: Member, cut: Header<'cut'>): void {
    const following = this.#following;
    if (following?.leader.id !== leader.id || following.serial !== cut.serial) {
      return this.gms.send(leader, { type: 'decline', serial: cut.serial, ...this.gms.whereabouts });
    }
    if (following.hasCut) return this.#answer(following);

    const members = this.gms.stack.view?.members ?? [];
    const holders = cut.holders.map((rank) => members[rank]).filter((holder) => holder !== undefined);
    const { counts } = cut;
    if (
      holders.length !== members.length ||
      following.report.counts.some((own, rank) => !(own <= (counts[rank] ?? -1)))
    ) {
      return this.gms.stack.drop('a cut that does not fit the view');
    }
    const next: NextView = { id: viewIdOf(leader, cut.serial), cut, reached: false };
    this.#next = next;
    following.hasCut = true;
    following.silentTicks = 0;
    this.multicast.deliverUpTo(
      { nextViewId: next.id, counts, holders },
      {
        done: () => {
          next.reached = true;
          this.#answer(following);
        },
        nextViewBegan: () => this.heardOf(next.id),
      },
    );
  }

  /** True while in a view change. */
  tick(): boolean {
    const following = this.#following;
    if (!following) return false;
    if (++following.silentTicks % REMINDER_TICKS !== 0) return true;
    // In case the commit was lost.
    if (following.hasCut) this.#sendProgress(following);
    if (this.leader) return true;

    const coordinator = this.roster.actingCoordinator;
    if (coordinator) this.gms.send(coordinator, { type: 'stuck', viewId: this.gms.whereabouts.viewId });
    else this.#following = undefined;
    return true;
  }

  /** Left to our heartbeats alone, we might take so long that the leader goes on without us. */
  #checkElders(leader: Member, prepare: Header<'prepare'>): void {
    const { stack } = this.gms;
    const members = stack.view?.members ?? [];
    this.#premature = { leader, prepare };
    for (const elder of members.slice(
      0,
      Math.max(
        0,
        members.findIndex(({ id }) => id === leader.id),
      ),
    )) {
      if (!this.roster.isGone(elder) && !this.gms.isSelf(elder))
        stack.serviceIfAny('verification')?.doubt(elder);
    }
  }

  #answer(following: Following): void {
    following.silentTicks = 0;
    if (following.hasCut) this.#sendProgress(following);
    else this.gms.send(following.leader, following.report);
  }

  #sendProgress({ leader, serial }: Following): void {
    this.gms.send(leader, { type: 'progress', serial, remaining: this.multicast.remaining() });
  }

  #install({ id, cut }: NextView): void {
    const { number, together, merged, foundedAt } = cut;
    const members = cut.members.map(frozenMember);
    const { stack } = this.gms;
    this.#next = undefined;
    const [coordinator] = members;
    // One that has left stays frozen until it closes.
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
