import type { Address } from '../address.js';
import type { Member } from '../member.js';

/** One round of discovery, whose answers may still be arriving. */
export interface Search {
  /**
   * The names and addresses about which nothing is known yet. A timeout, a reset or a failed look-up is not an answer.
   */
  unanswered(): string[];
  /** The addresses that have been asked. */
  asked(): Address[];
  /** The addresses that refused a connection. Either nothing listens there, or a firewall rejected it. */
  refused(): Address[];
  /** Whether the search uses IP multicast, so that more answers may always come. */
  readonly isOpenEnded: boolean;
  /**
   * Whether the search covers every address at which a member with these settings can be. Only a scan of the ports on
   * loopback does.
   */
  readonly isExhaustive: boolean;
}

/** Finds other members of the cluster. Layers such as TCPPING and SQL_PING provide it. */
export interface Discovery {
  /**
   * Starts a round of discovery. Answers arrive as `found` notices. `complete` is called once nothing is unanswered,
   * which may never happen. It is never called from within this call.
   */
  search(complete?: () => void): Search;
  /** Sends a discovery request to one address, whether or not a search would include it. */
  ask(address: Address): void;
  /** Why look-ups fail at present, each in whole sentences with the cause and the cure. */
  failures?(): string[];
}

/** Checks suspicions, from VERIFY_SUSPECT. */
export interface Verification {
  /** Asks a member whether it is alive. If it stays silent, a `suspect` notice follows. */
  verify(member: Member): void;
}
