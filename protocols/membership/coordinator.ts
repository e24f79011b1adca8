import { withoutMembers, type Member } from '../../lib/core/member.js';
import { standingIn, type Standing } from '../../lib/core/notice.js';
import type { View } from '../../lib/core/view.js';
import { Admissions } from './admissions.js';
import { TICK_MS, type GmsContext, type Header } from './context.js';
import { Flush, type Party } from './flush.js';
import type { Participant } from './participant.js';
import type { Roster } from './roster.js';

/** Having asked to join another group, a coordinator admits nobody for this long, to keep its request true. */
const COURTING_MS = 1000;

/** The smaller group joins the larger, and else the younger the older, which is likelier to have the state. */
export function isPreferred(a: Standing, b: Standing): boolean {
  const lead = a.size - b.size || b.foundedAt - a.foundedAt;
  return lead === 0 ? a.coordinator.id < b.coordinator.id : lead > 0;
}

/** Decides when the view must change, and leads the change, while this member is the acting coordinator. */
export class Coordinator {
  readonly admissions: Admissions;
  #flush: Flush | undefined;
  #serial = 0;
  #committed = 0;
  readonly #leavers = new Set<string>();
  /** A member has paused for an attempt that will not finish. Only a new view lets it go on. */
  #someoneIsStuck = false;
  #bundling = false;
  #courted: { readonly coordinator: Member; readonly at: number } | undefined;
  /** The best of the groups that we have asked to join, and when we first did. */
  #favourite: { readonly standing: Standing; readonly at: number } | undefined;
  /** We have committed a view, and are about to install it or to leave. */
  #finishing = false;

  constructor(
    private readonly gms: GmsContext,
    private readonly roster: Roster,
    private readonly participant: Participant,
  ) {
    this.admissions = new Admissions(gms, roster);
  }

  get isLeading(): boolean {
    return this.#flush !== undefined || this.#finishing;
  }

