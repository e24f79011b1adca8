import type { Member } from '../member.js';

/** Reliable multicast within a view, and the steps by which a view change settles it. */
export interface Multicast {
  /** Stops delivery. Returns how many multicasts were delivered from each member of the view, in order. */
  freeze(): number[];
  /**
   * Delivers up to the cut, fetching what is missing from `holders`, then calls `done`. From then on,
   * `nextViewBegan` is called if traffic shows that another member has installed the next view.
   */
  deliverUpTo(cut: Cut, events: { done(): void; nextViewBegan(): void }): void;
  /** Asks a member that is known to have them for a sender's next multicasts. */
  askFor(origin: Member, holder: Member): void;
  /** How many multicasts of the cut are still to be delivered. */
  remaining(): number;
}

export interface Cut {
  readonly nextViewId: string;
  /** For each member of the current view, how many of its multicasts belong to this view. */
  readonly counts: readonly number[];
  /** For each member of the current view, someone who has all of those. */
  readonly holders: readonly Member[];
}

/** Finds peers by their durable name, for messages on the `link` and `urgent` lanes. */
export interface Link {
  /** The process that goes by this name, if one is known. Asking for an absent one starts a search. */
  peer(name: string): Member | undefined;
  /** All that are known. */
  peers(): Member[];
  /** Whether this process is the one that goes by its name, rather than a second claimant. */
  accepts(member: Member): boolean;
  /** Whether the peer's window has room. Sending without room queues, so senders must ask. */
  hasRoom(name: string): boolean;
}

export interface Fragmentation {
  /** The largest payload that is sent whole. Known from `start` on. */
  readonly fragmentBytes: number;
}
