import { sameAddress } from '../../lib/core/address.js';
import type { Member } from '../../lib/core/member.js';
import type { Clock } from '../../lib/util/clock.js';
import type { GmsStack, Header } from './header.js';
import type { Subgroup } from './flush.js';
import type { LiveMembers } from './live-members.js';
import type { RoundTrip } from './timing.js';

/** A request this old is dropped. One that is still meant is made again. */
const REQUEST_MS = 1000;

interface Request {
  readonly subgroup: Subgroup;
  readonly at: number;
}

/** The coordinator's waiting room for newcomers and merging groups. It keeps names unique. */
export class JoinRequests {
  /** By the id of the member that asked. */
  readonly #requests = new Map<string, Request>();
  /** When each member was first invited. An entry lasts only as long as its answer may take. */
  readonly #invitedAt = new Map<string, number>();
  /** Who claims each challenged member's name. */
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

  /** Empties the room. One who must wait for a name or a place to come free asks again. */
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
      const conflicts = subgroup.members.filter(
        (member) => !this.#mayEnter(member, holders.get(member.name)),
      );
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

  #mayEnter(member: Member, holder: Member | undefined): boolean {
    if (!holder) return true;
    // It has to be out of this view before it can come in from another.
    if (holder.id === member.id || !this.liveMembers.has(holder)) return false;
    // Only one process can listen at an address.
    if (sameAddress(holder.address, member.address) && holder.id !== this.stack.self.id)
      this.liveMembers.exclude(holder);
    if (this.liveMembers.isUnavailable(holder)) return true;
    this.#claimants.set(holder.id, member);
    this.stack.send(holder, 'urgent', { type: 'nameCheck' });
    return false;
  }
}
