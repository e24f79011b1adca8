import type { Member } from '../../lib/core/member.js';
import type { Standing } from '../../lib/core/notice.js';
import type { Discovery } from '../../lib/core/services/discovery.js';
import { ticksIn, viewIdOf, type GmsContext } from './context.js';
import { isPreferred } from './coordinator.js';
import type { Participant } from './participant.js';

const RETRY_TICKS = ticksIn(100);

/** TCP, TLS, the greetings, the choice of a connection, and the question. */
const FIRST_ANSWER_ROUND_TRIPS = 5;

/** With no invitation for this long, the member founds a group after all. MERGE unites the two when it can. */
const PATIENCE_TICKS = ticksIn(10_000);

/** Gets a starting member its first view: in a group that it finds, or in one that it founds. */
export class Joiner {
  #ticks = 0;
  #ticksUninvited = 0;
  /** The best group that this round of searching has found. */
  #group: Standing | undefined;
  /** Of members that start together, only the one with the lowest id founds. */
  #outranked = false;
  #roundBeganAt = 0;

  constructor(
    private readonly gms: GmsContext,
    private readonly discovery: Discovery,
    private readonly participant: Participant,
  ) {}

  get #isSeeking(): boolean {
    return !this.gms.stack.view && !this.participant.isFrozen;
  }

  start(): void {
    this.gms.startTicks();
    this.#search();
  }

  onFound(member: Member, standing: Standing | null): void {
    if (!this.#isSeeking) return;
    if (!standing) this.#outranked ||= member.id < this.gms.stack.self.id;
    else if (
      !this.#group ||
      standing.viewNumber > this.#group.viewNumber ||
      isPreferred(standing, this.#group)
    ) {
      this.#group = standing;
      this.#ask(standing.coordinator, false);
    }
  }

  onInvite(coordinator: Member): void {
    this.#ticksUninvited = 0;
    if (this.#isSeeking && coordinator.id === this.#group?.coordinator.id) this.#ask(coordinator, true);
  }

  /** True until the first view. */
  tick(): boolean {
    if (!this.#isSeeking) return !this.gms.stack.view;
    const roundTicks =
      ticksIn(this.gms.options.join_timeout) + FIRST_ANSWER_ROUND_TRIPS * this.gms.roundTripTicks;
    const roundIsOver = ++this.#ticks - this.#roundBeganAt >= roundTicks;
    if (++this.#ticksUninvited > PATIENCE_TICKS + roundTicks) this.#found();
    else if (roundIsOver && this.#isFirst()) this.#found();
    else if (roundIsOver) this.#beginRound();
    else if (this.#ticks % RETRY_TICKS === 0) this.#retry();
    return true;
  }

  #isFirst(): boolean {
    return !this.#group && !this.#outranked;
  }

  /** What the last round found may be dead by now. */
  #beginRound(): void {
    this.#roundBeganAt = this.#ticks;
    this.#group = undefined;
    this.#outranked = false;
    this.#search();
  }

  #retry(): void {
    if (this.#group) this.#ask(this.#group.coordinator, false);
    // A coordinator that does not answer may have a successor.
    if (!this.#group || this.#ticksUninvited > RETRY_TICKS) this.#search();
  }

  #search(): void {
    const roundBeganAt = this.#roundBeganAt;
    const search = this.discovery.search(() => {
      if (search.isOpenEnded || roundBeganAt !== this.#roundBeganAt) return;
      if (this.#isSeeking && this.#isFirst()) this.#found();
    });
  }

  #ask(coordinator: Member, invited: boolean): void {
    this.gms.askToJoin(coordinator, [this.gms.stack.self], invited);
  }

  #found(): void {
    const { stack } = this.gms;
    const members = [stack.self];
    const id = viewIdOf(stack.self, 0);
    stack.install({
      id,
      number: 1,
      members,
      coordinator: stack.self,
      joined: members,
      left: [],
      together: members,
      merged: false,
      foundedAt: Math.floor(stack.env.clock.wallTime()),
    });
    // Those who wait for us learn of the group from our questions.
    this.discovery.search();
  }
}
