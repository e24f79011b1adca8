import type { Address } from '../address.js';
import type { Member } from '../member.js';

/** One round of asking who is there. */
export interface Search {
  /** The names and addresses of which nothing is known yet. Silence, a reset or a failed look-up says nothing. */
  unanswered(): string[];
  asked(): Address[];
  /** The addresses that have refused a connection, as an empty port does, or a firewall. */
  refused(): Address[];
  /** It calls out on a multicast group, so more answers may always come. */
  readonly isOpenEnded: boolean;
  /** It covers every place where a member with these settings can be: the usual ports on loopback. */
  readonly isExhaustive: boolean;
}

export interface Discovery {
  /**
   * Asks once who is there. Answers arrive as `found` notices. `complete` is called, never from within this call,
   * once nothing is unanswered, which may be never.
   */
  search(complete?: () => void): Search;
  /** Asks one address, whether or not a search would. */
  ask(address: Address): void;
}

export interface Verification {
  /** Asks a member whether it is alive. If it stays silent, a `suspect` notice follows. */
  verify(member: Member): void;
}
