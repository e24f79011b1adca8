import type { Address } from './address.js';
import type { Consensus } from './consensus.js';
import type { Connection, ConnectionEvents } from './env.js';
import type { Incarnation } from './incarnation.js';
import type { Member } from './member.js';
import type { Message } from './message.js';
import type { Replication } from './replication.js';
import type { Secret } from './secret.js';
import type { StateTransfer } from './state.js';

/** What layers offer to those above them. Add your own by augmenting this interface. */
export interface Services {
  transport: Transport;
  discovery: Discovery;
  verification: Verification;
  multicast: Multicast;
  unicast: Guarantee;
  link: Link;
  membership: Guarantee;
  fragmentation: Fragmentation;
  'total-order': Guarantee;
  state: StateTransfer;
  consensus: Consensus;
  primary: Guarantee;
  replication: Replication;
}

export type ServiceName = keyof Services;

/** A service with nothing to call: what it gives is the way that messages and views behave above it. */
export type Guarantee = Record<string, never>;

export interface Obstacle {
  readonly address: Address;
  readonly reason: string;
}

/** Takes over a connection on which an operator's tool has made a request, and must close it. */
export type Desk = (request: string, connection: Connection) => ConnectionEvents;

/** Tells a member that has ended from one that is frozen or cut off. Known from `start` on. */
export interface DeathProbe {
  /** That of this member's incarnation. */
  readonly site: string;
  /** Calls `dead`, never from within this call, if it finds proof. To be sure of finding it, ask again. */
  confirmDeath(incarnation: Incarnation, dead: () => void): void;
  /** For an address that has refused a connection: whether its port is free. Undefined if it is another host's. */
  checkRefusal(address: Address, done: (isFree: boolean | undefined) => void): void;
}

export interface Transport {
  /** The most that one message may hold, headers included. */
  readonly maxMessageBytes: number;
  /** The most that travels as one packet, headers included. Known from `start` on, like the next three. */
  readonly packetBytes: number;
  /** How much of all senders' traffic can wait at a receiver before some is lost. */
  readonly bufferBytes: number;
  /** The IP address that it listens on. */
  readonly boundIp: string;
  /** Where members with the same options listen: its own range of ports, or else the default one. */
  readonly ports: { readonly first: number; readonly range: number };
  /** Call while the stack is built, if discovery has no list and will ask all of `ports`. */
  expectScan(): void;
  /** Set if the member meets only those of this project. Known from `start` on. */
  readonly project?: string | undefined;
  /** The IP multicast group that it uses, if any. */
  readonly group: Address | undefined;
  /** Whether no other member can ever be reached. */
  readonly isolated: boolean;
  /** Why the member, bound as it is, cannot talk to this IP address. Known from `start` on. */
  whyUnreachable(ip: string): string | undefined;
  /** Sends to whoever listens at an address. `nobody` is called if it refuses, is our own, or is another cluster's. */
  sendToAddress(address: Address, message: Message, nobody: (hasRefused?: boolean) => void): void;
  /**
   * Call while the stack is built. The result leaves a message for a member that has been silent for so long that
   * it has no connection any more, and that it reads if it was only frozen.
   */
  keepSilentConnections?(): (to: Member, message: Message) => void;
  /** Without one, no death is ever certain. */
  readonly deathProbe?: DeathProbe;
  /** Makes sure of a connection, so that the member's death gives a `disconnected` notice. */
  watch(member: Member): void;
  /** The measured round trip to a member. With no member, or one that has not answered yet, the longest to any. */
  roundTripMs?(member?: Member): number;
  /** Whether its traffic is authenticated and encrypted. Then a layer with a socket of its own must see to the same. */
  readonly isProtected: boolean;
  readonly secrets: readonly Secret[];
  /** The addresses that it has lately tried in vain. */
  obstacles(): Obstacle[];
  /** Call once, while the stack is built. */
  attend(desk: Desk): void;
}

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
  doubt(member: Member): void;
}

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
