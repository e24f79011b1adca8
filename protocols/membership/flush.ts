import type { Member } from '../../lib/core/member.js';
import { repeatTicks } from '../../lib/core/services/round-trip.js';
import type { View } from '../../lib/core/view.js';
import { ticksIn, type GmsContext, type Header } from './context.js';

const KEEPALIVE_TICKS = ticksIn(500);

/** Members who come to the next view from the same one. Each newcomer is a party of its own. */
export interface Party {
  readonly viewId: string;
  readonly members: readonly Member[];
}

interface Voter {
  readonly member: Member;
  readonly party: Party;
  report?: Header<'report'>;
  cut?: Header<'cut'>;
  remaining: number;
  silentTicks: number;
  ticksWithoutProgress: number;
}

/** One attempt at a view change, as its leader runs it. Any failure ends it, and a new one begins. */
export class Flush {
  readonly #seats = new Map<string, Voter>();
  #phase: 'reports' | 'cut' = 'reports';
  #awaited: number;
  #ticks = 0;

  /** The leader's own party comes first. Leavers take part, so that their last multicasts are delivered. */
  constructor(
    private readonly gms: GmsContext,
    readonly serial: number,
    readonly parties: readonly Party[],
    private readonly leavers: ReadonlySet<string>,
  ) {
    for (const party of parties) {
      for (const member of party.members) {
        this.#seats.set(member.id, {
          member,
          party,
          remaining: Infinity,
          silentTicks: 0,
          ticksWithoutProgress: 0,
        });
      }
    }
    this.#awaited = this.#seats.size;
    for (const seat of this.#seats.values()) this.#prompt(seat);
  }

  includes({ id }: Member): boolean {
    return this.#seats.has(id);
  }

  onReport(from: Member, report: Header<'report'>): void {
    const seat = this.#heardFrom(from);
    if (!seat || seat.report) return;
    seat.report = report;
    if (--this.#awaited === 0) this.#sendCuts();
  }

  /** True once everyone is ready, and the commit has gone out. */
  onProgress(from: Member, { remaining }: Header<'progress'>): boolean {
    const seat = this.#heardFrom(from);
    if (!seat?.cut || !(remaining >= 0 && remaining < seat.remaining)) return false;
    seat.remaining = remaining;
    seat.ticksWithoutProgress = 0;
    if (remaining > 0 || --this.#awaited > 0) return false;
    for (const { member } of this.#seats.values())
      this.gms.send(member, { type: 'commit', serial: this.serial });
    return true;
  }

  /** Asks again, and returns those who have held the attempt up for too long. */
  tick(): Member[] {
    const keepAlive = ++this.#ticks % KEEPALIVE_TICKS === 0;
    const { roundTripTicks } = this.gms;
    const isRepeatDue = this.#ticks % repeatTicks(roundTripTicks) === 0;
    const seats = [...this.#seats.values()];
    for (const seat of seats) {
      const isAwaited = this.#phase === 'reports' ? !seat.report : seat.remaining > 0;
      seat.silentTicks++;
      if (isAwaited) seat.ticksWithoutProgress++;
      if ((isAwaited && isRepeatDue) || keepAlive) this.#prompt(seat);
    }
    // One that makes no progress may only be waiting for a silent one, so the silent go first.
    const limit = ticksIn(this.gms.options.flush_timeout) + 3 * roundTripTicks;
    const late = seats.filter((seat) => seat.silentTicks > limit || seat.ticksWithoutProgress > 1.5 * limit);
    // If the leader itself cannot get its part of the cut, those who should supply it are to blame.
    return late.flatMap((seat) => (this.gms.isSelf(seat.member) ? this.#suppliersOf(seat) : [seat.member]));
  }

  #suppliersOf({ cut, report, party }: Voter): Member[] {
    const ranks = new Set(cut?.holders.filter((_, origin) => report?.counts[origin] !== cut.counts[origin]));
    return this.#seatsOf(party)
      .filter((seat) => ranks.has(seat.report?.rank ?? -1))
      .map(({ member }) => member);
  }

  #seatsOf(party: Party): Voter[] {
    return party.members.map(({ id }) => this.#seats.get(id) as Voter);
  }

  #heardFrom({ id }: Member): Voter | undefined {
    const seat = this.#seats.get(id);
    if (seat) seat.silentTicks = 0;
    return seat;
  }

  #prompt({ member, party, cut }: Voter): void {
    const invited = party !== this.parties[0];
    this.gms.send(member, cut ?? { type: 'prepare', serial: this.serial, viewId: party.viewId, invited });
  }

  #sendCuts(): void {
    const seats = [...this.#seats.values()];
    const staying = seats.filter(({ member }) => !this.leavers.has(member.id));
    const members = staying.map(({ member }) => member);
    const number = 1 + Math.max(...seats.map(({ report }) => report?.viewNumber ?? 0));
    const merged = this.parties.filter(({ viewId }) => viewId !== '').length > 1;

    for (const party of this.parties) {
      const own = this.#seatsOf(party);
      const together = staying.flatMap((seat, rank) => (seat.party === party ? [rank] : []));
      const reports = own.map(({ report }) => report as Header<'report'>);
      const cut = {
        type: 'cut',
        serial: this.serial,
        number,
        members,
        together,
        merged,
        foundedAt: (this.gms.stack.view as View).foundedAt,
        ...cutOf(reports),
      } as const;
      for (const seat of own) seat.cut = cut;
    }
    this.#phase = 'cut';
    this.#awaited = seats.length;
    for (const seat of seats) {
      seat.ticksWithoutProgress = 0;
      this.#prompt(seat);
    }
  }
}

/** For each sender, the most that anyone has, and who has it: the sender itself if it is there. */
function cutOf(reports: readonly Header<'report'>[]): { counts: number[]; holders: number[] } {
  const counts: number[] = [];
  const holders: number[] = [];
  for (const { rank, counts: own } of reports) {
    own.forEach((count, origin) => {
      if (count <= (counts[origin] ?? -1) && rank !== origin) return;
      counts[origin] = count;
      holders[origin] = rank;
    });
  }
  return { counts, holders };
}
