import { withoutMembers, type Member } from '../../lib/core/member.js';
import type { View } from '../../lib/core/view.js';
import type { Clock } from '../../lib/util/clock.js';
import type { Flush, Subgroup } from './flush.js';
import { viewRefOf, type GmsStack, type Header } from './header.js';
import type { JoinRequests } from './join-requests.js';
import type { LiveMembers } from './live-members.js';
import type { Participant } from './participant.js';
import { TICK_MS, type RoundTrip } from './timing.js';

type StartFlush = (attempt: number, subgroups: readonly Subgroup[], leavers: ReadonlySet<string>) => Flush;

/** Decides when the view must change, and leads the change, while this member is the acting coordinator. */
export class Coordinator {
  #flush: Flush | undefined;
  #attempt = 0;
  #committed = 0;
  readonly #leavers = new Set<string>();
  /** A member has paused for a flush that will not finish. Only a new view lets it go on. */
  #someoneIsStuck = false;
  #bundling = false;
  /** We have committed a view, and are about to install it or to leave. */
  #finishing = false;

  constructor(
    private readonly stack: Pick<GmsStack, 'self' | 'view' | 'send'>,
    private readonly clock: Clock,
    private readonly roundTrip: RoundTrip,
    private readonly bundlingMs: number,
    private readonly liveMembers: LiveMembers,
    private readonly joinRequests: JoinRequests,
    private readonly participant: Pick<Participant, 'leader' | 'isFrozen'>,
    private readonly startFlush: StartFlush,
  ) {}

  get isLeading(): boolean {
    return this.#flush !== undefined || this.#finishing;
  }

  get isActing(): boolean {
    return this.liveMembers.actingCoordinator?.id === this.stack.self.id;
  }

  /** A group merges only while its own view is not about to change. */
  get canMerge(): boolean {
    return (
      this.isActing &&
      !this.isLeading &&
      !this.participant.isFrozen &&
      this.liveMembers.unavailable.length === 0
    );
  }

  view(): void {
    this.#flush = undefined;
    this.#finishing = this.#someoneIsStuck = false;
    const staying = new Set(this.stack.view?.members.map(({ id }) => id));
    for (const id of this.#leavers) if (!staying.has(id)) this.#leavers.delete(id);
  }

  /** Starts or restarts a view change, if one is needed and it is ours to lead. */
  review(): void {
    const { view } = this.stack;
    if (!view || this.#finishing) return;
    if (!this.isActing) return this.joinRequests.clear();
    const flush = this.#flush;
    if (flush)
      return this.#restartWithout(this.liveMembers.unavailable.filter((member) => flush.includes(member)));
    if (this.participant.leader) return;
    if (this.liveMembers.unavailable.length > 0 || this.#someoneIsStuck)
      return this.#begin(view, this.joinRequests.take());
    if (this.#leavers.size > 0 || !this.joinRequests.isEmpty) this.#bundle();
  }

  onLeave(from: Member): void {
    if (this.liveMembers.has(from)) this.#leavers.add(from.id);
  }

  onStuck({ viewId }: Header<'stuck'>): void {
    if (viewId === viewRefOf(this.stack.view).viewId) this.#someoneIsStuck = true;
  }

  onReport(from: Member, report: Header<'report'>): void {
    if (report.attempt === this.#flush?.attempt) this.#flush.onReport(from, report);
  }

  onProgress(from: Member, progress: Header<'progress'>): void {
    const { attempt } = progress;
    if (attempt === this.#committed) return this.stack.send(from, 'urgent', { type: 'commit', attempt });
    if (attempt !== this.#flush?.attempt || !this.#flush.onProgress(from, progress)) return;
    this.#flush = undefined;
    this.#committed = attempt;
    this.#finishing = true;
  }

  onDecline(from: Member, { attempt }: Header<'decline'>): void {
    if (attempt === this.#flush?.attempt && this.#flush.includes(from)) this.#restartWithout([from]);
  }

  /** No failure detector watches a joiner, so a closed connection is enough to leave it out. */
  onDisconnected(member: Member): void {
    if (this.#flush?.includes(member) && !this.liveMembers.has(member)) this.#restartWithout([member]);
  }

  /** True while a flush is under way. */
  tick(): boolean {
    if (this.#flush) this.#restartWithout(this.#flush.tick());
    return this.#flush !== undefined;
  }

  #bundle(): void {
    const { stack } = this;
    if (this.#bundling) return;
    this.#bundling = true;
    const deadline = this.clock.now() + this.roundTrip.replyMs;
    const admit = (): void => {
      // On a slow link a second view change would cost far more than this wait.
      if (this.clock.now() < deadline && this.joinRequests.awaitsAnswers())
        return void this.clock.after(TICK_MS, admit);
      this.#bundling = false;
      if (!stack.view || !this.isActing || this.isLeading || this.participant.leader) return;
      const joiners = this.joinRequests.take();
      if (joiners.length + this.#leavers.size + this.liveMembers.unavailable.length > 0)
        this.#begin(stack.view, joiners);
    };
    this.clock.after(this.bundlingMs, admit);
  }

  #restartWithout(failed: readonly Member[]): void {
    const { view } = this.stack;
    const others = failed.filter((member) => member.id !== this.stack.self.id);
    if (!view || !this.#flush || others.length === 0) return;
    for (const member of others) this.liveMembers.exclude(member);
    const joiners = this.#flush.subgroups
      .slice(1)
      .map(({ viewId, members }) => ({ viewId, members: withoutMembers(members, others) }));
    this.#begin(
      view,
      joiners.filter(({ members }) => members.length > 0),
    );
  }

  #begin(view: View, joiners: readonly Subgroup[]): void {
    const { unavailable } = this.liveMembers;
    for (const member of unavailable) this.liveMembers.exclude(member);
    const own = { viewId: view.id, members: withoutMembers(view.members, unavailable) };
    this.#flush = this.startFlush(++this.#attempt, [own, ...joiners], new Set(this.#leavers));
  }
}
