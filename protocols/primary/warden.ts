import { FOUND_COMMAND } from '../../lib/consensus/bootstrap.js';
import type { Steering } from '../../lib/core/services/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { roundTripMs, roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { View } from '../../lib/core/view.js';
import { dispensableAmong, findingOf, leaderlessIn, type Answer, type Finding } from './census.js';
import type { Deaths } from './deaths.js';
import type { PrimaryHeader } from './messages.js';
import { LISTENING, OutsiderSearch } from './outsider-search.js';
import { spreadOverHosts } from './placement.js';
import { RecoveryCheck, SEE_FORCE } from './recovery.js';
import { survivorsAmong } from './survivors.js';

export const TICK_MS = 100;
/** A round that has not ended by then is begun again. */
const ROUND_TICKS = 1000 / TICK_MS;
const PATIENCE_MS = 5000;
/** A finding has stood only for as long as it was made again and again, with no gap longer than this. */
const LONGEST_GAP_MS = 1500;

export interface BootstrapCoordinatorOptions {
  readonly minMembers: number;
  readonly maxVoters: number;
  readonly onQuorumLoss: 'recover' | 'wait' | 'reset';
  readonly resetAfterMs: number;
}

interface Round {
  readonly number: number;
  readonly answers: Map<string, Answer>;
  outsiders: OutsiderSearch | undefined;
  /** Someone answered who is not in the view. */
  sawOutsider: boolean;
  isDecided: boolean;
  ticks: number;
}

/** The coordinator's part: finds out what the members hold, and has a group founded or recovered, or stale state dropped. */
export class BootstrapCoordinator {
  #round: Round | undefined;
  #rounds = 0;
  /** What the latest search still lacked when it had had a tick's time. */
  #unanswered: string[] = [];
  #explanation: string | undefined;
  #finding: Finding | undefined;
  /** For how long the findings have been the same. */
  #sameSince = { key: '', at: 0, lastAt: 0, logged: '' };
  /** The disks of the voters that a stranded group lacks. */
  #missing: readonly string[] = [];
  readonly #recovery: RecoveryCheck;

