import type { Random } from '../../core/env.js';
import type { Member } from '../../core/member.js';
import type { Link } from '../../core/services/delivery.js';
import type { CommonHeader, SenderInfo } from './messages.js';

export interface Outbox<H> {
  /** Describes this member as it is now. */
  readonly from: () => SenderInfo;
  readonly send: (to: Member, header: H, payload?: Buffer) => void;
}

/** Finds the other members by name, and sends them headers of type `H`. */
export class Peers<H = CommonHeader> {
  readonly send: (to: Member, header: H, payload?: Buffer) => void;
  readonly #from: () => SenderInfo;

  /** `self` is this member's name. */
  constructor(
    readonly self: string,
    private readonly link: Link,
    outbox: Outbox<H>,
  ) {
    this.send = outbox.send;
    this.#from = outbox.from;
  }

  /** The `from` field for a message that is sent now. */
  get from(): SenderInfo {
    return this.#from();
  }

  /** Undefined for our own name. Asking for an absent member starts a search for it. */
  find(name: string): Member | undefined {
    return name === this.self ? undefined : this.link.peer(name);
  }

  all(): Member[] {
    return this.link.peers();
  }

  isPresent(name: string): boolean {
    return name === this.self || this.link.peer(name) !== undefined;
  }

  /** False if `member` is a second process that claims a name already in use. */
  accepts(member: Member): boolean {
    return this.link.accepts(member);
  }

  /** Whether the link's window to that member has room. */
  hasRoom(name: string): boolean {
    return this.link.hasRoom(name);
  }

  /** The members to ask about a leader: these voters, and a random peer in case all of them have been replaced. */
  whomToAsk(voterNames: readonly string[], random: Random): Member[] {
    const all = this.all();
    const voters = voterNames.map((name) => this.find(name));
    const anyone = all[Math.floor(random.fraction() * all.length)];
    return [...new Set([...voters, anyone])].filter((peer) => peer !== undefined);
  }
}
