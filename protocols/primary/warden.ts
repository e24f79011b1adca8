import { describeUnanswered, FOUND_COMMAND } from '../../lib/consensus/bootstrap.js';
import type { Holding, Steering } from '../../lib/core/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { roundTripMs, roundTripTicks } from '../../lib/core/round-trip.js';
import type { Search } from '../../lib/core/services.js';
import type { View } from '../../lib/core/view.js';
import {
  dispensableAmong,
  findingOf,
  holdingSchema,
  leaderlessIn,
  type Answer,
  type Finding,
} from './census.js';

export const primaryHeader = {
  census: { round: 'long' },
  holding: { round: 'long', holding: holdingSchema },
  /** Both orders hold only in that view, and for a member whose disk and term are as it last said. */
  found: { viewId: 'string', disk: 'string', term: 'long', tokenFloor: 'long', seats: holdingSchema.seats },
  discard: { viewId: 'string', disk: 'string' },
} as const;

export const TICK_MS = 100;
/** A round that has not ended by then is begun again. */
const ROUND_TICKS = 1000 / TICK_MS;
const PATIENCE_MS = 5000;
const LISTENING = 'The members are listening for an existing one.';
/** A finding has stood only for as long as it was made again and again, with no gap longer than this. */
const LONGEST_GAP_MS = 1500;

export interface WardenOptions {
  readonly minMembers: number;
  readonly maxVoters: number;
  readonly resets: boolean;
  readonly resetAfterMs: number;
}

interface Round {
  readonly number: number;
  readonly answers: Map<string, Holding>;
  search: Search | undefined;
  /** Every address that discovery knows has answered or refused. */
  isSearched: boolean;
  /** Someone answered who is not in the view. */
  sawOutsider: boolean;
  isDecided: boolean;
  ticks: number;
}

/** The coordinator's part: finds out what the members hold, and has a group founded or stale state dropped. */
export class Warden {
  #round: Round | undefined;
  #rounds = 0;
  /** What the latest search still lacked when it had had a tick's time. */
  #unanswered: string[] = [];
  #explanation: string | undefined;
  #finding: Finding | undefined;
  /** For how long the findings have been the same. */
  #sameSince = { key: '', at: 0, lastAt: 0, logged: '' };

  constructor(
    private readonly stack: Stack<typeof primaryHeader>,
    private readonly steering: Pick<Steering, 'hasListened'>,
    private readonly options: WardenOptions,
  ) {}