  constructor(
    private readonly stack: Stack<PrimaryHeader>,
    private readonly steering: Pick<Steering, 'hasListened'>,
    private readonly deaths: Pick<Deaths, 'isDead'>,
    private readonly options: BootstrapCoordinatorOptions,
  ) {
    const ownSite = (): string | undefined => stack.service('transport').deathProbe?.site;
    this.#recovery = new RecoveryCheck(stack.env.clock, deaths, ownSite, options.resetAfterMs);
  }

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
    if (round.outsiders && round.ticks > 0) this.#unanswered = round.outsiders.search.unanswered();
    // A census takes a round trip, and a search then dials and asks.
    const limit = ROUND_TICKS + 4 * roundTripTicks(this.stack, TICK_MS);
    if (++round.ticks >= limit || (round.isDecided && !isCalm)) this.#begin();
    else if (!round.isDecided) this.#ask(round);
  }

  /** A group that was serving may be about to lose its leader. */
  hurry(): void {
    this.#finding = undefined;
  }

  onAnswer(number: number, answer: Answer): void {
    if (this.#round?.number !== number) return;
    this.#round.answers.set(answer.member.id, answer);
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
      outsiders: undefined,
      sawOutsider: false,
      isDecided: false,
      ticks: 0,
    };
    this.#round = round;
    this.#ask(round);
  }

  #ask({ number, answers }: Round): void {
    const dead = this.#missing.filter(this.deaths.isDead);
    const missing = this.#missing.filter((disk) => !dead.includes(disk));
    for (const member of this.stack.view?.members ?? []) {
      if (!answers.has(member.id))
        this.stack.send(member, 'urgent', { type: 'census', round: number, dead, missing });
    }
  }

  #decide(round: Round): void {
    const { members } = this.stack.view as View;
    if (round !== this.#round || round.isDecided || !members.every(({ id }) => round.answers.has(id))) return;
    const answers = members.map(({ id }) => round.answers.get(id) as Answer);
    const finding = (this.#finding = findingOf(answers));
    const lastedMs = this.#note(finding);
    const { onQuorumLoss, resetAfterMs } = this.options;
    // A member of a forced cluster's parent may be just about to follow it.
    if (lastedMs >= ROUND_TICKS * TICK_MS) this.#discard(round, dispensableAmong(answers));
    const leaderlessMs = Math.min(...leaderlessIn(finding).map(({ holding }) => holding.leaderlessMs));
    const resets = onQuorumLoss === 'reset';
    const mayReset = resets && Math.min(lastedMs, leaderlessMs) >= resetAfterMs;
    const survivors =
      finding.kind === 'stranded' && onQuorumLoss === 'recover' ? survivorsAmong(answers) : undefined;
    this.#missing = survivors?.missing.map(({ disk }) => disk) ?? [];
    if (!survivors) this.#recovery.reset();
    const isWaived = finding.kind === 'empty' && answers.some(({ holding }) => holding.isWaived);
    let obstacle: string | undefined;
    if (survivors) {
      obstacle = this.#recovery.obstacle(round.number, survivors, answers, () => this.#outsiders(round));
      if (!obstacle) this.#found(round, survivors.best, survivors.voters);
    } else if (finding.kind === 'serving' && mayReset) this.#discard(round, finding.strays);
    else if (finding.kind === 'empty' || (finding.kind === 'stranded' && mayReset))
      obstacle = this.#startAfresh(round, finding, answers, isWaived);
    const subject = survivors
      ? 'The group has lost its majority, and cannot go on yet.'
      : 'No group can be founded yet.';
    if (obstacle) this.#explain(lastedMs, `${subject} ${obstacle}`);
    round.isDecided = !obstacle || !round.outsiders?.isUnderWay || isWaived;
  }

  /** Founds an empty group, or clears the way for one. Returns the obstacle, if there is one. */
  #startAfresh(
    round: Round,
    finding: Finding,
    answers: readonly Answer[],
    isWaived: boolean,
  ): string | undefined {
    const eligible = answers.filter(({ holding }) => !holding.neverVotes);
    const founders = eligible.filter(({ holding }) => isWaived || !holding.neverFounds);
    // Only one that has seen the last group can say that its state is lost.
    const willing = founders.find(({ holding }) => holding.hasSeenCluster) ?? founders[0];
    const wayOut = finding.kind === 'empty' ? `If no group exists, ${FOUND_COMMAND}.` : SEE_FORCE;
    if (eligible.length === 0) return 'Every member is a learner, which never votes. Start one that is not.';
    const leader = (finding.kind === 'empty' ? finding.restored : undefined) ?? willing;
    if (!leader) return `Every member is set never to found one. ${wayOut}`;
    const outsiders = this.#outsiders(round);
    const { minMembers, maxVoters } = this.options;
    if (answers.length < minMembers && !isWaived)
      return `${answers.length} of min_members=${minMembers} are here.`;
    const obstacle = outsiders.obstacle(wayOut, isWaived);
    if (obstacle) return obstacle;
    if (!this.steering.hasListened(outsiders.search, answers.length)) return LISTENING;
    if (finding.kind === 'stranded') {
      this.#discard(round, finding.holders);
      return undefined;
    }
    const candidates = [leader, ...eligible.filter((answer) => answer !== leader)];
    const chosen = spreadOverHosts(
      candidates.map(({ member }) => member),
      maxVoters,
    );
    this.#found(
      round,
      leader,
      candidates.filter(({ member }) => chosen.includes(member)),
    );
    return undefined;
  }

  #outsiders(round: Round): OutsiderSearch {
    return (round.outsiders ??= new OutsiderSearch(this.stack, {
      sawOutsider: () => round.sawOutsider,
      unanswered: () => this.#unanswered,
      progressed: () => this.#decide(round),
    }));
  }

  #found(round: Round, { member, holding }: Answer, voters: readonly Answer[]): void {
    const holdings = Array.from(round.answers.values(), (answer) => answer.holding);
    this.stack.send(member, 'urgent', {
      type: 'found',
      ...this.#order(round, holding.disk),
      last: holding.last,
      term: Math.max(...holdings.map(({ term }) => term)),
      tokenFloor: Math.max(...holdings.map(({ tokenFloor }) => tokenFloor)),
      seats: voters.map((voter) => ({ name: voter.member.name, disk: voter.holding.disk })),
    });
  }

  #discard(round: Round, holders: readonly Answer[]): void {
    for (const { member, holding } of holders)
      this.stack.send(member, 'urgent', { type: 'discard', ...this.#order(round, holding.disk) });
  }

  #order({ number }: Round, disk: string): { viewId: string; round: number; disk: string } {
    return { viewId: (this.stack.view as View).id, round: number, disk };
  }

  /** Returns for how long this finding has stood. */
  #note(finding: Finding): number {
    const now = this.stack.env.clock.now();
    const key = [finding.kind, ...leaderlessIn(finding).map(({ holding }) => holding.disk)].join();
    if (
      key !== this.#sameSince.key ||
      now - this.#sameSince.lastAt > LONGEST_GAP_MS + 5 * roundTripMs(this.stack)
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
