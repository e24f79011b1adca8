import { sameAddress } from '../../lib/core/address.js';
import type { Member } from '../../lib/core/member.js';
import type { Clock } from '../../lib/util/clock.js';
import type { GmsStack, Header } from './header.js';
import type { Subgroup } from './flush.js';
import type { LiveMembers } from './live-members.js';
import type { RoundTrip } from './timing.js';

/** A request this old is dropped. A member that still wants to join repeats it. */
const REQUEST_MS = 1000;

interface Request {
  readonly subgroup: Subgroup;
  readonly at: number;
}

/**
 * The coordinator's queue of members and groups that have asked to join. It admits no second member with the same name.
 */
export class JoinRequests {
  /** By the id of the member that asked. */
  readonly #requests = new Map<string, Request>();
  /** When each member was first invited. An entry lasts only as long as its answer may take. */
  readonly #invitedAt = new Map<string, number>();
  /** By the id of a member whose name is being checked, the joiner that wants that name. */
  readonly #claimants = new Map<string, Member>();

  constructor(
    private readonly stack: Pick<GmsStack, 'self' | 'view' | 'commonLayers' | 'send'>,
    private readonly clock: Clock,
    private readonly roundTrip: RoundTrip,
    private readonly liveMembers: LiveMembers,
  ) {}

  get isEmpty(): boolean {
    return this.#requests.size === 0;
  }

  onJoin(from: Member, { viewId, members, invited, askedAt }: Header<'join'>): void {
    const now = this.clock.now();
    if (invited) return void this.#requests.set(from.id, { subgroup: { viewId, members }, at: now });
    this.#forgetOldInvitations();
    if (!this.#invitedAt.has(from.id)) this.#invitedAt.set(from.id, now);
    this.stack.send(from, 'urgent', { type: 'invite', layers: this.stack.commonLayers, askedAt });
  }

  /** Whether an answer to an invitation is probably on its way. On a fast link none ever is. */
  awaitsAnswers(): boolean {
    this.#forgetOldInvitations();
    return [...this.#invitedAt.keys()].some((id) => !this.#requests.has(id));
  }

  onNameCheckReply(holder: Member): void {
    const claimant = this.#claimants.get(holder.id);
    this.#claimants.delete(holder.id);
    if (claimant) this.stack.send(claimant, 'urgent', { type: 'nameTaken', holder });
  }

  /** Empties the queue, and returns those who may join. A joiner whose name is not free yet asks again. */
  take(): Subgroup[] {
    const { stack } = this;
    const oldest = this.clock.now() - REQUEST_MS - this.roundTrip.replyMs;
    const requests = [...this.#requests.values()].filter(({ at }) => at > oldest);
    this.#requests.clear();

    const holders = new Map(stack.view?.members.map((member) => [member.name, member]));
    const admitted = new Map<string, Subgroup>();
    for (const { subgroup } of requests) {
      // A group asks once through its coordinator, but may have changed coordinators since.
      const key = subgroup.viewId || (subgroup.members[0]?.id ?? '');
      const conflicts = subgroup.members.filter((member) => !this.#mayJoin(member, holders.get(member.name)));
      if (conflicts.length > 0 || admitted.has(key)) continue;
      for (const member of subgroup.members) holders.set(member.name, member);
      admitted.set(key, subgroup);
    }
    return [...admitted.values()];
  }

  clear(): void {
    this.#requests.clear();
  }

  view(): void {
    this.#claimants.clear();
  }

  #forgetOldInvitations(): void {
    const oldest = this.clock.now() - this.roundTrip.replyMs;
    for (const [id, at] of this.#invitedAt) if (at <= oldest) this.#invitedAt.delete(id);
  }

  #mayJoin(member: Member, holder: Member | undefined): boolean {
    if (!holder) return true;
    // The same member must leave this view before it can join from another. A name also cannot go to two joiners.
    if (holder.id === member.id || !this.liveMembers.has(holder)) return false;
    // Only one process can listen at an address, so the old holder of the name is dead.
    if (sameAddress(holder.address, member.address) && holder.id !== this.stack.self.id)
      this.liveMembers.exclude(holder);
    if (this.liveMembers.isUnavailable(holder)) return true;
    this.#claimants.set(holder.id, member);
    this.stack.send(holder, 'urgent', { type: 'nameCheck' });
    return false;
  }
}
