import type { Member } from '../../lib/core/member.js';
import { summaryOf, type ViewSummary } from '../../lib/core/notice.js';
import type { View } from '../../lib/core/view.js';
import type { Clock } from '../../lib/util/clock.js';
import { viewRefOf, type GmsStack } from './header.js';
import type { RoundTrip } from './timing.js';

/** After accepting an invitation, a coordinator admits nobody for this long, so that the members it listed stay right. */
const JOINING_MS = 1000;

/** Whether `b` should join `a`. The larger group wins, and else the older, which is likelier to have the state. */
export function isPreferred(a: ViewSummary, b: ViewSummary): boolean {
  const lead = a.size - b.size || b.foundedAt - a.foundedAt;
  return lead === 0 ? a.coordinator.id < b.coordinator.id : lead > 0;
}

/** The coordinator's side of a merge: decides which of two groups joins the other, and asks to join for its own. */
export class Merger {
  /** The invitation that this group has accepted. */
  #accepted: { readonly coordinator: Member; readonly at: number } | undefined;
  /** The best of the groups that we have asked to join, and when we first asked it. */
  #preferred: { readonly group: ViewSummary; readonly at: number } | undefined;

  constructor(
    private readonly stack: Pick<GmsStack, 'send'>,
    private readonly clock: Clock,
    private readonly roundTrip: RoundTrip,
  ) {}

  /** Whether this group is waiting to be taken into another. */
  get isJoining(): boolean {
    const accepted = this.#accepted;
    return accepted !== undefined && this.clock.now() - accepted.at < JOINING_MS + this.roundTrip.replyMs;
  }

  view(): void {
    this.#accepted = this.#preferred = undefined;
  }

  onOtherGroup(view: View, theirs: ViewSummary): void {
    const ours = summaryOf(view);
    if (!isPreferred(theirs, ours))
      return this.stack.send(theirs.coordinator, 'urgent', { type: 'mergeRequest', viewSummary: ours });
    if (!this.#preferred || isPreferred(theirs, this.#preferred.group))
      this.#preferred = { group: theirs, at: this.clock.now() };
    this.#sendJoin(theirs.coordinator, view, false);
  }

  /** True if the invitation was accepted. */
  onInvite(view: View, from: Member): boolean {
    if (this.isJoining && this.#accepted?.coordinator.id !== from.id) return false;
    if (this.#awaitsBetterThan(from)) return false;
    this.#accepted = { coordinator: from, at: this.clock.now() };
    this.#sendJoin(from, view, true);
    return true;
  }

  /** On a slow link, many groups merge far sooner if all of them wait for the best group's invitation. */
  #awaitsBetterThan({ id }: Member): boolean {
    const preferred = this.#preferred;
    if (!preferred || preferred.group.coordinator.id === id) return false;
    return this.clock.now() - preferred.at < this.roundTrip.replyMs;
  }

  #sendJoin(to: Member, view: View, invited: boolean): void {
    const request = { ...viewRefOf(view), members: view.members, invited, askedAt: this.clock.now() };
    this.stack.send(to, 'urgent', { type: 'join', ...request });
  }
}
