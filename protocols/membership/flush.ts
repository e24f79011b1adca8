import type { Member } from '../../lib/core/member.js';
import { repeatTicks } from '../../lib/core/services/round-trip.js';
import type { View } from '../../lib/core/view.js';
import type { GmsStack, Header } from './header.js';
import { ticksIn, type RoundTrip } from './timing.js';

const KEEPALIVE_TICKS = ticksIn(500);

/** Members that come to the next view from the same one. A member with no view yet is a subgroup by itself. */
export interface Subgroup {
  readonly viewId: string;
  readonly members: readonly Member[];
}

/** What the leader knows about one participant. */
interface ParticipantState {
  readonly member: Member;
  readonly subgroup: Subgroup;
  report?: Header<'report'>;
  cut?: Header<'cut'>;
  remaining: number;
  silentTicks: number;
  ticksWithoutProgress: number;
}

/**
 * One attempt at a view change, on its leader. It collects the reports, sends each subgroup its cut, and commits. After
 * any failure, the coordinator replaces it with a new one.
 */
export class Flush {
  readonly #participants = new Map<string, ParticipantState>();
  #phase: 'reports' | 'cut' = 'reports';
  #awaited: number;
  #ticks = 0;

  /** The leader's own subgroup comes first. Leavers take part, so that their last multicasts are delivered. */
  constructor(
    private readonly stack: Pick<GmsStack, 'self' | 'view' | 'send'>,
    private readonly roundTrip: RoundTrip,
    private readonly timeoutMs: number,
    readonly attempt: number,
    readonly subgroups: readonly Subgroup[],
    private readonly leavers: ReadonlySet<string>,
  ) {
    for (const subgroup of subgroups) {
      for (const member of subgroup.members) {
        this.#participants.set(member.id, {
          member,
          subgroup,
          remaining: Infinity,
          silentTicks: 0,
          ticksWithoutProgress: 0,
        });
      }
    }
    this.#awaited = this.#participants.size;
    for (const participant of this.#participants.values()) this.#sendRequest(participant);
  }

  includes({ id }: Member): boolean {
    return this.#participants.has(id);
  }

  onReport(from: Member, report: Header<'report'>): void {
    const participant = this.#heardFrom(from);
    if (!participant || participant.report) return;
    participant.report = report;
    if (--this.#awaited === 0) this.#sendCuts();
  }

  /** True once everyone is ready, and the commit has gone out. */
  onProgress(from: Member, { remaining }: Header<'progress'>): boolean {
    const participant = this.#heardFrom(from);
    if (!participant?.cut || !(remaining >= 0 && remaining < participant.remaining)) return false;
    participant.remaining = remaining;
    participant.ticksWithoutProgress = 0;
    if (remaining > 0 || --this.#awaited > 0) return false;
    for (const { member } of this.#participants.values())
      this.stack.send(member, 'urgent', { type: 'commit', attempt: this.attempt });
    return true;
  }

  /** Repeats unanswered requests, and returns the members that have delayed the flush for too long. */
  tick(): Member[] {
    const keepAlive = ++this.#ticks % KEEPALIVE_TICKS === 0;
    const roundTripTicks = this.roundTrip.ticks;
    const isRepeatDue = this.#ticks % repeatTicks(roundTripTicks) === 0;
    const participants = [...this.#participants.values()];
    for (const participant of participants) {
      const isAwaited = this.#phase === 'reports' ? !participant.report : participant.remaining > 0;
      participant.silentTicks++;
      if (isAwaited) participant.ticksWithoutProgress++;
      if ((isAwaited && isRepeatDue) || keepAlive) this.#sendRequest(participant);
    }
    // A member that makes no progress may only be waiting for a silent one, so silent members time out first.
    const limit = ticksIn(this.timeoutMs) + 3 * roundTripTicks;
    const late = participants.filter(
      (participant) => participant.silentTicks > limit || participant.ticksWithoutProgress > 1.5 * limit,
    );
    // If the leader itself cannot get its part of the cut, those who should supply it are to blame.
    return late.flatMap((participant) =>
      participant.member.id === this.stack.self.id ? this.#holdersFor(participant) : [participant.member],
    );
  }

  #holdersFor({ cut, report, subgroup }: ParticipantState): Member[] {
    const ranks = new Set(cut?.holders.filter((_, origin) => report?.counts[origin] !== cut.counts[origin]));
    return this.#participantsOf(subgroup)
      .filter((participant) => ranks.has(participant.report?.rank ?? -1))
      .map(({ member }) => member);
  }

  #participantsOf(subgroup: Subgroup): ParticipantState[] {
    return subgroup.members.map(({ id }) => this.#participants.get(id) as ParticipantState);
  }

  #heardFrom({ id }: Member): ParticipantState | undefined {
    const participant = this.#participants.get(id);
    if (participant) participant.silentTicks = 0;
    return participant;
  }

  #sendRequest({ member, subgroup, cut }: ParticipantState): void {
    const invited = subgroup !== this.subgroups[0];
    this.stack.send(
      member,
      'urgent',
      cut ?? { type: 'prepare', attempt: this.attempt, viewId: subgroup.viewId, invited },
    );
  }

  #sendCuts(): void {
    const participants = [...this.#participants.values()];
    const staying = participants.filter(({ member }) => !this.leavers.has(member.id));
    const members = staying.map(({ member }) => member);
    const number = 1 + Math.max(...participants.map(({ report }) => report?.viewNumber ?? 0));
    const merged = this.subgroups.filter(({ viewId }) => viewId !== '').length > 1;

    for (const subgroup of this.subgroups) {
      const own = this.#participantsOf(subgroup);
      const together = staying.flatMap((participant, rank) =>
        participant.subgroup === subgroup ? [rank] : [],
      );
      const reports = own.map(({ report }) => report as Header<'report'>);
      const cut = {
        type: 'cut',
        attempt: this.attempt,
        number,
        members,
        together,
        merged,
        foundedAt: (this.stack.view as View).foundedAt,
        ...cutOf(reports),
      } as const;
      for (const participant of own) participant.cut = cut;
    }
    this.#phase = 'cut';
    this.#awaited = participants.length;
    for (const participant of participants) {
      participant.ticksWithoutProgress = 0;
      this.#sendRequest(participant);
    }
  }
}

/**
 * For each sender, the highest count that anyone reported, and a member that has them all. It prefers the sender
 * itself.
 */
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
