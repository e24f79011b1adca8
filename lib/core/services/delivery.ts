import type { Member } from '../member.js';

/** Reliable multicast within a view, from NAKACK. GMS uses these methods to flush a view before the next one. */
export interface Multicast {
  /** Stops delivery. Returns how many multicasts were delivered from each member, in the order of the view. */
  freeze(): number[];
  /**
   * Delivers up to the cut, fetching missing multicasts from its `holders`, and then calls `done`. It calls
   * `nextViewBegan` if traffic shows that another member has installed the next view.
   */
  deliverUpTo(cut: Cut, events: { done(): void; nextViewBegan(): void }): void;
  /** Asks `holder` for the next multicasts of `origin`. The caller must know that `holder` has them. */
  askFor(origin: Member, holder: Member): void;
  /** How many multicasts of the cut are still to be delivered. */
  remaining(): number;
}

/** The multicasts that every member must deliver before it installs the next view. */
export interface Cut {
  /** The id of the view that follows. */
  readonly nextViewId: string;
  /** For each member of the current view, how many of its multicasts belong to this view. */
  readonly counts: readonly number[];
  /** For each member of the current view, a member that has all of those multicasts. */
  readonly holders: readonly Member[];
}

/** Finds peers by their durable name, for messages on the `link` and `urgent` lanes. */
export interface Link {
  /** The member with this name, if one is known. Asking for an unknown name starts a search. */
  peer(name: string): Member | undefined;
  /** All known peers. */
  peers(): Member[];
  /**
   * Notes that a member was heard from, and returns whether its name now stands for it. False if another live process
   * has that name.
   */
  accepts(member: Member): boolean;
  /**
   * Whether the send window to a peer has room. Check it before you send, because messages queue up without a limit.
   */
  hasRoom(name: string): boolean;
}

/** Splitting of large messages, from FRAG. */
export interface Fragmentation {
  /** The largest payload that is sent whole. Known from `start` on. */
  readonly fragmentBytes: number;
}
