import { sameAddress } from '../../lib/core/address.js';
import type { Member } from '../../lib/core/member.js';
import type { GmsContext, Header } from './context.js';
import type { Party } from './flush.js';
import type { Roster } from './roster.js';

/** A request this old is dropped. One that is still meant is made again. */
const REQUEST_MS = 1000;

interface Request {
  readonly party: Party;
  readonly at: number;
}

/** The coordinator's waiting room for newcomers and merging groups. It keeps names unique. */
export class Admissions {
  /** By the id of the member that asked. */
  readonly #requests = new Map<string, Request>();
  /** When each member was first invited. An entry lasts only as long as its answer may take. */
  readonly #invitedAt = new Map<string, number>();
  /** Who claims each challenged member's name. */
  readonly #claimants = new Map<string, Member>();

  constructor(
    private readonly gms: GmsContext,
    private readonly roster: Roster,
  ) {}

  get isEmpty(): boolean {
    return this.#requests.size === 0;
  }

  onJoin(from: Member, { viewId, members, invited, askedAt }: Header<'join'>): void {
    const now = this.gms.stack.env.clock.now();
    if (invited) return void this.#requests.set(from.id, { party: { viewId, members }, at: now });
    this.#forgetOldInvitations();
    if (!this.#invitedAt.has(from.id)) this.#invitedAt.set(from.id, now);
    this.gms.send(from, { type: 'invite', layers: this.gms.stack.commonLayers, askedAt });
  }

  /** Whether an answer to an invitation is probably on its way. On a fast link none ever is. */
  awaitsAnswers(): boolean {
    this.#forgetOldInvitations();
    return [...this.#invitedAt.keys()].some((id) => !this.#requests.has(id));
  }

  onDefend(holder: Member): void {
    const claimant = this.#claimants.get(holder.id);
    this.#claimants.delete(holder.id);
    if (claimant) this.gms.send(claimant, { type: 'nameTaken', holder });
  }

  /** Empties the room. One who must wait for a name or a place to come free asks again. */
  take(): Party[] {
    const { stack } = this.gms;
    const oldest = stack.env.clock.now() - REQUEST_MS - this.gms.answerMs;
    const requests = [...this.#requests.values()].filter(({ at }) => at > oldest);
    this.#requests.clear();

    const holders = new Map(stack.view?.members.map((member) => [member.name, member]));
    const admitted = new Map<string, Party>();
    for (const { party } of requests) {
      // A group asks once through its coordinator, but may have changed coordinators since.
      const key = party.viewId || (party.members[0]?.id ?? '');
      const conflicts = party.members.filter((member) => !this.#mayEnter(member, holders.get(member.name)));
      if (conflicts.length > 0 || admitted.has(key)) continue;
      for (const member of party.members) holders.set(member.name, member);
      admitted.set(key, party);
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
    const oldest = this.gms.stack.env.clock.now() - this.gms.answerMs;
    for (const [id, at] of this.#invitedAt) if (at <= oldest) this.#invitedAt.delete(id);
  }

  #mayEnter(member: Member, holder: Member | undefined): boolean {
    if (!holder) return true;
    // It has to be out of this view before it can come in from another.
    if (holder.id === member.id || !this.roster.has(holder)) return false;
    // Only one process can listen at an address.
    if (sameAddress(holder.address, member.address) && !this.gms.isSelf(holder)) this.roster.depart(holder);
    if (this.roster.isGone(holder)) return true;
    this.#claimants.set(holder.id, member);
    this.gms.send(holder, { type: 'challenge' });
    return false;
  }
}
