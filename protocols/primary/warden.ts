import type { Holding } from '../../lib/core/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { View } from '../../lib/core/view.js';
import { findingOf, holdingSchema, type Answer, type Finding } from './census.js';

export const primaryHeader = {
  census: { round: 'long' },
  holding: { round: 'long', holding: holdingSchema },
  /** Both orders hold only in that view, and for a member whose disk and term are as it last said. */
  found: { viewId: 'string', disk: 'string', term: 'long', foundedAt: 'long', seats: holdingSchema.seats },
  discard: { viewId: 'string', disk: 'string' },
} as const;

export const TICK_MS = 100;
/** A round that has not ended by then is begun again. */
const ROUND_TICKS = 1000 / TICK_MS;
const PATIENCE_MS = 5000;

export interface WardenOptions {
  readonly minMembers: number;
  readonly maxVoters: number;
  readonly resets: boolean;
  readonly resetAfterMs: number;
}

interface Round {
  readonly number: number;
  readonly answers: Map<string, Holding>;
  /** Whether every address that discovery knows has answered or refused. Undefined if it was not asked. */
  isSearched: boolean | undefined;
  /** Someone answered who is not in the view. */
  sawOutsider: boolean;
  isDecided: boolean;
  ticks: number;
}

/** The coordinator's part: finds out what the members hold, and has a group founded or stale state dropped. */
export class Warden {
  #round: Round | undefined;
  #rounds = 0;
  #explanation: string | undefined;
  #finding: Finding | undefined;
  /** For how long the findings have been the same. */
  #sameSince = { key: '', at: 0, isExplained: false };

  constructor(
    private readonly stack: Stack<typeof primaryHeader>,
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
    if (++round.ticks >= ROUND_TICKS || (round.isDecided && !isCalm)) this.#begin();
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
      isSearched: undefined,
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

    if (finding.kind === 'serving') {
      // A member of the forced cluster's parent may be just about to follow it.
      if (lastedMs >= ROUND_TICKS * TICK_MS) this.#discard(resets ? finding.strays : finding.superseded);
      if (finding.strays.length > 0)
        this.#explain(
          lastedMs,
          'Two groups that were founded apart are in one view, each with its own state. Restart the members of one.',
        );
    } else if (
      finding.kind === 'empty' ||
      (finding.kind === 'stranded' && resets && lastedMs >= resetAfterMs)
    ) {
      const obstacle = this.#obstacleToFounding(round, view);
      if (obstacle) this.#explain(lastedMs, `No group can be founded yet: ${obstacle}.`);
      if (!round.isSearched) return;
      if (!obstacle && finding.kind === 'empty') this.#found(finding.founder, answers);
      else if (!obstacle && finding.kind === 'stranded') this.#discard(finding.holders);
    }
    round.isDecided = true;
  }

  /** Whoever might hold state, or be founding a group, must be ruled out. A view alone cannot do that. */
  #obstacleToFounding(round: Round, { members }: View): string | undefined {
    if (round.isSearched === undefined) {
      round.isSearched = false;
      this.stack.service('discovery').search(() => {
        round.isSearched = true;
        this.#decide(round);
      });
    }
    if (members.length < this.options.minMembers)
      return `${members.length} of min_members=${this.options.minMembers} are here`;
    if (round.sawOutsider) return 'some members are not in the view';
    return round.isSearched ? undefined : 'an address that discovery lists neither answers nor refuses';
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
      foundedAt: Math.max(...answers.map(({ holding }) => holding.foundedAt)),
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
    const key =
      finding.kind === 'serving' ? finding.strays.map(({ holding }) => holding.disk).join() : finding.kind;
    if (key !== this.#sameSince.key) this.#sameSince = { key, at: now, isExplained: false };
    return now - this.#sameSince.at;
  }

  #explain(lastedMs: number, message: string): void {
    this.#explanation = message;
    if (lastedMs < PATIENCE_MS || this.#sameSince.isExplained) return;
    this.#sameSince.isExplained = true;
    this.stack.log.warn({}, message);
  }
}
