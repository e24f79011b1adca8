import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { SUSPICION_REPEAT_MS } from '../../lib/core/notice.js';
import type { VariantOf } from '../../lib/core/schema.js';
import { roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { View } from '../../lib/core/view.js';
import { WatchList, type Watch } from './watch-list.js';

const viewRef = { viewId: 'string', viewNumber: 'long' } as const;

/** Each of these shows that its sender is alive, and in that view. */
export const heartbeatHeader = {
  heartbeat: viewRef,
  /** Asks for a `reply` at once. */
  ask: viewRef,
  reply: viewRef,
  /** To all members of a large view: those that the sender has missed for a long time, by their place in the view. */
  missing: { ...viewRef, members: [{ rank: 'int', forMs: 'double' }] },
} as const;

type Header<Type extends keyof typeof heartbeatHeader = keyof typeof heartbeatHeader> = VariantOf<
  typeof heartbeatHeader,
  Type
>;

/**
 * Suspects the members that stay silent. In a large view, it exchanges heartbeats only with its neighbours, and asks
 * any other member once there is a reason to doubt it. It never suspects a member on another's word alone.
 *
 * Silence is counted in ticks and not read from the clock, so a member that was itself stalled suspects nobody.
 */
export class HeartbeatDetector {
  readonly tickMs: number;
  readonly #ticksPerBeat: number;
  readonly #lateTicks: number;
  #watches: WatchList | undefined;
  #ticks = 0;

  constructor(
    private readonly stack: Stack<typeof heartbeatHeader>,
    intervalMs: number,
    private readonly timeoutMs: number,
  ) {
    this.#ticksPerBeat = Math.ceil(intervalMs / SUSPICION_REPEAT_MS);
    this.#lateTicks = this.#ticksPerBeat + 1;
    this.tickMs = intervalMs / this.#ticksPerBeat;
  }

  view({ members }: View): void {
    this.#watches = new WatchList(members, this.stack.self.id, this.#lateTicks);
  }

  tick(): void {
    const watches = this.#watches;
    const isBeatDue = ++this.#ticks % this.#ticksPerBeat === 0;
    if (!watches) return;
    if (isBeatDue && !watches.isLarge) this.#send(undefined, 'heartbeat');
    else if (isBeatDue) for (const { member } of watches.neighbours) this.#send(member, 'heartbeat');

    watches.tick();
    const { needsRollCall } = watches;
    for (const watch of watches.all) {
      if (watch.askedTicks !== undefined) this.#send(watch.member, 'ask');
      else if (needsRollCall) this.#beginAsking(watch);
    }
    if (watches.isLarge && isBeatDue) this.#askNextIfCoordinator(watches);
    if (watches.isLarge) this.#report(watches, needsRollCall ? watches.all : watches.neighbours);
    for (const watch of watches.all) this.#suspectIfTooLong(watch, watches.missedTicks(watch) * this.tickMs);
  }

  receive(sender: Member, header: Header): void {
    const { stack } = this;
    const { type, viewId, viewNumber } = header;
    const { view } = stack;
    const watch = this.#watches?.get(sender.id);
    // A sender that is not in our view still has us in its own. The reply tells it that it was excluded.
    if (type === 'ask' || (!watch && type !== 'reply')) this.#send(sender, 'reply');
    if (watch && viewId === view?.id) {
      watch.silentTicks = 0;
      watch.askedTicks = undefined;
      if (header.type === 'missing') this.#onMissing(view, header);
      return;
    }
    if (watch && view && viewNumber >= view.number) watch.hasMovedOn = true;
    stack.notify({ type: 'elsewhere', member: sender, viewId, viewNumber });
  }

  /** A member that only the coordinator cannot reach is missed by no neighbour, and yet would hold up a view change. */
  #askNextIfCoordinator(watches: WatchList): void {
    const { coordinator, members } = this.stack.view as View;
    if (coordinator.id !== this.stack.self.id) return;
    const watch = watches.get(members[(this.#ticks / this.#ticksPerBeat) % members.length]?.id ?? '');
    if (watch && watch.askedTicks === undefined) this.#beginAsking(watch);
  }

  /** Reports after half of the timeout, which leaves the others time to find out for themselves. */
  #report(watches: WatchList, watched: Iterable<Watch>): void {
    const members = [];
    for (const watch of watched) {
      const forMs = watches.missedTicks(watch) * this.tickMs;
      if (forMs > this.timeoutMs / 2 || watch.hasMovedOn) members.push({ rank: watch.rank, forMs });
    }
    if (members.length === 0) return;
    // One by one, so that failures are still found where IP multicast has stopped working.
    const report = { type: 'missing', ...this.#viewRef, members } as const;
    for (const { member } of watches.all) this.stack.send(member, 'urgent', report);
  }

  #onMissing(view: View, { members }: Header<'missing'>): void {
    for (const { rank, forMs } of members) {
      const watch = this.#watches?.get(view.members[rank]?.id ?? '');
      if (!watch) continue;
      if (watch.askedTicks === undefined) this.#beginAsking(watch);
      // The reporter may be the one that is cut off. So its count holds only while our own requests go unanswered too.
      else if (watch.askedTicks >= this.#lateTicks + this.#roundTripTicks(watch))
        this.#suspectIfTooLong(watch, Math.min(forMs, watch.silentTicks * this.tickMs));
    }
  }

  #beginAsking(watch: Watch): void {
    if (watch.silentTicks < this.#ticksPerBeat) return;
    watch.askedTicks = 0;
    this.#send(watch.member, 'ask');
  }

  #suspectIfTooLong(watch: Watch, missedMs: number): void {
    const overdueMs = missedMs - this.timeoutMs;
    // A new member's first heartbeat may have to wait for a connection.
    if (overdueMs > 0 && overdueMs > 2 * this.tickMs * this.#roundTripTicks(watch))
      this.stack.notify({ type: 'suspect', member: watch.member });
  }

  #roundTripTicks({ member }: Watch): number {
    return roundTripTicks(this.stack, this.tickMs, member);
  }

  get #viewRef(): Pick<Header, 'viewId' | 'viewNumber'> {
    const { id, number } = this.stack.view as View;
    return { viewId: id, viewNumber: number };
  }

  #send(to: Member | undefined, type: 'heartbeat' | 'ask' | 'reply'): void {
    if (this.stack.view) this.stack.send(to, 'urgent', { type, ...this.#viewRef });
  }
}
