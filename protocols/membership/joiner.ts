import type { Member } from '../../lib/core/member.js';
import type { ViewSummary } from '../../lib/core/notice.js';
import type { Discovery } from '../../lib/core/services/discovery.js';
import type { Clock } from '../../lib/util/clock.js';
import { viewIdOf, viewRefOf, type GmsStack } from './header.js';
import { isPreferred } from './merger.js';
import type { Participant } from './participant.js';
import { ticksIn, type RoundTrip } from './timing.js';

const RETRY_TICKS = ticksIn(100);

/** TCP, TLS, the hellos, the choice of a connection, and the discovery request. */
const FIRST_ANSWER_ROUND_TRIPS = 5;

/** With no invitation for this long, the member founds a group after all. MERGE unites the two when it can. */
const INVITE_TIMEOUT_TICKS = ticksIn(10_000);

/** Gets a starting member its first view: in a group that it finds, or in one that it founds. */
export class Joiner {
  #ticks = 0;
  #ticksUninvited = 0;
  /** The best group that this round of searching has found. */
  #group: ViewSummary | undefined;
  /** Of members that start together, only the one with the lowest id founds. */
  #hasSeenLowerId = false;
  #roundBeganAt = 0;

  constructor(
    private readonly stack: Pick<GmsStack, 'self' | 'view' | 'send' | 'install'>,
    private readonly clock: Clock,
    private readonly roundTrip: RoundTrip,
    private readonly joinTimeoutMs: number,
    private readonly discovery: Discovery,
    private readonly participant: Pick<Participant, 'isFrozen'>,
  ) {}

  get #isJoining(): boolean {
    return !this.stack.view && !this.participant.isFrozen;
  }

  start(): void {
    this.#search();
  }

  onFound(member: Member, viewSummary: ViewSummary | null): void {
    if (!this.#isJoining) return;
    if (!viewSummary) this.#hasSeenLowerId ||= member.id < this.stack.self.id;
    else if (
      !this.#group ||
      viewSummary.viewNumber > this.#group.viewNumber ||
      isPreferred(viewSummary, this.#group)
    ) {
      this.#group = viewSummary;
      this.#sendJoin(viewSummary.coordinator, false);
    }
  }

  onInvite(coordinator: Member): void {
    this.#ticksUninvited = 0;
    if (this.#isJoining && coordinator.id === this.#group?.coordinator.id) this.#sendJoin(coordinator, true);
  }

  /** True until the first view. */
  tick(): boolean {
    if (!this.#isJoining) return !this.stack.view;
    const roundTicks = ticksIn(this.joinTimeoutMs) + FIRST_ANSWER_ROUND_TRIPS * this.roundTrip.ticks;
    const roundIsOver = ++this.#ticks - this.#roundBeganAt >= roundTicks;
    if (++this.#ticksUninvited > INVITE_TIMEOUT_TICKS + roundTicks) this.#foundGroup();
    else if (roundIsOver && this.#shouldFound()) this.#foundGroup();
    else if (roundIsOver) this.#beginRound();
    else if (this.#ticks % RETRY_TICKS === 0) this.#retry();
    return true;
  }

  #shouldFound(): boolean {
    return !this.#group && !this.#hasSeenLowerId;
  }

  /** What the last round found may be dead by now. */
  #beginRound(): void {
    this.#roundBeganAt = this.#ticks;
    this.#group = undefined;
    this.#hasSeenLowerId = false;
    this.#search();
  }

  #retry(): void {
    if (this.#group) this.#sendJoin(this.#group.coordinator, false);
    // A coordinator that does not answer may have a successor.
    if (!this.#group || this.#ticksUninvited > RETRY_TICKS) this.#search();
  }

  #search(): void {
    const roundBeganAt = this.#roundBeganAt;
    const search = this.discovery.search(() => {
      if (search.isOpenEnded || roundBeganAt !== this.#roundBeganAt) return;
      if (this.#isJoining && this.#shouldFound()) this.#foundGroup();
    });
  }

  #sendJoin(coordinator: Member, invited: boolean): void {
    const { self, view } = this.stack;
    const request = { ...viewRefOf(view), members: [self], invited, askedAt: this.clock.now() };
    this.stack.send(coordinator, 'urgent', { type: 'join', ...request });
  }

  #foundGroup(): void {
    const { stack } = this;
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
      foundedAt: Math.floor(this.clock.wallTime()),
    });
    // Our discovery requests tell the members that are waiting for us about the new group.
    this.discovery.search();
  }
}