  whyUnfounded(): string {
    const { view, self } = this.stack;
    const isOurs = view?.coordinator.id === self.id;
    return (
      (isOurs ? this.#explanation : undefined) ??
      `The group has not been founded yet. The coordinator, ${view?.coordinator.name ?? 'once there is one'}, sees to that.`
    );
  }

  view(): void {
    this.#round = undefined;
    this.#begin();
  }

  tick(): void {
    const round = this.#round;
    if (!round) return;
    const isCalm = this.#finding?.kind === 'serving' && this.#finding.strays.length === 0;
    if (round.search && round.ticks > 0) this.#unanswered = round.search.unanswered();
    // A census and then a search take a round trip each.
    const limit = ROUND_TICKS + 3 * roundTripTicks(this.stack, TICK_MS);
    if (++round.ticks >= limit || (round.isDecided && !isCalm)) this.#begin();
    else if (!round.isDecided) this.#ask(round);
  }

  onHolding({ id }: Member, number: number, holding: Holding): void {
    if (this.#round?.number !== number) return;
    this.#round.answers.set(id, holding);
    this.#decide(this.#round);
  }

  onFound({ id }: Member): void {
    if (this.#round && !this.stack.view?.members.some((member) => member.id === id))
      this.#round.sawOutsider = true;
  }

  #begin(): void {
    const { stack } = this;
    if (stack.view?.coordinator.id !== stack.self.id) return;
    const round = {
      number: ++this.#rounds,
      answers: new Map(),
      search: undefined,
      isSearched: false,
      sawOutsider: false,
      isDecided: false,
      ticks: 0,
    };
    this.#round = round;
    this.#ask(round);
  }

  #ask({ number, answers }: Round): void {
    for (const member of this.stack.view?.members ?? []) {
      if (!answers.has(member.id)) this.stack.send(member, 'urgent', { type: 'census', round: number });
    }
  }

  #decide(round: Round): void {
    const view = this.stack.view as View;
    if (round !== this.#round || round.isDecided || !view.members.every(({ id }) => round.answers.has(id)))
      return;
    const answers = view.members.map((member) => ({
      member,
      holding: round.answers.get(member.id) as Holding,
    }));
    const finding = (this.#finding = findingOf(answers));
    const lastedMs = this.#note(finding);
    const { resets, resetAfterMs } = this.options;

    // A member of a forced cluster's parent may be just about to follow it.
    if (lastedMs >= ROUND_TICKS * TICK_MS) this.#discard(dispensableAmong(answers));
    const leaderlessMs = Math.min(...leaderlessIn(finding).map(({ holding }) => holding.leaderlessMs));
    const mayReset = resets && Math.min(lastedMs, leaderlessMs) >= resetAfterMs;
    if (finding.kind === 'serving' && mayReset) this.#discard(finding.strays);
    else if (finding.kind === 'empty' || (finding.kind === 'stranded' && mayReset)) {
      const isWaived = finding.kind === 'empty' && answers.some(({ holding }) => holding.isWaived);
      const willing = answers.find(({ holding }) => isWaived || !holding.neverFounds);
      const founder = (finding.kind === 'empty' ? finding.restored : undefined) ?? willing;
      const wayOut =
        finding.kind === 'empty'
          ? `If no group exists, ${FOUND_COMMAND}.`
          : 'If the majority is lost for good, see forceQuorum.';
      const obstacle = founder
        ? this.#obstacleToFounding(round, view, isWaived, wayOut)
        : `Every member is set never to found one. ${wayOut}`;
      if (obstacle) this.#explain(lastedMs, `No group can be founded yet. ${obstacle}`);
      else if (finding.kind === 'stranded') this.#discard(finding.holders);
      else if (founder) this.#found(founder, answers);
      if (obstacle && round.search && !round.isSearched && !isWaived) return;
    }
    round.isDecided = true;
  }

  /** Whoever might hold state, or be founding a group, must be ruled out. A view alone cannot do that. */
  #obstacleToFounding(
    round: Round,
    { members }: View,
    isWaived: boolean,
    wayOut: string,
  ): string | undefined {
    const search = (round.search ??= this.stack.service('discovery').search(() => {
      round.isSearched = true;
      this.#decide(round);
    }));
    const { minMembers } = this.options;
    if (members.length < minMembers && !isWaived)
      return `${members.length} of min_members=${minMembers} are here.`;
    if (round.sawOutsider) return 'Some members are not in the view.';
    if (!round.isSearched && !isWaived && this.#unanswered.length > 0)
      return `${describeUnanswered(this.#unanswered)} ${wayOut}`;
    const isClear = (round.isSearched || isWaived) && this.steering.hasListened(search, members.length);
    return isClear ? undefined : LISTENING;
  }

  #found(founder: Answer, answers: readonly Answer[]): void {
    const voters = [founder, ...answers.filter((answer) => answer !== founder)].slice(
      0,
      this.options.maxVoters,
    );
    this.stack.send(founder.member, 'urgent', {
      type: 'found',
      viewId: (this.stack.view as View).id,
      disk: founder.holding.disk,
      term: Math.max(...answers.map(({ holding }) => holding.term)),
      tokenFloor: Math.max(...answers.map(({ holding }) => holding.tokenFloor)),
      seats: voters.map(({ member, holding }) => ({ name: member.name, disk: holding.disk })),
    });
  }

  #discard(holders: readonly Answer[]): void {
    const viewId = (this.stack.view as View).id;
    for (const { member, holding } of holders)
      this.stack.send(member, 'urgent', { type: 'discard', viewId, disk: holding.disk });
  }

  /** Returns for how long this finding has stood. */
  #note(finding: Finding): number {
    const now = this.stack.env.clock.now();
    const key = [finding.kind, ...leaderlessIn(finding).map(({ holding }) => holding.disk)].join();
    if (
      key !== this.#sameSince.key ||
      now - this.#sameSince.lastAt > LONGEST_GAP_MS + 4 * roundTripMs(this.stack)
    )
      this.#sameSince = { key, at: now, lastAt: now, logged: '' };
    this.#sameSince.lastAt = now;
    return now - this.#sameSince.at;
  }

  #explain(lastedMs: number, message: string): void {
    this.#explanation = message;
    if (lastedMs < PATIENCE_MS || this.#sameSince.logged === message || message.endsWith(LISTENING)) return;
    this.#sameSince.logged = message;
    this.stack.log.warn({}, message);
  }
}