  get #isActing(): boolean {
    const acting = this.roster.actingCoordinator;
    return acting !== undefined && this.gms.isSelf(acting);
  }

  get #isCourting(): boolean {
    const { stack, answerMs } = this.gms;
    return this.#courted !== undefined && stack.env.clock.now() - this.#courted.at < COURTING_MS + answerMs;
  }

  view(): void {
    this.#flush = this.#courted = this.#favourite = undefined;
    this.#finishing = this.#someoneIsStuck = false;
    const staying = new Set(this.gms.stack.view?.members.map(({ id }) => id));
    for (const id of this.#leavers) if (!staying.has(id)) this.#leavers.delete(id);
    this.admissions.view();
  }

  /** Starts or restarts a view change, if one is needed and it is ours to lead. */
  review(): void {
    const { view } = this.gms.stack;
    if (!view || this.#finishing) return;
    if (!this.#isActing) return this.admissions.clear();
    const flush = this.#flush;
    if (flush) return this.#restartWithout(this.roster.gone.filter((member) => flush.includes(member)));
    if (this.participant.leader) return;
    if (this.roster.gone.length > 0 || this.#someoneIsStuck) return this.#begin(view, this.admissions.take());
    if (this.#leavers.size > 0 || !this.admissions.isEmpty) this.#bundle();
  }

  onJoin(from: Member, request: Header<'join'>): void {
    if (this.#isActing && !this.#isCourting && !this.roster.has(from)) this.admissions.onJoin(from, request);
  }

  onLeave(from: Member): void {
    if (this.roster.has(from)) this.#leavers.add(from.id);
  }

  onStuck({ viewId }: Header<'stuck'>): void {
    if (viewId === this.gms.whereabouts.viewId) this.#someoneIsStuck = true;
  }

  /** Another group exists. */
  onOtherGroup(theirs: Standing): void {
    const { view } = this.gms.stack;
    if (!view || !this.#canMerge() || this.roster.has(theirs.coordinator)) return;
    const ours = standingIn(view);
    if (!isPreferred(theirs, ours))
      return this.gms.send(theirs.coordinator, { type: 'announce', standing: ours });
    if (!this.#favourite || isPreferred(theirs, this.#favourite.standing))
      this.#favourite = { standing: theirs, at: this.gms.stack.env.clock.now() };
    this.gms.askToJoin(theirs.coordinator, view.members, false);
  }

  onInvite(from: Member): void {
    const { view } = this.gms.stack;
    if (!view || !this.#canMerge() || (this.#isCourting && this.#courted?.coordinator.id !== from.id)) return;
    if (this.#awaitsBetterThan(from)) return;
    this.#courted = { coordinator: from, at: this.gms.stack.env.clock.now() };
    this.admissions.clear();
    this.gms.askToJoin(from, view.members, true);
  }

  onReport(from: Member, report: Header<'report'>): void {
    if (report.serial === this.#flush?.serial) this.#flush.onReport(from, report);
  }

  onProgress(from: Member, progress: Header<'progress'>): void {
    const { serial } = progress;
    if (serial === this.#committed) return this.gms.send(from, { type: 'commit', serial });
    if (serial !== this.#flush?.serial || !this.#flush.onProgress(from, progress)) return;
    this.#flush = undefined;
    this.#committed = serial;
    this.#finishing = true;
  }

  onDecline(from: Member, { serial }: Header<'decline'>): void {
    if (serial === this.#flush?.serial && this.#flush.includes(from)) this.#restartWithout([from]);
  }

  /** No detector watches a member from outside the view, so its death is taken as it comes. */
  onDisconnected(member: Member): void {
    if (this.#flush?.includes(member) && !this.roster.has(member)) this.#restartWithout([member]);
  }

  /** True while leading. */
  tick(): boolean {
    if (this.#flush) this.#restartWithout(this.#flush.tick());
    return this.#flush !== undefined;
  }

  #canMerge(): boolean {
    return this.#isActing && !this.isLeading && !this.participant.isFrozen && this.roster.gone.length === 0;
  }

  /** On a slow link, many groups become one far sooner if all wait for the same invitation. */
  #awaitsBetterThan({ id }: Member): boolean {
    const { stack, answerMs } = this.gms;
    const favourite = this.#favourite;
    if (!favourite || favourite.standing.coordinator.id === id) return false;
    return stack.env.clock.now() - favourite.at < answerMs;
  }

  #bundle(): void {
    const { stack, options } = this.gms;
    if (this.#bundling) return;
    this.#bundling = true;
    const lastCallAt = stack.env.clock.now() + this.gms.answerMs;
    const admit = (): void => {
      // On a slow link a second view change would cost far more than this wait.
      if (stack.env.clock.now() < lastCallAt && this.admissions.awaitsAnswers())
        return void stack.env.clock.after(TICK_MS, admit);
      this.#bundling = false;
      if (!stack.view || !this.#isActing || this.isLeading || this.participant.leader) return;
      const newcomers = this.admissions.take();
      if (newcomers.length + this.#leavers.size + this.roster.gone.length > 0)
        this.#begin(stack.view, newcomers);
    };
    stack.env.clock.after(options.max_bundling_time, admit);
  }

  #restartWithout(failed: readonly Member[]): void {
    const { view } = this.gms.stack;
    const others = failed.filter((member) => !this.gms.isSelf(member));
    if (!view || !this.#flush || others.length === 0) return;
    for (const member of others) this.roster.depart(member);
    const newcomers = this.#flush.parties
      .slice(1)
      .map(({ viewId, members }) => ({ viewId, members: withoutMembers(members, others) }));
    this.#begin(
      view,
      newcomers.filter(({ members }) => members.length > 0),
    );
  }

  #begin(view: View, newcomers: readonly Party[]): void {
    const { gone } = this.roster;
    for (const member of gone) this.roster.depart(member);
    const own = { viewId: view.id, members: withoutMembers(view.members, gone) };
    this.#flush = new Flush(this.gms, ++this.#serial, [own, ...newcomers], new Set(this.#leavers));
    this.gms.startTicks();
  }
}
